/* Healthy. Well after start-up it writes all of SHPR3 at once, as some kernels do when they start. */
#include "board.h"

#define SCB_SHPR3 REG(0xE000ED20)

int main(void)
{
    board_init();
    put_line("about to start the kernel");
    delay_ms(400);
    SCB_SHPR3 = 0x40F00000;
    put_line("kernel started");
    tick_forever("tick", delay_ms);
}
