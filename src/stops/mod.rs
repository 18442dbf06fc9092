//! Running a program to a stop: locations, watches, conditions and steps.
//!
//! Names are resolved here, from the ELF. GDB has no ELF and is given only addresses, so no text of
//! a caller's can become a command, and GDB follows no pointer of the program's.

mod runner;
mod scene;
mod step;

pub use runner::{Ending, Runner};
pub use scene::{Scene, Test};
pub use step::Step;
