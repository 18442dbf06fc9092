//! The seam between what we do to a board and the programs that do it.
//!
//! An engine takes a batch of typed operations and says what happened. It judges nothing, and its word is never
//! evidence. How many processes a batch takes, and by which route it goes, is the engine's own business.

mod batch;
mod checks;
pub mod gdb;
mod probes;
pub mod process;
mod reply;
mod toolset;

pub use batch::{Batch, Entry, Op, Route, Splitting};
pub use checks::{Check, Disturbance, Finding, Ground, Trial};
pub use probes::{Freshness, ListedPort, ListedProbe, ProbeList};
pub use reply::{Cause, Connection, FlashSize, OptionField, Reply, Resumed, Wording, read_protection};
pub use toolset::{Executable, Toolset};

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::base::{Call, DeviceId, Failure, ProbeSerial};

/// One set of debugger programs on this machine, and the probes that it serves.
#[async_trait]
pub trait Driver: Send + Sync {
    fn toolset(&self) -> &Toolset;

    /// Neither halts nor resets any target.
    async fn list(&self, call: &Call, freshness: Freshness) -> Result<ProbeList, Failure>;

    /// Opens nothing yet. `folder` is the probe's own, and only the holder of its lock calls the engine.
    fn engine(self: Arc<Self>, serial: ProbeSerial, folder: PathBuf) -> Box<dyn Engine>;

    /// Whether this is the virtual bench, and its model of `device` has nothing behind the register at `address`.
    fn bench_lacks(&self, device: DeviceId, address: u32) -> bool;

    /// What the engine assumes of its programs, in the order in which the self-test tries it.
    fn checks(&self) -> &'static [Check];

    /// Ends whatever it keeps running between calls.
    async fn close(&self);
}

/// The way to the core behind one probe.
#[async_trait]
pub trait Engine: Send + Sync {
    fn abilities(&self) -> Abilities;

    /// The reply has all that happened, also when the batch failed halfway.
    async fn run(&mut self, call: &Call, batch: Batch<'_>) -> Reply;

    async fn start_server(&mut self, call: &Call, request: ServerRequest) -> ServerStart;

    /// Makes reads fast, by way of `server` and while the core is halted. `None` ends that.
    async fn read_through(&mut self, call: &Call, server: Option<&dyn Server>) -> Result<(), Failure>;

    async fn start_swo(&mut self, call: &Call, route: Route, trace: Trace) -> (Reply, Option<Box<dyn SwoCapture>>);

    /// Waits for what a process of ours has left behind by dying with the probe's lock.
    async fn take_over(&mut self, call: &Call) -> Result<(), Failure>;

    /// One of its driver's checks whose trial is [`Trial::Own`].
    async fn try_own(&mut self, call: &Call, check: &Check, ground: Ground) -> Result<Finding, Failure>;
}

/// What an engine can do at present.
#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    /// A batch costs next to nothing, so it pays to read little and often.
    pub has_fast_reads: bool,
    /// The most operations that one halt can hold, if there is a limit.
    pub longest_batch: Option<usize>,
    /// How much one batch can read beside its longest read.
    pub batch_bytes: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct ServerRequest {
    pub route: Route,
    pub entry: ServerEntry,
    pub sharing: Sharing,
}

/// How a GDB server gets to the core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerEntry {
    /// The program runs on until GDB connects.
    Attach,
    Reset,
    /// With the reset line held, if the part allows that.
    UnderReset,
}

/// Whether batches are to run beside a GDB server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Wanted,
    NotNeeded,
}

pub struct ServerStart {
    /// How the last try that may have reached the core entered.
    pub entered: Option<ServerEntry>,
    pub server: Result<Box<dyn Server>, Failure>,
}

/// A GDB server that waits for one GDB, and ends when that has left.
#[async_trait]
pub trait Server: Send + Sync {
    fn port(&self) -> u16;

    /// Why no batch can run beside it, if none can.
    fn obstacle(&self) -> Option<Failure>;

    /// The `monitor` command that resets the core and halts it.
    fn reset_command(&self) -> &'static str;

    fn has_ended(&mut self) -> bool;

    /// Its latest messages, for a result to quote.
    fn output(&self) -> String;

    /// Leaves earlier stops out of [`Self::halt_reason`].
    fn forget_halts(&mut self);

    /// DFSR at the latest stop. A server clears that register once it has read it.
    fn halt_reason(&self) -> Option<u32>;

    /// Gives it `grace` to end by itself first.
    async fn stop(self: Box<Self>, call: &Call, grace: Duration);
}

/// What to capture over SWO.
#[derive(Debug, Clone, Copy)]
pub struct Trace {
    pub core_hz: u32,
    pub port: u8,
}

/// Where an SWO capture puts its bytes.
pub type Sink<'a> = &'a (dyn Fn(&[u8]) + Send + Sync);

#[async_trait]
pub trait SwoCapture: Send {
    /// Passes on what arrives, and returns only if the capture ends by itself. It may be dropped at any time.
    async fn follow(&mut self, sink: Sink<'_>);

    /// Ends it, and passes on the rest. The error says why text may be missing.
    async fn finish(self: Box<Self>, sink: Sink<'_>) -> Result<(), String>;
}
