//! Function, file and line of a code address.

use std::cell::OnceCell;

use serde::Serialize;

use super::{Function, Functions};
use crate::base::hex;
use crate::program::image::{Elf, Image, dwarf_of};
use crate::program::variables::DebugInfo;

/// No function is this long.
const DROPPED_BELOW: u32 = 0x10_0000;

/// A place in the source, as far as the ELF tells.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub address: String,
}

/// Empty unless `image` is an ELF.
pub fn places(image: &Image, addresses: &[u32]) -> Vec<Place> {
    let Some(file) = image.elf().and_then(|elf| Elf::parse(elf).ok()) else { return Vec::new() };
    let (functions, lines) = (Functions::load(&file), addr2line::Context::from_dwarf(dwarf_of(&file)).ok());
    let names = OnceCell::new();
    let place = |&address: &u32| {
        let (code, symbol) = (address & !1, functions.at(address & !1));
        // addr2line is quicker, but cannot tell code at 0 from the dropped functions that the linker leaves there.
        let (function, file, line) = if code < DROPPED_BELOW {
            let names = names.get_or_init(|| DebugInfo::of(image.shared_elf()).ok()).as_ref();
            let (file, line) = names.and_then(|names| names.line_at(code)).unzip();
            (names.and_then(|names| names.scopes_at(code).into_iter().next()?.name), file, line)
        } else {
            let frame = lines.as_ref().and_then(|it| it.find_frames(code.into()).skip_all_loads().ok()?.next().ok()?);
            // An assembler describes each alias of a handler as a function of its own, so the symbols tell more.
            let compiled = frame.as_ref().and_then(|frame| frame.function.as_ref());
            let compiled = compiled.filter(|function| function.language != Some(gimli::DW_LANG_Mips_Assembler));
            let function = compiled.and_then(|function| Some(function.demangle().ok()?.into_owned()));
            let (file, line) = frame.and_then(|frame| frame.location).map(|at| (at.file, at.line)).unwrap_or_default();
            (function, file.map(str::to_owned), line)
        };
        Place { function: function.or_else(|| symbol.map(Function::name)), file, line, address: hex(address) }
    };
    addresses.iter().map(place).collect()
}
