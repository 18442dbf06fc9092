/* Functions with each kind of frame, some of which use the FPU. Tests find a line by the word after its `@`. */
#include "board.h"

#define APART __attribute__((noipa))

volatile float level;
volatile uint32_t rounds, sink;
struct { uint32_t words[4]; } original, copy;

APART float scale(float value, float by)
{
    return value * by;
}

APART void store(float value)
{
    level = value; /* @level */
}

APART void keeps_floats(float value)
{
    volatile uint32_t few[3];
    few[0] = rounds;
    store(scale(value, -0.1f) + value);
    sink = few[0]; /* @sink */
}

APART void large(uint32_t count)
{
    volatile uint32_t many[300];
    many[0] = count;
    keeps_floats(1.5f);
    rounds = many[0] + 1;
}

APART void variable(uint32_t count)
{
    volatile uint32_t some[count];
    some[0] = rounds;
    large(some[0]);
    some[0] = 0;
    copy = original; /* @copy */
}

int main(void)
{
    board_init();
    put_line("ready to stop");
    for (;;) variable(rounds % 4 + 1);
}
