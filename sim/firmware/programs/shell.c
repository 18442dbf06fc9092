/* A command line that echoes what is typed. It knows one command, `count`. */
#include "board.h"

static char get_char(void)
{
    while (!(UART_STATUS & UART_STATUS_RXNE)) {}
    return (char)UART_RX_DATA;
}

/* Reads up to the next carriage return, and says whether that was `command`. */
static int line_is(const char *command)
{
    int matches = 1;

    for (char c = get_char(); c != '\r'; c = get_char()) {
        put_char(c);
        matches = matches && *command && c == *command++;
    }
    put_line("");
    return matches && !*command;
}

int main(void)
{
    board_init();
    for (uint32_t count = 1;;) {
        put_text("bench> ");
        if (line_is("count"))
            put_count("count is", count++);
        else
            put_line("unknown command");
    }
}
