//! What is known about a part, and how each value is known.

mod board_file;
mod data_cache;
mod dbgmcu;
mod family;
mod layout;
mod measured;
pub mod series;
mod unique_id;
pub mod vendor;
mod vendor_flash;

pub use board_file::{BoardFile, ReadEffectEntry};
pub use family::{Alias, FLASH as USUAL_FLASH_BASE, ResetCause, ResetFlags};
pub use layout::Layout;
pub use measured::{ASLEEP_WORD, BootPins};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::base::{DeviceId, Span, hex, locked};
use crate::cortexm::SRAM_REGION;

/// How a value is known. Only the built-in table can make `Measured`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    Measured,
    VendorDb,
    /// What holds for every part of the series.
    Series,
    UserStated,
    Assumed,
}

impl Provenance {
    pub fn label(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::VendorDb => "vendor-db",
            Self::Series => "series",
            Self::UserStated => "user-stated",
            Self::Assumed => "assumed",
        }
    }

    pub fn of<T>(self, value: T) -> Sourced<T> {
        Sourced { value, provenance: self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub provenance: Provenance,
}

/// How a part's flash is erased and programmed.
#[derive(Debug, Clone, Default)]
pub struct FlashGeometry {
    /// Where sector 0 starts.
    pub origin: Option<u32>,
    pub layouts: Vec<Layout>,
    /// Otherwise they are from ST's database, which has errors here.
    pub is_measured: bool,
    pub largest_sector: Option<u32>,
    pub write_unit: Option<u32>,
    pub erased_value: Option<u8>,
}

/// Memory that must never be taken for main flash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SpecialArea {
    pub name: &'static str,
    pub span: Span,
}

/// Everything known about one device ID.
#[derive(Debug, Clone)]
pub struct Part {
    pub id: DeviceId,
    /// The name to show: the board file's, else the series, else `generic`.
    pub name: String,
    /// Such as `STM32F4`; empty if unknown.
    pub series: String,
    pub access_port: Sourced<u8>,
    pub ram_load_base: Option<Sourced<u32>>,
    pub vector_table_addr: Option<Sourced<u32>>,
    pub flash_base: Option<Sourced<u32>>,
    pub external_loader: Option<Sourced<String>>,
    pub requires_signing: Option<Sourced<bool>>,
    pub debug_closes_on_run: Option<Sourced<bool>>,
    pub note: Option<String>,
    /// Why the database's addresses were not used.
    pub vendor_database_refused: Option<String>,
    pub geometry: FlashGeometry,
    pub special_areas: Vec<SpecialArea>,
    /// Set on parts that always start in a boot ROM and cannot be connected to under reset.
    pub boot_pins: Option<BootPins>,
}

impl Part {
    pub fn flash_alias(&self) -> Option<Alias> {
        family::flash_alias(&self.series)
    }

    /// An address as main flash has it, whichever view of flash it lies in.
    pub fn fold(&self, address: u32) -> u32 {
        self.flash_alias().map_or(address, |alias| alias.fold(address))
    }

