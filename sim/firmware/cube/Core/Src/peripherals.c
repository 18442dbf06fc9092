/* Uses each peripheral that the bench has through the HAL, and prints what came of it. */
#include "main.h"

#include <stdio.h>

#define MUST(call) ((call) == HAL_OK ? (void)0 : give_up(#call))
#define PATIENCE_MS 2000

static void give_up(const char *call)
{
    printf("failed: %s\r\n", call);
    Error_Handler();
}

static void try_gpio(void)
{
    GPIO_InitTypeDef button = {.Pin = GPIO_PIN_1, .Mode = GPIO_MODE_INPUT, .Pull = GPIO_PULLUP};

    HAL_GPIO_Init(GPIOD, &button);
    HAL_GPIO_WritePin(LED_GPIO_Port, LED_Pin, GPIO_PIN_SET);
    const int lit = HAL_GPIO_ReadPin(LED_GPIO_Port, LED_Pin);
    HAL_GPIO_TogglePin(LED_GPIO_Port, LED_Pin);
    printf("gpio %d %d %d\r\n", lit, HAL_GPIO_ReadPin(LED_GPIO_Port, LED_Pin), HAL_GPIO_ReadPin(GPIOD, GPIO_PIN_1));
}

/* TIM3 counts at 10 kHz. Prints the length of its period in tenths of a second. */
static void try_timer(void)
{
    __HAL_TIM_SET_AUTORELOAD(&htim3, 4000 - 1);
    __HAL_TIM_CLEAR_FLAG(&htim3, TIM_FLAG_UPDATE);
    const uint32_t start = HAL_GetTick();
    MUST(HAL_TIM_Base_Start(&htim3));
    while (!__HAL_TIM_GET_FLAG(&htim3, TIM_FLAG_UPDATE)) {}
    printf("timer %lu\r\n", (HAL_GetTick() - start + 50) / 100);
}

static void try_adc(void)
{
    ADC_HandleTypeDef adc = {
        .Instance = ADC1,
        .Init = {.ScanConvMode = ENABLE, .NbrOfConversion = 2, .ExternalTrigConv = ADC_SOFTWARE_START,
                 .EOCSelection = ADC_EOC_SINGLE_CONV},
    };
    uint32_t values[2];

    __HAL_RCC_ADC1_CLK_ENABLE();
    MUST(HAL_ADC_Init(&adc));
    MUST(HAL_ADC_ConfigChannel(&adc, &(ADC_ChannelConfTypeDef){.Channel = ADC_CHANNEL_1, .Rank = 1}));
    MUST(HAL_ADC_ConfigChannel(&adc, &(ADC_ChannelConfTypeDef){.Channel = ADC_CHANNEL_VREFINT, .Rank = 2}));
    MUST(HAL_ADC_Start(&adc));
    for (int rank = 0; rank < 2; rank++) {
        /* HAL_ADC_PollForConversion clears the flag before the value is read, so the next could replace it. */
        while (!__HAL_ADC_GET_FLAG(&adc, ADC_FLAG_EOC)) {}
        values[rank] = HAL_ADC_GetValue(&adc);
    }
    MUST(HAL_ADC_Stop(&adc));

    adc.Init.ScanConvMode = DISABLE;
    adc.Init.Resolution = ADC_RESOLUTION_8B;
    MUST(HAL_ADC_Init(&adc));
    MUST(HAL_ADC_Start(&adc));
    MUST(HAL_ADC_PollForConversion(&adc, PATIENCE_MS));
    printf("adc %lu %lu %lu\r\n", values[0], values[1], HAL_ADC_GetValue(&adc));
}

static void try_spi(void)
{
    SPI_HandleTypeDef spi = {.Instance = SPI1, .Init = {.Mode = SPI_MODE_MASTER, .NSS = SPI_NSS_SOFT}};
    uint8_t received[5] = {0};

    __HAL_RCC_SPI1_CLK_ENABLE();
    MUST(HAL_SPI_Init(&spi));
    MUST(HAL_SPI_Transmit(&spi, (uint8_t *)"lost", 4, PATIENCE_MS));
    MUST(HAL_SPI_TransmitReceive(&spi, (uint8_t *)"loop", received, 4, PATIENCE_MS));
    printf("spi %s\r\n", received);
}

static void try_dma(void)
{
    static const char line[] = "dma copied and sent\r\n";
    static char copy[sizeof line];
    DMA_HandleTypeDef copier = {
        .Instance = DMA2_Stream0,
        .Init = {.Direction = DMA_MEMORY_TO_MEMORY, .PeriphInc = DMA_PINC_ENABLE, .MemInc = DMA_MINC_ENABLE},
    };
    DMA_HandleTypeDef sender = {
        .Instance = DMA1_Stream6,
        .Init = {.Channel = DMA_CHANNEL_4, .Direction = DMA_MEMORY_TO_PERIPH, .MemInc = DMA_MINC_ENABLE},
    };

    __HAL_RCC_DMA1_CLK_ENABLE();
    __HAL_RCC_DMA2_CLK_ENABLE();
    MUST(HAL_DMA_Init(&copier));
    MUST(HAL_DMA_Start(&copier, (uint32_t)line, (uint32_t)copy, sizeof line));
    MUST(HAL_DMA_PollForTransfer(&copier, HAL_DMA_FULL_TRANSFER, PATIENCE_MS));
    MUST(HAL_DMA_Init(&sender));
    MUST(HAL_DMA_Start(&sender, (uint32_t)copy, (uint32_t)&USART2->DR, sizeof line - 1));
    USART2->CR3 |= USART_CR3_DMAT;
    MUST(HAL_DMA_PollForTransfer(&sender, HAL_DMA_FULL_TRANSFER, PATIENCE_MS));
}

