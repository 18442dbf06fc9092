/* Crashes in the way that `kind` names, three calls deep. A debugger sets it.
   The line that faults is marked with the kind's name. */
#include "board.h"

#define CALLED __attribute__((noipa))
#define CCR_UNALIGN_TRP BIT(3)
#define CCR_DIV_0_TRP BIT(4)
#define SHCSR_USGFAULTENA BIT(18)

enum kind {
    NONE, READ, WRITE, UNDEFINED, NULL_CALL, EVEN_CALL, DIVIDE, UNALIGNED, INLINED, PROCESS_STACK,
    FLOAT, IN_HANDLER, IN_FAULT_HANDLER, DEEP, OVERFLOW, LOCKUP, LATE_LOCKUP, WILD_STACK, HANDLED,
};

struct point {
    int x, y;
};

volatile enum kind kind;
volatile int sink, zero;
volatile float scale = 1.5f;
void (*volatile callback)(void);
static uint64_t process_stack[128];

CALLED static int peek(volatile uint32_t *from, int bias)
{
    int doubled = bias * 2;
    sink = doubled;
    int value = *from; /* READ */
    return value + doubled;
}

CALLED static void poke(volatile uint32_t *to, struct point at)
{
    *to = at.x; /* WRITE */
    sink = at.y;
}

CALLED static void undefined(char tag)
{
    sink = tag;
    __asm volatile("udf 0"); /* UNDEFINED */
    sink = tag;
}

CALLED static void call_back(void)
{
    callback(); /* CALL */
    sink++;
}

CALLED static int divide(int dividend, int divisor)
{
    return dividend / divisor; /* DIVIDE */
}

__attribute__((always_inline)) static inline int inner(volatile uint32_t *from)
{
    return *from; /* INLINED */
}

CALLED static int outer(int offset)
{
    sink = offset;
    int value = inner(&UNMAPPED + offset);
    sink = value;
    return value;
}

CALLED static int recurse(int depth)
{
    volatile int kept[4] = {depth, 1, 2, 3};
    int below = depth == 0 ? peek(&UNMAPPED, 1) : recurse(depth - 1);
    return below + kept[0];
}

CALLED static void crash(enum kind how, const char *why)
{
    struct point at = {3, -4};

    switch (how) {
    case WRITE: poke(&UNMAPPED, at); break;
    case UNDEFINED: case IN_FAULT_HANDLER: case HANDLED: undefined(*why); break;
    case EVEN_CALL: callback = (void (*)(void))((uint32_t)poke - 1); /* fall through */
    case NULL_CALL: call_back(); break;
    case DIVIDE: sink = divide(at.x, zero); break;
    case UNALIGNED: sink = peek((uint32_t *)((uint32_t)process_stack + 1), 2); break;
    case INLINED: sink = outer(4); break;
    case FLOAT: scale *= scale; sink = peek(&UNMAPPED, 6); break;
    case IN_HANDLER: __asm volatile("svc 0"); sink = 1; break;
    case DEEP: sink = recurse(12); break;
    case OVERFLOW: sink = recurse(1 << 20); break;
    case WILD_STACK: __asm volatile("mov sp, %0\n\tudf 0" : : "r"(0x40004420)); break;
    default: sink = peek(&UNMAPPED, 21); break;
    }
    sink++;
}

CALLED static void task(void)
{
    crash(kind, "why");
    sink++;
}

CALLED static void report(int code)
{
    volatile int copy = code;
    if (kind == LATE_LOCKUP) (void)UNMAPPED;
    put_line("crashed");
    for (;;) sink = copy;
}

void SVC_Handler(void)
{
    sink = peek(&UNMAPPED, 5);
}

/* It pushes registers and calls a function, so that neither SP nor LR leads to the frame. */
void HardFault_Handler(void)
{
    if (kind == LOCKUP) (void)UNMAPPED;
    report(3);
    sink++;
}

CALLED void step_over(uint32_t *frame)
{
    if (kind == IN_FAULT_HANDLER) sink = peek(&UNMAPPED, 7);
    frame[6] += 2;
}

__attribute__((naked)) void UsageFault_Handler(void)
{
    __asm("mov r0, sp\n\tldr r1, =step_over\n\tbx r1");
}

/* Goes on at `entry` on the process stack, with the LR of a reset, as an RTOS starts a task. */
__attribute__((naked)) static void start_task(__attribute__((unused)) void (*entry)(void), __attribute__((unused)) void *top)
{
    __asm(".syntax unified\n\tmsr psp, r1\n\tmovs r1, #2\n\tmsr control, r1\n\tisb\n\t"
          "subs r1, #3\n\tmov lr, r1\n\tbx r0");
}

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    put_line("waiting");
#ifdef KIND
    kind = KIND;
#endif
    while (kind == NONE) {}
#ifndef __ARM_ARCH_6M__
    SCB_CCR |= CCR_DIV_0_TRP | (kind == UNALIGNED ? CCR_UNALIGN_TRP : 0);
    if (kind == IN_FAULT_HANDLER || kind == HANDLED) SCB_SHCSR |= SHCSR_USGFAULTENA;
    SYNCHRONISE();
#endif
    if (kind == PROCESS_STACK) start_task(task, &process_stack[128]);
    task();
    put_line("survived");
    for (;;) {}
}
