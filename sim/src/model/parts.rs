//! The parts. Banners, CPUIDs and debug-unit sizes of the F407, H743 and N657 are the values that the
//! stlink-mcp project measured on real boards.

use rsemu::cpu::arm::v7m::Config;

use super::{
    Banner, Console, Core, Design, Family, FixedBits, FlashLayout, Model, Probe, Ram, Registers, ResetFlags, blocks,
};

const KB: u32 = 1024;
const V2_SWD_KHZ: &[u32] = &[4000, 1800, 950, 480, 240, 125, 100, 50, 25, 15, 5];
const V2_JTAG_KHZ: &[u32] = &[9000, 4500, 2250, 1125, 562, 281, 140];
const V3_SWD_KHZ: &[u32] = &[8000, 3300, 1000, 200, 50, 5];
pub const NO_CONSOLE: Console = Console { uart: 0, port: 0, tx_pin: 0, rx_pin: 0, function: 0 };

const fn ram(name: &'static str, base: u32, kilobytes: u32) -> Ram {
    Ram { name, base, len: kilobytes * KB }
}

pub const fn cpu(mut config: Config, cpuid: u32, priority_bits: u8, reset_vtor: u32) -> Config {
    config.cpuid = cpuid;
    config.with_priority_bits(priority_bits).with_reset_vtor(reset_vtor)
}

/// The flags sit in the top byte of RCC_CSR.
pub const fn csr_flags(address: u32, clear_bit: u32, power: u32) -> ResetFlags {
    ResetFlags { address, clear: 1 << clear_bit, pin: 1 << 26, power, software: 1 << 28, watchdog: 1 << 29 }
}

/// The flags have a register of their own, RCC_RSR.
pub const fn rsr_flags(address: u32) -> ResetFlags {
    ResetFlags { address, clear: 1 << 16, pin: 1 << 22, power: 1 << 23 | 1 << 21, software: 1 << 24, watchdog: 1 << 26 }
}

pub const F407: Model = Model {
    name: "f407",
    family: Family::F4,
    banner: Banner {
        device_id: 0x413,
        revision: "Rev 2.0",
        device_name: "STM32F405xx/F407xx/F415xx/F417xx",
        kind: "MCU",
        cpu: "Cortex-M4",
        bootloader: "0x31",
    },
    probe: Probe { firmware: "V2J48S7", board_name: None, access_ports: 1, swd_khz: V2_SWD_KHZ, jtag_khz: V2_JTAG_KHZ },
    core: Core {
        config: cpu(Config::CORTEX_M4F, 0x410F_C241, 4, 0),
        debug_port_id: 0x2BA0_1477,
        access_port: 0,
        reset_hz: 16_000_000,
        fp_ctrl: 0x260,
        watchpoints: 4,
    },
    rams: &[ram("ram", 0x2000_0000, 128), ram("ccm", 0x1000_0000, 64)],
    flash: FlashLayout {
        name: "flash",
        base: 0x0800_0000,
        sectors: &[(4, 16 * KB), (1, 64 * KB), (7, 128 * KB)],
        gap: None,
        ecc_word: None,
        erased: 0xFF,
    },
    rom: (0x1FFF_0000, 0x7A30),
    registers: Registers {
        dbgmcu: 0xE004_2000,
        revision_id: 0x1007,
        gpioa: 0x4002_0000,
        unique_id: 0x1FFF_7A10,
        flash_size: Some(0x1FFF_7A22),
        flash_controller: Some((Design::F4, 0x4002_3C00)),
        reset_flags: csr_flags(0x4002_3874, 24, 1 << 27 | 1 << 25),
        fixed_bits: &[],
        reset_values: &[
            (0x4002_0000, 0xA800_0000), // GPIOA_MODER
            (0x4002_3800, 0x0000_0081), // RCC_CR
            (0x4002_3804, 0x2400_3010), // RCC_PLLCFGR
            (0x4002_3830, 0x0010_0000), // RCC_AHB1ENR
            (0x4000_7000, 0x0000_4000), // PWR_CR
        ],
    },
    blocks: blocks::F407,
    console: Console { uart: 0x4000_4400, port: 0x4002_0000, tx_pin: 2, rx_pin: 3, function: 7 },
    factory_program: Some(include_str!("../../firmware/prebuilt/factory_f407.hex")),
};

