/* Ways to be broken and ways to be healthy, in one build. A test writes the name of one to CHOICE and resets.
   A comment "shows: name" marks the line that a finding should give. */
#include "main.h"

#include <stdio.h>
#include <string.h>

#ifdef USE_FREERTOS
#include "FreeRTOS.h"
#include "semphr.h"
#include "task.h"
#endif

/* In CCM, which the program does not use otherwise. */
#define CHOICE ((const char *)0x10000000)
#define NOWHERE (*(volatile uint32_t *)0x2F000000)
#define APART __attribute__((noipa))
#define SCENARIO(name) {#name, name}

struct motor {
    uint16_t rpm[4];
    char label[8];
    void (*on_stall)(void);
    volatile uint32_t *sensor;
} motor;

struct {
    uint16_t *speed;
    const char *greeting;
    char *label;
    volatile uint32_t *status;
    void (*action)(void);
} links = {&motor.rpm[2], "good morning", motor.label, &USART2->SR, Error_Handler};

volatile uint32_t rounds, ready;
void (*volatile on_timer)(void);
void (*volatile on_fault)(void);

void TIM3_IRQHandler(void)
{
    on_timer();
}

static void acknowledge(void)
{
    TIM3->SR = 0;
    ready = 1;
}

static void start_timer(void (*handler)(void), uint32_t priority)
{
    on_timer = handler;
    HAL_NVIC_SetPriority(TIM3_IRQn, priority, 0);
    HAL_NVIC_EnableIRQ(TIM3_IRQn);
    HAL_TIM_Base_Start_IT(&htim3);
}

#ifndef USE_FREERTOS

static void start_watchdog(uint32_t milliseconds)
{
    IWDG->KR = 0xCCCC;
    IWDG->KR = 0x5555;
    IWDG->PR = 3;
    IWDG->RLR = milliseconds;
    while (IWDG->SR) {}
    IWDG->KR = 0xAAAA;
}

APART static void set_label(const char *text)
{
    memcpy(&motor.label, text, strlen(text));
}

APART static void overwrites_callback(void)
{
    motor.on_stall = acknowledge;
    set_label("left-frontal");
    motor.on_stall(); /* shows: overwrites_callback */
    rounds++;
}

APART static void overwrites_data_pointer(void)
{
    motor.sensor = &rounds;
    set_label("left-front-wheel");
    rounds = *motor.sensor; /* shows: overwrites_data_pointer */
}

APART static void runs_data(void)
{
    motor.rpm[2] = 0xDE00; /* An undefined instruction. */
    ((void (*)(void))((uint32_t)&motor.rpm[2] | 1))();
    rounds++;
}

APART static void read_log(void)
{
    rounds = NOWHERE; /* shows: read_log */
}

APART static void faults_twice(void)
{
    on_fault = read_log;
    rounds = NOWHERE; /* shows: faults_twice */
}

APART static uint32_t walk(uint32_t depth, uint32_t limit)
{
    volatile uint32_t visited[96];
    visited[0] = depth;
    return depth == limit ? 0 : walk(depth + 1, limit) + visited[0]; /* shows: recurses */
}

static void recurses(void)
{
    SysTick->CTRL = 0; /* The stack runs over the tick count. */
    walk(1, 0);
}

APART static void debounce(void)
{
    acknowledge();
    HAL_Delay(5); /* shows: delays_in_interrupt */
    rounds++;
}

static void delays_in_interrupt(void)
{
    start_timer(debounce, 5);
}

static void count(void)
{
    rounds++;
}

static void leaves_flag_set(void)
{
    start_timer(count, 5);
}

APART static void waits_unclocked(void)
{
    TIM3->SR = 0;
    __HAL_RCC_TIM3_CLK_DISABLE();
    TIM3->CR1 = TIM_CR1_CEN;
    while (!(TIM3->SR & TIM_SR_UIF)) {} /* shows: waits_unclocked */
}

static void starves_watchdog(void)
{
    start_watchdog(600);
    while (!ready) {}
}

static void resets_itself(void)
{
    HAL_Delay(30);
    NVIC_SystemReset();
}

static uint32_t edges;

static void count_edge(void)
{
    acknowledge();
    edges++;
}

