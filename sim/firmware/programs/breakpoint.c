/* Halts if debugging is enabled, and takes a HardFault if it is not.
   -DSEMIHOSTING makes it a semihosting call, and -DSPIN the endless loop of an assert. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to hit a breakpoint"
#endif

int main(void)
{
    board_init();
    put_line(BANNER);
#if defined(SEMIHOSTING)
    __asm volatile("bkpt 0xAB");
#elif defined(SPIN)
    for (;;) {}
#else
    __asm volatile("bkpt 0");
#endif
}
