/* One of several programs in the shape that STM32CubeMX generates, with at most one bug.
   A comment "fails: NAME" marks the line at which BUG_NAME shows, so that tests can find it. */
#include "main.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

UART_HandleTypeDef huart2;
TIM_HandleTypeDef htim3;
volatile uint32_t blinks;
volatile uint32_t sensor_count;

void SystemClock_Config(void);
static void MX_GPIO_Init(void);
static void MX_USART2_UART_Init(void);
static void MX_TIM3_Init(void);
static void start_sensors(void);

int main(void)
{
#ifdef BUG_NO_SYSTICK_HANDLER
    __disable_irq(); /* The first tick would come before the banner. */
#endif
    HAL_Init();
    SystemClock_Config();
    MX_GPIO_Init();
    MX_USART2_UART_Init();
#ifdef BANNER
    printf("%s\r\n", BANNER);
#endif
    MX_TIM3_Init();
    start_sensors();
#ifdef WITH_SCENARIOS
    run_scenario();
#endif

#if defined(USE_FREERTOS)
    MX_FREERTOS_Init();
#elif defined(PROGRAM_THREADX)
    MX_ThreadX_Init();
#elif defined(PROGRAM_LOADER)
    start_application();
#elif defined(PROGRAM_PERIPHERALS)
    try_peripherals();
#elif defined(PROGRAM_I2C)
    use_i2c();
#elif defined(PROGRAM_SLEEPER)
    printf("ready\r\n");
#endif

    while (1) {
#if defined(PROGRAM_BLINKY)
        HAL_GPIO_TogglePin(LED_GPIO_Port, LED_Pin);
        blinks++;
        HAL_Delay(100); /* fails: PRIMASK_LEFT_SET, NO_VTOR */
#elif defined(PROGRAM_UART_POLL)
        uint8_t typed;
        if (HAL_UART_Receive(&huart2, &typed, 1, HAL_MAX_DELAY) == HAL_OK)
            HAL_UART_Transmit(&huart2, &typed, 1, HAL_MAX_DELAY);
#elif defined(PROGRAM_SLEEPER)
        __WFI();
#endif
    }
}

/* 168 MHz from the crystal, with APB1 at 42 MHz and APB2 at 84 MHz. */
void SystemClock_Config(void)
{
    RCC_OscInitTypeDef oscillators = {
        .OscillatorType = RCC_OSCILLATORTYPE_HSE,
        .HSEState = RCC_HSE_ON,
        .PLL = {.PLLState = RCC_PLL_ON, .PLLSource = RCC_PLLSOURCE_HSE, .PLLM = 8, .PLLN = 336, .PLLP = 2, .PLLQ = 7},
    };
    RCC_ClkInitTypeDef clocks = {
        .ClockType = RCC_CLOCKTYPE_SYSCLK | RCC_CLOCKTYPE_HCLK | RCC_CLOCKTYPE_PCLK1 | RCC_CLOCKTYPE_PCLK2,
        .SYSCLKSource = RCC_SYSCLKSOURCE_PLLCLK,
        .AHBCLKDivider = RCC_SYSCLK_DIV1,
        .APB1CLKDivider = RCC_HCLK_DIV4,
        .APB2CLKDivider = RCC_HCLK_DIV2,
    };

#ifdef BUG_PLL_OFF
    oscillators.PLL.PLLState = RCC_PLL_OFF;
#endif
    __HAL_RCC_PWR_CLK_ENABLE();
    __HAL_PWR_VOLTAGESCALING_CONFIG(PWR_REGULATOR_VOLTAGE_SCALE1);
    if (HAL_RCC_OscConfig(&oscillators) != HAL_OK) {
        Error_Handler();
    }
    if (HAL_RCC_ClockConfig(&clocks, FLASH_LATENCY_5) != HAL_OK) {
        Error_Handler(); /* fails: PLL_OFF */
    }
}

