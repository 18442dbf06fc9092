//! The kinds of fact that are known of a family, and where each is from. `families.rs` is the table.

use super::SpecialArea;
use super::families::{FAMILIES, UNKNOWN};
use crate::base::{DeviceId, Span, pattern};
use crate::cortexm::Cpu;

/// Where nearly every STM32 has its flash.
pub const FLASH: u32 = 0x0800_0000;

/// Where a fact is from. None of them is a measurement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// ST's CMSIS device package: the file in [`Family::header`], and those of the family's other parts.
    Header,
    /// OpenOCD's flash drivers and target files.
    OpenOcd,
    /// Not checked against a source.
    Assumed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fact<T> {
    pub value: T,
    pub source: Source,
}

pub type Known<T> = Option<Fact<T>>;

pub fn value<T>(known: Known<T>) -> Option<T> {
    known.map(|fact| fact.value)
}

/// Parts of one series that have their registers in the same places.
#[derive(Debug, Clone, Copy)]
pub struct Family {
    /// Such as `STM32H7`.
    pub series: &'static str,
    /// Which of the series' parts, if not all.
    pub parts: &'static str,
    pub header: Option<&'static str>,
    /// Each device ID, and the most flash that a part with it has, in KiB.
    pub devices: &'static [(u16, Known<u32>)],
    /// Its main core is a Cortex-A, and it has no flash.
    pub is_mpu: bool,
    pub access_port: Known<u8>,
    /// Where RAM starts.
    pub ram: Known<u32>,
    /// Where internal flash starts.
    pub flash: Known<u32>,
    /// The halfword that gives the size of flash.
    pub size_register: Known<u32>,
    /// What erased flash reads as, if not 0xFF.
    pub blank: Known<u8>,
    /// Bank 2 of a smaller part lies where the largest has it.
    pub banks_stay_put: Known<()>,
    pub flash_alias: Known<Alias>,
    /// Areas to refuse by name even where ST's database is off or silent.
    pub special_areas: Known<&'static [SpecialArea]>,
    pub unique_id: Known<Span>,
    pub reset_flags: Known<ResetFlags>,
    /// DBGMCU_CR, and its bits for Sleep, Stop and Standby. Newer parts keep their debug clock in Sleep without one.
    pub debug_control: Known<(u32, u32)>,
    /// Each register, with the bits that stop the window and the independent watchdog in a halt.
    pub watchdog_freezes: Known<&'static [(u32, u32)]>,
    pub openocd: Known<FlashDriver>,
    pub second_core: Known<SecondCore>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FlashDriver {
    pub name: &'static str,
    /// As much RAM as the smallest part has for it to work in.
    pub work_area: u32,
    /// The oldest OpenOCD that has it for these parts.
    pub needs: OpenOcdBuild,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenOcdBuild {
    Release,
    Master,
    StsFork,
}

/// What differs for a debugger that is on the other core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SecondCore {
    pub cpu: &'static str,
    /// The option register whose low half is the top half of its boot address.
    pub boot_register: u32,
    /// Where ST's linker scripts put its program.
    pub usual_boot_address: u32,
    /// Where OpenOCD's target file has a flash driver work. This core cannot reach the first one's DTCM.
    pub work_area: u32,
    pub reset_flags: ResetFlags,
    pub debug_control: (u32, u32),
    pub watchdog_freezes: &'static [(u32, u32)],
}

impl Family {
    pub fn of(id: DeviceId) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.devices.iter().any(|&(listed, _)| listed == id.0))
    }

    /// For an ID that is not listed: what holds for all of `series`. The H7's families have little in common, and
    /// the size register and the unique ID move even within one.
    pub(super) fn of_series(series: &str) -> Self {
        let families = || FAMILIES.iter().filter(|family| family.series == series);
        match families().next() {
            Some(first) if families().all(|other| other.reset_flags == first.reset_flags) => {
                Self { devices: &[], size_register: None, unique_id: None, ..*first }
            }
            Some(first) => Self { special_areas: first.special_areas, ..UNKNOWN },
            None => UNKNOWN,
        }
    }

    pub(super) fn most_flash_kib(&self, id: DeviceId) -> Option<u32> {
        self.devices.iter().find(|(listed, _)| *listed == id.0).and_then(|&(_, kib)| value(kib))
    }

    /// `None` if `cpu` is the first or only core.
    pub fn second_core_of(&self, cpu: Cpu) -> Known<SecondCore> {
        self.second_core.filter(|core| core.value.cpu == cpu.name)
    }

    pub(super) fn on_second_core(self, core: Fact<SecondCore>) -> Self {
        let Fact { value: core, source } = core;
        Self {
            reset_flags: Some(Fact { value: core.reset_flags, source }),
            debug_control: Some(Fact { value: core.debug_control, source }),
            watchdog_freezes: Some(Fact { value: core.watchdog_freezes, source }),
            ..self
        }
    }
}

/// The series in a device name, such as `STM32L4` in `STM32L43xxx/STM32L44xxx`.
pub fn series_of(device_name: &str) -> String {
    let found = pattern!(r"STM32(WBA|WB0|WL3|WL4|WB|WL|MP|[A-Z][0-9])").find(device_name);
    found.map(|series| series.as_str().to_owned()).unwrap_or_default()
}

/// Where the STM32s with this core have DBGMCU, whose first word has the device ID.
pub fn id_registers(cpu: Cpu) -> &'static [u32] {
    match cpu.name {
        "Cortex-M0" | "Cortex-M0+" => &[0x4001_5800],
        "Cortex-M3" => &[0xE004_2000],
        "Cortex-M4" => &[0xE004_2000, 0x5C00_1000],
        "Cortex-M7" => &[0x5C00_1000, 0xE004_2000],
        "Cortex-M33" => &[0xE004_4000, 0x4402_4000],
        "Cortex-M55" => &[0x4400_1000, 0x5400_1000],
        _ => &[],
    }
}

/// What the size register says, if it was programmed. `word` is the aligned word that holds `register`.
pub fn flash_kib(id: DeviceId, register: u32, word: u32) -> Option<u32> {
    let kib = match (id.0, (word >> (8 * (register % 4))) as u16) {
        (0x436, 0) => 384,
        (0x436, 1) => 256,
        (0x429, halfword) => halfword & 0xFF,
        (_, halfword) => halfword,
    };
    (2..=8192).contains(&kib).then_some(kib.into())
}

/// A second view of main flash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Alias {
    pub window: Span,
    /// Secure flash has to be programmed through its secure view; the F7's ITCM view is read-only.
    pub writable: bool,
}

impl Alias {
    pub fn fold(self, address: u32) -> u32 {
        if self.window.contains(address) { address - self.window.start + FLASH } else { address }
    }
}

/// What a flag of the RCC says of a past reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum ResetCause {
    Software,
    IndependentWatchdog,
    WindowWatchdog,
    LowPower,
    PowerOn,
    PowerOnOrBrownOut,
    OptionBytes,
    Pin,
}

/// The RCC register whose flags name the causes of past resets. They pile up until cleared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResetFlags {
    pub register: u32,
    /// The bit of each cause, in two parts: those that all series of a kind share, and the rest.
    pub bits: [&'static [(u32, ResetCause)]; 2],
}
