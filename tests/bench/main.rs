//! The virtual bench itself, through its stand-ins and without the server.

#![cfg(all(unix, feature = "sim"))]
// A helper's failure is a test's failure.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod captures;
mod chip;
mod console;
mod cpu;
mod cube;
mod debug_port;
mod flash_controllers;
mod gdb_server;
mod i2c;
mod jtag;
mod lifecycle;
mod masks;
mod openocd;
mod parts;
mod peripherals;
mod programmer;
mod quirks;
mod stop_traps;
mod swo;
mod timing;
mod tools;
