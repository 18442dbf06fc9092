/* What newlib needs from the board. The rest comes from its nosys library. */
#include "main.h"

#include <errno.h>
#include <sys/stat.h>

extern char _end[];

int _write(int file, char *text, int length)
{
    HAL_UART_Transmit(&huart2, (uint8_t *)text, length, HAL_MAX_DELAY);
    return length;
}

int _read(int file, char *text, int length)
{
    return HAL_UART_Receive(&huart2, (uint8_t *)text, 1, HAL_MAX_DELAY) == HAL_OK;
}

/* These two make stdout a terminal, which is flushed at each line. */
int _fstat(int file, struct stat *status)
{
    status->st_mode = S_IFCHR;
    return 0;
}

int _isatty(int file)
{
    return 1;
}

void *_sbrk(int increment)
{
    static char *heap_end = _end;

    heap_end += increment;
    return heap_end - increment;
}

int _kill(int process, int signal)
{
    errno = EINVAL;
    return -1;
}

/* Interrupts stay on, as in a generated project. */
void _exit(int status)
{
    _kill(status, -1);
    while (1) {}
}
