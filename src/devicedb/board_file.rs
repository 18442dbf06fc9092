//! The user's own description of their boards. Everything in it is `user-stated`.

use std::collections::BTreeMap;
use std::path::Path;

use regex::{Regex, RegexBuilder};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Part;
use super::Provenance::UserStated;
use crate::base::{DeviceId, ErrorKind, Failure, ProbeSerial, files, nearest, parse_address, pattern};

const FILE_LIMIT: u64 = 1 << 20;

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

#[derive(Debug, Clone, Default)]
pub struct BoardFile {
    devices: BTreeMap<DeviceId, DeviceEntry>,
    pub read_effects: Vec<ReadEffectEntry>,
    /// The command that cuts and restores a probe's power.
    pub power_cycle: BTreeMap<ProbeSerial, Vec<String>>,
}

impl BoardFile {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let bad = |message| Failure::new(ErrorKind::BadSetting, message);
        let bytes = files::read(path, FILE_LIMIT).map_err(|failure| bad(format!("board file: {}", failure.message)))?;
        // Text copied from a web page has no-break spaces.
        let text = files::decode_text(&bytes).replace('\u{A0}', " ");
        // TOML wants `0x`, people also type `0X`. Both have one length, so positions hold.
        let text = pattern!(r"(?m)^([^#\x22'=\n]*=\s*)0X").replace_all(&text, "${1}0x").into_owned();
        Self::parse(&text).map_err(|Mistake { offset, key, problem }| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            let written = text.lines().nth(line - 1).and_then(|line| line.split('=').next()).unwrap_or_default();
            let key: String = key.as_deref().unwrap_or(written).trim().escape_debug().take(60).collect();
            let key = key.replace("\\\"", "\"");
            bad(format!("board file {}, line {line}, `{key}`: {}", path.display(), problem.replace('\n', "; ")))
        })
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

    fn parse(text: &str) -> Result<Self, Mistake> {
        let document = DeTable::parse(text).map_err(|error| Mistake {
            offset: error.span().map_or(0, |span| span.start),
            key: None,
            problem: error.message().to_owned(),
        })?;
        let mut file = Self::default();
        for (key, value) in document.get_ref() {
            let item = Item { key: key.get_ref(), value };
            match (item.key, DeviceId::parse(item.key)) {
                ("read_effects", _) => file.read_effects = item.list(read_effect)?,
                ("power_cycle", _) => {
                    for (serial, argv) in item.list(power_cycle)? {
                        if file.power_cycle.insert(serial.clone(), argv).is_some() {
                            return Err(item.wrong(format!("probe {serial} has two commands")));
                        }
                    }
                }
                (_, Some(id)) => {
                    if file.devices.insert(id, device(item)?).is_some() {
                        return Err(item.wrong(format!("device {id} is described twice")));
                    }
                }
                (_, None) => {
                    return Err(
                        item.wrong("expected a device table such as [\"0x419\"], [[read_effects]] or [[power_cycle]]")
                    );
                }
            }
        }
        Ok(file)
    }
}

fn device(item: Item<'_>) -> Result<DeviceEntry, Mistake> {
    let table = item.table(&DEVICE_KEYS)?;
    let entry = DeviceEntry {
        access_port: table.required("access_port", Item::access_port)?,
        ram_load_base: table.optional("ram_load_base", Item::address)?,
        vector_table_addr: table.optional("vector_table_addr", Item::address)?,
        flash_base: table.optional("flash_base", Item::address)?,
        external_loader: table.optional("external_loader", Item::file_name)?,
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
    let table = item.table(&["block", "registers", "effect"])?;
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
    let table = item.table(&["probe_serial", "argv"])?;
    let serial =
        |item: Item<'_>| ProbeSerial::parse(&item.text()?).ok_or_else(|| item.wrong("must be 8 to 32 hex digits"));
    Ok((table.required("probe_serial", serial)?, table.required("argv", Item::texts)?))
}

struct Mistake {
    offset: usize,
    /// `None` for a syntax error, where the line has to supply it.
    key: Option<String>,
    problem: String,
}

#[derive(Clone, Copy)]
struct Item<'a> {
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

struct Table<'a> {
    whole: Item<'a>,
    items: Vec<Item<'a>>,
}

impl<'a> Item<'a> {
    fn wrong(self, problem: impl Into<String>) -> Mistake {
        Mistake { offset: self.value.span().start, key: Some(self.key.to_owned()), problem: problem.into() }
    }

    fn table(self, keys: &[&'static str]) -> Result<Table<'a>, Mistake> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.wrong("must be a table, in single brackets"))?;
        let items: Vec<Item<'a>> = table.iter().map(|(key, value)| Item { key: key.get_ref(), value }).collect();
        match items.iter().find(|item| !keys.contains(&item.key)) {
            Some(item) if item.key == "provenance" => {
                Err(item.wrong("cannot be set: a board file is always user-stated"))
            }
            Some(item) => Err(item.wrong(match nearest(item.key, keys.iter().copied()) {
                Some(meant) => format!("unknown key; did you mean `{meant}`?"),
                None => format!("unknown key; the keys are {}", keys.join(", ")),
            })),
            None => Ok(Table { whole: self, items }),
        }
    }

    fn list<T>(self, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        let list = self.value.get_ref().as_array();
        let list = list.ok_or_else(|| self.wrong("must be a list: [[name]] for tables, [\"a\", \"b\"] for text"))?;
        list.iter().map(|value| read(Item { key: self.key, value })).collect()
    }

    fn texts(self) -> Result<Vec<String>, Mistake> {
        Some(self.list(Item::text)?).filter(|texts| !texts.is_empty()).ok_or_else(|| self.wrong("must not be empty"))
    }

    fn text(self) -> Result<String, Mistake> {
        self.value.get_ref().as_str().map(str::to_owned).ok_or_else(|| self.wrong("must be text in quotes"))
    }

    fn file_name(self) -> Result<String, Mistake> {
        let plain = Some(self.text()?).filter(|name| !name.is_empty() && !name.contains(['/', '\\']));
        plain.ok_or_else(|| self.wrong("must be a file name in the programmer's ExternalLoader folder, with no path"))
    }

    fn boolean(self) -> Result<bool, Mistake> {
        self.value.get_ref().as_bool().ok_or_else(|| self.wrong("must be true or false, with no quotes"))
    }

    fn number(self) -> Option<u32> {
        match self.value.get_ref() {
            DeValue::Integer(integer) => u32::from_str_radix(integer.as_str(), integer.radix()).ok(),
            DeValue::String(text) => parse_address(text),
            _ => None,
        }
    }

    fn access_port(self) -> Result<u8, Mistake> {
        self.number()
            .and_then(|port| u8::try_from(port).ok())
            .ok_or_else(|| self.wrong("must be a whole number from 0 to 255"))
    }

    fn address(self) -> Result<u32, Mistake> {
        self.number()
            .filter(|&address| address > 0)
            .ok_or_else(|| self.wrong("must be a 32-bit address above 0, such as 0x20000000"))
    }
}

impl<'a> Table<'a> {
    fn get(&self, key: &str) -> Option<Item<'a>> {
        self.items.iter().copied().find(|item| item.key == key)
    }

    fn optional<T>(&self, key: &str, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<Option<T>, Mistake> {
        self.get(key).map(read).transpose()
    }

    fn required<T>(&self, key: &str, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<T, Mistake> {
        let missing = || Mistake {
            key: Some(key.to_owned()),
            ..self.whole.wrong(format!("is missing from `{}`", self.whole.key))
        };
        self.optional(key, read)?.ok_or_else(missing)
    }
}
