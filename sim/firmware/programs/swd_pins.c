/* Healthy, but takes the debugger's two pins for itself. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to take the SWD pins"
#endif

enum { PORT_A = 0, SWDIO = 13, SWCLK = 14 };

int main(void)
{
    board_init();
    put_line(BANNER);
    set_pin_mode(PORT_A, SWDIO, PIN_OUTPUT);
    set_pin_mode(PORT_A, SWCLK, PIN_OUTPUT);
    tick_forever("tick", delay_ms);
}
