/* Starts the independent watchdog and never feeds it. */
#include "board.h"

#ifndef BANNER
#define BANNER "about to starve the watchdog"
#endif

#ifndef PERIOD_MS
#define PERIOD_MS 50
#endif

#define IWDG_KR REG(IWDG_BASE + 0x00)
#define IWDG_PR REG(IWDG_BASE + 0x04)
#define IWDG_RLR REG(IWDG_BASE + 0x08)
#define IWDG_SR REG(IWDG_BASE + 0x0C)
#define IWDG_SR_UPDATING (BIT(0) | BIT(1))

enum { KEY_UNLOCK = 0x5555, KEY_RELOAD = 0xAAAA, KEY_START = 0xCCCC };

int main(void)
{
    board_init();
    put_line(BANNER);
    IWDG_KR = KEY_START;
    IWDG_KR = KEY_UNLOCK;
    IWDG_PR = 0; /* 32 kHz / 4: eight counts a millisecond */
    IWDG_RLR = PERIOD_MS * 8 - 1;
    while (IWDG_SR & IWDG_SR_UPDATING) {}
    IWDG_KR = KEY_RELOAD; /* The count began at its reset value, about half a second. */
    for (;;) {}
}
