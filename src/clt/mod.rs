//! The engine that drives ST's programs: finding them, running them and reading what they print.

mod chains;
mod checks;
mod debugging;
mod driver;
mod flash_write;
pub mod gdbserver;
pub mod install;
mod launch;
mod probe;
pub mod programmer;
pub mod recording;
mod server_batches;
mod serving;
mod swo;
mod translation;
mod trials;
mod usb;
mod usb_list;

pub use driver::StTools;

use crate::engine::stlink_server;

const PROGRAMMER: &str = "ST's programmer";
const GDB_SERVER: &str = "ST's GDB server";
