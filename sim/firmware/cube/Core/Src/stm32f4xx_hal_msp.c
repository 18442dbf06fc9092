/* The clocks, pins and interrupts that the HAL's init calls ask the board for. */
#include "main.h"

void HAL_MspInit(void)
{
    __HAL_RCC_SYSCFG_CLK_ENABLE();
    __HAL_RCC_PWR_CLK_ENABLE();
}

void HAL_UART_MspInit(UART_HandleTypeDef *huart)
{
    GPIO_InitTypeDef pins = {.Pin = GPIO_PIN_2 | GPIO_PIN_3, .Mode = GPIO_MODE_AF_PP, .Alternate = GPIO_AF7_USART2};

#ifndef BUG_UART_CLOCK_OFF
    __HAL_RCC_USART2_CLK_ENABLE();
#endif
#ifndef BUG_GPIO_CLOCK_OFF
    __HAL_RCC_GPIOA_CLK_ENABLE();
#endif
#ifdef BUG_WRONG_ALTERNATE
    pins.Alternate = GPIO_AF8_UART4;
#endif
    HAL_GPIO_Init(GPIOA, &pins);
    HAL_NVIC_SetPriority(USART2_IRQn, 5, 0);
    HAL_NVIC_EnableIRQ(USART2_IRQn);
}

void HAL_TIM_Base_MspInit(TIM_HandleTypeDef *htim)
{
    if (htim->Instance == TIM3)
        __HAL_RCC_TIM3_CLK_ENABLE();
}
