//! ST's GDB server, and the GDB that we drive it with over GDB/MI.

mod client;
pub mod mi;
mod server;

pub use client::Gdb;
pub use server::{GdbServer, ServerOptions, Startup};
