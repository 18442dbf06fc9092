/* Many programs in one build: the gauntlet patches `variant` and `setting` in the finished files.
   Each line goes to the UART first, so that the event log has it, and then to RTT and the ITM. */
#include "board.h"
#if defined(MODEL_f407) || defined(MODEL_g071)
#include "i2c_bus.h"
#endif

/* In the order of Behaviour in tests/gauntlet/programs.rs. */
enum behaviour {
    HEALTHY, ONLY_ECHOES, SILENT, SLEEPS, SLEEPS_IN_REACH, SHUTS_PORT, LEAVES_VTOR, CRASHES, CRASHES_LATE,
    LOCKS_UP, STRAY_INTERRUPT, BREAKS, RESETS, RESETS_SILENTLY, STARVES_WATCHDOG, GIVES_UP, ASSERTS, MASKS_TICK,
    PASSES_TESTS, FAILS_A_TEST, HAS_NO_TESTS, MISCOUNTS_TESTS, CRASHES_IN_TEST,
};

enum { TICK_MS = 5, BEAT_MS = 50, TROUBLE_MS = 60, STRAY_IRQ = 6 };

__attribute__((section(".trailer"))) const struct variant {
    char marker[8];
    uint32_t behaviour;
    char name[32];
    uint32_t last_word;
} variant = {"VARIANT", HEALTHY, "<unnamed>", 0};

#ifdef LARGE
__attribute__((section(".padding"))) const uint8_t padding[16 * 1024] = {1};
#endif

volatile uint32_t setting = 0x5E771465;
volatile uint32_t beats;

struct ring {
    const char *name;
    volatile char *buffer;
    uint32_t size, write, read, flags;
};

volatile struct {
    char id[16];
    uint32_t up_count, down_count;
    struct ring up, down;
} _SEGGER_RTT;

static volatile char up_buffer[512], down_buffer[32];
static enum behaviour behaviour;

static void rtt_init(void)
{
    _SEGGER_RTT.up_count = _SEGGER_RTT.down_count = 1;
    _SEGGER_RTT.up.buffer = up_buffer;
    _SEGGER_RTT.up.size = sizeof up_buffer;
    _SEGGER_RTT.down.buffer = down_buffer;
    _SEGGER_RTT.down.size = sizeof down_buffer;
    /* Backwards, so that the ID is whole only in the block, and only when that is ready. */
    for (int at = 0; at < 10; at++)
        _SEGGER_RTT.id[9 - at] = "TTR REGGES"[at];
}

static char *append(char *to, const char *text)
{
    while (*text)
        *to++ = *text++;
    *to = 0;
    return to;
}

static void say(const char *first, const char *second)
{
    char line[64];
    const uint32_t length = append(append(append(line, first), second), "\r\n") - line;
    uint32_t write = _SEGGER_RTT.up.write;

    if (behaviour == SILENT || behaviour == RESETS_SILENTLY)
        return;
    put_text(line);
    if (behaviour >= PASSES_TESTS) /* A runner would count each test twice. */
        return;
    if ((_SEGGER_RTT.up.read - write - 1) % sizeof up_buffer >= length) {
        for (const char *c = line; *c; c++)
            up_buffer[write++ % sizeof up_buffer] = *c;
        _SEGGER_RTT.up.write = write % sizeof up_buffer;
    }
#ifndef MODEL_g071
    if (REG(0xE0000E80) & REG(0xE0000E00) & 1)
        for (const char *c = line; *c; c++)
            *(volatile uint8_t *)0xE0000000 = *c;
#endif
}

static void hear(char c)
{
    static char command[24];
    static unsigned length;

    if (c != '\r') {
        if (length < sizeof command - 1)
            command[length++] = c;
        return;
    }
    command[length] = 0;
    length = 0;
    say("", command);
    if (behaviour != ONLY_ECHOES)
        say("got ", command);
}

static void listen(void)
{
    const uint32_t read = _SEGGER_RTT.down.read;

    if (UART_STATUS & UART_STATUS_RXNE)
        hear((char)UART_RX_DATA);
    if (read != _SEGGER_RTT.down.write) {
        const char c = down_buffer[read % sizeof down_buffer];
        _SEGGER_RTT.down.read = (read + 1) % sizeof down_buffer;
        hear(c);
    }
}

