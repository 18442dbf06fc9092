#include <stdint.h>
#define REG(address) (*(volatile uint32_t *)(address))
#define KEPT __attribute__((noinline))

#ifdef __cplusplus
extern "C" {
#endif
extern volatile int level;
void lap(void);
void classes(void);
int filter(int input);
int left(int value);
int right(int value);
#ifdef __cplusplus
}
#endif

static inline int clamp(int value, int most) {
    if (value > most) {
        level = most;
        return most;
    }
    return value;
}
