/* What differs between the bench's models. Every address is the one on silicon. */
#ifndef CHIP_H
#define CHIP_H

#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define BIT(n) (1u << (n))

#if defined(MODEL_f407)
#define RESET_CLOCK_HZ 16000000u
#define IRQ_COUNT 82
#define GPIO_CLOCKS REG(0x40023830) /* RCC AHB1ENR */
#define GPIO_BASE 0x40020000u
#define UART_CLOCKS REG(0x40023840) /* RCC APB1ENR */
#define UART_CLOCK_BIT 17
#define UART_BASE 0x40004400u /* USART2 */
#define UART_IRQ 38
#define UART_PORT 0 /* PA2 and PA3 */
#define TX_PIN 2
#define RX_PIN 3
#define UART_FUNCTION 7
#define IWDG_BASE 0x40003000u
#define DBGMCU_CR REG(0xE0042004)

#elif defined(MODEL_h743)
#define RESET_CLOCK_HZ 64000000u
#define IRQ_COUNT 150
#define GPIO_CLOCKS REG(0x580244E0) /* RCC AHB4ENR */
#define GPIO_BASE 0x58020000u
#define UART_CLOCKS REG(0x580244E8) /* RCC APB1LENR */
#define UART_CLOCK_BIT 18
#define UART_BASE 0x40004800u /* USART3 */
#define UART_IRQ 39
#define UART_PORT 3 /* PD8 and PD9 */
#define TX_PIN 8
#define RX_PIN 9
#define UART_FUNCTION 7
#define IWDG_BASE 0x58004800u
#define DBGMCU_CR REG(0x5C001004)

#elif defined(MODEL_n657) /* The core starts secure, so these are the secure aliases. */
#define RESET_CLOCK_HZ 64000000u
#define IRQ_COUNT 195
#define GPIO_CLOCKS REG(0x5602825C) /* RCC AHB4ENR */
#define GPIO_BASE 0x56020000u
#define UART_CLOCKS REG(0x5602826C) /* RCC APB2ENR */
#define UART_CLOCK_BIT 4
#define UART_BASE 0x52001000u /* USART1 */
#define UART_IRQ 159
#define UART_PORT 4 /* PE5 and PE6 */
#define TX_PIN 5
#define RX_PIN 6
#define UART_FUNCTION 7
#define IWDG_BASE 0x56004800u
#define DBGMCU_CR REG(0x54001004)

#elif defined(MODEL_g071) /* No DBGMCU_CR: this part has no Sleep bit, and needs none. */
#define RESET_CLOCK_HZ 16000000u
#define IRQ_COUNT 32
#define GPIO_CLOCKS REG(0x40021034) /* RCC IOPENR */
#define GPIO_BASE 0x50000000u
#define UART_CLOCKS REG(0x4002103C) /* RCC APBENR1 */
#define UART_CLOCK_BIT 17
#define UART_BASE 0x40004400u /* USART2 */
#define UART_IRQ 28
#define UART_PORT 0 /* PA2 and PA3 */
#define TX_PIN 2
#define RX_PIN 3
#define UART_FUNCTION 1
#define IWDG_BASE 0x40003000u

#else
#error "no model chosen: build with build.sh"
#endif

/* The F4 has the older USART block. */
#ifdef MODEL_f407
#define UART_STATUS REG(UART_BASE + 0x00)
#define UART_RX_DATA REG(UART_BASE + 0x04)
#define UART_TX_DATA REG(UART_BASE + 0x04)
#define UART_BRR REG(UART_BASE + 0x08)
#define UART_CR1 REG(UART_BASE + 0x0C)
#define UART_CR1_UE BIT(13)
#else
#define UART_CR1 REG(UART_BASE + 0x00)
#define UART_BRR REG(UART_BASE + 0x0C)
#define UART_STATUS REG(UART_BASE + 0x1C)
#define UART_RX_DATA REG(UART_BASE + 0x24)
#define UART_TX_DATA REG(UART_BASE + 0x28)
#define UART_CR1_UE BIT(0)
#endif
#define UART_CR1_RE BIT(2)
#define UART_CR1_TE BIT(3)
#define UART_CR1_TXEIE BIT(7)
#define UART_STATUS_RXNE BIT(5)
#define UART_STATUS_TXE BIT(7)

/* Ports count from A = 0. */
#define GPIO_MODER(port) REG(GPIO_BASE + 0x400u * (port))
#define GPIO_AFR(port, pin) REG(GPIO_BASE + 0x400u * (port) + 0x20 + (pin) / 8 * 4)

#define SYST_CSR REG(0xE000E010)
#define SYST_RVR REG(0xE000E014)
#define SYST_CVR REG(0xE000E018)
#define NVIC_ISER(irq) REG(0xE000E100 + (irq) / 32 * 4)
#define NVIC_ISPR(irq) REG(0xE000E200 + (irq) / 32 * 4)
#define NVIC_BIT(irq) BIT((irq) % 32)
#define SCB_ICSR REG(0xE000ED04)
#define SCB_VTOR REG(0xE000ED08)
#define SCB_AIRCR REG(0xE000ED0C)
#define SCB_CCR REG(0xE000ED14)
#define SCB_SHCSR REG(0xE000ED24)
#define SCB_CFSR REG(0xE000ED28)
#define SCB_HFSR REG(0xE000ED2C)
#define SCB_BFAR REG(0xE000ED38)
#define SCB_CPACR REG(0xE000ED88)

/* Reserved on all four models. */
#define UNMAPPED REG(0x2F000000)

/* Makes a write to a system register take effect before the next instruction. */
#define SYNCHRONISE() __asm volatile("dsb\n\tisb" ::: "memory")

#endif
