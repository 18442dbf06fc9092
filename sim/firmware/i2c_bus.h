/* A polling driver for the I2C blocks of the f407 and the g071, by the sequences of their reference manuals. */
#ifndef I2C_BUS_H
#define I2C_BUS_H

#include "board.h"

#include <stdbool.h>

#define I2C1_REG(offset) REG(0x40005400u + (offset))
#define I2C_CR1 I2C1_REG(0x00)
#define I2C_CR2 I2C1_REG(0x04)
#define I2C_PE BIT(0)
#define PORT_B 1

#ifdef MODEL_f407
#define I2C_FUNCTION 4u
#define I2C_IRQ 31
#define I2C_DR I2C1_REG(0x10)
#define I2C_SR1 I2C1_REG(0x14)
#define I2C_SR2 I2C1_REG(0x18)
/* The interrupt and DMA enables, and their register. */
#define I2C_ENABLES I2C_CR2
#define I2C_ALL_ENABLES 0x0F00u
enum { START = BIT(8), STOP = BIT(9), ACK = BIT(10), POS = BIT(11) };
enum { SB = BIT(0), ADDR = BIT(1), BTF = BIT(2), RXNE = BIT(6), AF = BIT(10) };

static inline bool i2c_await(uint32_t flag)
{
    uint32_t status;

    while (!((status = I2C_SR1) & (flag | AF))) {}
    return !(status & AF);
}

static inline bool i2c_call(uint8_t address_byte)
{
    I2C_CR1 |= START | ACK;
    i2c_await(SB);
    I2C_DR = address_byte;
    return i2c_await(ADDR);
}

/* Each way of closing a read ends with the stop condition asked for. */
static inline void i2c_receive(uint8_t *in, unsigned count)
{
    if (count <= 2)
        I2C_CR1 = (I2C_CR1 & ~ACK) | (count == 2 ? POS : 0);
    (void)I2C_SR2;
    for (unsigned left = count; left > 0; left--) {
        if (left > 1)
            i2c_await(BTF);
        if (left == 3)
            I2C_CR1 &= ~ACK;
        if (left == 2 || count == 1)
            I2C_CR1 |= STOP;
        i2c_await(RXNE);
        *in++ = (uint8_t)I2C_DR;
    }
}

static inline bool i2c_transfer(uint8_t address, const uint8_t *out, unsigned out_count, uint8_t *in, unsigned in_count)
{
    bool is_acknowledged = i2c_call(address << 1);

    (void)I2C_SR2;
    for (unsigned sent = 0; is_acknowledged && sent < out_count; sent++) {
        I2C_DR = out[sent];
        is_acknowledged = i2c_await(BTF);
    }
    if (is_acknowledged && in_count > 0 && (is_acknowledged = i2c_call(address << 1 | 1)))
        i2c_receive(in, in_count);
    else
        I2C_CR1 |= STOP;
    while (I2C_CR1 & STOP) {}
    I2C_CR1 &= ~POS;
    I2C_SR1 = ~AF;
    /* A delay before the stop condition lets one more byte in. */
    (void)I2C_DR;
    return is_acknowledged;
}

#else
#define I2C_FUNCTION 6u
#define I2C_IRQ 23
#define I2C_ISR I2C1_REG(0x18)
#define I2C_ICR I2C1_REG(0x1C)
#define I2C_RXDR I2C1_REG(0x24)
#define I2C_TXDR I2C1_REG(0x28)
#define I2C_ENABLES I2C_CR1
#define I2C_ALL_ENABLES 0xC0F6u
enum { RD_WRN = BIT(10), START = BIT(13), AUTOEND = BIT(25) };
enum { TXE = BIT(0), TXIS = BIT(1), RXNE = BIT(2), NACKF = BIT(4), STOPF = BIT(5), TC = BIT(6) };

static inline bool i2c_await(uint32_t flag)
{
    while (!(I2C_ISR & (flag | NACKF))) {}
    return !(I2C_ISR & NACKF);
}

static inline bool i2c_call(uint8_t address_byte)
{
    I2C_CR2 = address_byte | 1 << 16 | START;
    return i2c_await(TXIS);
}

static inline bool i2c_transfer(uint8_t address, const uint8_t *out, unsigned out_count, uint8_t *in, unsigned in_count)
{
    I2C_CR2 = address << 1 | out_count << 16 | START | (in_count > 0 ? 0 : AUTOEND);
    for (unsigned sent = 0; sent < out_count && i2c_await(TXIS); sent++)
        I2C_TXDR = out[sent];
    if (in_count > 0 && i2c_await(TC))
        I2C_CR2 = address << 1 | in_count << 16 | RD_WRN | START | AUTOEND;
    for (unsigned received = 0; received < in_count && i2c_await(RXNE); received++)
        in[received] = (uint8_t)I2C_RXDR;
    while (!(I2C_ISR & STOPF)) {}

    const bool is_acknowledged = !(I2C_ISR & NACKF);
    I2C_ICR = STOPF | NACKF;
    I2C_ISR = TXE;
    return is_acknowledged;
}
#endif

/* I2C1 is on PB8 and PB9, and I2C2 on PB10 and PB11. */
static inline void i2c_set_up_pins(unsigned number)
{
    for (unsigned pin = 6 + 2 * number; pin < 8 + 2 * number; pin++) {
        set_pin_mode(PORT_B, pin, PIN_ALTERNATE);
        REG(GPIO_BASE + 0x400u * PORT_B + 0x04) |= BIT(pin); /* OTYPER: open drain */
        GPIO_AFR(PORT_B, pin) |= I2C_FUNCTION << pin % 8 * 4;
    }
}

/* 100 kHz from the reset clock. Both chips have the blocks' clocks in the register that has the console's. */
static inline void i2c_set_up_block(unsigned number)
{
    const unsigned block = 0x400 * (number - 1);

    UART_CLOCKS |= BIT(20 + number);
#ifdef MODEL_f407
    I2C1_REG(block + 0x04) = 16;     /* CR2 */
    I2C1_REG(block + 0x08) = 0x4000; /* OAR1 */
    I2C1_REG(block + 0x1C) = 80;     /* CCR */
    I2C1_REG(block + 0x20) = 17;     /* TRISE */
#else
    I2C1_REG(block + 0x10) = 0x30420F13; /* TIMINGR */
#endif
    I2C1_REG(block) = I2C_PE;
}

#endif
