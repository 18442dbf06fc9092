//! Where things are on each model, from the reference manuals.

pub const CFSR: u32 = 0xE000_ED28;
/// In DBGMCU's control register.
pub const DBG_SLEEP: u32 = 1;
/// The length of the scratch area, and of each piece of stored data.
pub const STORED_BYTES: usize = 64;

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

    /// Its flash programs are over 16 KiB, and so are not compared whole in every call.
    pub fn has_large_programs(&self) -> bool {
        self.name == "h743"
    }

    /// A flash program's variables, clear of a RAM image so that either survives the other.
    pub fn flash_program_data(&self) -> u32 {
        self.ram + 0x2000
    }

    /// Its core is out of a debugger's reach in sleep, unless this register has `DBG_SLEEP`.
    pub fn sleep_control(&self) -> Option<u32> {
        (self.name != "g071").then_some(self.dbgmcu + 4)
    }

    pub fn debug_registers(&self) -> [DebugRegister; 3] {
        // MON_REQ, a bit of no low-power mode, and a timer's freeze.
        [("DEMCR", 0xE000_EDFC, 1 << 19), ("DBGMCU", self.dbgmcu + 4, 1 << 7), ("DBGMCU", self.dbgmcu + 8, 1)]
            .map(|(name, address, owners_bit)| DebugRegister { name, address, owners_bit })
    }

    /// RAM that no program uses.
    pub fn scratch(&self) -> u32 {
        self.ram + 0x7000
    }

    /// Where the board's owner keeps data: beside the program, and far from it.
    pub fn stored_data(&self) -> [u32; 2] {
        let beside = if self.has_large_programs() { 0x7F00 } else { 0x3F00 };
        [self.flash + beside, self.flash + if self.name == "g071" { 0x1_F000 } else { 0x2_0000 }]
    }
}
