//! ST's power meters, which take lines of text on a serial port and answer with a stream of samples.

pub mod decode;
mod link;
mod recording;
#[cfg(test)]
mod specimens;

pub use link::{Acquisition, Flaw, Meter, Plan};
pub use recording::{Recording, Row};
