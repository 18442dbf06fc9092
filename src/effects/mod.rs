//! The gate in front of the reads and writes that a caller chooses: some registers change when
//! they are read, and some must never be written. Nothing here touches the target.

mod aliases;
mod list;
mod plan;
mod registry;
mod write;

pub use aliases::has_registers;
pub use plan::LeftOut;
pub use registry::{ClearedRead, Consent, Effect, Registry};
pub use write::{WriteTarget, check_write, takes_whole_value, vital_bits};

use crate::base::{Failure, Span};
use crate::svd::RegisterMap;

/// Clears `asked` with no SVD file and no consent, so that only memory and harmless core registers pass.
pub fn clear(asked: Span) -> Result<ClearedRead, Failure> {
    Registry::new(&RegisterMap::default(), &[]).clear(asked, Consent::Withheld)
}
