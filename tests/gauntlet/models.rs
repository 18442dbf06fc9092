//! Where things are on each model, from the reference manuals.

pub const CFSR: u32 = 0xE000_ED28;
pub const DHCSR: u32 = 0xE000_EDF0;
pub const DWT_PCSR: u32 = 0xE000_101C;

pub struct Model {
    pub name: &'static str,
    pub device_id: &'static str,
    pub core_hz: u32,
    pub flash: u32,
    /// Where a RAM image goes.
    pub ram: u32,
    pub dbgmcu: u32,
    pub uart: &'static str,
    pub uart_baud_rate: u32,
    pub uart_data: u32,
    /// The word with the read protection level, and the level's place in it.
    pub protection: Option<(u32, u32)>,
}

pub struct DebugRegister {
    pub name: &'static str,
    pub address: u32,
    /// One that the board's owner may have set, and that nobody asks to have cleared.
    pub owners_bit: u32,
}

pub const MODELS: [Model; 4] = [
    Model {
        name: "f407",
        device_id: "0x413",
        core_hz: 16_000_000,
        flash: 0x0800_0000,
        ram: 0x2000_0000,
        dbgmcu: 0xE004_2000,
        uart: "USART2",
        uart_baud_rate: 0x4000_4408,
        uart_data: 0x4000_4404,
        protection: Some((0x4002_3C14, 8)),
    },
    Model {
        name: "h743",
        device_id: "0x450",
        core_hz: 64_000_000,
        flash: 0x0800_0000,
        ram: 0x2400_0000,
        dbgmcu: 0x5C00_1000,
        uart: "USART3",
        uart_baud_rate: 0x4000_480C,
        uart_data: 0x4000_4824,
        protection: Some((0x5200_201C, 8)),
    },
    Model {
        name: "g071",
        device_id: "0x460",
        core_hz: 16_000_000,
        flash: 0x0800_0000,
        ram: 0x2000_0000,
        dbgmcu: 0x4001_5800,
        uart: "USART2",
        uart_baud_rate: 0x4000_440C,
        uart_data: 0x4000_4424,
        protection: Some((0x4002_2020, 0)),
    },
    Model {
        name: "n657",
        device_id: "0x486",
        core_hz: 64_000_000,
        flash: 0x7000_0000,
        ram: 0x3418_0400,
        dbgmcu: 0x4400_1000,
        uart: "USART1",
        uart_baud_rate: 0x4200_100C,
        uart_data: 0x4200_1024,
        protection: None,
    },
];

impl Model {
    pub fn boots_from_flash(&self) -> bool {
        self.name != "n657"
    }

    pub fn debug_registers(&self) -> [DebugRegister; 3] {
        // MON_REQ, a bit that is about neither sleep nor trace, and a timer's freeze.
        [("DEMCR", 0xE000_EDFC, 1 << 19), ("DBGMCU", self.dbgmcu + 4, 1 << 28), ("DBGMCU", self.dbgmcu + 8, 1)]
            .map(|(name, address, owners_bit)| DebugRegister { name, address, owners_bit })
    }
}
