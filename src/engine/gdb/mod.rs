//! GDB, driven over GDB/MI.

mod client;
mod code;
mod control;
pub mod mi;

pub use client::{Gdb, memory_block};
pub use code::disassemble;
pub use control::{register_numbers, register_values};
