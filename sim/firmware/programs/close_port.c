/* Healthy, but stops the SYSCFG clock, as ST's start-up code for the N6 does. That shuts the
   core's access port until the next power cycle. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to close the debug port"
#endif

#ifndef MODEL_n657
#error "close_port is for the n657"
#endif

#define RCC_APB4HENCR REG(0x56029278)
#define SYSCFG_CLOCK BIT(0)

int main(void)
{
    board_init();
    put_line(BANNER);
    RCC_APB4HENCR = SYSCFG_CLOCK;
    tick_forever("tick", delay_ms);
}
