//! SEGGER RTT's control block and defmt's frames, as pure decoders.

mod block;
pub mod defmt;
mod terminals;

pub use block::{Block, HEADER_LEN, Ring, Way, candidates, is_ram, len_of, symbol};
pub use terminals::Terminals;
