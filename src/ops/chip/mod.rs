//! What a chip's registers mean: clocks, pins, interrupts and UARTs.
//!
//! Nothing here halts the core or makes a read that has an effect, whatever the caller has consented to. What cannot
//! be read or believed gives `None`, and only a cancelled call gives an error.

mod buses;
mod console;
mod flags;
mod gates;
mod interrupts;
mod pins;
mod uart;
mod uart_pins;

pub use buses::Buses;
pub use console::console_trouble;
pub use flags::stuck_flag;
pub use gates::{Gate, GateBits, clock_of};
pub use interrupts::{Interrupt, interrupts, interrupts_in, priority_number};
pub use pins::{open_drain_pins, port_rows};

use std::sync::Arc;

use super::inspect::{Inspector, in_background};
use crate::base::{ErrorKind, Failure, Span};
use crate::effects::{ClearedRead, Consent};
use crate::session::{Readable, Readout};
use crate::svd::RegisterMap;

/// The word at an address, if it was read.
pub type Words<'a> = &'a dyn Fn(u32) -> Option<u32>;

fn bits(word: u32, lowest: u32, width: u32) -> u32 {
    word >> lowest & ((1 << width) - 1)
}

/// The map may have to parse an SVD file to answer.
pub async fn ask_map<A: Send + 'static>(
    inspector: &Inspector<impl Readable>,
    question: impl FnOnce(&RegisterMap) -> A + Send + 'static,
) -> Result<A, Failure> {
    let map = Arc::clone(inspector.chip());
    in_background(move || Ok(question(&map))).await
}

/// Those of `spans` that are there to be read, and that no read changes.
pub async fn harmless(inspector: &Inspector<impl Readable>, spans: &[Span]) -> Result<Vec<ClearedRead>, Failure> {
    let mut spans: Vec<Span> = spans.iter().map(|span| span.aligned(4)).collect();
    spans.retain(|&span| inspector.readable_part(span) == span);
    inspector
        .ask_registry(move |registry, _| {
            let clear = |span: Span| registry.clear(span, Consent::Withheld).ok();
            spans.retain(|&span| clear(span).is_some());
            Ok(Span::merge(spans, 0).into_iter().filter_map(clear).collect())
        })
        .await
}

/// The readout lacks whatever is not [`harmless`].
async fn peek(inspector: &mut Inspector<impl Readable>, spans: &[Span]) -> Result<Option<Readout>, Failure> {
    let reads = harmless(inspector, spans).await?;
    let spans: Vec<Span> = reads.iter().map(ClearedRead::span).collect();
    if spans.is_empty() {
        return Ok(None);
    }
    match inspector.read_cleared(reads).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        outcome => Ok(outcome.ok().filter(|readout| inspector.believes(readout, &spans).is_verified())),
    }
}
