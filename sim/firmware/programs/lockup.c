/* Faults in its fault handler, which locks the core up. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to lock up"
#endif

void HardFault_Handler(void)
{
    (void)UNMAPPED;
}

int main(void)
{
    board_init();
    put_line(BANNER);
    (void)UNMAPPED;
}
