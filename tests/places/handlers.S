/* Handlers with many names: as ST writes one, and one whose own name is a bare label. */
    .syntax unified
    .thumb

    .section .text.Default_Handler, "ax", %progbits
    .global Default_Handler
Default_Handler:
Infinite_Loop:
    b Infinite_Loop
    .size Default_Handler, . - Default_Handler
    .irp name, NMI_Handler, HardFault_Handler, USART2_IRQHandler
    .weak \name
    .thumb_set \name, Default_Handler
    .endr

    .section .text.unexpected, "ax", %progbits
unexpected:
    nop
    b unexpected
    .irp name, ADC_IRQHandler, EXTI0_IRQHandler
    .weak \name
    .thumb_set \name, unexpected
    .endr
