/* Healthy. Well after start-up it clears every pending interrupt and moves VTOR, as a bootloader does when it jumps. */
#include "board.h"

int main(void)
{
    board_init();
    put_line("about to hand over");
    delay_ms(400);
    REG(0xE000E280) = 0xFFFFFFFF;
    SCB_VTOR = 0; /* Flash shows there too. */
    put_line("handed over");
    tick_forever("tick", delay_ms);
}
