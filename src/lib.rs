//! Program, run and inspect STM32 boards, reporting `verified` only for what was observed.
//! `docs/design.md` has the map of these modules.

mod base;
mod clt;
mod cortexm;
mod devicedb;
mod effects;
mod engine;
mod engines;
mod front;
#[doc(hidden)]
pub mod internals;
mod openocd;
mod ops;
mod program;
mod reports;
mod session;
mod streams;
mod svd;
mod tools;
mod verify;

pub use front::cli::main;
