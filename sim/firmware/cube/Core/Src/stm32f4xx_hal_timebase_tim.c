/* The HAL's millisecond from TIM6, which leaves SysTick to a kernel. */
#include "main.h"

TIM_HandleTypeDef htim6;

/* The HAL calls this at its start, and again after each change of the clock. */
HAL_StatusTypeDef HAL_InitTick(uint32_t priority)
{
    /* Timers run at twice the speed of a divided bus. */
    const uint32_t bus_hz = HAL_RCC_GetPCLK1Freq();
    const uint32_t timer_hz = bus_hz == HAL_RCC_GetHCLKFreq() ? bus_hz : 2 * bus_hz;

    __HAL_RCC_TIM6_CLK_ENABLE();
    htim6.Instance = TIM6;
    htim6.Init.Prescaler = timer_hz / 1000000 - 1;
    htim6.Init.Period = 1000 - 1;
    if (HAL_TIM_Base_Init(&htim6) != HAL_OK || HAL_TIM_Base_Start_IT(&htim6) != HAL_OK)
        return HAL_ERROR;
    uwTickPrio = priority;
    HAL_NVIC_SetPriority(TIM6_DAC_IRQn, priority, 0);
    HAL_NVIC_EnableIRQ(TIM6_DAC_IRQn);
    return HAL_OK;
}
