#include "board.h"

#define BAUD 115200u

volatile uint32_t milliseconds;

void board_init(void)
{
    console_init(RESET_CLOCK_HZ);
    systick_start(RESET_CLOCK_HZ / 1000);
}

static void give_to_uart(unsigned pin)
{
    const unsigned shift = pin % 8 * 4;

    set_pin_mode(UART_PORT, pin, PIN_ALTERNATE);
    GPIO_AFR(UART_PORT, pin) = (GPIO_AFR(UART_PORT, pin) & ~(15u << shift)) | UART_FUNCTION << shift;
}

void console_init(uint32_t bus_hz)
{
    UART_CLOCKS |= BIT(UART_CLOCK_BIT);
    give_to_uart(TX_PIN);
    give_to_uart(RX_PIN);
    UART_BRR = (bus_hz + BAUD / 2) / BAUD;
    UART_CR1 = UART_CR1_UE | UART_CR1_TE | UART_CR1_RE;
}

void systick_start(uint32_t period_cycles)
{
    SYST_RVR = period_cycles - 1;
    SYST_CVR = 0;
    SYST_CSR = BIT(0) | BIT(1) | BIT(2); /* count, interrupt, use the core clock */
}

void set_pin_mode(unsigned port, unsigned pin, enum pin_mode mode)
{
    GPIO_CLOCKS |= BIT(port);
    (void)GPIO_CLOCKS; /* The port ignores accesses until its clock has started. */
    GPIO_MODER(port) = (GPIO_MODER(port) & ~(3u << 2 * pin)) | (uint32_t)mode << 2 * pin;
}

__attribute__((weak)) void on_systick(void) {}

void SysTick_Handler(void)
{
    milliseconds++;
    on_systick();
}

__attribute__((weak)) void put_char(char c)
{
    while (!(UART_STATUS & UART_STATUS_TXE)) {}
    UART_TX_DATA = (uint8_t)c;
}

void put_text(const char *text)
{
    while (*text)
        put_char(*text++);
}

void put_line(const char *text)
{
    put_text(text);
    put_text("\r\n");
}

void put_decimal(uint32_t value)
{
    if (value >= 10)
        put_decimal(value / 10);
    put_char('0' + value % 10);
}

void put_hex(uint32_t value)
{
    for (int shift = 28; shift >= 0; shift -= 4)
        put_char("0123456789ABCDEF"[value >> shift & 15]);
}

void put_count(const char *label, uint32_t count)
{
    put_text(label);
    put_char(' ');
    put_decimal(count);
    put_text("\r\n");
}

void delay_ms(uint32_t duration)
{
    const uint32_t start = milliseconds;

    while (milliseconds - start < duration) {}
}

void sleep_ms(uint32_t duration)
{
    const uint32_t start = milliseconds;

#if defined(DEBUG_IN_SLEEP) && defined(DBGMCU_CR)
    DBGMCU_CR |= BIT(0);
#endif
    while (milliseconds - start < duration)
        __asm volatile("wfi");
}

void tick_forever(const char *label, void (*wait)(uint32_t))
{
    for (uint32_t count = 1;; count++) {
        wait(100);
        put_count(label, count);
    }
}
