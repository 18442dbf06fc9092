/* A FreeRTOS program with a task in each kind of wait, a deadlock and a nearly full stack.
   The tests supply the kernel. A comment that starts with "at:" marks where a task stays. */
#include "board.h"

#include "FreeRTOS.h"
#include "event_groups.h"
#include "queue.h"
#include "semphr.h"
#include "task.h"

void xPortSysTickHandler(void);

SemaphoreHandle_t left_fork, right_fork, doorbell;
QueueHandle_t inbox, outbox;
EventGroupHandle_t flags;
/* The kernel's own figure for the task `deep`. */
volatile uint32_t deep_free_bytes;
volatile float reading = 1.0f;

void on_systick(void)
{
    xPortSysTickHandler();
}

__attribute__((noinline)) static void take_both(SemaphoreHandle_t first, SemaphoreHandle_t second)
{
    xSemaphoreTake(first, portMAX_DELAY);
    while (uxSemaphoreGetCount(second)) vTaskDelay(1);
    xSemaphoreTake(second, portMAX_DELAY); /* at: second fork */
    put_line("no deadlock");
}

static void plato(void *unused)
{
    for (;;) take_both(left_fork, right_fork); /* at: plato */
}

static void kant(void *unused)
{
    for (;;) take_both(right_fork, left_fork); /* at: kant */
}

static void reader(void *unused)
{
    uint32_t item;
#ifndef LEAN
    /* This gives the task floating-point state to save. */
    reading *= 1.5f;
#endif
    for (;;) xQueueReceive(inbox, &item, portMAX_DELAY); /* at: reader */
}

static void writer(void *unused)
{
    for (uint32_t item = 0;; item++) xQueueSend(outbox, &item, 1000000); /* at: writer */
}

static void porter(void *unused)
{
    for (;;) xSemaphoreTake(doorbell, portMAX_DELAY); /* at: porter */
}

static void flagman(void *unused)
{
    for (;;) xEventGroupWaitBits(flags, 0x6, pdTRUE, pdTRUE, portMAX_DELAY); /* at: flagman */
}

static void notified(void *unused)
{
    for (;;) ulTaskNotifyTake(pdTRUE, portMAX_DELAY); /* at: notified */
}

static void parked(void *unused)
{
    for (;;) vTaskSuspend(NULL); /* at: parked */
}

__attribute__((noinline)) static void use_stack(void)
{
    volatile uint8_t buffer[976];
    for (unsigned at = 0; at < sizeof buffer; at++) buffer[at] = 0;
}

static void deep(void *unused)
{
    /* A tick on top of the buffer would overflow the stack. */
    taskENTER_CRITICAL();
    use_stack();
    taskEXIT_CRITICAL();
    deep_free_bytes = 4 * uxTaskGetStackHighWaterMark(NULL);
    for (;;) vTaskDelay(1000000); /* at: deep */
}

static void busy(void *unused)
{
    vTaskDelay(5);
    put_line("tasks settled");
    for (;;) {} /* at: busy */
}

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    left_fork = xSemaphoreCreateMutex();
    right_fork = xSemaphoreCreateMutex();
    doorbell = xSemaphoreCreateBinary();
    inbox = xQueueCreate(4, sizeof(uint32_t));
    outbox = xQueueCreate(2, sizeof(uint32_t));
    flags = xEventGroupCreate();
    vQueueAddToRegistry(inbox, "mail");

#define START(task, priority) xTaskCreate(task, #task, 256, NULL, priority, NULL)
    START(plato, 2);
    START(kant, 4);
#ifndef ONLY_DEADLOCK
    START(reader, 3);
    START(writer, 3);
    START(porter, 3);
    START(flagman, 3);
    START(notified, 3);
    START(parked, 3);
    START(deep, 3);
#endif
    START(busy, 1);
    vTaskStartScheduler();
}
