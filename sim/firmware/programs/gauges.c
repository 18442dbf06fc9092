/* Values of many kinds that change every 10 ms. Setting `order` makes the program misbehave. */
#include "board.h"

#ifndef DEPTH
#define DEPTH -5
#endif

#define AIRCR_RESET_REQUEST 0x05FA0004u

enum mode { MODE_IDLE, MODE_RUN = 3, MODE_DONE };
enum order { CARRY_ON, ORDER_FAULT, ORDER_RESET, ORDER_LOCKUP };

struct node {
    uint32_t id;
    struct node *volatile next;
};

volatile enum order order;
volatile enum mode mode;
volatile uint32_t steps;
volatile int32_t depth = DEPTH;
volatile uint64_t odometer = 1ull << 62;
volatile float wave, ratio;
volatile _Bool blink;
volatile char label[12] = "=1+1";
volatile struct { int16_t x, y; } position;
volatile uint8_t buffer[2052];

struct node first = {11, 0}, second = {22, 0};
struct node *volatile current = &first;

static void obey(void)
{
    switch (order) {
    case ORDER_LOCKUP:
        __asm volatile("cpsid f");
        __builtin_trap();
    case ORDER_FAULT:
        __builtin_trap();
    case ORDER_RESET:
        SCB_AIRCR = AIRCR_RESET_REQUEST;
        break;
    case CARRY_ON:
        break;
    }
}

int main(void)
{
    board_init();
    /* The linker drops what nothing uses. */
    buffer[0] = label[0] + depth + mode + current->id + second.id;
    put_line("gauges");
    for (;;) {
        delay_ms(10);
        const int32_t phase = ++steps % 100 - 50;

        odometer += 3;
        wave = phase * (50 - __builtin_abs(phase)) / 625.0f;
        ratio = phase > 30 ? __builtin_nanf("") : phase * 1e-9f;
        blink = steps / 20 % 2;
        position.x = phase * 600;
        obey();
    }
}
