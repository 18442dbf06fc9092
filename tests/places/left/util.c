#include "../places.h"

static KEPT int helper(int value) {
    level = value + 1;
    return level;
}

int left(int value) {
    int sum = helper(value);
    return clamp(sum, 5);
}
