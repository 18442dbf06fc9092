//! A program's variables by name, from its ELF's DWARF. Nothing here touches the target.
//!
//! [`DebugInfo::resolve`] turns a path into a [`Variable`], asking for each pointer on the way.
//! The caller reads the variable's span, and [`Variable::decode`] makes a [`Value`] of the bytes.

mod at_address;
mod by_name;
mod by_size;
mod condition;
mod decode;
mod dwarf;
mod encode;
mod index;
mod layout;
mod line_table;
mod listing;
mod load;
mod local;
mod lookup;
mod number;
mod path;
mod render;
mod resolve;
mod scope;
mod skim;
mod spell;
mod symbols;
mod types;
mod value;
mod variable;

pub use at_address::Depth;
pub use condition::Condition;
pub(crate) use dwarf::{Die, DieId};
pub use encode::Patch;
pub(crate) use line_table::{Row, row_at};
pub use listing::Listed;
pub use local::{Local, Machine};
pub use number::Number;

pub use resolve::Resolution;
pub use scope::Scope;
pub(crate) use symbols::source_name;
pub use types::Type;
pub use value::{Scalar, Value};
pub use variable::Variable;

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use object::{Object, ObjectKind};

use crate::base::{ErrorKind, Failure, Span};
use crate::program::image::{Elf, SharedFile, unpacked};

/// The names and types of one ELF. It owns its data and can be shared between threads.
pub struct DebugInfo {
    dwarf: dwarf::Dwarf,
    symbols: symbols::Symbols,
    index: index::Index,
    types: Mutex<HashMap<dwarf::DieId, Type>>,
    /// Where each function's code is, found at the first use.
    functions: OnceLock<Vec<(Span, dwarf::DieId)>>,
}

impl DebugInfo {
    /// As [`Self::of`], on a copy.
    pub fn parse(elf: &[u8]) -> Result<Self, Failure> {
        Self::of(unpacked(elf.to_vec()).into())
    }

    /// Missing or damaged debug information is no failure here: each look-up says what it lacks.
    pub fn of(elf: SharedFile) -> Result<Self, Failure> {
        let invalid = |problem: String| {
            Failure::new(ErrorKind::ImageInvalid, format!("variables cannot be looked up in this file: {problem}"))
                .next("Give the ELF that the linker made; HEX and .bin files have no names.")
        };
        let file = Elf::parse(&elf[..]).map_err(|error| invalid(format!("it is not a whole 32-bit ELF ({error})")))?;
        if file.kind() == ObjectKind::Relocatable {
            return Err(invalid("it is an object file, whose variables have no addresses yet".into()));
        }
        let symbols = symbols::Symbols::load(&file);
        let mut dwarf = dwarf::Dwarf::load(&file, &elf);
        let index = index::Index::build(&mut dwarf);
        Ok(Self { dwarf, symbols, index, types: Mutex::default(), functions: OnceLock::new() })
    }
}
