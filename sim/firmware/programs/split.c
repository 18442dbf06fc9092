/* Spends 70% of its time in one function and 30% in another, with the same loop in both. */
#include "board.h"

/* Uneven, so that the samples cannot keep step with the loop. */
static uint32_t next_length(void)
{
    static uint32_t state = 1;

    state = state * 1664525u + 1013904223u;
    return 2 + (state >> 31);
}

__attribute__((noipa)) void larger_part(uint32_t turns)
{
    while (turns--) __asm volatile("nop");
}

__attribute__((noipa)) void smaller_part(uint32_t turns)
{
    while (turns--) __asm volatile("nop");
}

int main(void)
{
    board_init();
    put_line("working");
    for (;;) {
        const uint32_t length = next_length();

        larger_part(70 * length);
        smaller_part(30 * length);
    }
}
