//! What we know of the firmware: images, debug information, stacks, kernels and dumps. Nothing here reads a board.

pub mod blanks;
pub mod code;
pub mod dump;
pub mod health;
pub mod image;
pub mod rtos;
pub mod rtt;
pub mod semihosting;
pub mod stack;
pub mod testing;
pub mod thumb;
pub mod usage;
pub mod variables;
