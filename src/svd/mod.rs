//! Registers by name and by address, from ST's SVD files. Nothing here touches the target.
//!
//! One [`Library`] serves the process. Each call makes a [`RegisterMap`] for the chip it found,
//! which opens no file until a register is asked for.

mod bounds;
mod cache;
mod choose;
mod core_table;
mod derive;
mod index;
mod library;
mod lookup;
mod map;
mod mend;
mod names;
mod parse;
mod parts;
mod register;
mod split;

pub use choose::{Chip, SvdSource};
pub(crate) use index::{Entry, Index, Instance};
pub use library::Library;
pub use map::{Found, Named, RegisterMap};
pub(crate) use names::{fits_any, tails};
pub use register::{Field, Peripheral, Register};
