/* What the suites share. The tests write a word over SCENARIO in a copy of the ELF, which saves a build for each. */
#include <stdint.h>

static const volatile char SCENARIO[16] = "<scenario here>";

static inline int is(const char *name)
{
    for (int i = 0; name[i]; i++)
        if (SCENARIO[i] != name[i])
            return 0;
    return 1;
}

/* It depends on a variable, so that only a time limit can end it. */
static volatile uint32_t sensor_ready;

__attribute__((noinline)) static void drive_motor(void)
{
    if (is("crash"))
        sensor_ready = *(volatile uint32_t *)0x70000000; /* the crash */
    if (is("hang"))
        while (!sensor_ready) {} /* the wait */
    if (is("spin"))
        for (;;) {} /* the spin */
    if (is("reboot")) {
        *(volatile uint32_t *)0xE000ED0C = 0x05FA0004;
        for (;;) {}
    }
}
