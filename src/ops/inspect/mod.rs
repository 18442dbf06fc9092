//! Reading and writing a program by name: its values, samples, stack, tasks and dumps.
//!
//! A tool loads a [`Program`], makes an [`Inspector`] of its target, resolves [`Item`]s and reads
//! their spans. Each read is one batch, and passes the read-effect registry. Only [`halt`], [`capture`] and
//! [`Sampler::go_live`] halt the core.

mod capture;
pub mod halt;
mod handover;
mod identity;
mod inspector;
mod item;
pub mod loops;
mod meanings;
mod pace;
mod pointees;
mod profiler;
mod program;
mod progress;
mod rebuilds;
mod registers;
mod sampler;
mod source;
pub mod stall;
mod tasks;
mod track;
mod write;

pub use capture::{Captured, capture, capture_held};
pub use handover::table_of_program_at;
pub use inspector::{Inspector, Naming};
pub use item::Item;
pub use profiler::Profiler;
pub use program::Program;
pub use progress::{Examination, standstill};
pub use registers::{NamedReport, REGISTERS_SHOWN, read_named};
pub use sampler::Sampler;
pub use source::Source;

pub use tasks::{Surveyed, survey};
pub use track::Sampled;
pub use write::{Write, Written, register_patch, write};

use tokio::sync::Semaphore;

use crate::base::{ErrorKind, Failure, Span};
use crate::effects;

/// The most that one call reads.
pub const READ_LIMIT: u32 = 64 << 10;

/// Whether a pointer of unknown worth may be followed there: not to flash, and never to a register.
pub(super) fn may_be_ram(span: Span) -> bool {
    span.start >= 0x1000_0000 && !effects::has_registers(span)
}

/// What one batch can read, if it has `room` beside its longest read, and the rest.
fn by_batch(spans: &[Span], mut room: u32) -> (Vec<Span>, Vec<Span>) {
    let longest = spans.iter().max_by_key(|span| span.len);
    spans
        .iter()
        .partition(|&span| Some(span) == longest || room.checked_sub(span.len).map(|rest| room = rest).is_some())
}

/// Runs `work`, which may parse a large file, off the threads that serve calls.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    // Each thread, and each file being parsed, takes memory.
    static THREADS: Semaphore = Semaphore::const_new(4);
    let permit = THREADS.acquire().await;
    let outcome = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    })
    .await;
    outcome.map_err(|error| Failure::new(ErrorKind::Internal, format!("reading a file went wrong: {error}")))?
}
