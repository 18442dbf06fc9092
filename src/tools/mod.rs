//! The tools: one file each, behind one dispatcher that checks arguments and writes the result.

mod arguments;
mod board_state;
mod call;
mod capture_console;
mod capture_rtt;
mod capture_swo;
mod core_registers;
mod disassemble;
mod erase_flash;
mod fault_report;
mod flash_firmware;
mod health_report;
mod list_probes;
mod list_tasks;
mod locate_fault;
mod outcome;
mod params;
mod power_cycle;
mod profile;
mod read_fault_status;
mod read_memory;
mod read_option_bytes;
mod register_report;
mod release_probe;
mod report;
mod reset_target;
mod rtt;
mod run_firmware;
mod run_until;
mod sample_file;
mod sample_values;
mod save_dump;
mod send_console;
mod serial_line;
mod start;
mod stop_report;
mod streams;
mod toolbox;
mod typed;
mod verify_firmware;
mod write_memory;

pub use call::Call;
pub use outcome::{Outcome, Status, reason};
pub use params::{Kind, Param};
pub use toolbox::{Toolbox, named};
pub use typed::Typed;

use std::pin::Pin;

use crate::base::Failure;
use crate::verify::Verdict;

/// Every tool, in the order of a usual session.
pub const TOOLS: [&Tool; 25] = [
    &list_probes::TOOL,
    &board_state::TOOL,
    &run_firmware::TOOL,
    &flash_firmware::TOOL,
    &verify_firmware::TOOL,
    &reset_target::TOOL,
    &capture_console::TOOL,
    &capture_rtt::TOOL,
    &capture_swo::TOOL,
    &send_console::TOOL,
    &read_memory::TOOL,
    &sample_values::TOOL,
    &profile::TOOL,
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
    &erase_flash::TOOL,
    &power_cycle::TOOL,
];

/// The most that a tool can do to the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// It can halt or reset the program or change its trace settings, and loses nothing that is stored.
    Disturbs,
    Destructive,
}

pub type Work = Pin<Box<dyn Future<Output = Result<Verdict, Failure>> + Send>>;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub params: &'static [Param],
    pub run: fn(Call) -> Work,
}
