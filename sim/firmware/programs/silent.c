/* Healthy and busy, with nothing on the console. */
#include "board.h"

volatile uint32_t loops;

int main(void)
{
    board_init();
    for (;;)
        loops++;
}
