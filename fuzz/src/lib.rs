//! What must hold for any input to each parser. The fuzz targets and `tests/parsers.rs` both call these.
//!
//! Each function panics if a property is broken, and returns whether the parser found something in its input.

mod files;
mod meter;
mod target;
mod test_output;
mod tools;

pub use files::{dump, dwarf_values, image};
pub use meter::power_stream;
pub use target::{condition, rtt};
pub use test_output::test_output;
pub use tools::{gdb_mi, programmer_text, remote_protocol, server_log};
