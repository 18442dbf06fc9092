/* Ends in the default handler, with no fault recorded. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to take an unhandled interrupt"
#endif

#define STRAY_IRQ 6 /* exception 22 */

int main(void)
{
    board_init();
    put_line(BANNER);
    NVIC_ISER(STRAY_IRQ) = NVIC_BIT(STRAY_IRQ);
    NVIC_ISPR(STRAY_IRQ) = NVIC_BIT(STRAY_IRQ);
}
