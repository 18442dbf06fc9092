/* A healthy program, with something in every kind of section.
   -DLAST_BYTE=n changes the last byte of the image and no other.
   -DPADDING_KB=n makes the image that much larger. */
#include "board.h"

#ifndef BANNER
#define BANNER "hello from the bench"
#endif

#ifndef PERIOD_MS
#define PERIOD_MS 100
#endif

#ifndef LAST_BYTE
#define LAST_BYTE 0x5A
#endif

const char banner[] = BANNER;
uint32_t period_ms = PERIOD_MS;
uint32_t next_tick = 1;
uint32_t last_tick_ms;

__attribute__((section(".trailer"))) const uint8_t trailer[4] = {'e', 'n', 'd', LAST_BYTE};

#if PADDING_KB > 0
/* No two words are equal and none is blank, so a block that is lost or misplaced shows. */
#define QUOTE(text) #text
#define VALUE_OF(macro) QUOTE(macro)
__asm(".pushsection .padding, \"a\"\n"
      ".balign 4\n"
      "padding:\n"
      ".rept 256 * " VALUE_OF(PADDING_KB) "\n"
      ".word 0x5A000000 + (. - padding)\n"
      ".endr\n"
      ".popsection");
#endif

int main(void)
{
    board_init();
    put_line(banner);
    for (;;) {
        delay_ms(period_ms);
        last_tick_ms = milliseconds;
        put_count("tick", next_tick++);
    }
}