pub const H743: Model = Model {
    name: "h743",
    family: Family::H7,
    banner: Banner {
        device_id: 0x450,
        revision: "Rev V",
        device_name: "STM32H7xx",
        kind: "MCU",
        cpu: "Cortex-M7",
        bootloader: "0x90",
    },
    probe: Probe {
        firmware: "V3J17M11",
        board_name: Some("NUCLEO-H743ZI"),
        access_ports: 3,
        swd_khz: V3_SWD_KHZ,
        jtag_khz: &[],
    },
    core: Core {
        config: cpu(Config::CORTEX_M7F, 0x411F_C271, 4, 0x0800_0000),
        debug_port_id: 0x6BA0_2477,
        access_port: 0,
        reset_hz: 64_000_000,
        fp_ctrl: 0x1000_0080,
        watchpoints: 4,
    },
    rams: &[
        ram("ram", 0x2400_0000, 512),
        ram("dtcm", 0x2000_0000, 128),
        ram("itcm", 0, 64),
        ram("ram_d2", 0x3000_0000, 288),
        ram("ram_d3", 0x3800_0000, 64),
    ],
    flash: FlashLayout {
        name: "flash",
        base: 0x0800_0000,
        sectors: &[(16, 128 * KB)],
        gap: None,
        ecc_word: Some(32),
        erased: 0xFF,
    },
    rom: (0x1FF0_0000, 128 * KB),
    registers: Registers {
        dbgmcu: 0x5C00_1000,
        revision_id: 0x2003,
        gpioa: 0x5802_0000,
        unique_id: 0x1FF1_E800,
        flash_size: Some(0x1FF1_E880),
        flash_controller: Some((Design::H7, 0x5200_2000)),
        reset_flags: rsr_flags(0x5802_44D0),
        fixed_bits: &[],
        reset_values: &[
            (0x5802_0000, 0xABFF_FFFF), // GPIOA_MODER
            (0x5802_4400, 0x0000_0001), // RCC_CR
        ],
    },
    blocks: blocks::H743,
    console: Console { uart: 0x4000_4800, port: 0x5802_0C00, tx_pin: 8, rx_pin: 9, function: 7 },
    factory_program: Some(include_str!("../../firmware/prebuilt/factory_h743.hex")),
};

/// The 1 MB part. Each bank has half its sectors, and bank 2 stays at 0x08100000.
pub const H743G: Model = Model {
    name: "h743g",
    probe: Probe { board_name: None, ..H743.probe },
    flash: FlashLayout { sectors: &[(8, 128 * KB)], gap: Some((4, 4)), ..H743.flash },
    ..H743
};

/// The Cortex-M4 of an H755 by itself, with the registers that ST's header gives it. As in a capture of the
/// programmer on port 3, it cannot read system memory.
pub const H755_M4: Model = Model {
    name: "h755m4",
    family: Family::Plain,
    banner: Banner { cpu: "Cortex-M7/M4", bootloader: "0x0", ..H743.banner },
    probe: Probe { board_name: None, access_ports: 4, ..H743.probe },
    core: Core { config: F407.core.config.with_reset_vtor(0x0810_0000), access_port: 3, ..F407.core },
    rams: &[ram("ram", 0x2400_0000, 512), ram("ram_d2", 0x3000_0000, 288), ram("ram_d3", 0x3800_0000, 64)],
    rom: (0, 0),
    registers: Registers {
        gpioa: 0,
        // RCC_C2_RSR, with SFT2RSTF and IWDG2RSTF.
        reset_flags: ResetFlags { software: 1 << 25, watchdog: 1 << 27, ..rsr_flags(0x5802_4590) },
        reset_values: &[],
        // FLASH_BOOT4_CUR.
        fixed_bits: &[FixedBits { address: 0x5200_2048, mask: 0xFFFF, value: 0x0810 }],
        ..H743.registers
    },
    blocks: blocks::H755_M4,
    console: NO_CONSOLE,
    factory_program: None,
    ..H743
};

