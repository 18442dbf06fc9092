//! The parts that were measured on real boards, all by the stlink-mcp project
//! (github.com/dii/stlink-mcp). Agreement with a virtual board never adds one.

use super::Provenance::Measured;
use super::{FlashGeometry, Layout, Part};

/// Where a part shows the pins that choose its boot source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BootPins {
    pub status_register: u32,
    pub clock_register: u32,
}

impl BootPins {
    /// `None` while the clock is off: the status then reads as flash boot whatever the pins are.
    pub fn is_development_boot(status: u32, clock: u32) -> Option<bool> {
        (clock & 1 == 1).then_some(status & 2 != 0)
    }
}

/// What an H7 gives at every address while it sleeps with its debug clocks off.
pub const ASLEEP_WORD: u32 = 0x0101_0001;

const KIB: u32 = 1024;

struct Entry {
    id: u16,
    series: &'static str,
    access_port: u8,
    ram_load_base: u32,
    vector_table_addr: u32,
    flash_base: u32,
    /// Counts and sizes of the sectors in each bank.
    banks: &'static [&'static [(u32, u32)]],
    write_unit: u32,
}

const STM32N6: u16 = 0x486;

const TABLE: [Entry; 3] = [
    Entry {
        id: 0x413,
        series: "STM32F4",
        access_port: 0,
        ram_load_base: 0x2000_0000,
        vector_table_addr: 0x2000_0000,
        flash_base: 0x0800_0000,
        banks: &[&[(4, 16 * KIB), (1, 64 * KIB), (7, 128 * KIB)]],
        write_unit: 4,
    },
    Entry {
        id: 0x450,
        series: "STM32H7",
        access_port: 0,
        ram_load_base: 0x2400_0000,
        vector_table_addr: 0x2400_0000,
        flash_base: 0x0800_0000,
        banks: &[&[(8, 128 * KIB)], &[(8, 128 * KIB)]],
        write_unit: 32,
    },
    Entry {
        id: STM32N6,
        series: "STM32N6",
        access_port: 1,
        ram_load_base: 0x3418_0000,
        vector_table_addr: 0x3418_0400,
        flash_base: 0x7000_0000,
        banks: &[&[(1024, 64 * KIB)]],
        write_unit: 4,
    },
];

pub fn apply(part: &mut Part) {
    let Some(entry) = TABLE.iter().find(|entry| entry.id == part.id.0) else { return };
    let is_n6 = entry.id == STM32N6;
    part.name = entry.series.into();
    part.series = entry.series.into();
    part.access_port = Measured.of(entry.access_port);
    part.ram_load_base = Some(Measured.of(entry.ram_load_base));
    part.vector_table_addr = Some(Measured.of(entry.vector_table_addr));
    part.flash_base = Some(Measured.of(entry.flash_base));
    part.requires_signing = Some(Measured.of(is_n6));
    part.debug_closes_on_run = Some(Measured.of(is_n6));
    part.vendor_database_refused = None;
    part.geometry = FlashGeometry {
        origin: Some(entry.flash_base),
        layouts: vec![Layout::contiguous(entry.flash_base, entry.banks)],
        is_measured: true,
        largest_sector: entry.banks.iter().copied().flatten().map(|&(_, size)| size).max(),
        write_unit: Some(entry.write_unit),
        erased_value: Some(0xFF),
        size_register: None,
    };
    if is_n6 {
        part.external_loader = Some(Measured.of("MX25UM51245G_STM32N6570-NUCLEO.stldr".into()));
        part.boot_pins = Some(BootPins { status_register: 0x5600_8100, clock_register: 0x5602_8278 });
        part.note = Some(
            "The loader is the NUCLEO-N657X0-Q's; another board needs its own in a board file. ST's FSBL \
             start-up code turns the SYSCFG clock off, which shuts the debug port until a power cycle."
                .into(),
        );
    }
}
