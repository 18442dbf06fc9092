/* Erases a sector of its own flash and writes it through the controller's registers, and then gets it wrong. */
#include "board.h"

#if defined(MODEL_f407)
#define CONTROLLER 0x40023C00u
#define KEYR REG(CONTROLLER + 0x04)
#define SR REG(CONTROLLER + 0x0C)
#define CR REG(CONTROLLER + 0x10)
#define BUSY BIT(16)
#define ERRORS 0xF0u
#define LOCK BIT(31)
#define ERASE (BIT(16) | 4 << 3 | BIT(1))
#define PROGRAM (2 << 8 | BIT(0))
#define SECTOR 0x08010000u
#elif defined(MODEL_h743)
#define CONTROLLER 0x52002000u
#define KEYR REG(CONTROLLER + 0x04)
#define CR REG(CONTROLLER + 0x0C)
#define SR REG(CONTROLLER + 0x10)
#define BUSY BIT(2)
#define ERRORS 0x07EE0000u
#define LOCK BIT(0)
#define ERASE (1 << 8 | BIT(7) | BIT(2))
#define PROGRAM BIT(1)
#define SECTOR 0x08020000u
#else
#define CONTROLLER 0x40022000u
#define KEYR REG(CONTROLLER + 0x08)
#define SR REG(CONTROLLER + 0x10)
#define CR REG(CONTROLLER + 0x14)
#define BUSY BIT(16)
#define ERRORS 0xF8u
#define LOCK BIT(31)
#define ERASE (BIT(16) | 32 << 3 | BIT(1))
#define PROGRAM BIT(0)
#define SECTOR 0x08010000u
#endif

static void report(const char *step)
{
    while (SR & BUSY) {
    }
    put_text(step);
    put_line(SR & ERRORS ? " refused" : " done");
}

static void fill(uint32_t address)
{
    for (uint32_t word = 0; word < 8; word++)
        REG(address + 4 * word) = 0xF1A50000 + word;
}

int main(void)
{
    board_init();
    KEYR = 0x45670123;
    KEYR = 0xCDEF89AB;
    CR = ERASE;
    report("erase");
    CR = PROGRAM;
    fill(SECTOR);
    report("write");
    CR = LOCK;
    fill(SECTOR + 32);
    report("locked");
    for (;;) {
    }
}
