//! What Thumb code does: whether an address lies in a loop that only waits, and for what. No I/O.
//!
//! The code is run on paper, with as much of the registers and memory as is known. That needs no
//! names, so a HEX file is judged as its ELF is.

mod depth;
mod flow;
mod instruction;
mod machine;
mod spot;
mod writer;

pub use depth::pushed_at;
pub use flow::{Body, arguments_at, counters_of, is_masked_before, loads_before};
pub use machine::{Input, Machine};
pub use spot::{Loop, Spot};
pub use writer::writers;

use crate::base::Span;

/// Gives the bytes of a span, if they are at hand.
pub type Bytes<'a> = &'a dyn Fn(Span) -> Option<Vec<u8>>;
