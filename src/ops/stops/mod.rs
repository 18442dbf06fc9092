//! Running a program to a stop: locations, watches, conditions and steps.
//!
//! Names are resolved here, from the ELF. GDB has no ELF and is given only addresses, so no text of
//! a caller's can become a command, and GDB follows no pointer of the program's.

mod goal;
mod hold;
pub mod kept;
mod runner;
mod step;
mod survey;

pub use goal::{Goal, RunProgress, run_to_goal, value_of, watchable};
pub use hold::{StopReport, hold, report_write};
pub use runner::{Ending, Runner};
pub use step::Step;
use survey::Survey;
pub use survey::Test;
