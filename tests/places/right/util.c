#include "../places.h"

static KEPT int helper(int value) {
    level = value + 2;
    return level;
}

int right(int value) {
    int sum = helper(value);
    return clamp(sum, 500);
}