static void MX_GPIO_Init(void)
{
    GPIO_InitTypeDef led = {.Pin = LED_Pin, .Mode = GPIO_MODE_OUTPUT_PP};

    __HAL_RCC_GPIOD_CLK_ENABLE();
    HAL_GPIO_WritePin(LED_GPIO_Port, LED_Pin, GPIO_PIN_RESET);
    HAL_GPIO_Init(LED_GPIO_Port, &led);
}

static void MX_USART2_UART_Init(void)
{
    huart2.Instance = USART2;
    huart2.Init.BaudRate = 115200;
    huart2.Init.Mode = UART_MODE_TX_RX;
    if (HAL_UART_Init(&huart2) != HAL_OK) {
        Error_Handler();
    }
}

static void MX_TIM3_Init(void)
{
    TIM_ClockConfigTypeDef source = {.ClockSource = TIM_CLOCKSOURCE_INTERNAL};

    htim3.Instance = TIM3;
    htim3.Init.Prescaler = 8400 - 1;
    htim3.Init.Period = 100 - 1;
#if defined(BUG_ASSERT_FAILED)
    htim3.Init.Period = 100000; /* The timer has 16 bits. */
#elif defined(BUG_ERROR_HANDLER)
    source.ClockSource = TIM_CLOCKSOURCE_INTERNAL | TIM_CLOCKSOURCE_TI1;
#endif
    if (HAL_TIM_Base_Init(&htim3) != HAL_OK) { /* fails: ASSERT_FAILED */
        Error_Handler();
    }
    if (HAL_TIM_ConfigClockSource(&htim3, &source) != HAL_OK) {
        Error_Handler(); /* fails: ERROR_HANDLER */
    }
}

/* Stands for the user's own start-up code, and is empty in a healthy program. */
static void start_sensors(void)
{
#if defined(BUG_ASSERT)
    assert(sensor_count > 0); /* fails: ASSERT */
#elif defined(BUG_ABORT)
    if (sensor_count == 0)
        abort(); /* fails: ABORT */
#elif defined(BUG_EXIT_3)
    if (sensor_count == 0)
        exit(3); /* fails: EXIT_3 */
#elif defined(BUG_EXIT_0)
    if (sensor_count == 0)
        exit(0); /* fails: EXIT_0 */
#elif defined(BUG_POLLS_FLAG)
    /* Nothing has started the timer. */
    __HAL_TIM_CLEAR_FLAG(&htim3, TIM_FLAG_UPDATE);
    while (!__HAL_TIM_GET_FLAG(&htim3, TIM_FLAG_UPDATE)) {} /* fails: POLLS_FLAG */
#elif defined(BUG_WAITS_FOR_I2C)
    /* Silicon sets the flag at once. The bench has no I2C3. */
    __HAL_RCC_I2C3_CLK_ENABLE();
    I2C3->CR2 = 42;
    I2C3->CCR = 210;
    I2C3->CR1 = I2C_CR1_PE;
    I2C3->CR1 |= I2C_CR1_START;
    while (!(I2C3->SR1 & I2C_SR1_SB)) {} /* fails: WAITS_FOR_I2C */
#elif defined(BUG_PRIMASK_LEFT_SET)
    __disable_irq();
#elif defined(BUG_NO_SYSTICK_HANDLER)
    __enable_irq();
#elif defined(BUG_NO_UART_HANDLER)
    HAL_UART_Transmit_IT(&huart2, (const uint8_t *)"sensors\r\n", 9);
#elif defined(BUG_CRASH) || defined(BUG_LATE_CRASH)
#ifdef BUG_LATE_CRASH
    HAL_Delay(1300);
#endif
    sensor_count = *(volatile uint32_t *)0x2F000000; /* fails: CRASH, LATE_CRASH */
#endif
}

#ifdef TIMEBASE_TIM6
void HAL_TIM_PeriodElapsedCallback(TIM_HandleTypeDef *htim)
{
    if (htim->Instance == TIM6)
        HAL_IncTick();
}
#endif

void Error_Handler(void)
{
    __disable_irq();
    while (1) {
    }
}

#ifdef USE_FULL_ASSERT
void assert_failed(uint8_t *file, uint32_t line)
{
    while (1) {
    }
}
#endif
