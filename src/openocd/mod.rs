//! The engine that drives OpenOCD.
//!
//! OpenOCD serves as a pipe to the debug port and as a set of flash drivers. Halts, resets, registers and breakpoints
//! are plain accesses of ours, as its own way with a core changes much that we came to look at.

mod batches;
mod breakpoints;
mod checks;
mod chip;
mod control;
mod driver;
mod entry;
pub mod errors;
mod flash;
mod install;
pub mod itm;
mod leftovers;
mod link;
pub mod option_bytes;
mod pipe;
mod probe;
mod registers;
pub mod replies;
mod step;
mod swo;
mod usb;

pub use driver::OpenOcd;

const OPENOCD: &str = "OpenOCD";
