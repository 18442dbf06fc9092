/* The shape of a generated HAL project: crystal and PLL, a console sent by interrupt, and WFI when
   idle. -DDEBUG_IN_SLEEP keeps it within a debugger's reach. */
#include "board.h"

#ifndef MODEL_f407
#error "irq_uart is for the f407"
#endif

#ifndef BANNER
#define BANNER "interrupt-driven at 168 MHz"
#endif

#define CORE_HZ 168000000u
#define APB1_HZ (CORE_HZ / 4)

#define RCC_CR REG(0x40023800)
#define HSE_ON BIT(16)
#define HSE_READY BIT(17)
#define PLL_ON BIT(24)
#define PLL_READY BIT(25)

#define RCC_PLLCFGR REG(0x40023804)
#define PLL_FROM_HSE BIT(22)
#define PLL_FACTORS(m, n, p, q) ((m) | (n) << 6 | ((p) / 2 - 1) << 16 | (q) << 24)
#define PLL_RESERVED BIT(29)

#define RCC_CFGR REG(0x40023808)
#define SOURCE_PLL 2u
#define SOURCE_IN_USE (RCC_CFGR >> 2 & 3)
#define APB1_QUARTER (5u << 10)
#define APB2_HALF (4u << 13)

#define RCC_APB1ENR REG(0x40023840)
#define PWR_CLOCK BIT(28)
#define PWR_CR REG(0x40007000)
#define FULL_VOLTAGE BIT(14)

#define FLASH_ACR REG(0x40023C00)
#define WAIT_STATES 5u
#define WAIT_STATES_IN_USE (FLASH_ACR & 7)
#define PREFETCH_AND_CACHES (7u << 8)

/* Eight-bit indices wrap with the buffer. */
static volatile char ring[256];
static volatile uint8_t ring_in, ring_out;

static void clock_to_168_mhz(void)
{
    RCC_APB1ENR |= PWR_CLOCK;
    (void)RCC_APB1ENR;
    PWR_CR |= FULL_VOLTAGE;

    RCC_CR |= HSE_ON;
    while (!(RCC_CR & HSE_READY)) {}
    RCC_PLLCFGR = PLL_RESERVED | PLL_FROM_HSE | PLL_FACTORS(8, 336, 2, 7); /* 8 MHz crystal */
    RCC_CR |= PLL_ON;
    while (!(RCC_CR & PLL_READY)) {}

    /* Flash and the buses must be slowed before the core speeds up. */
    FLASH_ACR = PREFETCH_AND_CACHES | WAIT_STATES;
    while (WAIT_STATES_IN_USE != WAIT_STATES) {}
    RCC_CFGR = APB1_QUARTER | APB2_HALF;
    RCC_CFGR |= SOURCE_PLL;
    while (SOURCE_IN_USE != SOURCE_PLL) {}
}

void UART_IRQHandler(void)
{
    if (ring_out == ring_in)
        UART_CR1 &= ~UART_CR1_TXEIE;
    else if (UART_STATUS & UART_STATUS_TXE)
        UART_TX_DATA = (uint8_t)ring[ring_out++];
}

void put_char(char c)
{
    while ((uint8_t)(ring_in + 1) == ring_out) {}
    ring[ring_in] = c;
    ring_in++;
    UART_CR1 |= UART_CR1_TXEIE;
}

int main(void)
{
    clock_to_168_mhz();
    console_init(APB1_HZ);
    systick_start(CORE_HZ / 1000);
    NVIC_ISER(UART_IRQ) = NVIC_BIT(UART_IRQ);
    put_line(BANNER);
    tick_forever("tick", sleep_ms);
}
