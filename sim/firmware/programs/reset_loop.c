/* Resets itself 30 ms after every start. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to reset"
#endif

#define AIRCR_KEY (0x05FAu << 16)
#define AIRCR_SYSRESETREQ BIT(2)

int main(void)
{
    board_init();
#ifndef SILENT
    put_line(BANNER);
#endif
    delay_ms(30);
    SCB_AIRCR = AIRCR_KEY | AIRCR_SYSRESETREQ;
    SYNCHRONISE();
}
