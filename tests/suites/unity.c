/* A Unity suite, plain or with -DFIXTURE. */
#include "scenario.h"
#include "unity.h"

static void check_limit(void)
{
    TEST_ASSERT_EQUAL_MESSAGE(3, is("fail") ? 4 : 3, "rpm: low"); /* the check */
    drive_motor();
}

#ifdef FIXTURE
#include "unity_fixture.h"

TEST_GROUP(motor);
TEST_SETUP(motor) {}
TEST_TEAR_DOWN(motor) {}
TEST(motor, first) {}
IGNORE_TEST(motor, later) {}
TEST(motor, limit) { check_limit(); }
TEST(motor, last) {}

static void run_all(void)
{
    if (is("empty"))
        return;
    RUN_TEST_CASE(motor, first);
    RUN_TEST_CASE(motor, later);
    RUN_TEST_CASE(motor, limit);
    RUN_TEST_CASE(motor, last);
}

int main(int argc, const char *argv[])
{
    const char *alone[] = {"suite"};

    return argc > 0 ? UnityMain(argc, argv, run_all) : UnityMain(1, alone, run_all);
}
#else
void setUp(void) {}
void tearDown(void) {}

static void test_first(void) {}
static void test_later(void) { TEST_IGNORE_MESSAGE("no sensor"); }
static void test_limit(void) { check_limit(); }
static void test_last(void) {}

static void test_slow(void)
{
    volatile uint32_t *systick = (volatile uint32_t *)0xE000E010;

    /* One second of the 16 MHz clock. */
    systick[1] = 16000000 - 1;
    systick[2] = 0;
    systick[0] = 5;
    while (!(systick[0] & 1 << 16)) {}
    TEST_FAIL_MESSAGE("late");
}

int main(void)
{
    UNITY_BEGIN();
    if (!is("empty")) {
        RUN_TEST(test_first);
        RUN_TEST(test_later);
        RUN_TEST(test_limit);
        RUN_TEST(test_last);
    }
    if (is("groups")) {
        UNITY_END();
        UNITY_BEGIN();
        RUN_TEST(test_slow);
    }
    return UNITY_END();
}
#endif
