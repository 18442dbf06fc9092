//! The gate in front of reads that a caller chooses: some registers change when they are read.

use crate::base::{ErrorKind, Failure, Span};

/// Where a read can change what the firmware sees.
const GUARDED: [(Span, &str); 4] = [
    (Span::new(0x4000_0000, 0x2000_0000), "the peripheral range"),
    (Span::new(0xA000_0000, 0x4000_0000), "the external device range"),
    (Span::word(0xE000_E010), "SysTick's control register, whose COUNTFLAG a read can clear"),
    (Span::new(0xE000_1020, 0x100), "the DWT comparators, whose MATCHED bits a read clears"),
];

/// Proof that reading a span has no known effect. It is spent by the read.
#[derive(Debug)]
pub struct ClearedRead {
    span: Span,
}

impl ClearedRead {
    pub fn span(&self) -> Span {
        self.span
    }
}

/// Clears `asked`, widened to the whole words that go on the bus.
pub fn clear(asked: Span) -> Result<ClearedRead, Failure> {
    let span = asked.aligned(4);
    match GUARDED.iter().find(|(guarded, _)| guarded.overlaps(span)) {
        None => Ok(ClearedRead { span }),
        Some((_, what)) => Err(Failure::new(
            ErrorKind::ReadRefused,
            format!("{span} touches {what}; reading there can change what the firmware sees, so nothing was read"),
        )
        .next("Read RAM or flash, or have the firmware copy the register into a variable.")),
    }
}
