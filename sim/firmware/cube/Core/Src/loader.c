/* The end of a bootloader: it puts the chip back as it found it, and jumps to the application. */
#include "main.h"

void start_application(void)
{
    const uint32_t *vectors = (const uint32_t *)APPLICATION_ADDRESS;

    if (vectors[0] >> 24 != SRAM_BASE >> 24)
        Error_Handler();
    HAL_RCC_DeInit();
    HAL_DeInit();
    __disable_irq();
    SysTick->CTRL = 0;
    SCB->ICSR = SCB_ICSR_PENDSTCLR_Msk;
#ifndef BUG_PRIMASK_LEFT_SET
    __enable_irq();
#endif
    __asm volatile("msr msp, %0\n\tbx %1" : : "r"(vectors[0]), "r"(vectors[1]));
}
