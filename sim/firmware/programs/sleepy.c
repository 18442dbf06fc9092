/* Healthy, and asleep nearly all the time. -DDEBUG_IN_SLEEP keeps it within a debugger's reach. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to sleep"
#endif

int main(void)
{
    board_init();
#ifdef SILENT
    for (;;)
        sleep_ms(100);
#else
    put_line(BANNER);
    tick_forever("tick", sleep_ms);
#endif
}
