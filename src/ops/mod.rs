//! The jobs that tools are made of. Each gets observations from a board and has `verify` judge them.

pub mod chip;
pub mod clues;
pub mod diagnose;
pub mod faults;
pub mod flash;
pub mod health;
pub mod i2c;
pub mod inspect;
pub mod rtt;
pub mod run;
pub mod samples;
pub mod start;
pub mod stops;
