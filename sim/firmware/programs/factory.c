/* What a board holds when the bench starts. It never sleeps, so a debugger can always connect. */
#include "board.h"

#ifndef BANNER
#define BANNER "factory firmware"
#endif

int main(void)
{
    board_init();
    put_line(BANNER);
    tick_forever("factory tick", delay_ms);
}
