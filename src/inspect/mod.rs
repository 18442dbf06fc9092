//! Reading and writing a program by name: its values, samples, stack, tasks and dumps.
//!
//! A tool loads a [`Program`], makes an [`Inspector`] of its target, resolves [`Item`]s and reads
//! their spans. Each read is one launch, and passes the read-effect registry. Only
//! [`Source::snapshot`], [`Source::stopped`], [`Inspector::capture`] and [`Sampler::go_live`] halt the core.

mod capture;
mod glimpse;
mod handover;
mod identity;
mod inspector;
mod item;
mod pace;
mod profiler;
mod program;
mod progress;
mod rebuilds;
mod sampler;
mod source;
mod stopped;
mod tasks;
mod track;
mod write;

pub use capture::Captured;
pub use glimpse::Glimpse;
pub use inspector::Inspector;
pub use item::Item;
pub use profiler::Profiler;
pub use program::Program;
pub use progress::{Examination, Halted};
pub use sampler::Sampler;
pub use source::{Readable, Side, Source, Subject};
pub use stopped::{Scene, Sighting, Stopped};
pub use tasks::Surveyed;
pub use track::Sight;
pub use write::{Write, register_patch};

use tokio::sync::Semaphore;

use crate::base::{ErrorKind, Failure, Span};
use crate::effects;

/// The most that one call reads.
pub const READ_LIMIT: u32 = 64 << 10;

/// Whether a pointer of unknown worth may be followed there: not to flash, and never to a register.
fn may_be_ram(span: Span) -> bool {
    span.start >= 0x1000_0000 && !effects::has_registers(span)
}

/// Runs `work`, which may parse a large file, off the threads that serve calls.
pub async fn aside<T: Send + 'static>(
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
