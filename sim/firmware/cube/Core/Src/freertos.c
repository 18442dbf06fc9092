/* The tasks and hooks of the FreeRTOS programs. */
#include "main.h"

#include "FreeRTOS.h"
#include "queue.h"
#include "task.h"

extern volatile uint32_t blinks;
void *volatile frame_buffer;
QueueHandle_t readings;

static void blink_task(void *unused)
{
#if defined(BUG_CONFIG_ASSERT)
    /* Nothing has created the queue. */
    const uint32_t reading = 1;
    xQueueSend(readings, &reading, 0); /* fails: CONFIG_ASSERT */
#elif defined(BUG_MALLOC_FAILED)
    frame_buffer = pvPortMalloc(320 * 240); /* fails: MALLOC_FAILED */
#elif defined(BUG_STACK_OVERFLOW)
    volatile uint32_t samples[configMINIMAL_STACK_SIZE + 32];
    for (unsigned index = 0; index < sizeof samples / sizeof *samples; index++)
        samples[index] = index;
#endif
    for (;;) {
        HAL_GPIO_TogglePin(LED_GPIO_Port, LED_Pin);
        blinks++;
        vTaskDelay(100); /* fails: STACK_OVERFLOW */
    }
}

#ifdef PROGRAM_FULL
static QueueHandle_t typed;
static uint8_t received;

void HAL_UART_RxCpltCallback(UART_HandleTypeDef *huart)
{
    BaseType_t woken = pdFALSE;

    xQueueSendFromISR(typed, &received, &woken);
    HAL_UART_Receive_IT(huart, &received, 1);
    portYIELD_FROM_ISR(woken);
}

static void send(const void *text, uint16_t length)
{
    if (HAL_UART_Transmit_IT(&huart2, text, length) != HAL_OK)
        Error_Handler();
    while (huart2.gState != HAL_UART_STATE_READY)
        vTaskDelay(1);
}

/* Says "ready" and then echoes, all by interrupt. */
static void console_task(void *unused)
{
    typed = xQueueCreate(64, 1);
    HAL_UART_Receive_IT(&huart2, &received, 1);
    HAL_Delay(2); /* So that "ready" also shows that TIM6 ticks. */
    send("ready\r\n", 7);
    for (uint8_t byte;;) {
        if (xQueueReceive(typed, &byte, portMAX_DELAY))
            send(&byte, 1);
    }
}
#endif

void MX_FREERTOS_Init(void)
{
    /* This lies below the first task's stack, so an overflow spares the kernel's own data. */
    frame_buffer = pvPortMalloc(512);
    xTaskCreate(blink_task, "blink", configMINIMAL_STACK_SIZE, NULL, 1, NULL);
#ifdef PROGRAM_FULL
    xTaskCreate(console_task, "console", 2 * configMINIMAL_STACK_SIZE, NULL, 2, NULL);
#endif
    vTaskStartScheduler();
}

void vApplicationMallocFailedHook(void)
{
    for (;;) {}
}

void vApplicationStackOverflowHook(TaskHandle_t task, char *name)
{
    for (;;) {}
}
