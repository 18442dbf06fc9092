/* Ends in its HardFault handler: at once, or with -DAFTER_MS=n that long after the banner. */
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

int main(void)
{
    board_init();
#ifndef SILENT
    put_line(BANNER);
#endif
#ifdef AFTER_MS
    delay_ms(AFTER_MS);
#endif
    read_unmapped();
}
