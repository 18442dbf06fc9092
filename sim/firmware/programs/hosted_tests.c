/* Speaks as embedded-test did before 0.7: the host asks for the list of tests, and then for each by name. */
#include <string.h>

#include "board.h"

__attribute__((section(".embedded_test,\"R\",%progbits @"), used)) const uint32_t EMBEDDED_TEST_VERSION = 0;

static const char LIST[] = "{\"version\":1,\"tests\":["
                           "{\"name\":\"tests::good\",\"should_panic\":false,\"ignored\":false,\"timeout\":null},"
                           "{\"name\":\"tests::bad\",\"should_panic\":false,\"ignored\":false,\"timeout\":5}]}";

static void ask(int operation, uint32_t first, uint32_t second)
{
    uint32_t block[] = {first, second};
    register int r0 __asm("r0") = operation;
    register uint32_t *r1 __asm("r1") = block;

    __asm volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

int main(void)
{
    char line[64] = "";

    ask(0x15, (uint32_t)line, sizeof line);
    if (!strcmp(line, "list"))
        ask(0x100, (uint32_t)LIST, sizeof LIST - 1);
    ask(0x20, 0x20026, strcmp(line, "list") && strcmp(line, "run tests::good") ? 134 : 0);
}
