/* Variables to read and write by name. It takes a typed character only while `listening` is set.
   -DASLEEP sleeps between its rounds. -DPADDING_KB=n puts that many constant bytes in the image.
   -DMIDDLE_BYTE=n and -DLAST_BYTE=n change one byte of it. -DSPARE_TYPE=t changes no byte at all.
   -DMOVE_VECTORS moves the vector table to RAM. -DRAM_FUNCTION has code there. */
#include <stdbool.h>

#include "board.h"

#ifndef PADDING_KB
#define PADDING_KB 1
#endif
#ifndef MIDDLE_BYTE
#define MIDDLE_BYTE 1
#endif
#ifndef LAST_BYTE
#define LAST_BYTE 1
#endif
#ifndef SPARE_TYPE
#define SPARE_TYPE uint32_t
#endif

enum mode { MODE_OFF, MODE_IDLE, MODE_RUN = 3 };

struct node {
    uint32_t id;
    struct node *next;
};

struct state {
    uint8_t level;
    int8_t trim;
    uint16_t speed;
    struct {
        int16_t x, y;
    } pos[3];
    struct {
        unsigned ready : 1;
        int bias : 5;
        unsigned count : 11;
    } flags;
    enum mode mode;
    bool armed;
    char name[8];
    float gain;
    int64_t total;
    union {
        uint32_t word;
        uint16_t halves[2];
    } either;
};

volatile struct state g;
struct node tail = {30, 0}, middle = {20, &tail};
struct node *volatile head = &middle;
struct node *volatile wild = (struct node *)&UNMAPPED;
volatile uint32_t *volatile receiver = &UART_RX_DATA;
volatile uint32_t *volatile divider = &UART_BRR;
volatile uint32_t rounds, idle, pinned, listening;
volatile SPARE_TYPE spare;
volatile struct {
    unsigned mine : 1, ticks : 7;
} shared;
struct node *volatile roving;
uint16_t history[1500];
const uint8_t padding[PADDING_KB * 1024] = {1, [PADDING_KB * 512] = MIDDLE_BYTE};

__attribute__((section(".trailer"), used)) const uint8_t trailer[4] = {'e', 'n', 'd', LAST_BYTE};

/* Keeps what the program itself never uses. */
const volatile void *volatile kept[] = {&head, &wild, &receiver, &divider, &idle, &spare, history, padding};

#ifdef RAM_FUNCTION
/* Room for code in RAM, over all the addresses that a small RAM image would use. */
__asm(".pushsection .ram_text, \"ax\"\nram_code: .space 4096\n.global ram_code\n.popsection");
#endif

static void move_vectors(void)
{
#ifdef MOVE_VECTORS
    static uint32_t table[128] __attribute__((aligned(512)));
    for (unsigned i = 0; i < 16; i++)
        table[i] = REG(SCB_VTOR + 4 * i);
    SCB_VTOR = (uint32_t)table;
#endif
}

int main(void)
{
    const unsigned count = sizeof history / sizeof *history;

    (void)kept[0];
    move_vectors();
    board_init();
    g = (struct state){200, -3, 1500, {{1, -2}, {3, -4}, {5, -6}}, {1, -7, 1234}, MODE_RUN, true, "pump",
                       0.1f, -5000000000, {0x00020001}};
    g.speed += g.level;
    history[0] = 7;
    history[count - 1] = 9;
    put_line("named and ready");
    for (;;) {
        volatile uint32_t local = ++rounds;
        pinned = local > 0;
        shared.ticks = local;
        roving = (struct node *)history + local % 256;
        if (listening && (UART_STATUS & UART_STATUS_RXNE))
            put_count("got", UART_RX_DATA & 0xFF);
#ifdef ASLEEP
        sleep_ms(100);
#endif
    }
}
