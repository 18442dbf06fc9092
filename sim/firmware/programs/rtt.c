/* Talks over SEGGER's RTT library, which the tests compile in, and has no UART.
   -DLINES=n first writes n numbered lines of 100 bytes. -DQUIET sets RTT up and prints nothing.
   -DRESET_AFTER_MS=n resets the chip. -DVANISHES takes the SWD pins once its text has been read, and then faults.
   Each line on down channel 0 is answered, unless -DDEAF.
   -DTICKS prints a tick every 20 ms. -DUNMOVED drops each line, and happens to log just then.
   With -DSYSTEM_INIT=address, start-up waits while that word is 1, or in a call if it is 2. It faults at 3, and
   locks up at 4.
   It waits for lines n calls below main with -DDEPTH=n, and in a task that has no caller with -DTASK. */
#include <string.h>

#include "SEGGER_RTT.h"
#include "board.h"

#ifndef BANNER
#define BANNER "hello over rtt"
#endif

#ifndef DEAF
#define DEAF 0
#endif

#ifndef UNMOVED
#define UNMOVED 0
#endif

#ifndef LINES
#define LINES 0
#endif

/* One copy for each line: the emulator is too slow to format them. */
static void write_lines(void)
{
    static char line[100];
    memset(line, '.', sizeof line);
    memcpy(line, "line 0000 ", 10);
    line[sizeof line - 1] = '\n';
    for (int left = LINES; left > 0; left--) {
        for (char *digit = &line[8]; ++*digit > '9'; digit--)
            *digit = '0';
        SEGGER_RTT_Write(0, line, sizeof line);
    }
}

static void answer(void)
{
    static char command[80];
    static unsigned length;
    char c;
    if (SEGGER_RTT_Read(0, &c, 1) == 0)
        return;
    if (c != '\r' && c != '\n') {
        if (length < sizeof command)
            command[length++] = c;
    } else if (UNMOVED) {
        SEGGER_RTT_WriteString(0, "battery low\n");
    } else if (length > 0) {
        SEGGER_RTT_WriteString(0, "got ");
        while (length > 0)
            SEGGER_RTT_Write(0, &command[--length], 1);
        SEGGER_RTT_WriteString(0, " backwards\nrtt> ");
    }
}

#ifdef SYSTEM_INIT
#define ORDER (*(volatile uint32_t *)SYSTEM_INIT)

__attribute__((noinline)) static void set_clock(void)
{
    while (ORDER == 2) {}
}

void SystemInit(void)
{
    while (ORDER == 1) {}
    set_clock();
    if (ORDER == 4)
        __asm volatile("cpsid f");
    if (ORDER == 3 || ORDER == 4)
        __builtin_trap();
}
#endif

#if defined DEPTH || defined TASK
__attribute__((noinline, used)) static void serve(int depth)
{
    static volatile int is_serving = 1;
    if (depth > 0)
        serve(depth - 1);
    while (is_serving)
        answer();
}
#endif

#ifdef TASK
static void start_task(void)
{
    static uint64_t stack[64];
    __asm volatile("msr psp, %0; movs r0, #2; msr control, r0; isb; movs r0, #0; mov lr, r0; b serve"
                   :: "r"(&stack[64]) : "r0", "lr", "memory");
}
#endif

int main(void)
{
    static char events[64];
    systick_start(16000);
    SEGGER_RTT_ConfigUpBuffer(1, "events", events, sizeof events, SEGGER_RTT_MODE_NO_BLOCK_SKIP);
#ifndef QUIET
    SEGGER_RTT_WriteString(0, BANNER "\n");
    for (int count = 0; count < 10; count++)
        SEGGER_RTT_WriteString(1, "an event\n");
#endif
    write_lines();
#ifdef DEPTH
    serve(DEPTH);
#endif
#ifdef TASK
    start_task();
#endif
    for (;;) {
        if (!DEAF)
            answer();
#ifdef TICKS
        static uint32_t next_tick;
        if (milliseconds >= next_tick) {
            next_tick = milliseconds + 20;
            SEGGER_RTT_WriteString(0, "tick\n");
        }
#endif
#ifdef VANISHES
        enum { PORT_A = 0, SWDIO = 13, SWCLK = 14 };
        if (SEGGER_RTT_HasDataUp(0) == 0) {
            delay_ms(300);
            board_init();
            set_pin_mode(PORT_A, SWDIO, PIN_OUTPUT);
            set_pin_mode(PORT_A, SWCLK, PIN_OUTPUT);
            __builtin_trap();
        }
#endif
#ifdef RESET_AFTER_MS
        if (milliseconds > RESET_AFTER_MS)
            *(volatile uint32_t *)0xE000ED0C = 0x05FA0004;
#endif
    }
}
