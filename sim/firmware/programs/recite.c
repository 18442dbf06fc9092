/* Prints the text that a test has written over SCRIPT in a copy of the ELF, and acts on the control bytes in it.
   It uses the UART, or with -DSEMIHOSTING or -DRTT those. */
#include "board.h"
#ifdef RTT
#include "SEGGER_RTT.h"
#endif

enum { CRASH = 1, RESET, GIVE_UP, EXIT, PAUSE, SURVIVE, PRY, DIE_BY_RESET, SHOW_ARGUMENTS = 0x0E, CLEAR_DEMCR };

static const char SCRIPT[4096] = "<scenario here>";
static volatile enum { STAY, SKIP, RESTART } on_fault;

__attribute__((unused)) static int ask(int operation, const void *argument)
{
    register int r0 __asm("r0") = operation;
    register const void *r1 __asm("r1") = argument;

    __asm volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void say(const char *text, unsigned length)
{
#if defined(SEMIHOSTING)
    ask(0x05, (uint32_t[]){1, (uint32_t)text, length});
#elif defined(RTT)
    for (unsigned done = 0; done < length; done += 64)
        SEGGER_RTT_Write(0, text + done, length - done < 64 ? length - done : 64);
#else
    while (length--)
        put_char(*text++);
#endif
}

static void restart(void)
{
    *(volatile uint32_t *)0xE000ED0C = 0x05FA0004;
    for (;;) {}
}

__attribute__((used)) static void handle_fault(uint32_t *frame)
{
    if (on_fault == SKIP) {
        frame[6] += 2;
        on_fault = STAY;
        return;
    }
    say("in the handler\n", 15);
    if (on_fault == RESTART)
        restart();
    for (;;) {}
}

__attribute__((naked)) void HardFault_Handler(void)
{
    __asm("mrs r0, msp\n b handle_fault");
}

__attribute__((noinline)) static void crash(void)
{
    __asm volatile("udf 1"); /* the crash */
}

__attribute__((noinline)) void Error_Handler(void)
{
    __asm volatile("cpsid i");
    for (;;) {}
}

/* Each of these must be refused, and the clock must run. */
static void pry(void)
{
    const int started = ask(0x10, 0);
    int refused = ask(0x01, (uint32_t[]){(uint32_t)"pried.txt", 4, 9}) == -1;

    refused += ask(0x0E, (uint32_t[]){(uint32_t)"kept.txt", 8}) == -1;
    refused += ask(0x12, (uint32_t[]){(uint32_t)"touch pried.txt", 15}) == -1;
    refused += ask(0x05, (uint32_t[]){1, 0x40004404, 4}) != 0;
    refused += ask(0x15, (uint32_t[]){0x40020014, 80}) == -1;
    while (ask(0x10, 0) == started) {}
    ask(0x03, &"012345"[refused]);
    ask(0x04, " refused\n");
}

static void show_arguments(void)
{
    char line[80];
    uint32_t block[] = {(uint32_t)line, sizeof line};

    if (ask(0x15, block) == 0)
        say(line, block[1]);
}

int main(void)
{
    const char *volatile script = SCRIPT;

    board_init();
    for (const char *at = script; *at;) {
        unsigned length = 0;
        while (at[length] > CLEAR_DEMCR || (at[length] >= '\t' && at[length] <= '\r'))
            length++;
        if (length) {
            say(at, length);
            at += length;
            continue;
        }
        switch (*at++) {
        case SURVIVE: on_fault = SKIP; crash(); break;
        case DIE_BY_RESET: on_fault = RESTART; crash(); break;
        case CRASH: crash(); break;
        case RESET: restart(); break;
        case GIVE_UP: Error_Handler(); break; /* it gives up */
        case EXIT: ask(0x20, (uint32_t[]){0x20026, *at - '0'}); break;
        case PAUSE: delay_ms(100); break;
        case PRY: pry(); break;
        case SHOW_ARGUMENTS: show_arguments(); break;
        case CLEAR_DEMCR: *(volatile uint32_t *)0xE000EDFC = BIT(24); break;
        }
    }
    for (;;)
        delay_ms(100);
}
