/* Prints its banner, and then leaves its own image for good, as for a bootloader. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to leave the image"
#endif

enum { BRANCH_TO_ITSELF = 0xE7FE, THUMB = 1 };

int main(void)
{
    volatile uint16_t on_stack = BRANCH_TO_ITSELF;
    board_init();
    delay_ms(300);
    put_line(BANNER);
    ((void (*)(void))((uintptr_t)&on_stack | THUMB))();
}
