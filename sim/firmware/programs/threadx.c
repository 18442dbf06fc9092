/* A ThreadX program with a thread in each kind of wait, and a deadlock. The tests supply the kernel,
   and set `order` to stall it. A comment that starts with "at:" marks where a thread stays. */
#include "board.h"

#include "tx_api.h"

void _tx_timer_interrupt(void);

volatile enum { NONE, MASK, STOP_TIMER, HANG_IN_INTERRUPT } order;
volatile float reading = 1.0f;
/* When `sleeper` is due, by the kernel's own clock. */
volatile uint32_t due;
TX_MUTEX left_fork, right_fork, spare;
TX_QUEUE inbox, outbox;
TX_SEMAPHORE doorbell;
TX_EVENT_FLAGS_GROUP flags;
TX_BYTE_POOL pool;

void on_systick(void)
{
    _tx_timer_interrupt();
}

void UART_IRQHandler(void)
{
    while (order == HANG_IN_INTERRUPT) {}
}

void _tx_initialize_low_level(void)
{
    __asm volatile("cpsid i");
    REG(0xE000ED20) = 0x40FF0000; /* The kernel idles inside PendSV, so SysTick outranks it. */
    systick_start(RESET_CLOCK_HZ / 100);
}

__attribute__((noinline)) static void take_both(TX_MUTEX *first, TX_MUTEX *second)
{
    tx_mutex_get(first, TX_WAIT_FOREVER);
    while (!second->tx_mutex_ownership_count) tx_thread_sleep(1);
    tx_mutex_get(second, TX_WAIT_FOREVER); /* at: second fork */
}

static void plato(ULONG unused)
{
    for (;;) take_both(&left_fork, &right_fork);
}

static void kant(ULONG unused)
{
    for (;;) take_both(&right_fork, &left_fork);
}

static void reader(ULONG item)
{
    reading *= 1.5f; /* This gives the thread floating-point state to save. */
    for (;;) tx_queue_receive(&inbox, &item, TX_WAIT_FOREVER); /* at: reader */
}

static void writer(ULONG item)
{
    for (;;) tx_queue_send(&outbox, &item, TX_WAIT_FOREVER); /* at: writer */
}

static void porter(ULONG unused)
{
    for (;;) tx_semaphore_get(&doorbell, TX_WAIT_FOREVER); /* at: porter */
}

static void flagman(ULONG got)
{
    for (;;) tx_event_flags_get(&flags, 0x6, TX_AND, &got, TX_WAIT_FOREVER); /* at: flagman */
}

static void glutton(ULONG unused)
{
    for (void *block;;) tx_byte_allocate(&pool, &block, 600, TX_WAIT_FOREVER); /* at: glutton */
}

static void sleeper(ULONG unused)
{
    tx_thread_sleep(3);
    due = tx_time_get() + 1000000;
    for (;;) tx_thread_sleep(1000000); /* at: sleeper */
}

static void obeyer(ULONG unused)
{
    tx_thread_sleep(6);
    put_line("tasks settled");
    for (;; tx_thread_sleep(2)) {
        if (order == MASK) {
            __asm volatile("cpsid i");
            while (order == MASK) {}
            __asm volatile("cpsie i");
        } else if (order == STOP_TIMER) {
            SYST_CSR = 0;
        } else if (order == HANG_IN_INTERRUPT) {
            NVIC_ISER(UART_IRQ) = NVIC_ISPR(UART_IRQ) = NVIC_BIT(UART_IRQ);
            SYNCHRONISE();
        }
    }
}

#define START(entry, priority) do { \
        static TX_THREAD thread; \
        static ULONG stack[160]; \
        tx_thread_create(&thread, #entry, entry, 0, stack, sizeof stack, priority, priority, 0, TX_AUTO_START); \
    } while (0)

void tx_application_define(void *unused)
{
    static ULONG in[4], out[2], memory[256];

    tx_mutex_create(&left_fork, "left fork", TX_INHERIT);
    tx_mutex_create(&right_fork, "right fork", TX_INHERIT);
    tx_mutex_create(&spare, TX_NULL, TX_INHERIT);
    tx_queue_create(&inbox, "inbox", 1, in, sizeof in);
    tx_queue_create(&outbox, "outbox", 1, out, sizeof out);
    tx_semaphore_create(&doorbell, "doorbell", 0);
    tx_event_flags_create(&flags, "flags");
    tx_byte_pool_create(&pool, "pool", memory, sizeof memory);
    START(plato, 6);
    START(kant, 4);
    START(reader, 5);
    START(writer, 5);
    START(porter, 5);
    START(flagman, 5);
    START(glutton, 5);
    START(sleeper, 1);
    START(obeyer, 9);
}

int main(void)
{
    console_init(RESET_CLOCK_HZ);
    tx_kernel_enter();
}