APART static void await_edges(void)
{
    while (edges < 1000) {}
}

static void forgets_volatile(void)
{
    start_timer(count_edge, 5);
    await_edges();
    rounds++;
}

APART static void clips_callback(void)
{
    motor.on_stall = acknowledge;
    set_label("left-hubB");
    motor.on_stall(); /* shows: clips_callback */
    rounds++;
}

static void copies_few_vectors(void)
{
    static uint32_t short_table[128] __attribute__((aligned(512)));
    memcpy(short_table, (const void *)FLASH_BASE, 128);
    SCB->VTOR = (uint32_t)short_table;
    start_timer(acknowledge, 5);
}

/* Healthy. */

static void frees_console_pin(void)
{
    HAL_GPIO_DeInit(GPIOA, GPIO_PIN_2);
}

static void parks(void) {}

static void blinks_slowly(void)
{
    for (;; HAL_Delay(5000))
        HAL_GPIO_TogglePin(LED_GPIO_Port, LED_Pin);
}

static void prints(void)
{
    for (;; HAL_Delay(50))
        printf("round %lu\r\n", rounds++);
}

static void prints_flat_out(void)
{
    for (;;)
        HAL_UART_Transmit(&huart2, (const uint8_t *)"busy\r\n", 6, HAL_MAX_DELAY);
}

static void awaits_input(void)
{
    for (uint8_t typed;;)
        HAL_UART_Receive(&huart2, &typed, 1, HAL_MAX_DELAY);
}

static void awaits_button(void)
{
    for (;; rounds++)
        while (!HAL_GPIO_ReadPin(GPIOA, GPIO_PIN_0)) {}
}

static void polls_timer(void)
{
    for (HAL_TIM_Base_Start(&htim3);; TIM3->SR = 0)
        while (!(TIM3->SR & TIM_SR_UIF)) {}
}

static void serves_flag(void)
{
    for (start_timer(acknowledge, 5);; ready = 0)
        while (!ready) {}
}

static void sleeps(void)
{
    HAL_DBGMCU_EnableDBGSleepMode();
    for (start_timer(acknowledge, 5);;)
        __WFI();
}

static void delays_under_the_tick(void)
{
    start_timer(debounce, 15);
}

static void feeds_watchdog(void)
{
    for (start_watchdog(4000);; HAL_Delay(20))
        IWDG->KR = 0xAAAA;
}

static void computes(void)
{
    for (volatile float level = 1;; rounds++)
        level = level * 0.5f + 1;
}

static void recurses_and_returns(void)
{
    for (;;)
        rounds += walk(0, 40);
}

static void masks_briefly(void)
{
    for (;; __enable_irq()) {
        __disable_irq();
        for (volatile int turn = 0; turn < 100; turn++)
            rounds++;
    }
}

static void moves_vectors_to_ram(void)
{
    static uint32_t table[128] __attribute__((aligned(512)));
    memcpy(table, (const void *)FLASH_BASE, sizeof table);
    SCB->VTOR = (uint32_t)table;
    blinks_slowly();
}

static void runs_without_tick(void)
{
    HAL_SuspendTick();
    computes();
}

static const struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(overwrites_callback), SCENARIO(overwrites_data_pointer), SCENARIO(runs_data), SCENARIO(faults_twice),
    SCENARIO(recurses), SCENARIO(delays_in_interrupt), SCENARIO(leaves_flag_set), SCENARIO(waits_unclocked),
    SCENARIO(starves_watchdog), SCENARIO(resets_itself), SCENARIO(parks), SCENARIO(blinks_slowly),
    SCENARIO(prints), SCENARIO(prints_flat_out), SCENARIO(awaits_input), SCENARIO(awaits_button),
    SCENARIO(polls_timer), SCENARIO(serves_flag), SCENARIO(sleeps), SCENARIO(delays_under_the_tick),
    SCENARIO(feeds_watchdog), SCENARIO(computes), SCENARIO(recurses_and_returns), SCENARIO(masks_briefly),
    SCENARIO(moves_vectors_to_ram), SCENARIO(runs_without_tick), SCENARIO(forgets_volatile),
    SCENARIO(clips_callback), SCENARIO(copies_few_vectors), SCENARIO(frees_console_pin),
};

