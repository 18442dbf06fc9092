//! ST's programs and GDB: finding them, running them and reading what they print.
//! Drivers return what a tool said, typed. Judging it is left to the layers above.

pub mod gdb;
pub mod install;
pub mod process;
pub mod programmer;
pub mod recording;
pub mod stlink_server;
