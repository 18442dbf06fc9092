/* Prints through the ITM and not the UART. -DITM_PORT=n chooses the stimulus port. */
#include "board.h"

#ifndef BANNER
#define BANNER "itm tick"
#endif

#ifndef ITM_PORT
#define ITM_PORT 0
#endif

#define ITM_STIMULUS (0xE0000000 + 4 * ITM_PORT)
#define ITM_TER REG(0xE0000E00)
#define ITM_TCR REG(0xE0000E80)

/* By the rule of CMSIS's ITM_SendChar: text is dropped until a debugger switches the port on. */
void put_char(char c)
{
    if (!(ITM_TCR & 1) || !(ITM_TER >> ITM_PORT & 1))
        return;
    while (REG(ITM_STIMULUS) == 0) {
    }
    *(volatile uint8_t *)ITM_STIMULUS = c;
}

int main(void)
{
    board_init();
    for (uint32_t tick = 1;; tick++) {
        put_count(BANNER, tick);
        delay_ms(20);
    }
}
