//! Function, file and line of a code address.

use object::{Object, ObjectSymbol, SymbolKind};
use serde::Serialize;

use super::{Elf, dwarf_of};
use crate::base::hex;

/// A place in the source, as far as the ELF tells.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub address: String,
}

pub fn look_up(elf: &[u8], addresses: &[u32]) -> Vec<Place> {
    let file = Elf::parse(elf).ok();
    let lines = file.as_ref().and_then(|file| addr2line::Context::from_dwarf(dwarf_of(file)).ok());
    let place = |&address: &u32| {
        let code = u64::from(address & !1);
        let frame = lines.as_ref().and_then(|lines| lines.find_frames(code).skip_all_loads().ok()?.next().ok()?);
        let function = frame.as_ref().and_then(|frame| Some(frame.function.as_ref()?.demangle().ok()?.into_owned()));
        let location = frame.and_then(|frame| frame.location);
        Place {
            function: function.or_else(|| symbol_at(file.as_ref()?, code)),
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line),
            address: hex(address),
        }
    };
    addresses.iter().map(place).collect()
}

fn symbol_at(file: &Elf<'_>, code: u64) -> Option<String> {
    let symbol = file.symbols().find(|symbol| {
        let start = symbol.address() & !1;
        symbol.kind() == SymbolKind::Text && (start..start + symbol.size()).contains(&code)
    })?;
    Some(addr2line::demangle_auto(symbol.name().ok()?.into(), None).into_owned())
}
