/* Its tick comes from a timer, as the HAL's does beside a kernel. Unlike SysTick, that counts on while the core is halted.
   The timer is the F407's. */
#include "board.h"

#define TIMER_CLOCKS REG(0x40023840)
#define TIM3(offset) REG(0x40000400 + (offset))
#define NVIC_ICER(irq) REG(0xE000E180 + (irq) / 32 * 4)

enum { CR1 = 0, DIER = 0x0C, SR = 0x10, ARR = 0x2C, TIM3_IRQ = 29 };

volatile uint32_t timer_ticks, rounds, is_to_rest;
static void (*vectors_in_ram[128])(void) __attribute__((aligned(512)));

static void on_timer(void)
{
    TIM3(SR) = 0;
    timer_ticks++;
}

__attribute__((noipa)) void work(void)
{
    rounds++;
}

__attribute__((noipa)) void rest(void)
{
    NVIC_ICER(TIM3_IRQ) = NVIC_BIT(TIM3_IRQ);
}

int main(void)
{
    board_init();
    for (int i = 0; i < 16 + IRQ_COUNT; i++)
        vectors_in_ram[i] = ((void (**)(void))SCB_VTOR)[i];
    vectors_in_ram[16 + TIM3_IRQ] = on_timer;
    SCB_VTOR = (uint32_t)vectors_in_ram;
    TIMER_CLOCKS |= BIT(1);
    TIM3(ARR) = RESET_CLOCK_HZ / 1000 - 1;
    TIM3(DIER) = BIT(0);
    TIM3(CR1) = BIT(0);
    NVIC_ISER(TIM3_IRQ) = NVIC_BIT(TIM3_IRQ);
    put_line("ready to stop");
    for (;;) {
        work();
        if (is_to_rest)
            rest();
    }
}
