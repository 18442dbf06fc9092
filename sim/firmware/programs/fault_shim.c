/* Survives one bus fault, then crashes into a handler in assembly. -DSHIM is that handler's code. */
#include "board.h"

#define CALLED __attribute__((noipa))
#define SHCSR_BUSFAULTENA BIT(17)

volatile int sink;

CALLED void report(void)
{
    put_line("crashed");
    for (;;) {}
}

__attribute__((naked)) void HardFault_Handler(void)
{
    __asm(SHIM);
}

/* Goes on after the 16-bit instruction that faulted, and clears no status bit. */
__attribute__((naked)) void BusFault_Handler(void)
{
    __asm("ldr r0, [sp, #24]; adds r0, #2; str r0, [sp, #24]; bx lr");
}

CALLED static void go_wrong(int code)
{
    sink = code;
    __asm volatile("udf 0");
    sink = code;
}

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    SCB_SHCSR |= SHCSR_BUSFAULTENA;
    SYNCHRONISE();
    __asm volatile("mov r0, %0; ldr.n r0, [r0]" : : "r"(&UNMAPPED) : "r0");
#ifdef MASKED
    __asm volatile("cpsid f");
#endif
    go_wrong(7);
    for (;;) {}
}