    pub fn watchdog_freezes(&self) -> &'static [(u32, u32)] {
        dbgmcu::watchdog_freezes(self.id, &self.series)
    }

    pub fn dbgmcu_control(&self) -> Option<u32> {
        dbgmcu::control_register(self.id, &self.series)
    }

    pub fn debug_in_sleep_bits(&self) -> u32 {
        dbgmcu::low_power_bits(&self.series)
    }

    pub fn unique_id(&self) -> Option<Span> {
        unique_id::place(self.id)
    }

    pub fn reset_flags(&self) -> Option<ResetFlags> {
        family::reset_flags(self.id, &self.series)
    }

    /// Where flash really starts. A board file may give an application's address as `flash_base`.
    pub fn flash_origin(&self) -> u32 {
        let Some(base) = self.flash_base.map(|base| base.value) else { return family::FLASH };
        if self.external_loader.is_some() {
            return base & 0xF000_0000;
        }
        let starts_below = |origin: &u32| base.checked_sub(*origin).is_some_and(|offset| offset < 1 << 24);
        self.geometry.origin.into_iter().chain([family::FLASH]).find(starts_below).unwrap_or(base & !3)
    }

    /// The layouts that a chip with `size` bytes of flash can have; with no size, all that are described.
    pub fn flash_layouts(&self, size: Option<u32>) -> Vec<Layout> {
        let described = &self.geometry.layouts;
        match size {
            _ if self.geometry.origin != Some(self.flash_origin()) => Vec::new(),
            Some(size) => layout::of_size(described, size, family::banks_stay_put(self.id)),
            None => described.clone(),
        }
    }

    /// Where the vector table is that a reset normally starts from; `None` if a boot ROM runs first.
    pub fn boot_address(&self) -> Option<u32> {
        self.boot_pins
            .is_none()
            .then(|| if self.external_loader.is_some() { family::FLASH } else { self.flash_origin() })
    }

    /// What erased flash reads as.
    pub fn blank(&self) -> u8 {
        let erases_to_zero = matches!(self.series.as_str(), "STM32L0" | "STM32L1") && self.external_loader.is_none();
        self.geometry.erased_value.unwrap_or(if erases_to_zero { 0x00 } else { 0xFF })
    }

    /// Whether `address` is in code that ST put on the chip.
    pub fn is_boot_rom(&self, address: u32) -> bool {
        match self.boot_pins {
            Some(_) => matches!(address >> 24, 0x08 | 0x18),
            None => matches!(address >> 20, 0x1FF | 0x0BF | 0x0FF),
        }
    }

    fn unknown(id: DeviceId, series: String) -> Self {
        Self {
            id,
            name: "generic".into(),
            access_port: Provenance::Assumed.of(family::access_port(id, &series)),
            series,
            ram_load_base: None,
            vector_table_addr: None,
            flash_base: None,
            external_loader: None,
            requires_signing: None,
            debug_closes_on_run: None,
            note: None,
            vendor_database_refused: None,
            geometry: FlashGeometry::default(),
            special_areas: Vec::new(),
            boot_pins: None,
        }
    }

    /// With no database at all, a series still tells where flash and RAM start.
    fn of_series(id: DeviceId) -> Option<Self> {
        let name = series::of(id)?.name;
        let ram = Some(Provenance::Series.of(SRAM_REGION.start));
        let flash_base = Some(Provenance::Series.of(family::FLASH));
        Some(Self {
            name: name.into(),
            ram_load_base: ram,
            vector_table_addr: ram,
            flash_base,
            ..Self::unknown(id, name.into())
        })
    }

    fn seeded(device: vendor::Device) -> Self {
        let mut part = Self::unknown(device.id, device.series.clone());
        match device.ram_banks().as_slice() {
            banks @ [_, _, ..] => {
                let banks: Vec<String> = banks.iter().copied().map(hex).collect();
                part.vendor_database_refused = Some(format!(
                    "ST's database names separate SRAM banks ({}); a board file can say which to use",
                    banks.join(", ")
                ));
            }
            bank => {
                part.name = device.series.clone();
                part.ram_load_base = bank.first().map(|&base| Provenance::VendorDb.of(base));
                part.vector_table_addr = part.ram_load_base;
                part.flash_base = device.flash_base().map(|base| Provenance::VendorDb.of(base));
            }
        }
        part.geometry = device.geometry;
        part.special_areas = device.special_areas;
        part
    }
}

/// The board file over the measured table over ST's database, which is read on demand.
#[derive(Debug)]
pub struct Devices {
    pub board_file: BoardFile,
    vendor_folder: Option<PathBuf>,
    /// It is not installed, as against turned off.
    lacks_database: bool,
    known: Mutex<BTreeMap<DeviceId, Arc<Part>>>,
}

impl Devices {
    pub fn new(board_file: BoardFile, vendor_folder: Option<PathBuf>) -> Self {
        Self { board_file, vendor_folder, lacks_database: false, known: Mutex::default() }
    }

    /// For a machine that has no database of ST's.
    pub fn by_series(board_file: BoardFile) -> Self {
        Self { lacks_database: true, ..Self::new(board_file, None) }
    }

    pub fn vendor_folder(&self) -> Option<&Path> {
        self.vendor_folder.as_deref()
    }

    /// `device_name` is the programmer's, and tells the series of a part that no table has.
    pub fn part(&self, id: DeviceId, device_name: Option<&str>) -> Arc<Part> {
        let mut known = locked(&self.known);
        let look_up = || {
            let mut part = Part::unknown(id, family::series_of(device_name.unwrap_or_default()));
            match self.vendor_folder().and_then(|folder| vendor::find(folder, id)) {
                Some(Ok(device)) => part = Part::seeded(device),
                Some(Err(problem)) => part.vendor_database_refused = Some(problem),
                None if id == DeviceId::NOT_AN_STM32 => part.flash_base = Some(Provenance::Assumed.of(0)),
                None if self.lacks_database => part = Part::of_series(id).unwrap_or(part),
                None => {}
            }
            measured::apply(&mut part);
            self.board_file.apply(&mut part);
            part.special_areas.extend(family::special_areas(&part.series));
            Arc::new(part)
        };
        known.entry(id).or_insert_with(look_up).clone()
    }
}