#else /* These make tasks, which start with the kernel. */

SemaphoreHandle_t bus_lock, log_lock, sample_ready;

static void spawn(TaskFunction_t task, const char *name, UBaseType_t priority)
{
    xTaskCreate(task, name, configMINIMAL_STACK_SIZE, NULL, priority, NULL);
}

APART static void take_both(SemaphoreHandle_t first, SemaphoreHandle_t second)
{
    for (;; vTaskDelay(3)) {
        xSemaphoreTake(first, portMAX_DELAY);
        vTaskDelay(2);
        xSemaphoreTake(second, portMAX_DELAY); /* shows: deadlocks */
        xSemaphoreGive(second);
        xSemaphoreGive(first);
    }
}

static void bus_then_log(void *unused)
{
    take_both(bus_lock, log_lock);
}

static void log_then_bus(void *unused)
{
    take_both(log_lock, bus_lock);
}

static void deadlocks(void)
{
    spawn(bus_then_log, "sensor", 2);
    spawn(log_then_bus, "logger", 2);
}

static void shares_locks(void)
{
    spawn(bus_then_log, "sensor", 2);
    spawn(bus_then_log, "logger", 3);
}

static void crunch(void *unused)
{
    for (;;)
        rounds++;
}

static void starves(void)
{
    spawn(crunch, "filter", 3);
}

static void shares_time(void)
{
    spawn(crunch, "filter", 1);
}

static void signal_sample(void)
{
    acknowledge();
    xSemaphoreGiveFromISR(sample_ready, NULL);
}

static void take_samples(void *priority)
{
    for (start_timer(signal_sample, (uint32_t)priority);; rounds++)
        xSemaphoreTake(sample_ready, portMAX_DELAY);
}

static void signals_too_urgently(void)
{
    xTaskCreate(take_samples, "sampler", configMINIMAL_STACK_SIZE, (void *)2, 2, NULL);
}

static void signals(void)
{
    xTaskCreate(take_samples, "sampler", configMINIMAL_STACK_SIZE, (void *)6, 2, NULL);
}

static void idles(void) {}

static void hoard(void *unused)
{
    pvPortMalloc(xPortGetFreeHeapSize() - 200);
    vTaskSuspend(NULL);
}

static void fills_heap(void)
{
    spawn(hoard, "hoarder", 2);
}

static TaskHandle_t before, after;

static void naps(void *ticks)
{
    for (;;)
        vTaskDelay((uint32_t)ticks);
}

/* Clears the end of the stack of "report", and its neighbours on the list of delayed tasks. No hook sees that. */
static void wipe(void *unused)
{
    vTaskDelay(5);
    memset(before, 0, sizeof(StaticTask_t) + 64);
    memset(after, 0, sizeof(StaticTask_t));
    for (;;)
        vTaskSuspend(NULL);
}

static void wipes_neighbour(void)
{
    xTaskCreate(naps, "before", configMINIMAL_STACK_SIZE, (void *)100000, 2, &before);
    xTaskCreate(naps, "report", configMINIMAL_STACK_SIZE, (void *)200000, 2, NULL);
    xTaskCreate(naps, "after", configMINIMAL_STACK_SIZE, (void *)300000, 2, &after);
    spawn(wipe, "wiper", 2);
}

static const struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(deadlocks), SCENARIO(shares_locks), SCENARIO(starves), SCENARIO(shares_time),
    SCENARIO(signals_too_urgently), SCENARIO(signals), SCENARIO(idles), SCENARIO(fills_heap), SCENARIO(wipes_neighbour),
};

#endif

void run_scenario(void)
{
#ifdef USE_FREERTOS
    bus_lock = xSemaphoreCreateMutex();
    log_lock = xSemaphoreCreateMutex();
    sample_ready = xSemaphoreCreateBinary();
#endif
    strcpy(links.label, "left");
    for (unsigned index = 0; index < sizeof scenarios / sizeof *scenarios; index++) {
        if (strcmp(scenarios[index].name, CHOICE) == 0)
            return scenarios[index].run();
    }
    Error_Handler();
}
