/* The exception and interrupt handlers. A kernel brings its own for SVC, PendSV and SysTick. */
#include "main.h"

void NMI_Handler(void)
{
    while (1) {}
}

void HardFault_Handler(void)
{
#ifdef WITH_SCENARIOS
    extern void (*volatile on_fault)(void);
    if (on_fault)
        on_fault();
#endif
    while (1) {}
}

void MemManage_Handler(void)
{
    while (1) {}
}

void BusFault_Handler(void)
{
    while (1) {}
}

void UsageFault_Handler(void)
{
    while (1) {}
}

#if defined(TIMEBASE_TIM6)
void TIM6_DAC_IRQHandler(void)
{
    HAL_TIM_IRQHandler(&htim6);
}
#elif !defined(BUG_NO_SYSTICK_HANDLER)
void SysTick_Handler(void)
{
    HAL_IncTick();
}
#endif

#ifndef BUG_NO_UART_HANDLER
void USART2_IRQHandler(void)
{
    HAL_UART_IRQHandler(&huart2);
}
#endif
