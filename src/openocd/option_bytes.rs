//! The chief option bits of each series, from the flash controller's registers. OpenOCD has no decoder for them.
//! Their places are those of ST's device database.

use crate::base::{DeviceId, ErrorKind, Failure, hex};
use crate::devicedb::{Family, USUAL_FLASH_BASE};
use crate::engine::OptionField;

#[derive(Debug, Clone, Copy)]
pub struct Bits {
    pub name: &'static str,
    pub register: u32,
    pub offset: u32,
    pub width: u32,
}

/// The fields of `id`'s series, as far as all its parts have them.
pub fn fields(id: DeviceId) -> Vec<Bits> {
    let at = |register: u32, fields: &[(&'static str, u32, u32)]| -> Vec<Bits> {
        fields.iter().map(|&(name, offset, width)| Bits { name, register, offset, width }).collect()
    };
    let area = |register, start, end| at(register, &[(start, 0, 7), (end, 16, 7)]);
    let (protection, watchdog) = (("RDP", 0, 8), ("IWDG_SW", 16, 1));
    match Family::of(id).map_or("", |family| family.series) {
        "STM32F0" | "STM32F3" => {
            [at(0x1FFF_F800, &[protection, ("WDG_SW", 16, 1), ("nBOOT1", 20, 1)]), at(0x1FFF_F808, &[("nWRP0", 0, 8)])]
                .concat()
        }
        "STM32F1" => {
            [at(0x4002_201C, &[("RDP", 1, 1), ("WDG_SW", 2, 1)]), at(0x4002_2020, &[("WRP0", 0, 32)])].concat()
        }
        "STM32F2" | "STM32F4" => {
            at(0x4002_3C14, &[("RDP", 8, 8), ("BOR_LEV", 2, 2), ("WDG_SW", 5, 1), ("nWRP0", 16, 12)])
        }
        "STM32F7" => at(0x4002_3C14, &[("RDP", 8, 8), ("BOR_LEV", 2, 2), ("IWDG_SW", 5, 1), ("nWRP0", 16, 8)]),
        "STM32L0" => at(0x4002_201C, &[protection, ("BOR_LEV", 16, 4), ("IWDG_SW", 20, 1), ("nBOOT1", 31, 1)]),
        "STM32L1" => at(0x4002_3C1C, &[protection, ("BOR_LEV", 16, 4), ("IWDG_SW", 20, 1)]),
        "STM32C0" | "STM32G0" | "STM32U0" => [
            at(0x4002_2020, &[protection, watchdog, ("nBOOT_SEL", 24, 1), ("nBOOT1", 25, 1), ("nBOOT0", 26, 1)]),
            area(0x4002_202C, "WRP1A_STRT", "WRP1A_END"),
            area(0x4002_2030, "WRP1B_STRT", "WRP1B_END"),
        ]
        .concat(),
        "STM32G4" | "STM32L4" => [
            at(0x4002_2020, &[protection, ("BOR_LEV", 8, 3), watchdog, ("nBOOT1", 23, 1)]),
            at(0x4002_202C, &[("WRP1A_STRT", 0, 8), ("WRP1A_END", 16, 8)]),
        ]
        .concat(),
        "STM32L5" | "STM32U3" | "STM32U5" | "STM32WBA" => at(
            0x4002_2040,
            &[protection, ("BOR_LEV", 8, 3), watchdog, ("nSWBOOT0", 26, 1), ("nBOOT0", 27, 1), ("TZEN", 31, 1)],
        ),
        "STM32H5" => {
            at(0x4002_2050, &[("PRODUCT_STATE", 8, 8), ("BOR_LEV", 0, 2), ("IWDG_SW", 3, 1), ("SWAP_BANK", 31, 1)])
        }
        "STM32H7" if id.0 != 0x485 => [
            at(0x5200_201C, &[("RDP", 8, 8), ("BOR_LEV", 2, 2), ("IWDG1_SW", 4, 1)]),
            at(0x5200_201C, if id.0 == 0x450 { &[("SWAP_BANK", 31, 1)] } else { &[] }),
            at(0x5200_2038, &[("nWRP0", 0, 8)]),
        ]
        .concat(),
        name @ ("STM32WB" | "STM32WL") => [
            at(
                0x5800_4020,
                &[protection, ("BOR_LEV", 9, 3), ("nBOOT1", 23, 1), ("nSWBOOT0", 26, 1), ("nBOOT0", 27, 1)],
            ),
            at(0x5800_4080, if name == "STM32WB" { &[("SFSA", 0, 8), ("FSD", 8, 1)] } else { &[] }),
        ]
        .concat(),
        _ => Vec::new(),
    }
}

/// The words to read, in the order that [`decode`] takes them.
pub(super) fn registers(id: DeviceId) -> Result<Vec<u32>, Failure> {
    let mut registers: Vec<u32> = fields(id).iter().map(|bits| bits.register).collect();
    registers.dedup();
    if registers.is_empty() {
        return Err(Failure::new(ErrorKind::Unsupported, "no option bytes are known of this part")
            .next("If it has any, read them with ST's tools, or read its flash registers with read_memory."));
    }
    Ok(registers)
}

pub(super) fn decode(id: DeviceId, words: &[u32]) -> Vec<OptionField> {
    let fields = fields(id);
    let by_register = fields.chunk_by(|this, that| this.register == that.register).zip(words);
    let field = |bits: &Bits, word: u32| {
        let value = word >> bits.offset & u32::MAX >> (32 - bits.width);
        let (group, meaning) = meaning(id, bits, value);
        OptionField { group: group.into(), name: bits.name.into(), value, meaning }
    };
    by_register.flat_map(|(all, &word)| all.iter().map(move |bits| field(bits, word))).collect()
}

fn meaning(id: DeviceId, bits: &Bits, value: u32) -> (&'static str, String) {
    const READING: &str = "Read Out Protection";
    const WRITING: &str = "Write Protection";
    const USER: &str = "User Configuration";
    let (group, meaning) = match (bits.name, bits.width, value) {
        ("RDP", 1, 0) | ("RDP", 8, 0xAA) => (READING, "Level 0, no protection"),
        ("RDP", 8, 0xCC) => (READING, "Level 2, debugging is off for good"),
        ("RDP", ..) => (READING, "Level 1, flash cannot be read by a debugger"),
        ("PRODUCT_STATE", _, 0xED) => (READING, "Open"),
        ("PRODUCT_STATE", ..) => (READING, "Not open: debugging is restricted"),
        ("WDG_SW" | "IWDG_SW" | "IWDG1_SW", _, 0) => (USER, "The watchdog starts by itself"),
        ("WDG_SW" | "IWDG_SW" | "IWDG1_SW", ..) => (USER, "Software starts the watchdog"),
        ("SFSA", ..) => {
            let page = if id.0 == 0x494 { 2 << 10 } else { 4 << 10 };
            return ("Security Configuration", hex(USUAL_FLASH_BASE + value * page));
        }
        ("FSD", _, 0) => ("Security Configuration", "Flash from SFSA up is secure"),
        ("nWRP0" | "WRP0", ..) => (WRITING, "Each 0 bit protects a sector or a group of them"),
        (name, ..) if name.starts_with("WRP") => (WRITING, "A page; none is protected if the start is above the end"),
        _ => (USER, "See the reference manual"),
    };
    (group, meaning.into())
}
