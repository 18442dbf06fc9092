//! Virtual STM32 boards, stand-ins for ST's programs, and probes for real OpenOCD.
//!
//! A [`Bench`] runs the boards and lays out a folder that looks like an STM32CubeCLT install. The
//! programs in that folder are links to the current executable, which must therefore call
//! [`run_if_stand_in`] before anything else. `docs/bench.md` is the manual.

// Windows gets the stand-ins alone, which reach a bench that runs on Unix.
#![cfg_attr(not(unix), allow(dead_code, unused_imports))]

mod adapter;
#[cfg(unix)]
mod bench;
#[cfg(unix)]
mod board;
mod control;
mod error;
#[cfg(unix)]
mod events;
#[cfg(unix)]
mod install;
mod layout;
mod link;
mod mishap;
mod model;
mod quirk;
mod segment;
mod standin;
mod timing;

#[cfg(unix)]
pub use bench::{Bench, BoardInfo, Engine, Options, serve};
#[cfg(unix)]
pub use board::MeterModel;
pub use control::{Control, CoreTruth};
pub use error::Error;
pub use mishap::Mishap;
pub use segment::Segment;
pub use standin::run_if_stand_in;
pub use timing::Timing;

/// Ready-built programs for the `f407` model, as Intel HEX.
pub mod demo {
    /// Prints a banner and keeps running.
    pub const HELLO_HEX: &str = include_str!("../firmware/prebuilt/hello.hex");
    /// A second version of the same program.
    pub const HELLO_V2_HEX: &str = include_str!("../firmware/prebuilt/hello_v2.hex");
    /// Prints a banner and then faults.
    pub const CRASH_HEX: &str = include_str!("../firmware/prebuilt/crash.hex");
    /// Prints a banner, and then stops in `Error_Handler`.
    pub const GIVES_UP_HEX: &str = include_str!("../firmware/prebuilt/gives_up.hex");
}

/// Locks a mutex even if a thread panicked with it: one bad request must not stop a board.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
