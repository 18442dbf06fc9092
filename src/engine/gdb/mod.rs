//! GDB, driven over GDB/MI.

mod client;
mod control;
pub mod mi;

pub use client::{Gdb, memory_block};
pub use control::{Point, register_numbers, register_values};
