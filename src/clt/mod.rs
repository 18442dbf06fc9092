//! The engine that drives ST's programs: finding them, running them and reading what they print.

mod chains;
mod checks;
mod driver;
mod fast_reads;
mod flash_write;
pub mod gdbserver;
pub mod install;
mod launch;
mod probe;
pub mod programmer;
pub mod recording;
mod serving;
pub mod stlink_server;
mod swo;
mod translation;
mod trials;
mod usb;
mod usb_list;

pub use driver::StTools;

const PROGRAMMER: &str = "ST's programmer";
const GDB_SERVER: &str = "ST's GDB server";
