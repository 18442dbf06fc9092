//! The tools: one file each, behind one dispatcher that checks arguments and writes the result.

pub mod activity;
mod arguments;
mod board_state;
mod capture_console;
mod capture_rtt;
mod capture_swo;
mod core_registers;
mod diagnose;
mod disassemble;
mod erase_flash;
mod flash_firmware;
mod i2c_transfer;
mod list_probes;
mod list_symbols;
mod list_tasks;
mod locate_fault;
mod measure_power;
mod outcome;
mod power_cycle;
mod profile;
mod read_fault_status;
mod read_memory;
mod read_option_bytes;
mod release_probe;
mod reset_quietly;
mod reset_target;
mod run_firmware;
mod run_program;
mod run_tests;
mod run_until;
mod sample_values;
mod save_dump;
mod send_console;
mod shared;
mod tool;
mod toolbox;
mod typed;
mod verify_firmware;
mod write_memory;

pub use arguments::{Arguments, Kind, Param};
pub use outcome::{Outcome, Status, reason};
pub use tool::{Body, Effect, Tool};
pub use toolbox::{Toolbox, named};
pub use typed::Typed;

/// What the file of nearly every tool needs.
mod prelude {
    pub use std::path::PathBuf;

    pub(crate) use super::arguments::{arguments, invalid};
    pub(crate) use super::tool::body;
    pub use super::{Effect, Tool};
    pub use crate::base::{ErrorKind, Failure};
    pub(crate) use crate::reports::report;
    pub use crate::session::Session;
    pub(crate) use crate::verify::{self, Verdict};
}

/// Every tool, in the order of a usual session.
pub const TOOLS: &[&Tool] = &[
    &list_probes::TOOL,
    &board_state::TOOL,
    &run_firmware::TOOL,
    &flash_firmware::TOOL,
    &run_tests::TOOL,
    &verify_firmware::TOOL,
    &reset_target::TOOL,
    &diagnose::TOOL,
    &capture_console::TOOL,
    &capture_rtt::TOOL,
    &capture_swo::TOOL,
    &send_console::TOOL,
    &list_symbols::TOOL,
    &read_memory::TOOL,
    &sample_values::TOOL,
    &profile::TOOL,
    &measure_power::TOOL,
    &run_until::TOOL,
    &read_fault_status::TOOL,
    &locate_fault::TOOL,
    &core_registers::TOOL,
    &disassemble::TOOL,
    &list_tasks::TOOL,
    &save_dump::TOOL,
    &read_option_bytes::TOOL,
    &release_probe::TOOL,
    &write_memory::TOOL,
    &i2c_transfer::TOOL,
    &erase_flash::TOOL,
    &power_cycle::TOOL,
];

/// What `run` and Twister's flash command do at a board. As tools, they can go through the daemon. No client is offered them.
const FOR_COMMANDS: &[&Tool] = &[&run_program::TOOL, &reset_quietly::TOOL];
