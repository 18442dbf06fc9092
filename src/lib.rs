//! Program, run and inspect STM32 boards through ST's tools, reporting `verified` only for what was
//! observed. `CONTRIBUTING.md` has the map of these modules.

pub mod base;
pub mod cli;
pub mod clt;
pub mod code;
pub mod cortexm;
pub mod devicedb;
pub mod dump;
pub mod effects;
pub mod flash;
pub mod health;
pub mod image;
pub mod inspect;
pub mod mcp;
pub mod plan;
pub mod probe;
pub mod rtos;
pub mod rtt;
pub mod samples;
pub mod selftest;
pub mod settings;
pub mod sharing;
pub mod stack;
pub mod stops;
pub mod svd;
pub mod thumb;
pub mod tools;
pub mod variables;
pub mod verify;
