//! What is known about a part, and how each value is known.

mod board_file;
mod data_cache;
pub mod families;
pub mod family;
mod layout;
mod measured;
pub mod vendor;
mod vendor_flash;

pub use board_file::{BoardFile, ReadEffectEntry};
pub use family::{Alias, FLASH as USUAL_FLASH_BASE, Family, ResetCause, ResetFlags};
pub use layout::Layout;
pub use measured::{ASLEEP_WORD, BootPins};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::base::{DeviceId, Span, locked};
use crate::cortexm::Cpu;
use family::value;

/// Every STM32 has a multiple of this much flash.
const FLASH_STEP_KIB: u32 = 8;

/// How a value is known. Only the built-in table can make `Measured`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    Measured,
    VendorDb,
    /// The table of families.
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
    pub size_register: Option<u32>,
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
    pub family: Family,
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
    /// Where the core that we are on boots from, if that is a second one.
    pub second_core_boot: Option<u32>,
}

impl Part {
    pub fn flash_alias(&self) -> Option<Alias> {
        value(self.family.flash_alias)
    }

    /// An address as main flash has it, whichever view of flash it lies in.
    pub fn fold(&self, address: u32) -> u32 {
        self.flash_alias().map_or(address, |alias| alias.fold(address))
    }

    pub fn watchdog_freezes(&self) -> &'static [(u32, u32)] {
        value(self.family.watchdog_freezes).unwrap_or_default()
    }

    pub fn dbgmcu_control(&self) -> Option<u32> {
        value(self.family.debug_control).map(|(register, _)| register)
    }

    pub fn dbgmcu_id_code(&self) -> Option<u32> {
        self.dbgmcu_control().map(|control| control - 4)
    }

    pub fn debug_in_sleep_bits(&self) -> u32 {
        value(self.family.debug_control).map_or(0, |(_, bits)| bits)
    }

    pub fn unique_id(&self) -> Option<Span> {
        value(self.family.unique_id)
    }

    pub fn reset_flags(&self) -> Option<ResetFlags> {
        value(self.family.reset_flags)
    }

    pub fn size_register(&self) -> Option<u32> {
        value(self.family.size_register).or(self.geometry.size_register)
    }

    /// The most internal flash that a part with this ID has, by any source.
    pub fn most_flash(&self) -> Option<u32> {
        let described = self.geometry.layouts.iter().filter_map(|layout| u32::try_from(layout.size()).ok()).max();
        let listed = self.family.most_flash_kib(self.id).map(|kib| kib << 10);
        described.max(listed).filter(|_| self.external_loader.is_none())
    }

    /// Whether a size register that says this was programmed, and read rightly.
    pub fn can_have_flash(&self, kib: u32) -> bool {
        kib.is_multiple_of(FLASH_STEP_KIB) && self.most_flash().is_none_or(|most| kib <= most >> 10)
    }

    /// The part as `cpu` has it. A second core is taken to boot from its usual address.
    pub fn seen_from(self: Arc<Self>, cpu: Cpu) -> Arc<Self> {
        let Some(core) = self.family.second_core_of(cpu) else { return self };
        let (family, second_core_boot) = (self.family.on_second_core(core), Some(core.value.usual_boot_address));
        Arc::new(Self { family, second_core_boot, ..Self::clone(&self) })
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
            Some(size) => layout::of_size(described, size, self.family.banks_stay_put.is_some()),
            None => described.clone(),
        }
    }

    /// Where the vector table is that a reset normally starts from; `None` if a boot ROM runs first.
    pub fn boot_address(&self) -> Option<u32> {
        let first_core = if self.external_loader.is_some() { family::FLASH } else { self.flash_origin() };
        self.boot_pins.is_none().then(|| self.second_core_boot.unwrap_or(first_core))
    }

    /// What erased flash reads as.
    pub fn blank(&self) -> u8 {
        let internal = value(self.family.blank).filter(|_| self.external_loader.is_none());
        self.geometry.erased_value.or(internal).unwrap_or(0xFF)
    }

    /// Whether `address` is in code that ST put on the chip.
    pub fn is_boot_rom(&self, address: u32) -> bool {
        match self.boot_pins {
            Some(_) => matches!(address >> 24, 0x08 | 0x18),
            None => matches!(address >> 20, 0x1FF | 0x0BF | 0x0FF),
        }
    }

    fn unknown(id: DeviceId, series: String) -> Self {
        // ST's own word on the series outranks the table's.
        let listed = Family::of(id).filter(|family| series.is_empty() || series.starts_with(family.series));
        let family = listed.copied().unwrap_or_else(|| Family::of_series(&series));
        Self {
            id,
            name: "generic".into(),
            access_port: Provenance::Assumed.of(value(family.access_port).unwrap_or(0)),
            series,
            family,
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
            second_core_boot: None,
        }
    }

    /// With no database at all, a family still tells where flash and RAM start.
    fn of_family(id: DeviceId) -> Option<Self> {
        let family = Family::of(id)?;
        let ram = value(family.ram).map(|start| Provenance::Series.of(start));
        Some(Self {
            name: family.series.into(),
            ram_load_base: ram,
            vector_table_addr: ram,
            flash_base: value(family.flash).map(|start| Provenance::Series.of(start)),
            ..Self::unknown(id, family.series.into())
        })
    }

    fn seeded(device: vendor::Device) -> Self {
        let part = Self::unknown(device.id, device.series.clone());
        // The database gives the places where ST's flash loader runs, which need not be the start of RAM.
        let ram = match (value(part.family.ram), device.ram_banks().as_slice()) {
            _ if part.family.is_mpu => None,
            (Some(start), places) if places != [start] => Some(Provenance::Series.of(start)),
            (_, [place]) => Some(Provenance::VendorDb.of(*place)),
            (_, places) => places.first().map(|&lowest| Provenance::Assumed.of(lowest)),
        };
        Self {
            ram_load_base: ram,
            vector_table_addr: ram,
            flash_base: device.flash_base().map(|base| Provenance::VendorDb.of(base)),
            name: device.series,
            geometry: device.geometry,
            special_areas: device.special_areas,
            ..part
        }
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
                None if self.lacks_database => part = Part::of_family(id).unwrap_or(part),
                None => {}
            }
            measured::apply(&mut part);
            self.board_file.apply(&mut part);
            part.special_areas.extend_from_slice(value(part.family.special_areas).unwrap_or_default());
            part.special_areas.extend(families::SYSTEM_AREAS.into_iter().filter(|_| part.boot_pins.is_none()));
            Arc::new(part)
        };
        known.entry(id).or_insert_with(look_up).clone()
    }
}
