//! What must hold for any input to each parser. The fuzz targets and `tests/parsers.rs` both call these.
//!
//! Each function panics if a property is broken, and returns whether the parser found something in its input.

mod files;
mod meter;
mod openocd;
mod packed;
mod s_records;
mod semihosting;
mod target;
mod test_damage;
mod test_output;
mod tools;

pub use files::{dump, dwarf_values, image};
pub use meter::power_stream;
pub use openocd::{itm, openocd_log, openocd_replies};
pub use packed::packed_sections;
pub use s_records::s_records;
pub use semihosting::semihosting;
pub use target::{condition, rtt, rtt_terminals};
pub use test_damage::test_damage;
pub use test_output::{test_output, twister_report};
pub use tools::{gdb_mi, programmer_text, remote_protocol, server_log};
