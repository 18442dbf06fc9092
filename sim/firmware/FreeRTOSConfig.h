/* The kernel's configuration for the program `rtos`. -DLEAN changes most offsets in its
   structures, and leaves the FPU unused, for a port that does not save its state. */
#define configUSE_PREEMPTION 1
#define configUSE_IDLE_HOOK 0
#define configUSE_TICK_HOOK 0
#define configCPU_CLOCK_HZ 16000000
#define configTICK_RATE_HZ 100
#define configMINIMAL_STACK_SIZE 128
#define configTOTAL_HEAP_SIZE (20 * 1024)
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configUSE_MUTEXES 1
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0x50
#define configKERNEL_INTERRUPT_PRIORITY 0xF0
#define configCHECK_HANDLER_INSTALLATION 0
#define configENABLE_MPU 0
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskSuspend 1
#define INCLUDE_uxTaskGetStackHighWaterMark 1

#ifdef LEAN
#define configMAX_PRIORITIES 5
#define configMAX_TASK_NAME_LEN 10
#define configENABLE_BACKWARD_COMPATIBILITY 0
#else
#define configMAX_PRIORITIES 7
#define configMAX_TASK_NAME_LEN 16
#define configUSE_TRACE_FACILITY 1
#define configRECORD_STACK_HIGH_ADDRESS 1
#define configUSE_LIST_DATA_INTEGRITY_CHECK_BYTES 1
#define configQUEUE_REGISTRY_SIZE 4
#endif

#define vPortSVCHandler SVC_Handler
#define xPortPendSVHandler PendSV_Handler
