/* Erases and writes an F407's own flash with ST's HAL, whose flash drivers must be compiled in. */
#include "stm32f4xx_hal.h"

#define SECTOR 0x08010000u

/* board.h has names that ST's headers have too. */
extern volatile uint32_t milliseconds;
void board_init(void);
void put_count(const char *label, uint32_t count);

uint32_t HAL_GetTick(void)
{
    return milliseconds;
}

int main(void)
{
    FLASH_EraseInitTypeDef erase = {.Sector = FLASH_SECTOR_4, .NbSectors = 1, .VoltageRange = FLASH_VOLTAGE_RANGE_3};
    uint32_t failed_sector;

    board_init();
    HAL_FLASH_Unlock();
    put_count("erase", HAL_FLASHEx_Erase(&erase, &failed_sector));
    put_count("write", HAL_FLASH_Program(FLASH_TYPEPROGRAM_WORD, SECTOR, 0x04030201) |
                           HAL_FLASH_Program(FLASH_TYPEPROGRAM_HALFWORD, SECTOR + 4, 0x0605) |
                           HAL_FLASH_Program(FLASH_TYPEPROGRAM_BYTE, SECTOR + 6, 7));
    HAL_FLASH_Lock();
    put_count("locked", HAL_FLASH_Program(FLASH_TYPEPROGRAM_BYTE, SECTOR + 7, 8));
    for (;;) {
    }
}
