#ifndef MOTOR_H
#define MOTOR_H

#define MOTOR_MAX_RPM 3000

/* The nearest speed that the motor can run at. */
int motor_limit(int rpm);

/* The next speed on the way to `wanted`. It changes by at most `step`. */
int motor_ramp(int now, int wanted, int step);

#endif
