/* Works for 10 ms of every 100, and sleeps for the rest. */
#include "board.h"

int main(void)
{
    board_init();
    put_line("duty cycle");
    for (uint32_t count = 1;; count++) {
        sleep_ms(90);
        const uint32_t woke = milliseconds;
        put_count("=awake", count);
        while (milliseconds - woke < 10) {}
    }
}
