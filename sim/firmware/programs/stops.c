/* Places to stop at. Tests find a line by the word after its `@`, and set `order` to make it go wrong. */
#include "board.h"

#define APART __attribute__((noipa))

enum order { NONE, FAULT, RESET, BREAK, WATCHDOG };

volatile enum order order;
volatile uint32_t boots = 7, rounds, total, marks, untouched;
volatile uint8_t table[36];
volatile struct __attribute__((packed, aligned(4))) {
    uint8_t tag;
    uint16_t odd;
} packed;
volatile struct {
    uint8_t still : 3, busy : 5;
} bits;

static inline __attribute__((always_inline)) void mark(uint32_t by)
{
    marks += by;
}

APART uint32_t twice(uint32_t value)
{
    return 2 * value; /* @twice */
}

APART void add(uint32_t amount)
{
    uint32_t doubled = twice(amount); /* @call */
    total = doubled; /* @store */
    mark(1);
}

APART void send(const volatile char *port)
{
    table[0] = port != 0;
    bits.busy++;
}

APART void rarely(void)
{
    table[1] = packed.tag + untouched;
}

__attribute__((section(".ram_text"), long_call)) APART void in_ram(void)
{
    table[2] = 1;
}

APART void go_wrong(void)
{
    enum order given = order;
    order = NONE;
    if (given == FAULT)
        __asm volatile("udf 0"); /* @fault */
    if (given == RESET)
        REG(0xE000ED0C) = 0x05FA0004;
    if (given == BREAK)
        __asm volatile("bkpt 0");
    if (given == WATCHDOG) {
        REG(IWDG_BASE + 0x00) = 0xCCCC;
        REG(IWDG_BASE + 0x00) = 0x5555;
        REG(IWDG_BASE + 0x04) = 3; /* 32 kHz / 32: a count a millisecond */
        REG(IWDG_BASE + 0x08) = 1500;
    }
}

int main(void)
{
    boots++; /* @first */
    board_init();
    put_line("ready to stop");
    for (;;) {
        add(rounds++ % 4);
        mark(2);
        send((const volatile char *)(UART_BASE + 4));
        in_ram();
        if (untouched)
            rarely();
        go_wrong();
        REG(IWDG_BASE) = 0xAAAA; /* @fed */
    }
}
