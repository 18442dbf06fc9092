/* Takes a known amount of heap, in the way of CubeMX's sysmem.c, and of stack. -DPAINTED fills the stack first. */
#include "board.h"

extern uint8_t end[];
static uint8_t *__sbrk_heap_end;
uint32_t frames[200] = {1};
const char *motor_name = "left";
struct { int16_t rpm, limit; } motor = {-5, 900};

__attribute__((noipa)) static void *claim(uint32_t bytes)
{
    if (!__sbrk_heap_end)
        __sbrk_heap_end = end;
    __sbrk_heap_end += bytes;
    return __sbrk_heap_end - bytes;
}

__attribute__((noipa)) void motor_go_deep(void)
{
    volatile uint32_t scratch[250];

    for (unsigned i = 0; i < 250; i++)
        scratch[i] = frames[i % 200] + motor.rpm + motor_name[0];
    (void)scratch[0];
}

int main(void)
{
#ifdef PAINTED
    volatile uint32_t *sp;

    __asm volatile("mov %0, sp" : "=r"(sp));
    for (volatile uint32_t *word = sp - 1024; word < sp; word++)
        *word = 0xA5A5A5A5;
#endif
    claim(300);
    motor_go_deep();
    board_init();
    put_line("ready");
    tick_forever("tick", delay_ms);
}
