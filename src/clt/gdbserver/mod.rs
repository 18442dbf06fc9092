//! ST's GDB server: its command line, its log, and a second connection to it.

mod log;
pub mod packet;
mod remote;
mod server;

pub use log::{LogCursor, halt_reasons};
pub use remote::Remote;
pub use server::{GdbServer, ServerOptions, Startup};
