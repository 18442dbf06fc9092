//! The user's own description of their boards. Everything in it is `user-stated`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::{Regex, RegexBuilder};

use super::Part;
use super::Provenance::UserStated;
use crate::base::meters::{self, MeterEntry, MeterPort};
use crate::base::toml_file::{self, Item, Mistake, Table};
use crate::base::{DeviceId, EngineKind, ErrorKind, Failure, ProbeSerial, files};

const DEVICE_KEYS: [&str; 9] = [
    "access_port",
    "ram_load_base",
    "vector_table_addr",
    "flash_base",
    "external_loader",
    "requires_signing",
    "debug_closes_on_run",
    "name",
    "notes",
];

#[derive(Debug, Clone)]
struct DeviceEntry {
    access_port: u8,
    ram_load_base: Option<u32>,
    vector_table_addr: Option<u32>,
    flash_base: Option<u32>,
    external_loader: Option<String>,
    requires_signing: Option<bool>,
    debug_closes_on_run: Option<bool>,
    name: Option<String>,
    notes: Option<String>,
}

/// Registers whose read changes state, by the user's account.
#[derive(Debug, Clone)]
pub struct ReadEffectEntry {
    /// Matches a whole SVD `groupName`.
    pub block: Regex,
    /// Upper case, without the peripheral's prefix.
    pub registers: Vec<String>,
    pub effect: String,
}

/// How one probe is reached.
#[derive(Debug, Clone)]
pub struct ProbeEntry {
    pub engine: EngineKind,
    pub openocd_config: Option<PathBuf>,
}

#[derive(Debug, Clone, Default)]
pub struct BoardFile {
    pub probes: BTreeMap<ProbeSerial, ProbeEntry>,
    devices: BTreeMap<DeviceId, DeviceEntry>,
    pub read_effects: Vec<ReadEffectEntry>,
    /// The command that cuts and restores a probe's power.
    pub power_cycle: BTreeMap<ProbeSerial, Vec<String>>,
    pub meters: Vec<MeterEntry>,
}

impl BoardFile {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        toml_file::read(path, "board file", |document| Self::parse(document, path.parent().unwrap_or(path)))
            .map_err(|message| Failure::new(ErrorKind::BadSetting, message))
    }

    pub fn device_ids(&self) -> impl Iterator<Item = DeviceId> + '_ {
        self.devices.keys().copied()
    }

    pub fn access_ports(&self) -> impl Iterator<Item = u8> + '_ {
        self.devices.values().map(|entry| entry.access_port)
    }

    /// Each value that the entry gives replaces the part's; the others keep their provenance.
    pub(super) fn apply(&self, part: &mut Part) {
        let Some(entry) = self.devices.get(&part.id).cloned() else { return };
        fn state<T>(known: &mut Option<super::Sourced<T>>, stated: Option<T>) {
            *known = stated.map(|value| UserStated.of(value)).or(known.take());
        }
        part.access_port = UserStated.of(entry.access_port);
        if entry.external_loader.is_some()
            && entry.external_loader != part.external_loader.clone().map(|known| known.value)
        {
            // Another flash chip: nothing known about sectors holds.
            part.geometry = super::FlashGeometry::default();
        }
        state(&mut part.ram_load_base, entry.ram_load_base);
        state(&mut part.vector_table_addr, entry.vector_table_addr);
        state(&mut part.flash_base, entry.flash_base);
        state(&mut part.external_loader, entry.external_loader);
        state(&mut part.requires_signing, entry.requires_signing);
        state(&mut part.debug_closes_on_run, entry.debug_closes_on_run);
        part.name = entry.name.unwrap_or(std::mem::take(&mut part.name));
        part.note = entry.notes.or(part.note.take());
        part.vendor_database_refused.take_if(|_| entry.vector_table_addr.is_some());
    }

    fn parse(document: Item<'_>, folder: &Path) -> Result<Self, Mistake> {
        let mut file = Self::default();
        for item in document.entries()? {
            match (item.key, DeviceId::parse(item.key)) {
                ("read_effects", _) => file.read_effects = item.list(read_effect)?,
                ("power_cycle", _) => {
                    for (serial, argv) in item.list(power_cycle)? {
                        if file.power_cycle.insert(serial.clone(), argv).is_some() {
                            return Err(item.wrong(format!("probe {serial} has two commands")));
                        }
                    }
                }
                ("power_meter", _) => {
                    file.meters = item.list(power_meter)?;
                    meters::check(&file.meters).map_err(|problem| item.wrong(problem))?;
                }
                ("probe", _) => {
                    for (serial, entry) in item.list(|item| probe(item, folder))? {
                        if file.probes.insert(serial.clone(), entry).is_some() {
                            return Err(item.wrong(format!("probe {serial} is described twice")));
                        }
                    }
                }
                (_, Some(id)) => {
                    if file.devices.insert(id, device(item)?).is_some() {
                        return Err(item.wrong(format!("device {id} is described twice")));
                    }
                }
                (_, None) => {
                    return Err(item.wrong(
                        "expected a device table such as [\"0x419\"], [[probe]], [[read_effects]], [[power_meter]] or \
                         [[power_cycle]]",
                    ));
                }
            }
        }
        Ok(file)
    }
}