/* A watch stops the core late, but still in here. */
__attribute__((noinline)) void beat(void)
{
    beats += setting != 0;
    __asm volatile("nop\n\tnop\n\tnop\n\tnop");
}

/* Few interrupts and a tight loop between them cost the emulator little. */
void on_systick(void)
{
    milliseconds += TICK_MS - 1;
}

void HardFault_Handler(void)
{
    if (behaviour == LOCKS_UP)
        (void)UNMAPPED;
    for (;;) {}
}

__attribute__((noinline)) void Error_Handler(void)
{
    __asm volatile("cpsid i");
    for (;;) {}
}

__attribute__((noinline)) void assert_failed(void)
{
    for (;;) {}
}

/* As Unity prints them. */
static void run_tests(void)
{
    if (behaviour == HAS_NO_TESTS) {
        say("0 Tests 0 Failures", " 0 Ignored");
    } else {
        say("suite.c:10:test_first", ":PASS");
        if (behaviour == CRASHES_IN_TEST)
            (void)UNMAPPED;
        if (behaviour != MISCOUNTS_TESTS)
            say("suite.c:20:test_second", behaviour == FAILS_A_TEST ? ":FAIL" : ":PASS");
        say(behaviour == FAILS_A_TEST ? "2 Tests 1 Failures" : "2 Tests 0 Failures", " 0 Ignored");
    }
    say(behaviour == FAILS_A_TEST ? "FAIL" : "OK", "");
}

static void misbehave_at_once(void)
{
    switch (behaviour) {
    case CRASHES:
    case LOCKS_UP:
        (void)UNMAPPED;
        break;
    case STRAY_INTERRUPT:
        NVIC_ISER(STRAY_IRQ) = NVIC_BIT(STRAY_IRQ);
        NVIC_ISPR(STRAY_IRQ) = NVIC_BIT(STRAY_IRQ);
        break;
    case BREAKS:
        __asm volatile("bkpt 0");
        break;
    case SHUTS_PORT:
#ifdef MODEL_n657
        REG(0x56029278) = 1; /* Stops the SYSCFG clock. */
#else
        set_pin_mode(0, 13, PIN_OUTPUT);
#endif
        break;
    case SLEEPS_IN_REACH:
#ifdef DBGMCU_CR
        DBGMCU_CR |= BIT(0);
#endif
        break;
    case LEAVES_VTOR:
        SYST_CSR = 0;
        SCB_VTOR = 0;
        break;
    case STARVES_WATCHDOG:
        REG(IWDG_BASE) = 0xCCCC;
        REG(IWDG_BASE) = 0x5555;
        REG(IWDG_BASE + 8) = TROUBLE_MS * 8;
        REG(IWDG_BASE) = 0xAAAA;
        break;
    case GIVES_UP:
        Error_Handler();
        break;
    case ASSERTS:
        assert_failed();
        break;
    case MASKS_TICK:
        __asm volatile("cpsid i");
        break;
    default:
        break;
    }
}

static void misbehave_late(void)
{
    if (behaviour == CRASHES_LATE)
        (void)UNMAPPED;
    if (behaviour == RESETS || behaviour == RESETS_SILENTLY)
        SCB_AIRCR = 0x05FA0004;
}

int main(void)
{
    static char count[] = " 000000";
    const struct variant *patched = &variant;

    __asm("" : "+r"(patched)); /* The compiler must not go by the values above. */
    behaviour = patched->behaviour;
    console_init(RESET_CLOCK_HZ);
    systick_start(RESET_CLOCK_HZ / 1000 * TICK_MS);
#if defined(MODEL_f407) || defined(MODEL_g071)
    i2c_set_up_pins(1);
    i2c_set_up_block(1);
#endif
    rtt_init();
    say("boot of ", patched->name);
    if (behaviour >= PASSES_TESTS)
        run_tests();
    misbehave_at_once();
    for (uint32_t last_beat = 0;;) {
        if (milliseconds - last_beat >= BEAT_MS) {
            last_beat = milliseconds;
            beat();
            for (char *digit = &count[6]; ++*digit > '9'; digit--)
                *digit = '0';
            say(patched->name, count);
        }
        listen();
        if (milliseconds >= TROUBLE_MS)
            misbehave_late();
        if (behaviour == SLEEPS || behaviour == SLEEPS_IN_REACH)
            __asm volatile("wfi");
        else
            for (const uint32_t now = milliseconds; milliseconds == now;) {}
    }
}
