//! A call's time at a board: the probe's queue and lock, its engine, its streams and its ledger.
//!
//! A [`Session`] waits for a [`Probe`], and connects through it to a [`Board`]. The modules here each do one thing to
//! a board, and only they can make an observation ([`Readout`], [`ReadBack`], [`Look`] and so on). Holding one proves
//! that it came from the target, not that it is good news.

mod board;
pub mod breakpoints;
pub mod console;
pub mod current;
pub mod dbgmcu;
pub mod debugger;
pub mod decoder;
pub mod flash_io;
mod glances;
mod hold;
mod host;
pub mod i2c;
pub mod identify;
mod idle;
pub mod ledger;
pub mod live;
pub mod loaded;
mod lock;
pub mod look;
mod marker;
pub mod onlooker;
pub mod options;
pub mod pause;
pub mod power;
mod probe;
pub mod ram_load;
mod readable;
pub mod readout;
pub mod release;
pub mod remembered;
pub mod restart;
pub mod rtt;
mod saved;
mod snapshot;
#[cfg(test)]
mod specimens;
mod state;
pub mod store;
mod stranded;
pub mod supply;
pub mod swo;
pub mod trace_unit;
pub mod trials;
pub mod tripwire;
mod turns;
pub mod watch;
pub mod watchdogs;

pub use board::Board;
pub use flash_io::{Access, ReadBack};
pub use host::{Host, Install};
pub use identify::{Identity, Reach, Recovery};
pub use look::Look;
pub use marker::Marker;
pub use probe::Probe;
pub use readable::Readable;
pub use readout::{ImageReads, Readout};
pub use saved::{DumpReader, Saved};
pub use snapshot::{AfterHalt, Snapshot};
pub use turns::{CoreAfter, Log, Session};

/// A field of every observation, which no other module can fill in.
#[derive(Debug, Clone, Copy)]
struct Sealed;
