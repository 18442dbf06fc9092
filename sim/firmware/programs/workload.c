/* Runs library code and prints a checksum of the results, to compare one emulator with another.
   Interrupts must not change it: -DTICK=0 has none, 1 a fast SysTick, 2 one that uses the FPU. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "board.h"

#ifndef TICK
#define TICK 0
#endif

#define ROUNDS 12

/* A prime, so that the interrupt does not keep step with a loop. */
#define TICK_CYCLES 499

static uint32_t checksum = 2166136261u;

static void mix(const void *data, size_t size)
{
    for (const uint8_t *byte = data; size--; byte++)
        checksum = (checksum ^ *byte) * 16777619u;
}

static uint32_t next_random(void)
{
    static uint32_t state = 1;

    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

static int compare(const void *left, const void *right)
{
    const int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;

    return (a > b) - (a < b);
}

static void sort_numbers(void)
{
    int32_t numbers[48];
    const size_t count = sizeof numbers / sizeof *numbers;

    for (size_t i = 0; i < count; i++)
        numbers[i] = (int32_t)next_random();
    qsort(numbers, count, sizeof *numbers, compare);
    mix(numbers, sizeof numbers);
}

static void format_text(void)
{
    const long number = (int32_t)next_random();
    char text[80];
    const int length = snprintf(text, sizeof text, "%ld %08lx %-6.3s %.5f %g", number,
                                (unsigned long)number, "bench", number / 977.0, number * 1e-13);

    mix(text, (size_t)length);
}

static void call_libm(void)
{
    const float x = (float)(next_random() % 10000 + 1) / 1000;
    const float singles[] = {sinf(x), expf(x), logf(x), sqrtf(x), powf(x, 1.7f), atan2f(x, 3)};
    const double doubles[] = {cos(x), sqrt(x), log(x)};

    mix(singles, sizeof singles);
    mix(doubles, sizeof doubles);
}

static void divide_wide(void)
{
    for (unsigned shift = 0; shift < 28; shift += 4) {
        const uint64_t high = next_random();
        const uint64_t dividend = high << 32 | next_random();
        const uint64_t divisor = (uint64_t)next_random() << shift;
        const uint64_t results[] = {dividend / divisor, dividend % divisor,
                                    (uint64_t)((int64_t)dividend / -(int64_t)divisor)};

        mix(results, sizeof results);
    }
}

#if TICK == 2
/* Overwrites floating-point registers and flags, which exception entry must have saved. */
void on_systick(void)
{
    static volatile float level = 1;

    level = level > 100 ? level / 7 : level * 1.5f + 0.25f;
}
#endif

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    if (TICK)
        systick_start(TICK_CYCLES);
    for (int round = 0; round < ROUNDS; round++) {
        sort_numbers();
        format_text();
        call_libm();
        divide_wide();
    }
    SYST_CSR = 0;

    /* A checksum that no interrupt had the chance to spoil would prove nothing. */
    if (TICK && milliseconds == 0) {
        put_line("SysTick never fired");
        return 1;
    }
    put_text("checksum ");
    put_hex(checksum);
    put_line("");
}
