/* Standard output on the f407's console, for a build without semihosting. */
#include "board.h"

int _write(int file, const char *text, int length)
{
    (void)file;
    if (!(UART_CR1 & UART_CR1_UE))
        console_init(RESET_CLOCK_HZ);
    for (int i = 0; i < length; i++)
        put_char(text[i]);
    return length;
}
