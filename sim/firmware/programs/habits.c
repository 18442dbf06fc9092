/* Ways to give up, to hang, and to look like either while healthy. -DHABIT=name chooses one of the functions below,
   and -DSILENT leaves the banner out. A comment "stops: name" marks the line that a result should give. */
#include <stdlib.h>

#include "board.h"

#ifndef BANNER
#define BANNER "sensor hub starting"
#endif

/* The timer and the port are the F407's. */
#define TIMER_CLOCKS REG(0x40023840)
#define TIM3(offset) REG(0x40000400 + (offset))
#define I2C3_SR1 REG(0x40005C14)
#define BUTTON (REG(GPIO_BASE + 0x10) & BIT(0))
#define LED REG(GPIO_BASE + 0x14)
#define MASK() __asm volatile("cpsid i" ::: "memory")
#define SLEEP() __asm volatile("wfi")
#define APART __attribute__((noinline))
#define A_HABIT __attribute__((unused)) static

enum { CR1 = 0, SR = 0x10, PSC = 0x28, ARR = 0x2C };

volatile uint32_t sensors, rounds;

#ifdef FRAME_KB
__attribute__((section(".bss_d2,\"aw\",%nobits @"))) uint8_t frame[FRAME_KB << 10];
#endif

/* Dead ends. The first four have names that tell nothing. */

APART void park(void)
{
    MASK();
    for (;;) {}
}

A_HABIT void parks(void)
{
    if (sensors == 0)
        park(); /* stops: parks */
    rounds++;
}

__attribute__((always_inline)) static inline void stop_here(void)
{
    MASK();
    for (;;) {}
}

A_HABIT void parks_inline(void)
{
    if (rounds != 0)
        stop_here();
    if (sensors == 0)
        stop_here(); /* stops: parks_inline */
}

APART void rest(void)
{
    for (;;)
        SLEEP();
}

/* With no tick, nothing is pending, and only PRIMASK tells. */
A_HABIT void sleeps_masked(void)
{
    SYST_CSR = 0;
    MASK();
    rest(); /* stops: sleeps_masked */
}

APART void signal_trouble(void)
{
    MASK();
    for (;;) {
        LED ^= BIT(5);
        for (volatile int turn = 0; turn < 50; turn++) {}
    }
}

A_HABIT void blinks_masked(void)
{
    if (sensors == 0)
        signal_trouble(); /* stops: blinks_masked */
    rounds++;
}

#ifdef BLINKING_HANDLER
APART void Error_Handler(void)
{
    for (;;) {
        LED ^= BIT(5);
        delay_ms(50);
    }
}
#else
APART void Error_Handler(void)
{
    MASK();
    for (;;) {}
}
#endif

A_HABIT void gives_up(void)
{
    if (sensors == 0)
        Error_Handler(); /* stops: gives_up */
    rounds++;
}

A_HABIT void gives_up_late(void)
{
    delay_ms(1300);
    gives_up();
}

#ifndef MODEL_g071
/* Zephyr's fatal halt raises BASEPRI and spins, under these names. */
APART void arch_system_halt(void)
{
    __asm volatile("msr basepri, %0\n\tisb" : : "r"(0x10) : "memory");
    for (;;) {}
}

APART void z_fatal_error(void)
{
    arch_system_halt();
}

A_HABIT void halts_as_zephyr(void)
{
    if (sensors == 0)
        z_fatal_error(); /* stops: halts_as_zephyr */
    rounds++;
}
#endif

APART void _exit(int status)
{
    (void)status;
    for (;;) {}
}

A_HABIT void exits_badly(void)
{
    _exit(7); /* stops: exits_badly */
}

/* Waits in vain. */

static void start_timer(uint32_t control)
{
    TIMER_CLOCKS |= BIT(1);
    TIM3(PSC) = RESET_CLOCK_HZ / 1000 - 1;
    TIM3(ARR) = 5000;
    TIM3(CR1) = control;
    TIM3(SR) = 0;
}

