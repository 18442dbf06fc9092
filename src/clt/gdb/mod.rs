//! ST's GDB server, and the GDB that we drive it with over GDB/MI.

mod client;
mod control;
mod log;
pub mod mi;
pub mod packet;
mod remote;
mod server;

pub use client::{Gdb, memory_block};
pub use control::{Point, register_numbers, register_values};
pub use log::{LogCursor, halt_reasons};
pub use remote::Remote;
pub use server::{Entry, GdbServer, ServerOptions, Startup};
