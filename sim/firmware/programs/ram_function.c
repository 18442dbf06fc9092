/* A healthy flash image that runs in RAM. It starts no interrupt, so the PC never leaves RAM. */
#include "board.h"

volatile uint32_t loops;

__attribute__((section(".ram_text"), long_call, noinline)) void loop_in_ram(void)
{
    for (;;)
        loops++;
}

int main(void)
{
    loop_in_ram();
}
