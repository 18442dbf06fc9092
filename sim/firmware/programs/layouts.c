/* With -DREBUILT its types change, and not one loaded byte: the code names no member that moves. */
#include "board.h"

#ifdef REBUILT
struct limits { uint32_t high, low, step; };
enum mode { BUSY, IDLE };
typedef int32_t reading_t;
#define FIRST right
#define SECOND left
#else
struct limits { uint32_t low, high, step; };
enum mode { IDLE, BUSY };
typedef uint32_t reading_t;
#define FIRST left
#define SECOND right
#endif

#define KEPT __attribute__((used, section(".data.kept")))

KEPT struct limits limits = {10, 90, 5};
KEPT struct limits *active = &limits;
KEPT struct { uint32_t id; struct limits axes[2]; } machine = {7, {{1, 2, 3}, {4, 5, 6}}};
KEPT enum mode mode = 1;
KEPT reading_t reading = 0x80000000;
KEPT uint32_t FIRST = 1;
KEPT uint32_t SECOND = 2;
KEPT volatile uint32_t rounds = 1;

__attribute__((noipa)) void apply(struct limits *given)
{
    rounds += given->step;
}

__attribute__((noipa)) void wait_with(struct limits *given)
{
    apply(given);
    delay_ms(10);
}

int main(void)
{
    board_init();
    put_line("layouts ready");
    for (;;) {
#ifdef LOCAL_COPY
        struct limits copy = limits;
        wait_with(&copy);
#else
        wait_with(active);
#endif
    }
}
