/* Halts if debugging is enabled, and takes a HardFault if it is not. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to hit a breakpoint"
#endif

int main(void)
{
    board_init();
    put_line(BANNER);
    __asm volatile("bkpt 0");
}
