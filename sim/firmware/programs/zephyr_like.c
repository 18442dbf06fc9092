/* Constructed: not Zephyr, but structures with its names, set to one moment of a system. -DMONITOR adds what
   CONFIG_THREAD_MONITOR and CONFIG_THREAD_NAME would. A comment that starts with "at:" marks where a thread stays. */
#include <stddef.h>
#include <string.h>

#include "board.h"

typedef struct _dnode {
    union { struct _dnode *head, *next; };
    union { struct _dnode *tail, *prev; };
} sys_dlist_t;
typedef struct { sys_dlist_t waitq; } _wait_q_t;
struct _timeout { sys_dlist_t node; void *fn; int64_t dticks; };

struct k_thread {
    struct {
        union { sys_dlist_t qnode_dlist; };
        _wait_q_t *pended_on;
        uint8_t user_options, thread_state;
        union { struct { int8_t prio; uint8_t sched_locked; }; uint16_t preempt; };
        struct _timeout timeout;
    } base;
    struct { uint32_t v1, v2, v3, v4, v5, v6, v7, v8, psp; } callee_saved;
#ifdef MONITOR
    struct k_thread *next_thread;
    char name[32];
#endif
    struct { uintptr_t start; size_t size; } stack_info;
};
struct k_mutex { _wait_q_t wait_q; struct k_thread *owner; uint32_t lock_count; int owner_orig_prio; };
struct k_msgq { _wait_q_t wait_q; size_t msg_size; uint32_t max_msgs, used_msgs; };
struct k_sem { _wait_q_t wait_q; unsigned count, limit; };
struct z_heap { uint32_t end_chunk; size_t free_bytes; };
struct k_heap { struct { struct z_heap *heap; size_t init_bytes; } heap; _wait_q_t wait_q; };

struct {
    struct { uint32_t nested; struct k_thread *current; } cpus[1];
    struct { struct k_thread *cache; sys_dlist_t runq; } ready_q;
#ifdef MONITOR
    struct k_thread *threads;
#endif
} _kernel;
uint64_t curr_tick = 1000;
sys_dlist_t timeout_list;

struct k_thread z_main_thread, z_idle_threads[1], _k_thread_obj_plato, kant, workers[3];
struct k_mutex left_fork, right_fork;
struct k_msgq outbox;
struct k_sem doorbell;
struct z_heap statistics = {.free_bytes = 700};
struct k_heap _system_heap = {.heap = {&statistics, 1024}};
/* Neither is a variable of the kernel's types. */
struct { int id; _wait_q_t ready; struct k_thread thread; } driver;
struct _timeout timer = {.dticks = 20};

enum { PENDING = 2, SLEEPING = 4, QUEUED = 128 };

__attribute__((noipa)) static void waits(void) { for (;;) {} } /* at: waits */

static void append(sys_dlist_t *list, sys_dlist_t *node)
{
    if (!list->head) list->head = list->tail = list;
    node->next = list, node->prev = list->tail;
    list->tail = list->tail->next = node;
}

static void create(struct k_thread *thread, const char *name, int priority, int state, _wait_q_t *queue)
{
    static uint32_t stacks[8][64], used;
    uint32_t *stack = memset(stacks[used++], 0xAA, sizeof *stacks), *frame = memset(stack + 56, 0, 32);

    frame[5] = 0xFFFFFFFF, frame[6] = (uint32_t)waits & ~1u, frame[7] = BIT(24);
    thread->callee_saved.psp = (uint32_t)frame;
    thread->stack_info.start = (uintptr_t)stack, thread->stack_info.size = sizeof *stacks;
    thread->base.prio = priority, thread->base.thread_state = state, thread->base.pended_on = queue;
    if (state & (PENDING | QUEUED)) append(queue ? &queue->waitq : &_kernel.ready_q.runq, &thread->base.qnode_dlist);
#ifdef MONITOR
    strcpy(thread->name, name);
    thread->next_thread = _kernel.threads, _kernel.threads = thread;
#endif
    (void)name;
}

int main(void)
{
    board_init();
    create(&z_main_thread, "main", 0, SLEEPING, NULL);
    create(z_idle_threads, "idle", 15, 0, NULL);
    create(&_k_thread_obj_plato, "plato", -2, PENDING, &right_fork.wait_q);
    create(&kant, "kant", -2, PENDING, &left_fork.wait_q);
    create(&workers[0], "", 5, PENDING, &outbox.wait_q);
    create(&workers[1], "", 6, PENDING, &doorbell.wait_q);
    create(&driver.thread, "driver", 7, PENDING, &driver.ready);
    left_fork.owner = &_k_thread_obj_plato, left_fork.owner_orig_prio = 3;
    right_fork.owner = &kant, right_fork.owner_orig_prio = -2;
    outbox.max_msgs = outbox.used_msgs = 2;
    _system_heap.wait_q.waitq.head = _system_heap.wait_q.waitq.tail = &_system_heap.wait_q.waitq;
    _kernel.ready_q.runq.head = _kernel.ready_q.runq.tail = &_kernel.ready_q.runq;
    append(&timeout_list, &timer.node);
    append(&timeout_list, &z_main_thread.base.timeout.node);
    z_main_thread.base.timeout.dticks = 30;
    _kernel.cpus[0].current = z_idle_threads;
    put_count("tasks settled", (uint32_t)curr_tick);
    for (;;) delay_ms(100);
}
