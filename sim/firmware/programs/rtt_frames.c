/* Sends defmt frames, packed by hand, for machines whose Rust has no Arm target. The tests rename
   each `string_` symbol to the JSON that defmt would give it. */
#include "SEGGER_RTT.h"
#include "board.h"

/* The section is not loaded, so a string's address is its number. */
#define STRING(name) __asm__("string_" #name) __attribute__((used, section(".defmt,\"R\",%progbits @")))
#define SEND(bytes) SEGGER_RTT_Write(0, bytes, sizeof bytes - 1)

int main(void)
{
    static const char version STRING(version) = 0;
    static const char DEFMT_LOG_STATEMENT STRING(warning) = 0; /* the statement */
    SEGGER_RTT_Init();
    SEGGER_RTT_SetNameUpBuffer(0, "defmt");
    /* String 1 with 300, then a string that does not exist, then string 1 with 7. */
    SEND("\x01\x2c\x01\x72\0" "\x09\x7e\0" "\x01\x07\x7a\0");
    for (;;) {
    }
}
