/* Reads the bench's EEPROM and sensor for ever, in each of the HAL's three ways. */
#include "main.h"

#include <stdio.h>
#include <string.h>

#define EEPROM (0x50 << 1)
#define SENSOR (0x76 << 1)
#define PATIENCE_MS 2000

enum way { BY_INTERRUPT, BY_POLLING, BY_DMA };

volatile uint32_t rounds, mistakes;

static I2C_HandleTypeDef hi2c1 = {
    .Instance = I2C1,
    .Init = {.ClockSpeed = 100000, .AddressingMode = I2C_ADDRESSINGMODE_7BIT},
};
static DMA_HandleTypeDef hdma_i2c1_rx = {
    .Instance = DMA1_Stream0,
    .Init = {.Channel = DMA_CHANNEL_1, .Direction = DMA_PERIPH_TO_MEMORY, .MemInc = DMA_MINC_ENABLE},
};

void I2C1_EV_IRQHandler(void)
{
    HAL_I2C_EV_IRQHandler(&hi2c1);
}

void I2C1_ER_IRQHandler(void)
{
    HAL_I2C_ER_IRQHandler(&hi2c1);
}

void DMA1_Stream0_IRQHandler(void)
{
    HAL_DMA_IRQHandler(&hdma_i2c1_rx);
}

void HAL_I2C_MspInit(I2C_HandleTypeDef *hi2c)
{
    GPIO_InitTypeDef pins = {.Pin = GPIO_PIN_6 | GPIO_PIN_9, .Mode = GPIO_MODE_AF_OD, .Alternate = GPIO_AF4_I2C1};

    __HAL_RCC_GPIOB_CLK_ENABLE();
    HAL_GPIO_Init(GPIOB, &pins);
    __HAL_RCC_I2C1_CLK_ENABLE();
    __HAL_RCC_DMA1_CLK_ENABLE();
    HAL_DMA_Init(&hdma_i2c1_rx);
    __HAL_LINKDMA(hi2c, hdmarx, hdma_i2c1_rx);
    HAL_NVIC_EnableIRQ(I2C1_EV_IRQn);
    HAL_NVIC_EnableIRQ(I2C1_ER_IRQn);
    HAL_NVIC_EnableIRQ(DMA1_Stream0_IRQn);
}

static void check(enum way way, uint16_t device, uint16_t from, const char *expected, uint16_t size)
{
    static uint8_t got[8];

    memset(got, 0xEE, sizeof got);
    const HAL_StatusTypeDef status = way == BY_INTERRUPT ? HAL_I2C_Mem_Read_IT(&hi2c1, device, from, 1, got, size)
                                     : way == BY_DMA     ? HAL_I2C_Mem_Read_DMA(&hi2c1, device, from, 1, got, size)
                                                         : HAL_I2C_Mem_Read(&hi2c1, device, from, 1, got, size, PATIENCE_MS);
    while (HAL_I2C_GetState(&hi2c1) != HAL_I2C_STATE_READY) {}
    if (status != HAL_OK || HAL_I2C_GetError(&hi2c1) != HAL_I2C_ERROR_NONE || memcmp(got, expected, size) != 0) {
        mistakes++;
        printf("mistake in way %d with %u bytes\r\n", way, size);
    }
    HAL_Delay(20);
}

void use_i2c(void)
{
    if (HAL_I2C_Init(&hi2c1) != HAL_OK)
        Error_Handler();
    for (uint16_t address = 0x08; address <= 0x77; address++) {
        if (HAL_I2C_IsDeviceReady(&hi2c1, address << 1, 1, PATIENCE_MS) == HAL_OK)
            printf("found %02x\r\n", address);
    }
    if (HAL_I2C_Mem_Write(&hi2c1, EEPROM, 0x80, 1, (uint8_t *)"from HAL", 8, PATIENCE_MS) != HAL_OK)
        Error_Handler();
    while (HAL_I2C_IsDeviceReady(&hi2c1, EEPROM, 1, PATIENCE_MS) != HAL_OK) {}

    for (;; rounds++) {
        for (enum way way = BY_INTERRUPT; way <= BY_DMA; way++) {
            check(way, EEPROM, 0x80, "from HAL", 8);
            check(way, SENSOR, 0xF7, "\x65\x5A\xC0", 3);
            check(way, SENSOR, 0xFA, "\x7E\xED", 2);
            /* With DMA the block cannot close a read of one byte in time. */
            if (way != BY_DMA)
                check(way, SENSOR, 0xD0, "\x60", 1);
        }
    }
}
