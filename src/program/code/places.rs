//! Function, file and line of a code address.

use serde::Serialize;

use super::{Function, Functions};
use crate::base::hex;
use crate::program::image::{Elf, Image, dwarf_of};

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
    let place = |&address: &u32| {
        let code = u64::from(address & !1);
        let frame = lines.as_ref().and_then(|lines| lines.find_frames(code).skip_all_loads().ok()?.next().ok()?);
        let function = frame.as_ref().and_then(|frame| Some(frame.function.as_ref()?.demangle().ok()?.into_owned()));
        let location = frame.and_then(|frame| frame.location);
        let symbol = functions.at(address & !1);
        // An assembler describes each alias of a default handler as a function of its own.
        let function = function.filter(|_| !symbol.is_some_and(Function::is_default_handler));
        Place {
            function: function.or_else(|| symbol.map(Function::name)),
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line),
            address: hex(address),
        }
    };
    addresses.iter().map(place).collect()
}
