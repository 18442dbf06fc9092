#include "motor.h"
#include "unity.h"

void setUp(void) {}
void tearDown(void) {}

static void test_it_speeds_up_by_one_step(void)
{
    TEST_ASSERT_EQUAL(150, motor_ramp(100, 1000, 50));
}

static void test_it_stops_at_zero(void)
{
    TEST_ASSERT_EQUAL(0, motor_ramp(20, -500, 50));
}

int main(void)
{
    UNITY_BEGIN();
    RUN_TEST(test_it_speeds_up_by_one_step);
    RUN_TEST(test_it_stops_at_zero);
    return UNITY_END();
}