/// Peripherals are given at their non-secure addresses; the secure ones are aliases of them.
pub const N657: Model = Model {
    name: "n657",
    family: Family::N6,
    banner: Banner {
        device_id: 0x486,
        revision: "Rev B",
        device_name: "ST32N657",
        kind: "MCU",
        cpu: "Cortex-M55",
        bootloader: "--",
    },
    probe: Probe {
        firmware: "V3J15M6",
        board_name: Some("NUCLEO-N657X0-Q"),
        access_ports: 3,
        swd_khz: V3_SWD_KHZ,
        jtag_khz: &[21333, 16000, 12000, 8000, 1777, 750],
    },
    core: Core {
        config: cpu(Config::CORTEX_M33F, 0x411F_D221, 4, 0x1800_0000),
        debug_port_id: 0x6BA0_2477,
        access_port: 1,
        reset_hz: 64_000_000,
        fp_ctrl: 0x1000_0080,
        watchpoints: 8,
    },
    rams: &[ram("ram", 0x3400_0000, 2048), ram("dtcm", 0x3000_0000, 128)],
    flash: FlashLayout {
        name: "external_flash",
        base: 0x7000_0000,
        sectors: &[(1024, 64 * KB)],
        gap: None,
        ecc_word: None,
        erased: 0xFF,
    },
    rom: (0x1800_0000, 128 * KB),
    registers: Registers {
        dbgmcu: 0x4400_1000,
        revision_id: 0x2000,
        gpioa: 0x4602_0000,
        unique_id: 0x4600_9014,
        flash_size: None,
        flash_controller: None,
        reset_flags: rsr_flags(0x4602_8034),
        fixed_bits: &[],
        reset_values: &[
            (0x4602_0000, 0xABFF_FFFF), // GPIOA_MODER
            (0x4602_8000, 0x0000_0008), // RCC_CR
            (0x4602_8278, 0x0000_0001), // RCC_APB4HENR, as the boot ROM leaves it
        ],
    },
    blocks: blocks::N657,
    console: Console { uart: 0x4200_1000, port: 0x4602_1000, tx_pin: 5, rx_pin: 6, function: 7 },
    factory_program: None,
};

pub const G071: Model = Model {
    name: "g071",
    family: Family::G0,
    banner: Banner {
        device_id: 0x460,
        revision: "Rev B",
        device_name: "STM32G07x/STM32G08x",
        kind: "MCU",
        cpu: "Cortex-M0+",
        bootloader: "0xB2",
    },
    probe: Probe {
        firmware: "V2J46M32",
        board_name: Some("NUCLEO-G071RB"),
        access_ports: 1,
        swd_khz: V2_SWD_KHZ,
        jtag_khz: &[],
    },
    core: Core {
        config: cpu(Config::CORTEX_M3.with_bit_band(false), 0x410C_C601, 2, 0),
        debug_port_id: 0x0BC1_1477,
        access_port: 0,
        reset_hz: 16_000_000,
        fp_ctrl: 0x40,
        watchpoints: 2,
    },
    rams: &[ram("ram", 0x2000_0000, 36)],
    flash: FlashLayout {
        name: "flash",
        base: 0x0800_0000,
        sectors: &[(64, 2 * KB)],
        gap: None,
        ecc_word: Some(8),
        erased: 0xFF,
    },
    rom: (0x1FFF_0000, 0x7880),
    registers: Registers {
        dbgmcu: 0x4001_5800,
        revision_id: 0x2000,
        gpioa: 0x5000_0000,
        unique_id: 0x1FFF_7590,
        flash_size: Some(0x1FFF_75E0),
        flash_controller: Some((Design::G0, 0x4002_2000)),
        reset_flags: csr_flags(0x4002_1060, 23, 1 << 27),
        fixed_bits: &[],
        reset_values: &[
            (0x5000_0000, 0xEBFF_FFFF), // GPIOA_MODER
            (0x4002_1000, 0x0000_0100), // RCC_CR
        ],
    },
    blocks: blocks::G071,
    console: Console { uart: 0x4000_4400, port: 0x5000_0000, tx_pin: 2, rx_pin: 3, function: 1 },
    factory_program: Some(include_str!("../../firmware/prebuilt/factory_g071.hex")),
};
