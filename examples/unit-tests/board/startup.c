/* The least that an STM32F407 needs before newlib's own start-up code, which calls main and exit. */
#include <stdint.h>

extern uint32_t data_load[], data_start[], data_end[], __stack[];
void _start(void);

void Reset_Handler(void)
{
    const uint32_t *from = data_load;

    for (uint32_t *to = data_start; to < data_end; to++)
        *to = *from++;
    _start();
}

void Default_Handler(void)
{
    for (;;) {}
}

__attribute__((section(".vectors"), used)) static const union {
    uint32_t *stack;
    void (*handler)(void);
} vectors[16] = {
    [0].stack = __stack,
    [1].handler = Reset_Handler,
    [2 ... 15].handler = Default_Handler,
};
