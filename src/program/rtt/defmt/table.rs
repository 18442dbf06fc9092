//! The format strings of an ELF. Each is the name of a symbol, whose address is its number on the wire.

use std::collections::HashMap;

use gimli::{AttributeValue, Operation, constants as dw};
use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use crate::program::image::{Elf, dwarf_of};

const WIRE_VERSIONS: [&str; 2] = ["3", "4"];

#[derive(Debug, Deserialize)]
pub(super) struct Entry {
    pub tag: String,
    #[serde(rename = "data")]
    pub format: String,
}

#[derive(Debug, Default)]
pub struct Table {
    pub(super) entries: HashMap<u16, Entry>,
    pub(super) timestamp: Option<String>,
    /// The `file:line` of each log statement.
    pub(super) places: HashMap<u16, String>,
    /// Frames are packed with rzCOBS and end in a zero.
    pub(super) is_framed: bool,
}

impl Table {
    /// `None` if the program does not use defmt.
    pub fn parse(elf: &[u8]) -> Result<Option<Self>, String> {
        let Ok(file) = Elf::parse(elf) else { return Ok(None) };
        let setting =
            |prefix: &str| file.symbols().find_map(|symbol| symbol.name().ok()?.trim_matches('"').strip_prefix(prefix));
        let Some(version) = setting("_defmt_version_ = ") else { return Ok(None) };
        if !WIRE_VERSIONS.contains(&version) {
            return Err(format!("its defmt has wire format {version:.40}, and only 3 and 4 can be decoded"));
        }
        let section = file.section_by_name(".defmt").ok_or("it was linked without defmt.x")?.index();
        let mut table = Self { is_framed: setting("_defmt_encoding_ = ") != Some("raw"), ..Self::default() };
        let mut room = elf.len();
        for symbol in file.symbols().filter(|symbol| symbol.section_index() == Some(section)) {
            let name = symbol.name().unwrap_or_default();
            // Symbols can share one long name, and each would get a copy.
            room = room.checked_sub(name.len()).ok_or("its strings are longer than the file that holds them")?;
            let entry = serde_json::from_str::<Entry>(name).ok();
            let Some((index, entry)) = u16::try_from(symbol.address()).ok().zip(entry) else { continue };
            if entry.tag == "defmt_timestamp" {
                table.timestamp = Some(entry.format);
            } else {
                table.entries.insert(index, entry);
            }
        }
        table.places = places(&file);
        Ok(Some(table))
    }
}

/// Each statement declares a variable of one name at its number. Damage reads as absence.
fn places(file: &Elf<'_>) -> HashMap<u16, String> {
    let (dwarf, mut places) = (dwarf_of(file), HashMap::new());
    for unit in dwarf.units().map_while(Result::ok).filter_map(|head| dwarf.unit(head).ok()) {
        let mut cursor = unit.entries();
        while let Ok(Some(entry)) = cursor.next_dfs() {
            let place = || {
                let name = dwarf.attr_string(&unit, entry.attr_value(dw::DW_AT_name)?).ok()?;
                let location = entry.attr_value(dw::DW_AT_location).filter(|_| *name == *b"DEFMT_LOG_STATEMENT")?;
                let first = location.exprloc_value()?.operations(unit.encoding()).next().ok()??;
                let (Operation::Address { address }, AttributeValue::FileIndex(file)) =
                    (first, entry.attr_value(dw::DW_AT_decl_file)?)
                else {
                    return None;
                };
                let path =
                    dwarf.attr_string(&unit, unit.line_program.as_ref()?.header().file(file)?.path_name()).ok()?;
                let (path, line) = (path.to_string_lossy(), entry.attr_value(dw::DW_AT_decl_line)?.udata_value()?);
                // What the linker dropped is at 0, which no statement has.
                let index = u16::try_from(address).ok().filter(|&index| index != 0)?;
                Some((index, format!("{:.80}:{line}", path.rsplit(['/', '\\']).next()?)))
            };
            places.extend((entry.tag() == dw::DW_TAG_variable).then(place).flatten());
        }
    }
    places
}
