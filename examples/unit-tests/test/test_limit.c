#include "motor.h"
#include "unity.h"

void setUp(void) {}
void tearDown(void) {}

static void test_a_usual_speed_is_kept(void)
{
    TEST_ASSERT_EQUAL(1200, motor_limit(1200));
}

static void test_too_fast_is_cut(void)
{
    TEST_ASSERT_EQUAL(3000, motor_limit(9000));
}

int main(void)
{
    UNITY_BEGIN();
    RUN_TEST(test_a_usual_speed_is_kept);
    RUN_TEST(test_too_fast_is_cut);
    return UNITY_END();
}
