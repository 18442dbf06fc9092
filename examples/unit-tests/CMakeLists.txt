cmake_minimum_required(VERSION 3.20)
set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_LIST_DIR}/board/toolchain.cmake")
project(motor C)

# CTest puts this command before each test program. Add --simulate to try it with no board.
set(RUNNER "stlink-witness;run" CACHE STRING "The command that runs a program on the board")
set(CMAKE_CROSSCOMPILING_EMULATOR ${RUNNER})

set(UNITY_DIR "" CACHE PATH "A copy of Unity. It is downloaded if this is empty")
if(NOT UNITY_DIR)
    include(FetchContent)
    FetchContent_Declare(unity GIT_REPOSITORY https://github.com/ThrowTheSwitch/Unity.git GIT_TAG v2.6.1 SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(unity)
    set(UNITY_DIR "${unity_SOURCE_DIR}")
endif()

add_library(under_test OBJECT board/startup.c src/motor.c "${UNITY_DIR}/src/unity.c")
target_include_directories(under_test PUBLIC src "${UNITY_DIR}/src")
# rdimon sends standard output and the exit code by semihosting, so the tests need no UART.
target_link_options(under_test PUBLIC --specs=rdimon.specs -Wl,--gc-sections -T "${CMAKE_CURRENT_LIST_DIR}/board/stm32f407.ld")

enable_testing()
foreach(name limit ramp)
    add_executable(test_${name} test/test_${name}.c)
    target_link_libraries(test_${name} under_test)
    add_test(NAME ${name} COMMAND test_${name})
endforeach()