A_HABIT void polls_stopped_timer(void)
{
    start_timer(0);
    while (!(TIM3(SR) & BIT(0))) {} /* stops: polls_stopped_timer */
}

A_HABIT void polls_and_counts(void)
{
    start_timer(0);
    while (!(TIM3(SR) & BIT(0)))
        rounds++;
}

A_HABIT void polls_i2c(void)
{
    while (!(I2C3_SR1 & BIT(0))) {}
}

A_HABIT void delays_masked(void)
{
    MASK();
    delay_ms(10);
}

A_HABIT void delays_with_no_tick(void)
{
    SYST_CSR = 0;
    delay_ms(10);
}

A_HABIT void waits_masked(void)
{
    SYST_CSR = 0;
    MASK();
    while (sensors == 0) {}
}

#ifdef HANDLER_DELAYS
void UART_IRQHandler(void)
{
    delay_ms(10);
    rounds++;
}
#endif

A_HABIT void raises_uart_interrupt(void)
{
    NVIC_ISER(UART_IRQ) = NVIC_BIT(UART_IRQ);
    NVIC_ISPR(UART_IRQ) = NVIC_BIT(UART_IRQ);
}

A_HABIT void count_cycles(void)
{
    for (REG(0xE0001000) |= BIT(0);; LED ^= BIT(5))
        for (const uint32_t from = REG(0xE0001004); REG(0xE0001004) - from < RESET_CLOCK_HZ;) {}
}

/* This works only under a debugger that has turned the trace unit on. */
A_HABIT void counts_cycles_untraced(void)
{
    count_cycles();
}

/* Healthy. */

#ifndef TRACE_AFTER_MS
#define TRACE_AFTER_MS 0
#endif

A_HABIT void counts_cycles(void)
{
    delay_ms(TRACE_AFTER_MS);
    REG(0xE000EDFC) |= BIT(24);
    count_cycles();
}

A_HABIT void sets_its_own_sleep_bit(void)
{
    REG(0xE0042004) |= BIT(0);
}

A_HABIT void does_nothing(void) {}

A_HABIT void blinks(void)
{
    for (;;) {
        LED ^= BIT(5);
        delay_ms(2000);
    }
}

A_HABIT void polls_running_timer(void)
{
    for (start_timer(1);; TIM3(SR) = 0)
        while (!(TIM3(SR) & BIT(0))) {}
}

/* As LL_mDelay does. */
A_HABIT void polls_systick(void)
{
    for (SYST_CSR = BIT(0) | BIT(2);; LED ^= BIT(5))
        while (!(SYST_CSR & BIT(16))) {}
}

A_HABIT void polls_button(void)
{
    for (;; LED ^= BIT(5))
        while (!BUTTON) {}
}

A_HABIT void echoes(void)
{
    for (;; put_char((char)UART_RX_DATA))
        while (!(UART_STATUS & UART_STATUS_RXNE)) {}
}

A_HABIT void waits_for_interrupt(void)
{
    for (;; rounds++)
        while (sensors == 0) {}
}

A_HABIT void counts_down(void)
{
    for (;; LED ^= BIT(5))
        for (volatile uint32_t turn = 0; turn < 1000000; turn++) {}
}

A_HABIT void sleeps(void)
{
    for (;;)
        SLEEP();
}

A_HABIT void exits_well(void)
{
    _exit(0);
}

/* Starts the program at 0x08020000. */
A_HABIT void boots_application(void)
{
    const uint32_t *table = (const uint32_t *)0x08020000;

    SYST_CSR = 0;
    __asm volatile("msr msp, %0\n\tbx %1" : : "r"(table[0]), "r"(table[1]));
}

int main(void)
{
    board_init();
#ifndef SILENT
    put_line(BANNER);
#endif
    HABIT();
    for (;;) {}
}
