/* A command line that answers `i2c scan`, `i2c read` and `i2c write` as Zephyr's does, for the devices i2c1 and i2c2.
   Nothing answers on the second. With -DSAYS_NOTHING it takes any command in silence. */
#include "i2c_bus.h"

#include <stdlib.h>
#include <string.h>

#define MOST_BYTES 16
#define MOST_WORDS (4 + MOST_BYTES)

static bool is_first_bus;

static bool transfer(unsigned address, const uint8_t *out, unsigned out_count, uint8_t *in, unsigned in_count)
{
    return is_first_bus && i2c_transfer(address, out, out_count, in, in_count);
}

static void put_byte(unsigned byte, const char *after)
{
    put_char("0123456789abcdef"[byte >> 4]);
    put_char("0123456789abcdef"[byte & 15]);
    put_text(after);
}

static void complain(const char *before, const char *word, const char *after)
{
    put_text("\033[1;31m");
    put_text(before);
    put_text(word);
    put_line(after);
    put_text("\033[m");
}

static void scan(const char *device)
{
    unsigned count = 0;

    put_line("     0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f");
    for (unsigned address = 0; address < 0x80; address++) {
        if (address % 16 == 0)
            put_byte(address, ": ");
        if (address < 0x04 || address > 0x77) {
            put_text("   ");
        } else if (transfer(address, NULL, 0, NULL, 0)) {
            put_byte(address, " ");
            count++;
        } else {
            put_text("-- ");
        }
        if (address % 16 == 15)
            put_line("");
    }
    put_decimal(count);
    put_text(" devices found on ");
    put_line(device);
}

static void dump(const uint8_t *bytes, unsigned count)
{
    put_text("00000000: ");
    for (unsigned at = 0; at < MOST_BYTES; at++) {
        if (at == 8)
            put_char(' ');
        if (at < count)
            put_byte(bytes[at], " ");
        else
            put_text("   ");
    }
    put_char('|');
    for (unsigned at = 0; at < MOST_BYTES; at++) {
        if (at == 8)
            put_char(' ');
        put_char(at >= count ? ' ' : bytes[at] >= ' ' && bytes[at] <= '~' ? bytes[at] : '.');
    }
    put_line("|");
}

/* The words are the address, the register, and a count or data. All are hex, and a register is as wide as it is typed. */
static void read_or_write(bool is_read, char **words, unsigned count)
{
    uint8_t out[2 + MOST_BYTES], in[MOST_BYTES];
    unsigned out_count = 0, in_count = 0;
    const unsigned first = strtoul(words[1], NULL, 16);

    if (strlen(words[1]) > strlen("0x00"))
        out[out_count++] = first >> 8;
    out[out_count++] = first;
    if (is_read)
        in_count = count > 2 ? strtoul(words[2], NULL, 16) : MOST_BYTES;
    if (in_count > MOST_BYTES)
        in_count = MOST_BYTES;
    for (unsigned word = 2; !is_read && word < count; word++)
        out[out_count++] = strtoul(words[word], NULL, 16);

    if (!transfer(strtoul(words[0], NULL, 16), out, out_count, in, in_count))
        complain("Failed to read from device: ", words[0], "");
    else if (is_read)
        dump(in, in_count);
}

static void obey(char *line)
{
    char *words[MOST_WORDS];
    unsigned count = 0;

    for (char *word = strtok(line, " "); word && count < MOST_WORDS; word = strtok(NULL, " "))
        words[count++] = word;
#ifdef SAYS_NOTHING
    count = 0;
#endif
    if (count == 0)
        return;
    if (count < 3 || strcmp(words[0], "i2c") != 0)
        return complain("", words[0], ": command not found");
    is_first_bus = strcmp(words[2], "i2c1") == 0;
    if (!is_first_bus && strcmp(words[2], "i2c2") != 0)
        complain("I2C: Device driver ", words[2], " not found.");
    else if (strcmp(words[1], "scan") == 0)
        scan(words[2]);
    else if (count >= 5)
        read_or_write(strcmp(words[1], "read") == 0, words + 3, count - 3);
}

int main(void)
{
    board_init();
    i2c_set_up_pins(1);
    i2c_set_up_block(1);
    put_line("i2c ready");
    for (;;) {
        char line[128];
        unsigned length = 0;

        put_text("\033[1;32muart:~$ \033[m");
        for (;;) {
            while (!(UART_STATUS & UART_STATUS_RXNE)) {}
            const char typed = (char)UART_RX_DATA;
            if (typed == '\r')
                break;
            put_char(typed);
            if (length < sizeof line - 1)
                line[length++] = typed;
        }
        line[length] = 0;
        put_line("");
        obey(line);
    }
}
