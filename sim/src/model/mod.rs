//! What differs between the boards, as data.

mod blocks;
mod from_file;
mod headers;
mod parts;

use rsemu::cpu::arm::v7m::Config;

use crate::Error;
pub use blocks::{Bit, Block, Clock, Interrupt, Kind};
pub use from_file::file_in;

/// One model for each device ID, which the install's files describe.
pub const MODELS: [&Model; 4] = [&parts::F407, &parts::H743, &parts::N657, &parts::G071];
/// Other parts with the device ID of one of those.
const VARIANTS: [&Model; 2] = [&parts::H743G, &parts::H755_M4];

/// What a probe has under the `old-firmware` quirk.
pub const OLD_FIRMWARE: &str = "V2J17S4";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    F4,
    H7,
    N6,
    G0,
    /// Has no pins, and none of the others' habits.
    Plain,
}

/// The flash controllers that the bench has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Design {
    F4,
    H7,
    G0,
}

#[derive(Debug)]
pub struct Model {
    pub name: &'static str,
    pub family: Family,
    pub banner: Banner,
    pub probe: Probe,
    pub core: Core,
    /// The first is where ST's flash loader runs.
    pub rams: &'static [Ram],
    pub flash: FlashLayout,
    /// System memory or boot ROM: base and length.
    pub rom: (u32, u32),
    pub registers: Registers,
    pub blocks: &'static [Block],
    pub console: Console,
    /// Intel HEX of the program that a new board holds in flash.
    pub factory_program: Option<&'static str>,
}

/// How ST's programmer describes the part.
#[derive(Debug)]
pub struct Banner {
    pub device_id: u32,
    pub revision: &'static str,
    pub device_name: &'static str,
    /// `MCU` or `MPU`.
    pub kind: &'static str,
    pub cpu: &'static str,
    pub bootloader: &'static str,
}

#[derive(Debug)]
pub struct Probe {
    pub firmware: &'static str,
    pub board_name: Option<&'static str>,
    pub access_ports: u32,
    /// The clocks that the probe has, fastest (the default) first.
    pub swd_khz: &'static [u32],
    /// Empty where JTAG is not wired.
    pub jtag_khz: &'static [u32],
}

#[derive(Debug)]
pub struct Core {
    pub config: Config,
    pub access_port: u32,
    /// DPIDR.
    pub debug_port_id: u32,
    pub reset_hz: u64,
    pub fp_ctrl: u32,
    pub watchpoints: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct JtagIds {
    pub boundary_scan: u32,
    pub debug_port: u32,
}

#[derive(Debug)]
pub struct Ram {
    pub name: &'static str,
    pub base: u32,
    pub len: u32,
}

#[derive(Debug)]
pub struct FlashLayout {
    pub name: &'static str,
    pub base: u32,
    /// Runs of equal sectors: count and size.
    pub sectors: &'static [(u32, u32)],
    /// Where bank 2 does not follow bank 1: how many sectors bank 1 has, and how many are missing after them.
    pub gap: Option<(u32, u32)>,
    /// The size of a word that ECC protects, which can be programmed only once.
    pub ecc_word: Option<u32>,
    /// What an erased byte reads as.
    pub erased: u8,
}

/// The chip's own registers that matter outside their blocks.
#[derive(Debug)]
pub struct Registers {
    pub dbgmcu: u32,
    pub revision_id: u32,
    pub gpioa: u32,
    pub unique_id: u32,
    pub flash_size: Option<u32>,
    pub flash_controller: Option<(Design, u32)>,
    pub reset_flags: ResetFlags,
    pub reset_values: &'static [(u32, u32)],
    pub fixed_bits: &'static [FixedBits],
}

/// Option bits that a register always shows.
#[derive(Debug)]
pub struct FixedBits {
    pub address: u32,
    pub mask: u32,
    pub value: u32,
}

/// The RCC register that records reset causes, and its masks.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResetFlags {
    pub address: u32,
    pub clear: u32,
    pub pin: u32,
    pub power: u32,
    pub software: u32,
    pub watchdog: u32,
}

/// The USART and the pins that are wired to the probe's serial port.
#[derive(Debug)]
pub struct Console {
    pub uart: u32,
    pub port: u32,
    pub tx_pin: u32,
    pub rx_pin: u32,
    /// The alternate function that joins the pins to the USART.
    pub function: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sector {
    pub number: u32,
    pub address: u32,
    pub len: u32,
}

impl Model {
    pub fn named(name: &str) -> Result<&'static Model, Error> {
        if let Some((file, configuration)) = file_in(name) {
            let unusable = |problem| Error::Board(format!("{} cannot be used: {problem}", file.display()));
            return from_file::read(file, configuration).map_err(unusable);
        }
        let all = || MODELS.into_iter().chain(VARIANTS);
        let found = all().find(|model| model.name == name);
        found.ok_or_else(|| Error::UnknownModel {
            name: name.to_owned(),
            valid: all().map(|model| model.name).collect::<Vec<_>>().join(", "),
        })
    }

