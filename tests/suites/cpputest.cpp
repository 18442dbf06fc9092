// A CppUTest suite. It runs its tests from the last to the first.
#include <stdlib.h>

#include "CppUTest/CommandLineTestRunner.h"
#include "CppUTest/TestHarness.h"
#include "scenario.h"

// What a program with no C++ library has to bring, and what CppUTest's port to bare metal lacks.
void *operator new(size_t size) { return malloc(size); }
void *operator new[](size_t size) { return malloc(size); }
void operator delete(void *block, size_t) { free(block); }
void operator delete[](void *block) { free(block); }
void operator delete[](void *block, size_t) { free(block); }
extern "C" {
void (*PlatformSpecificSrand)(unsigned) = srand;
int (*PlatformSpecificRand)(void) = rand;
}

TEST_GROUP(motor){};
TEST(motor, last) {}

TEST(motor, limit)
{
    LONGS_EQUAL_TEXT(3, is("fail") ? 4 : 3, "rpm: low"); /* the check */
    drive_motor();
}

IGNORE_TEST(motor, later) {}
TEST(motor, first) {}

int main(int argc, const char *argv[])
{
    const char *own[] = {"suite", "-n", "nothing"};

    if (argc > 1)
        return CommandLineTestRunner::RunAllTests(argc, argv);
    return CommandLineTestRunner::RunAllTests(is("empty") ? 3 : 1, own);
}