static void try_crc(void)
{
    CRC_HandleTypeDef crc = {.Instance = CRC};
    uint32_t word = 0x12345678;

    __HAL_RCC_CRC_CLK_ENABLE();
    MUST(HAL_CRC_Init(&crc));
    HAL_CRC_Calculate(&crc, &word, 1);
    printf("crc %08lx\r\n", HAL_CRC_Calculate(&crc, &word, 1));
}

static void try_rng(void)
{
    RNG_HandleTypeDef rng = {.Instance = RNG};
    uint32_t first, second;

    __HAL_RCC_RNG_CLK_ENABLE();
    MUST(HAL_RNG_Init(&rng));
    MUST(HAL_RNG_GenerateRandomNumber(&rng, &first));
    MUST(HAL_RNG_GenerateRandomNumber(&rng, &second));
    printf("rng %s\r\n", first == second ? "repeats" : "varies");
}

static void try_rtc(void)
{
    RTC_HandleTypeDef rtc = {.Instance = RTC, .Init = {.AsynchPrediv = 127, .SynchPrediv = 255}};
    RTC_TimeTypeDef time = {.Hours = 23, .Minutes = 59, .Seconds = 59};
    RTC_DateTypeDef date = {.Year = 24, .Month = 2, .Date = 29, .WeekDay = RTC_WEEKDAY_THURSDAY};
    RCC_PeriphCLKInitTypeDef source = {.PeriphClockSelection = RCC_PERIPHCLK_RTC,
                                       .RTCClockSelection = RCC_RTCCLKSOURCE_LSE};

    MUST(HAL_RCC_OscConfig(&(RCC_OscInitTypeDef){.OscillatorType = RCC_OSCILLATORTYPE_LSE, .LSEState = RCC_LSE_ON}));
    MUST(HAL_RCCEx_PeriphCLKConfig(&source));
    __HAL_RCC_RTC_ENABLE();
    MUST(HAL_RTC_Init(&rtc));
    MUST(HAL_RTC_SetDate(&rtc, &date, RTC_FORMAT_BIN));
    MUST(HAL_RTC_SetTime(&rtc, &time, RTC_FORMAT_BIN));
    while (time.Seconds == 59) {
        HAL_Delay(10);
        MUST(HAL_RTC_GetTime(&rtc, &time, RTC_FORMAT_BIN));
        MUST(HAL_RTC_GetDate(&rtc, &date, RTC_FORMAT_BIN));
    }
    printf("rtc %d-%d-%d %d:%d:%d day %d\r\n", date.Year, date.Month, date.Date, time.Hours, time.Minutes,
           time.Seconds, date.WeekDay);
}

/* Of two frames, the filter passes the second. */
static void try_can(void)
{
    CAN_HandleTypeDef can = {.Instance = CAN1, .Init = {.Prescaler = 28, .Mode = CAN_MODE_LOOPBACK}};
    CAN_FilterTypeDef filter = {.FilterIdHigh = 0x123 << 5, .FilterMaskIdHigh = 0x7FF << 5, .SlaveStartFilterBank = 14,
                                .FilterScale = CAN_FILTERSCALE_32BIT, .FilterActivation = ENABLE};
    CAN_RxHeaderTypeDef header;
    uint8_t data[9] = "frame";
    uint32_t mailbox;

    __HAL_RCC_CAN1_CLK_ENABLE();
    MUST(HAL_CAN_Init(&can));
    MUST(HAL_CAN_ConfigFilter(&can, &filter));
    MUST(HAL_CAN_Start(&can));
    for (uint32_t id = 0x122; id <= 0x123; id++) {
        MUST(HAL_CAN_AddTxMessage(&can, &(CAN_TxHeaderTypeDef){.StdId = id, .DLC = 5}, data, &mailbox));
        while (HAL_CAN_IsTxMessagePending(&can, mailbox)) {}
    }
    data[0] = 0;
    MUST(HAL_CAN_GetRxMessage(&can, CAN_RX_FIFO0, &header, data));
    printf("can %lx %lu %s, %lu left\r\n", header.StdId, header.DLC, data, HAL_CAN_GetRxFifoFillLevel(&can, 0));
}

void try_peripherals(void)
{
    try_gpio();
    try_timer();
    try_adc();
    try_spi();
    try_dma();
    try_crc();
    try_rng();
    try_rtc();
    try_can();
    printf("done\r\n");
}
