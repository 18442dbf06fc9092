/* Raises the fault that -DFAULT=n names and prints what its handler sees, to compare one emulator
   with another. SysTick stays off, so the line is the same on every run. */
#include "board.h"

#ifdef __ARM_ARCH_6M__
#error "Armv6-M has no fault status registers"
#endif

enum { UNMAPPED_READ = 1, UNDEFINED_INSTRUCTION, EVEN_CALL, ENABLED_BUS_FAULT, DIVIDE_BY_ZERO };

#ifndef FAULT
#define FAULT UNMAPPED_READ
#endif
_Static_assert(FAULT >= UNMAPPED_READ && FAULT <= DIVIDE_BY_ZERO, "FAULT must be 1 to 5");

#define SHCSR_BUSFAULTENA BIT(17)
#define CCR_DIV_0_TRP BIT(4)
#define ICSR_VECTACTIVE 0x1FFu

struct exception_frame {
    uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
};

static void put_field(const char *label, uint32_t value)
{
    put_text(label);
    put_hex(value);
}

__attribute__((used)) void report(const struct exception_frame *frame)
{
    uint32_t ipsr;

    __asm volatile("mrs %0, ipsr" : "=r"(ipsr));
    put_field("IPSR=", ipsr);
    put_field(" CFSR=", SCB_CFSR);
    put_field(" HFSR=", SCB_HFSR);
    put_field(" BFAR=", SCB_BFAR);
    put_field(" VECTACTIVE=", SCB_ICSR & ICSR_VECTACTIVE);
    put_field(" SHCSR=", SCB_SHCSR);
    put_field(" VTOR=", SCB_VTOR);
    put_field(" LR=", frame->lr);
    put_field(" PC=", frame->pc);
    put_line("");
    for (;;) {}
}

/* Naked, so that the stack pointer still points at the frame. */
__attribute__((naked)) void HardFault_Handler(void)
{
    __asm("mov r0, sp\n\tb report");
}

void BusFault_Handler(void) __attribute__((alias("HardFault_Handler")));

static void call_target(void) {}

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    switch (FAULT) {
    case UNMAPPED_READ:
        (void)UNMAPPED;
        break;
    case UNDEFINED_INSTRUCTION:
        __asm volatile("udf 0");
        break;
    case EVEN_CALL:
        __asm volatile("blx %0" : : "r"((uint32_t)call_target - 1) : "lr");
        break;
    case ENABLED_BUS_FAULT:
        SCB_SHCSR |= SHCSR_BUSFAULTENA;
        SYNCHRONISE();
        (void)UNMAPPED;
        break;
    case DIVIDE_BY_ZERO:
        SCB_CCR |= CCR_DIV_0_TRP;
        SYNCHRONISE();
        __asm volatile("udiv r0, %0, %0" : : "r"(0) : "r0");
        break;
    }
    put_line("no fault");
}
