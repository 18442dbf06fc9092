#include "motor.h"

static int clamp(int value, int least, int most)
{
    return value < least ? least : value > most ? most : value;
}

int motor_limit(int rpm)
{
    return clamp(rpm, 0, MOTOR_MAX_RPM);
}

int motor_ramp(int now, int wanted, int step)
{
    return clamp(motor_limit(wanted), now - step, now + step);
}
