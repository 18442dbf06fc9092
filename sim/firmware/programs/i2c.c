/* Sets up I2C1, and reads the sensor every PAUSE_MS if that is defined. The other macros each add one habit. */
#include "i2c_bus.h"

#define IWDG_KR REG(IWDG_BASE + 0x00)
#define IWDG_PR REG(IWDG_BASE + 0x04)
#define IWDG_RLR REG(IWDG_BASE + 0x08)

volatile uint32_t rounds, mistakes;

#ifdef PAUSE_MS
static void read_sensor(void)
{
    uint8_t got[4] = {0};
    const bool has_answered = i2c_transfer(0x76, (const uint8_t[]){0xF7}, 1, got, sizeof got);

    mistakes += !has_answered || got[0] != 0x65 || got[3] != 0x7E;
    /* No handler is installed, so a request that someone else's transfer leaves behind ends the program. */
    I2C_ENABLES |= I2C_ALL_ENABLES;
    delay_ms(PAUSE_MS);
    I2C_ENABLES &= ~I2C_ALL_ENABLES;
}
#endif

int main(void)
{
    board_init();
#ifndef NO_PINS
    i2c_set_up_pins(1);
#endif
    i2c_set_up_block(1);
    NVIC_ISER(I2C_IRQ) = NVIC_BIT(I2C_IRQ);
#ifdef SECOND_BUS
    i2c_set_up_pins(2);
    i2c_set_up_block(2);
#endif
#ifdef TURNS_OFF
    /* As drivers do that turn the block on for each transfer. */
    I2C_CR1 &= ~I2C_PE;
#endif
#ifdef STAYS_AFTER_CALLING
    i2c_call(STAYS_AFTER_CALLING << 1);
#endif
#ifdef WATCHDOG
    IWDG_KR = 0xCCCC;
    IWDG_KR = 0x5555;
    IWDG_PR = 1; /* four counts a millisecond */
    IWDG_RLR = 800 * 4 - 1;
#endif
    mistakes = 0; /* So that every build has it. */
    put_line("i2c ready");
    for (;; rounds++) {
#ifdef WATCHDOG
        IWDG_KR = 0xAAAA;
#endif
#ifdef PAUSE_MS
        read_sensor();
#else
        delay_ms(10);
#endif
    }
}
