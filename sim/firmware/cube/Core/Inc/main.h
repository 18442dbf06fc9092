/* What the files of the project share. The macros that choose a program (PROGRAM_*) and a bug
   (BUG_*) come from tests/support/cube.rs, and no header may depend on them. */
#ifndef MAIN_H
#define MAIN_H

#include "stm32f4xx_hal.h"

#define LED_Pin GPIO_PIN_12
#define LED_GPIO_Port GPIOD

extern UART_HandleTypeDef huart2;
extern TIM_HandleTypeDef htim3, htim6;

void Error_Handler(void);
void MX_FREERTOS_Init(void);
void MX_ThreadX_Init(void);
void start_application(void);
void try_peripherals(void);
void use_i2c(void);
void run_scenario(void);

#endif
