//! The register blocks that act. Accesses are dispatched by these tables, and the install lists them.

use super::headers::Header;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rcc,
    Power,
    Debug,
    Watchdog,
    Gpio,
    Uart,
    Timer16,
    Timer32,
    Adc,
    Spi,
    I2c,
    Dma,
    Crc,
    Rng,
    Rtc,
    Can,
    Hsem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    Ahb,
    Apb1,
    Apb2,
    Lsi,
    Rtc,
}

/// A register's address and a mask.
pub type Bit = (u32, u32);
/// An interrupt's name in ST's SVD file, and its number.
pub type Interrupt = (&'static str, u16);

#[derive(Debug)]
pub struct Block {
    pub name: &'static str,
    pub kind: Kind,
    pub base: u32,
    pub len: u32,
    pub clock: Clock,
    /// Without one, the block always has its clock.
    pub enable: Option<Bit>,
    pub reset: Option<Bit>,
    /// The bit of DBGMCU that stops it while the core is halted.
    pub freeze: Option<Bit>,
    pub interrupts: &'static [Interrupt],
}

/// The registers in which each block on a bus has one bit, at the same position in all.
struct Bus {
    clock: Clock,
    enable: u32,
    reset: u32,
    timer_freeze: Option<u32>,
}

const fn block(name: &'static str, kind: Kind, base: u32) -> Block {
    Block { name, kind, base, len: 0x400, clock: Clock::Ahb, enable: None, reset: None, freeze: None, interrupts: &[] }
}

const fn watchdog(base: u32, freeze: Bit) -> Block {
    Block { clock: Clock::Lsi, freeze: Some(freeze), ..block("IWDG", Kind::Watchdog, base) }
}

impl Block {
    pub fn contains(&self, address: u32) -> bool {
        address.wrapping_sub(self.base) < self.len
    }

    pub const fn is_timer(&self) -> bool {
        matches!(self.kind, Kind::Timer16 | Kind::Timer32)
    }

    const fn on(self, bus: Bus, bit: u32) -> Block {
        let freeze = match bus.timer_freeze {
            Some(address) if self.is_timer() => Some((address, 1 << bit)),
            _ => None,
        };
        Block {
            clock: bus.clock,
            enable: Some((bus.enable, 1 << bit)),
            reset: Some((bus.reset, 1 << bit)),
            freeze,
            ..self
        }
    }

    const fn raising(self, interrupts: &'static [Interrupt]) -> Block {
        Block { interrupts, ..self }
    }
}

/// Ports count from A = 0.
const fn port(name: &'static str, port_a: u32, bus: Bus) -> Block {
    let number = (name.as_bytes()[4] - b'A') as u32;
    block(name, Kind::Gpio, port_a + 0x400 * number).on(bus, number)
}

const F4_AHB1: Bus = Bus { clock: Clock::Ahb, enable: 0x4002_3830, reset: 0x4002_3810, timer_freeze: None };
const F4_AHB2: Bus = Bus { clock: Clock::Ahb, enable: 0x4002_3834, reset: 0x4002_3814, timer_freeze: None };
const F4_APB1: Bus =
    Bus { clock: Clock::Apb1, enable: 0x4002_3840, reset: 0x4002_3820, timer_freeze: Some(0xE004_2008) };
const F4_APB2: Bus =
    Bus { clock: Clock::Apb2, enable: 0x4002_3844, reset: 0x4002_3824, timer_freeze: Some(0xE004_200C) };

const F4_BDCR: u32 = 0x4002_3870;

/// The three have one reset and one interrupt between them.
const fn f4_adc(name: &'static str, number: u32) -> Block {
    let adc = block(name, Kind::Adc, 0x4001_2000 + 0x100 * number).on(F4_APB2, 8 + number);
    Block { len: 0x100, reset: Some((F4_APB2.reset, 1 << 8)), interrupts: &[("ADC", 18)], ..adc }
}

pub const F407: &[Block] = &[
    block("RCC", Kind::Rcc, 0x4002_3800),
    block("DBGMCU", Kind::Debug, 0xE004_2000),
    block("PWR", Kind::Power, 0x4000_7000).on(F4_APB1, 28),
    watchdog(0x4000_3000, (0xE004_2008, 1 << 12)),
    block("USART2", Kind::Uart, 0x4000_4400).on(F4_APB1, 17).raising(&[("USART2", 38)]),
    block("USART1", Kind::Uart, 0x4001_1000).on(F4_APB2, 4).raising(&[("USART1", 37)]),
    block("USART3", Kind::Uart, 0x4000_4800).on(F4_APB1, 18).raising(&[("USART3", 39)]),
    block("UART4", Kind::Uart, 0x4000_4C00).on(F4_APB1, 19).raising(&[("UART4", 52)]),
    block("UART5", Kind::Uart, 0x4000_5000).on(F4_APB1, 20).raising(&[("UART5", 53)]),
    block("USART6", Kind::Uart, 0x4001_1400).on(F4_APB2, 5).raising(&[("USART6", 71)]),
    port("GPIOA", 0x4002_0000, F4_AHB1),
    port("GPIOB", 0x4002_0000, F4_AHB1),
    port("GPIOC", 0x4002_0000, F4_AHB1),
    port("GPIOD", 0x4002_0000, F4_AHB1),
    port("GPIOE", 0x4002_0000, F4_AHB1),
    port("GPIOF", 0x4002_0000, F4_AHB1),
    port("GPIOG", 0x4002_0000, F4_AHB1),
    port("GPIOH", 0x4002_0000, F4_AHB1),
    port("GPIOI", 0x4002_0000, F4_AHB1),
    block("TIM1", Kind::Timer16, 0x4001_0000).on(F4_APB2, 0).raising(&[("TIM1_UP_TIM10", 25), ("TIM1_CC", 27)]),
    block("TIM2", Kind::Timer32, 0x4000_0000).on(F4_APB1, 0).raising(&[("TIM2", 28)]),
    block("TIM3", Kind::Timer16, 0x4000_0400).on(F4_APB1, 1).raising(&[("TIM3", 29)]),
    block("TIM4", Kind::Timer16, 0x4000_0800).on(F4_APB1, 2).raising(&[("TIM4", 30)]),
    block("TIM5", Kind::Timer32, 0x4000_0C00).on(F4_APB1, 3).raising(&[("TIM5", 50)]),
    block("TIM6", Kind::Timer16, 0x4000_1000).on(F4_APB1, 4).raising(&[("TIM6_DAC", 54)]),
    block("TIM7", Kind::Timer16, 0x4000_1400).on(F4_APB1, 5).raising(&[("TIM7", 55)]),
    block("TIM8", Kind::Timer16, 0x4001_0400).on(F4_APB2, 1).raising(&[("TIM8_UP_TIM13", 44), ("TIM8_CC", 46)]),
    block("TIM9", Kind::Timer16, 0x4001_4000).on(F4_APB2, 16).raising(&[("TIM1_BRK_TIM9", 24)]),
    block("TIM10", Kind::Timer16, 0x4001_4400).on(F4_APB2, 17).raising(&[("TIM1_UP_TIM10", 25)]),
    block("TIM11", Kind::Timer16, 0x4001_4800).on(F4_APB2, 18).raising(&[("TIM1_TRG_COM_TIM11", 26)]),
    block("TIM12", Kind::Timer16, 0x4000_1800).on(F4_APB1, 6).raising(&[("TIM8_BRK_TIM12", 43)]),
    block("TIM13", Kind::Timer16, 0x4000_1C00).on(F4_APB1, 7).raising(&[("TIM8_UP_TIM13", 44)]),
    block("TIM14", Kind::Timer16, 0x4000_2000).on(F4_APB1, 8).raising(&[("TIM8_TRG_COM_TIM14", 45)]),
    f4_adc("ADC1", 0),
    f4_adc("ADC2", 1),
    f4_adc("ADC3", 2),
    block("SPI1", Kind::Spi, 0x4001_3000).on(F4_APB2, 12).raising(&[("SPI1", 35)]),
    block("SPI2", Kind::Spi, 0x4000_3800).on(F4_APB1, 14).raising(&[("SPI2", 36)]),
    block("SPI3", Kind::Spi, 0x4000_3C00).on(F4_APB1, 15).raising(&[("SPI3", 51)]),
    block("I2C1", Kind::I2c, 0x4000_5400).on(F4_APB1, 21).raising(&[("I2C1_EV", 31), ("I2C1_ER", 32)]),
    block("I2C2", Kind::I2c, 0x4000_5800).on(F4_APB1, 22).raising(&[("I2C2_EV", 33), ("I2C2_ER", 34)]),
    block("DMA1", Kind::Dma, 0x4002_6000).on(F4_AHB1, 21).raising(&[
        ("DMA1_Stream0", 11),
        ("DMA1_Stream1", 12),
        ("DMA1_Stream2", 13),
        ("DMA1_Stream3", 14),
        ("DMA1_Stream4", 15),
        ("DMA1_Stream5", 16),
        ("DMA1_Stream6", 17),
        ("DMA1_Stream7", 47),
    ]),
    block("DMA2", Kind::Dma, 0x4002_6400).on(F4_AHB1, 22).raising(&[
        ("DMA2_Stream0", 56),
        ("DMA2_Stream1", 57),
        ("DMA2_Stream2", 58),
        ("DMA2_Stream3", 59),
        ("DMA2_Stream4", 60),
        ("DMA2_Stream5", 68),
        ("DMA2_Stream6", 69),
        ("DMA2_Stream7", 70),
    ]),
    block("CRC", Kind::Crc, 0x4002_3000).on(F4_AHB1, 12),
    block("RNG", Kind::Rng, 0x5006_0800).on(F4_AHB2, 6).raising(&[("HASH_RNG", 80)]),
    block("CAN1", Kind::Can, 0x4000_6400).on(F4_APB1, 25).raising(&[
        ("CAN1_TX", 19),
        ("CAN1_RX0", 20),
        ("CAN1_RX1", 21),
    ]),
    Block {
        clock: Clock::Rtc,
        enable: Some((F4_BDCR, 1 << 15)),
        reset: Some((F4_BDCR, 1 << 16)),
        freeze: Some((0xE004_2008, 1 << 10)),
        ..block("RTC", Kind::Rtc, 0x4000_2800)
    },
];

const H7_AHB4: Bus = Bus { clock: Clock::Ahb, enable: 0x5802_44E0, reset: 0x5802_4488, timer_freeze: None };
const H7_APB1: Bus =
    Bus { clock: Clock::Apb1, enable: 0x5802_44E8, reset: 0x5802_4490, timer_freeze: Some(0x5C00_103C) };

pub const H743: &[Block] = &[
    block("RCC", Kind::Rcc, 0x5802_4400),
    block("DBGMCU", Kind::Debug, 0x5C00_1000),
    block("PWR", Kind::Power, 0x5802_4800),
    watchdog(0x5800_4800, (0x5C00_1054, 1 << 18)),
    block("USART3", Kind::Uart, 0x4000_4800).on(H7_APB1, 18).raising(&[("USART3", 39)]),
    block("HSEM", Kind::Hsem, 0x5802_6400).on(H7_AHB4, 25).raising(&[("HSEM0", 125)]),
    port("GPIOA", 0x5802_0000, H7_AHB4),
    port("GPIOB", 0x5802_0000, H7_AHB4),
    port("GPIOC", 0x5802_0000, H7_AHB4),
    port("GPIOD", 0x5802_0000, H7_AHB4),
    port("GPIOE", 0x5802_0000, H7_AHB4),
    port("GPIOF", 0x5802_0000, H7_AHB4),
    port("GPIOG", 0x5802_0000, H7_AHB4),
    port("GPIOH", 0x5802_0000, H7_AHB4),
    port("GPIOI", 0x5802_0000, H7_AHB4),
    port("GPIOJ", 0x5802_0000, H7_AHB4),
    port("GPIOK", 0x5802_0000, H7_AHB4),
    block("TIM2", Kind::Timer32, 0x4000_0000).on(H7_APB1, 0).raising(&[("TIM2", 28)]),
    block("TIM3", Kind::Timer16, 0x4000_0400).on(H7_APB1, 1).raising(&[("TIM3", 29)]),
    block("TIM4", Kind::Timer16, 0x4000_0800).on(H7_APB1, 2).raising(&[("TIM4", 30)]),
    block("TIM5", Kind::Timer32, 0x4000_0C00).on(H7_APB1, 3).raising(&[("TIM5", 50)]),
    block("TIM6", Kind::Timer16, 0x4000_1000).on(H7_APB1, 4).raising(&[("TIM6_DAC", 54)]),
    block("TIM7", Kind::Timer16, 0x4000_1400).on(H7_APB1, 5).raising(&[("TIM7", 55)]),
];

pub const H755_M4: &[Block] = &[
    block("RCC", Kind::Rcc, 0x5802_4400),
    block("DBGMCU", Kind::Debug, 0x5C00_1000),
    watchdog(0x5800_4C00, (0x5C00_1058, 1 << 19)),
];

/// What a board that is made from a database file has.
pub fn plain(header: &Header) -> Vec<Block> {
    let rcc = block("RCC", Kind::Rcc, header.reset_flags.address & !0x3FF);
    let iwdg = Block { freeze: header.watchdog_freeze, ..watchdog(header.watchdog, (0, 0)) };
    [rcc, iwdg].into_iter().chain(header.dbgmcu.map(|base| block("DBGMCU", Kind::Debug, base))).collect()
}

const N6_AHB4: Bus = Bus { clock: Clock::Ahb, enable: 0x4602_825C, reset: 0x4602_821C, timer_freeze: None };
const N6_APB2: Bus = Bus { clock: Clock::Apb2, enable: 0x4602_826C, reset: 0x4602_822C, timer_freeze: None };

pub const N657: &[Block] = &[
    Block { len: 0x2000, ..block("RCC", Kind::Rcc, 0x4602_8000) },
    block("DBGMCU", Kind::Debug, 0x4400_1000),
    watchdog(0x4600_4800, (0x4400_101C, 1 << 18)),
    block("USART1", Kind::Uart, 0x4200_1000).on(N6_APB2, 4).raising(&[("USART1", 159)]),
    port("GPIOA", 0x4602_0000, N6_AHB4),
    port("GPIOB", 0x4602_0000, N6_AHB4),
    port("GPIOC", 0x4602_0000, N6_AHB4),
    port("GPIOD", 0x4602_0000, N6_AHB4),
    port("GPIOE", 0x4602_0000, N6_AHB4),
    port("GPIOF", 0x4602_0000, N6_AHB4),
    port("GPIOG", 0x4602_0000, N6_AHB4),
    port("GPIOH", 0x4602_0000, N6_AHB4),
];

const G0_PORTS: Bus = Bus { clock: Clock::Ahb, enable: 0x4002_1034, reset: 0x4002_1024, timer_freeze: None };
const G0_APB: Bus =
    Bus { clock: Clock::Apb1, enable: 0x4002_103C, reset: 0x4002_102C, timer_freeze: Some(0x4001_5808) };

pub const G071: &[Block] = &[
    block("RCC", Kind::Rcc, 0x4002_1000),
    block("DBGMCU", Kind::Debug, 0x4001_5800),
    watchdog(0x4000_3000, (0x4001_5808, 1 << 12)),
    block("USART2", Kind::Uart, 0x4000_4400).on(G0_APB, 17).raising(&[("USART2", 28)]),
    block("I2C1", Kind::I2c, 0x4000_5400).on(G0_APB, 21).raising(&[("I2C1", 23)]),
    block("I2C2", Kind::I2c, 0x4000_5800).on(G0_APB, 22).raising(&[("I2C2", 24)]),
    port("GPIOA", 0x5000_0000, G0_PORTS),
    port("GPIOB", 0x5000_0000, G0_PORTS),
    port("GPIOC", 0x5000_0000, G0_PORTS),
    port("GPIOD", 0x5000_0000, G0_PORTS),
    port("GPIOF", 0x5000_0000, G0_PORTS),
    block("TIM2", Kind::Timer32, 0x4000_0000).on(G0_APB, 0).raising(&[("TIM2", 15)]),
    block("TIM3", Kind::Timer16, 0x4000_0400).on(G0_APB, 1).raising(&[("TIM3", 16)]),
    block("TIM6", Kind::Timer16, 0x4000_1000).on(G0_APB, 4).raising(&[("TIM6_DAC_LPTIM1", 17)]),
    block("TIM7", Kind::Timer16, 0x4000_1400).on(G0_APB, 5).raising(&[("TIM7_LPTIM2", 18)]),
];
