/* Console and time for the bench's programs. */
#ifndef BOARD_H
#define BOARD_H

#include "chip.h"

enum pin_mode { PIN_INPUT, PIN_OUTPUT, PIN_ALTERNATE };

/* Counted by SysTick. All delays use it: the emulator keeps real time but runs far fewer
   instructions than silicon, so a counted loop would take hundreds of times too long. */
extern volatile uint32_t milliseconds;

/* Starts the console and the millisecond count, on the clock that reset leaves. */
void board_init(void);

void console_init(uint32_t bus_hz);
void systick_start(uint32_t period_cycles);
void set_pin_mode(unsigned port, unsigned pin, enum pin_mode mode);

/* Runs in the SysTick handler, if the program defines it. */
void on_systick(void);

/* Polls the UART, unless the program defines its own. */
void put_char(char c);

void put_text(const char *text);
void put_line(const char *text);
void put_decimal(uint32_t value);
void put_hex(uint32_t value);

/* Prints the line "<label> <count>". */
void put_count(const char *label, uint32_t count);

/* Waits with the core running. */
void delay_ms(uint32_t duration);

/* Waits in WFI. With -DDEBUG_IN_SLEEP the debugger keeps its clock meanwhile. */
void sleep_ms(uint32_t duration);

/* Prints "<label> 1", "<label> 2" and so on, passing the 100 ms before each in `wait`. */
_Noreturn void tick_forever(const char *label, void (*wait)(uint32_t));

#endif
