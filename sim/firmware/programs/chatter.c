/* Healthy, though its console looks like that of a reset loop. */
#include "board.h"

#ifndef BANNER
#define BANNER "still here"
#endif

int main(void)
{
    board_init();
    for (;;) {
        put_line(BANNER);
        delay_ms(20);
    }
}
