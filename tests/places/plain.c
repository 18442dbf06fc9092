#include "places.h"

/* The linker drops these two, and leaves their records at address 0. The first is as long as `filter`. */
int dropped_twin(int input) {
    for (volatile int i = 0; i < 2; i++) level = i; /* @dropped */
    return input + 2;
}

__attribute__((section(".itcm"))) KEPT int filter(int input) {
    for (volatile int i = 0; i < 3; i++) level = i;
    return input + 1; /* @filter */
}

__attribute__((section(".itcm"))) KEPT int smooth(int input) {
    level = clamp(input, 3);
    return level / 2;
}

void dropped_long(int step) {
    level = clamp(step * 7, 9); /* @dropped */
    level = clamp(level * 5, 90);
    level = clamp(level * 3, 900);
    level = clamp(level * 9, 9000);
}

__attribute__((section(".RamFunc"))) KEPT int in_ram(int value) {
    level = value;
    return value * 3;
}

static inline __attribute__((always_inline)) void mark(int value) {
    level = value;
    level = value + 1;
}

static inline __attribute__((always_inline)) void mark_twice(int value) {
    mark(value);
    mark(value + 2);
}

KEPT int factorial(int n) {
    if (n <= 1) return 1;
    int rest = factorial(n - 1);
    level = rest;
    return n * rest;
}

KEPT int choose(int which) {
    switch (which) {
    case 0: level = 3; break;
    case 1: level += 9; break;
    case 2:
        level ^= 1;
        break;
    case 3: level -= 4; break;
    case 4: level *= 6; break;
    default:
        return -1;
    }
    return level;
}

KEPT int forward(int value) {
    level = value;
    return choose(value + 1);
}

KEPT void nothing(void) {}

static int (*volatile hook)(int) = in_ram;

KEPT void lap(void) {
    level = 2;
    mark_twice(level);
    int sum = left(level);
    sum += right(level);
    for (int i = 0; i < 2; i++) {
        int part = choose(i);
        sum += clamp(part,
                     10);
    }
    sum += factorial(level & 1 ? 2 : 3);
    sum += forward(sum & 1);
    nothing();
    sum += hook(sum);
    sum += in_ram(sum);
    sum += filter(sum);
    do {
        sum = smooth(sum);
    } while (sum > 1);
    level = sum;
}
