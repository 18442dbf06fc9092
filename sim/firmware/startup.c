/* The vector table, and the path from reset to main. */
#include "chip.h"

/* From image.ld. */
extern uint32_t data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);
void Reset_Handler(void);

void Default_Handler(void)
{
    for (;;) {}
}

#define OPTIONAL_HANDLER(name) void name(void) __attribute__((weak, alias("Default_Handler")))
OPTIONAL_HANDLER(NMI_Handler);
OPTIONAL_HANDLER(HardFault_Handler);
OPTIONAL_HANDLER(MemManage_Handler);
OPTIONAL_HANDLER(BusFault_Handler);
OPTIONAL_HANDLER(UsageFault_Handler);
OPTIONAL_HANDLER(SecureFault_Handler);
OPTIONAL_HANDLER(SVC_Handler);
OPTIONAL_HANDLER(DebugMon_Handler);
OPTIONAL_HANDLER(PendSV_Handler);
OPTIONAL_HANDLER(SysTick_Handler);
OPTIONAL_HANDLER(UART_IRQHandler);

union vector {
    uint32_t *stack;
    void (*handler)(void);
};

#define IRQ(n) (16 + (n))

__attribute__((section(".vectors"))) const union vector vectors[IRQ(IRQ_COUNT)] = {
    [0].stack = stack_top,
    [1].handler = Reset_Handler,
    [2].handler = NMI_Handler,
    [3].handler = HardFault_Handler,
#ifndef __ARM_ARCH_6M__
    [4].handler = MemManage_Handler,
    [5].handler = BusFault_Handler,
    [6].handler = UsageFault_Handler,
    [12].handler = DebugMon_Handler,
#endif
#if __ARM_ARCH >= 8
    [7].handler = SecureFault_Handler,
#endif
    [11].handler = SVC_Handler,
    [14].handler = PendSV_Handler,
    [15].handler = SysTick_Handler,
    [IRQ(0) ... IRQ(UART_IRQ - 1)].handler = Default_Handler,
    [IRQ(UART_IRQ)].handler = UART_IRQHandler,
    [IRQ(UART_IRQ + 1) ... IRQ(IRQ_COUNT - 1)].handler = Default_Handler,
};

void Reset_Handler(void)
{
#ifndef NO_VTOR
    SCB_VTOR = (uint32_t)vectors;
#endif
#ifdef __ARM_FP
    SCB_CPACR |= 15u << 20;
#endif
    SYNCHRONISE();
#ifdef SYSTEM_INIT
    void SystemInit(void);
    SystemInit();
#endif

    const uint32_t *from = data_load;
    for (uint32_t *to = data_start; to < data_end; to++)
        *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++)
        *to = 0;

    main();
    for (;;) {}
}