fn device(item: Item<'_>) -> Result<DeviceEntry, Mistake> {
    let table = table(item, &DEVICE_KEYS)?;
    let entry = DeviceEntry {
        access_port: table.required("access_port", access_port)?,
        ram_load_base: table.optional("ram_load_base", address)?,
        vector_table_addr: table.optional("vector_table_addr", address)?,
        flash_base: table.optional("flash_base", address)?,
        external_loader: table.optional("external_loader", file_name)?,
        requires_signing: table.optional("requires_signing", Item::boolean)?,
        debug_closes_on_run: table.optional("debug_closes_on_run", Item::boolean)?,
        name: table.optional("name", Item::text)?,
        notes: table.optional("notes", Item::text)?,
    };
    for (key, needed) in [("ram_load_base", "vector_table_addr"), ("external_loader", "flash_base")] {
        if let (Some(item), None) = (table.get(key), table.get(needed)) {
            return Err(item.wrong(format!("needs `{needed}` beside it")));
        }
    }
    Ok(entry)
}

fn read_effect(item: Item<'_>) -> Result<ReadEffectEntry, Mistake> {
    let table = table(item, &["block", "registers", "effect"])?;
    let whole_name = |item: Item<'_>| {
        let compiled =
            RegexBuilder::new(&format!("^(?:{})$", item.text()?)).case_insensitive(true).size_limit(1 << 20).build();
        compiled.map_err(|_| item.wrong("is not a valid regular expression"))
    };
    Ok(ReadEffectEntry {
        block: table.required("block", whole_name)?,
        registers: table.required("registers", Item::texts)?.iter().map(|name| name.to_ascii_uppercase()).collect(),
        effect: table.required("effect", Item::text)?,
    })
}

fn power_cycle(item: Item<'_>) -> Result<(ProbeSerial, Vec<String>), Mistake> {
    let table = table(item, &["probe_serial", "argv"])?;
    Ok((table.required("probe_serial", Item::serial)?, table.required("argv", Item::texts)?))
}

fn power_meter(item: Item<'_>) -> Result<MeterEntry, Mistake> {
    let table = table(item, &["probe_serial", "port", "max_volts"])?;
    let port = |item: Item<'_>| MeterPort::parse(&item.text()?).ok_or_else(|| item.wrong("must not be empty"));
    let millivolts = |item: Item<'_>| {
        let volts = item.json()?.as_f64().filter(|volts| (1.0..=5.5).contains(volts));
        let volts = volts.ok_or_else(|| item.wrong("must be a number of volts from 1 to 5.5, with no quotes"))?;
        Ok((volts * 1000.0).round() as u32)
    };
    Ok(MeterEntry {
        probe: table.optional("probe_serial", Item::serial)?,
        port: table.optional("port", port)?,
        max_millivolts: table.optional("max_volts", millivolts)?,
    })
}

/// A relative path starts in `folder`, which has the board file.
fn probe(item: Item<'_>, folder: &Path) -> Result<(ProbeSerial, ProbeEntry), Mistake> {
    let table = table(item, &["probe_serial", "engine", "openocd_config"])?;
    let config = |item: Item<'_>| {
        let path = folder.join(files::expand_home(&item.text()?));
        if path.is_file() { Ok(path) } else { Err(item.wrong(format!("{} is not a file", path.display()))) }
    };
    let openocd_config = table.optional("openocd_config", config)?;
    let kind = |item: Item<'_>| match EngineKind::parse(&item.text()?) {
        Some(EngineKind::St) if openocd_config.is_some() => {
            Err(item.wrong("must be \"openocd\" beside openocd_config"))
        }
        kind => kind.ok_or_else(|| item.wrong("must be \"st\" or \"openocd\"")),
    };
    let engine = match openocd_config {
        Some(_) => table.optional("engine", kind)?.unwrap_or(EngineKind::OpenOcd),
        None => table.required("engine", kind)?,
    };
    Ok((table.required("probe_serial", Item::serial)?, ProbeEntry { engine, openocd_config }))
}

/// A table with none but `keys`.
fn table<'a>(item: Item<'a>, keys: &[&'static str]) -> Result<Table<'a>, Mistake> {
    match item.entries()?.into_iter().find(|entry| entry.key == "provenance") {
        Some(entry) => Err(entry.wrong("cannot be set: a board file is always user-stated")),
        None => item.table(keys),
    }
}

fn file_name(item: Item<'_>) -> Result<String, Mistake> {
    let plain = Some(item.text()?).filter(|name| !name.is_empty() && !name.contains(['/', '\\']));
    plain.ok_or_else(|| item.wrong("must be a file name in the programmer's ExternalLoader folder, with no path"))
}

fn access_port(item: Item<'_>) -> Result<u8, Mistake> {
    item.number()
        .and_then(|port| u8::try_from(port).ok())
        .ok_or_else(|| item.wrong("must be a whole number from 0 to 255"))
}

fn address(item: Item<'_>) -> Result<u32, Mistake> {
    item.number()
        .filter(|&address| address > 0)
        .ok_or_else(|| item.wrong("must be a 32-bit address above 0, such as 0x20000000"))
}
