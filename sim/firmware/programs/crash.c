/* Ends in its HardFault handler: at once, with -DAFTER_MS=n that long after the banner,
   or with -DON_DEMAND once crash_now is set. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to crash"
#endif

void HardFault_Handler(void)
{
    for (;;) {}
}

__attribute__((noinline)) uint32_t read_unmapped(void)
{
    return UNMAPPED;
}

#ifdef ON_DEMAND
volatile uint32_t crash_now;

/* Too long for its caller's loop to pass for a wait. */
__attribute__((noinline)) void work(void)
{
    __asm volatile(".rept 1000\n adds r0, #1\n .endr" ::: "r0", "cc");
}
#endif

int main(void)
{
    board_init();
#ifndef SILENT
    put_line(BANNER);
#endif
#ifdef AFTER_MS
    delay_ms(AFTER_MS);
#endif
#ifdef ON_DEMAND
    while (!crash_now) work();
#endif
    read_unmapped();
}
