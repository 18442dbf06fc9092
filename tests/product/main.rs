//! The product, through its real binary, with real firmware on the virtual bench and real GDB.

#![cfg(all(unix, feature = "sim"))]
// A helper's failure is a test's failure.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

/// Ends a test here unless ST's programs are the engine, as the rest is about those.
macro_rules! about_st {
    () => {
        if crate::support::rig::engine() != "st" {
            return println!("Skipped from here on: it is about ST's programs.");
        }
    };
}

/// The same for OpenOCD.
macro_rules! about_openocd {
    () => {
        if crate::support::rig::engine() == "st" {
            return println!("Skipped from here on: it is about OpenOCD.");
        }
    };
}

mod address_names;
mod advice;
mod arguments;
mod backup_archive;
mod backups;
mod banks;
mod board_file;
mod boot_files;
mod brevity;
mod captures;
mod chips;
mod command_line;
mod console;
mod continuity;
mod crashes;
mod cube;
mod dead_ends;
mod diagnosis;
mod disassembly;
mod dumps;
mod elf_builder;
mod endings;
mod engines;
mod every_part;
mod families;
mod fault_shims;
mod field_index;
mod field_starts;
mod field_values;
mod field_writes;
mod flash_changes;
mod flash_files;
mod flash_writes;
mod frames;
mod gated_tools;
mod habits;
mod holding;
mod i2c;
mod i2c_shell;
mod identity;
mod installs;
mod kept_breakpoints;
mod kernels;
mod launches;
mod limits;
mod live;
mod looking;
mod lost_looks;
mod manual;
mod mishaps;
mod monitor;
mod named;
mod neighbours;
mod openocd_configs;
mod openocd_process;
mod openocd_witness;
mod other_writers;
mod parts;
mod patterns;
mod places;
mod plans;
mod power;
mod profiling;
mod progress;
mod protocol;
mod ram_mishaps;
mod reading;
mod rebuilds;
mod recovery;
mod registers;
mod released_files;
mod remembered;
mod resets;
mod roots;
mod rtt;
mod rtt_defmt;
mod run_command;
mod run_from_tools;
mod sample_files;
mod sampling;
mod secrets;
mod selftest;
mod sending;
mod serial_ports;
mod setup;
mod several_boards;
mod sharing;
mod side_by_side;
mod starts;
mod stop_mishaps;
mod stopping;
mod swo;
mod symbols;
mod tasks;
mod terminal;
mod test_formats;
mod test_suites;
mod transcripts;
mod twister;
mod undisturbed;
mod unreadable;
mod unshared;
mod usb_list;
mod user_builds;
mod variables;
mod watching;
mod wine;
mod writing;

/// What nearly every test file uses.
mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::support::client::{Client, binary};
    pub use crate::support::firmware::{Firmware, symbol};
    pub use crate::support::process::{binutil, printed, signal};
    pub use crate::support::rig::{F407_SVD, G071_DATABASE, Rig, engine, eventually, if_st};
    pub use crate::support::session::{Session, Verdicts, binary_on, hex_number};
    pub use crate::support::utf16;

    pub const FLASH: u32 = 0x0800_0000;
    /// The ends of what users build with.
    pub const LEVELS: [&str; 2] = ["-O0", "-Os"];
    pub const HELLO: &str = "hello from the bench";
}