    pub fn is_armv6m(&self) -> bool {
        self.core.config.cpuid >> 12 & 0xFF == 0xCC
    }

    pub fn is_armv8m(&self) -> bool {
        self.core.config.cpuid >> 12 & 0xF == 0xD
    }

    /// Port 0 answers, although the core is not on it.
    pub fn has_coreless_port(&self) -> bool {
        self.family == Family::N6 || self.banner.kind == "MPU"
    }

    pub fn has_data_cache(&self) -> bool {
        matches!(self.family, Family::H7 | Family::N6)
    }

    pub fn has_external_flash(&self) -> bool {
        self.family == Family::N6
    }

    /// `None` for a part whose JTAG chain is not modelled, or that has none.
    pub fn jtag_ids(&self) -> Option<JtagIds> {
        match self.family {
            Family::F4 => Some(JtagIds { boundary_scan: 0x0641_3041, debug_port: 0x4BA0_0477 }),
            Family::H7 => Some(JtagIds { boundary_scan: 0x0645_0041, debug_port: 0x6BA0_0477 }),
            Family::N6 | Family::G0 | Family::Plain => None,
        }
    }

    /// The block that drives the SWO pin. The H7 and N6 have one apart from their TPIU.
    pub fn trace_port(&self) -> Option<u32> {
        match self.family {
            Family::F4 => Some(0xE004_0000),
            Family::H7 => Some(0x5C00_3000),
            Family::N6 => Some(0xE008_A000),
            Family::G0 | Family::Plain => None,
        }
    }

    /// That block starts with Manchester coding and can do NRZ. A TPIU also starts with its formatter on.
    pub fn trace_reset_value(&self, address: u32) -> u32 {
        match (self.trace_port().map(|base| address.wrapping_sub(base)), self.family) {
            (Some(0x0F0), _) => 1,
            (Some(0x304), Family::F4) => 0x102,
            (Some(0xFC8), Family::F4) => 0xCA1,
            (Some(0xFC8), _) => 0xEA0,
            _ => 0,
        }
    }

    pub fn breakpoints(&self) -> u32 {
        self.core.fp_ctrl >> 4 & 0xF
    }
}

impl Probe {
    pub fn is_v3(&self) -> bool {
        self.firmware.starts_with("V3")
    }

    /// The vendor and the product.
    pub fn usb_ids(&self) -> [u16; 2] {
        match (self.is_v3(), self.board_name) {
            (true, _) => [0x0483, 0x374E],
            (false, Some(_)) => [0x0483, 0x374B],
            (false, None) => [0x0483, 0x3748],
        }
    }
}

impl FlashLayout {
    pub fn len(&self) -> u32 {
        self.sectors.iter().map(|(count, len)| count * len).sum()
    }

    pub fn contains(&self, address: u32) -> bool {
        self.cell(address, 1).is_some()
    }

    /// The start and length of each stretch of addresses that is flash.
    pub fn ranges(&self) -> impl Iterator<Item = (u32, u32)> {
        let size = self.sectors.first().map_or(0, |&(_, size)| size);
        let (first, missing) = self.gap.map_or((self.len(), 0), |(count, missing)| (count * size, missing * size));
        [(self.base, first), (self.base + first + missing, self.len() - first)].into_iter().filter(|range| range.1 > 0)
    }

    /// How many bytes of flash come before `address`, if all `len` bytes from there are flash.
    pub fn cell(&self, address: u32, len: usize) -> Option<usize> {
        let mut before = 0;
        for (start, size) in self.ranges() {
            let offset = address.wrapping_sub(start) as usize;
            if offset + len <= size as usize {
                return Some(before + offset);
            }
            before += size as usize;
        }
        None
    }

    /// Under the `secure-area` quirk, flash from this sector on is a second core's.
    pub fn first_secure_sector(&self) -> Option<Sector> {
        self.all_sectors().nth(self.all_sectors().count() * 7 / 8)
    }

    pub fn all_sectors(&self) -> impl Iterator<Item = Sector> {
        let lens = self.sectors.iter();
        let lens = lens.flat_map(|&(count, len)| (0..count).map(move |_| len));
        lens.zip(0..).scan(self.base, |next, (len, number)| {
            let missing = self.gap.filter(|&(count, _)| count == number).map_or(0, |(_, missing)| missing);
            let address = *next + missing * len;
            *next = address + len;
            Some(Sector { number, address, len })
        })
    }

    /// The numbers of the sectors that hold any byte from `start` up to `end`.
    pub fn sectors_touched(&self, start: u32, end: u64) -> Vec<u32> {
        self.all_sectors()
            .filter(|sector| u64::from(sector.address) < end && start < sector.address + sector.len)
            .map(|sector| sector.number)
            .collect()
    }
}
