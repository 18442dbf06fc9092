/* One ThreadX thread that mostly sleeps, and what the kernel's port needs from the board. */
#include "main.h"

#include "tx_api.h"

extern volatile uint32_t blinks;
extern void *_tx_thread_system_stack_ptr;
void _tx_timer_interrupt(void);

static TX_THREAD blink_thread;
static ULONG blink_stack[128];

static void blink(ULONG unused)
{
    for (;;) {
        HAL_GPIO_TogglePin(LED_GPIO_Port, LED_Pin);
        blinks++;
        tx_thread_sleep(TX_TIMER_TICKS_PER_SECOND / 10);
    }
}

void tx_application_define(void *unused_memory)
{
    tx_thread_create(&blink_thread, "blink", blink, 0, blink_stack, sizeof blink_stack, 10, 10, TX_NO_TIME_SLICE,
                     TX_AUTO_START);
}

void MX_ThreadX_Init(void)
{
    tx_kernel_enter();
}

void _tx_initialize_low_level(void)
{
    __disable_irq();
    _tx_thread_system_stack_ptr = (void *)__get_MSP();
    SysTick_Config(SystemCoreClock / TX_TIMER_TICKS_PER_SECOND);
    /* The kernel idles inside PendSV, so the tick has to outrank it. */
    NVIC_SetPriority(SysTick_IRQn, 4);
    NVIC_SetPriority(PendSV_IRQn, 15);
}

void SysTick_Handler(void)
{
    _tx_timer_interrupt();
}
