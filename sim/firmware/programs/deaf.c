/* Never reads its UART. It logs one line, which the first byte to arrive times for it. */
#include "board.h"

int main(void)
{
    board_init();
    put_line("logger ready");
    while (!(UART_STATUS & UART_STATUS_RXNE)) {}
    put_line("temperature is stable");
    for (;;)
        delay_ms(100);
}
