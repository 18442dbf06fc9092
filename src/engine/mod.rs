//! The seam between what we do to a board and the programs that do it.
//!
//! An engine takes a batch of typed operations and says what happened. It judges nothing, and its word is never
//! evidence. How many processes a batch takes, and by which route it goes, is the engine's own business.

mod batch;
mod checks;
mod control;
pub mod gdb;
pub mod installs;
mod probes;
pub mod process;
mod reply;
pub mod stlink_server;
mod toolset;
pub mod usb;

pub use batch::{Batch, Entry, Op, Route, Splitting};
pub use checks::{Check, Disturbance, Finding, Ground, MeterTrial, Trial};
pub use control::{Control, ControlEntry, ControlRequest, ControlStart, Point, Register, Sharing, transfer_time};
pub use probes::{Freshness, ListedPort, ListedProbe, ProbeList};
pub use reply::{
    Catch, Cause, Connection, FlashSize, OptionField, Reply, Resumed, Wording, false_data, no_target, read_protection,
    unreadable_range,
};
pub use toolset::{Executable, Toolset};

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::base::{Call, EngineKind, Failure, ProbeSerial};

/// One set of debugger programs on this machine, and the probes that it serves.
#[async_trait]
pub trait Driver: Send + Sync {
    fn kind(&self) -> EngineKind;

    fn toolset(&self) -> &Toolset;

    /// Neither halts nor resets any target.
    async fn list(&self, call: &Call, freshness: Freshness) -> Result<ProbeList, Failure>;

    /// Opens nothing yet. `folder` is the probe's own, and only the holder of its lock calls the engine.
    fn engine(self: Arc<Self>, serial: ProbeSerial, folder: PathBuf) -> Box<dyn Engine>;

    /// What the engine assumes of its programs, in the order in which the self-test tries it.
    fn checks(&self) -> &'static [Check];

    /// The names and versions that its programs have printed so far.
    fn versions(&self) -> Vec<String>;

    /// Ends whatever it keeps running between calls.
    async fn close(&self);
}

/// The way to the core behind one probe.
#[async_trait]
pub trait Engine: Send + Sync {
    fn kind(&self) -> EngineKind;

    fn abilities(&self) -> Abilities;

    /// The probe's lock has been taken. A process of the engine's that may outlive us keeps this open.
    async fn share_lock(&mut self, lock: File);

    /// The reply has all that happened, also when the batch failed halfway.
    async fn run(&mut self, call: &Call, batch: Batch<'_>) -> Reply;

    /// Why it cannot take control of a core, if it lacks a program for that.
    fn check_control(&self) -> Result<(), Failure>;

    async fn take_control(&mut self, call: &Call, request: ControlRequest) -> ControlStart;

    /// Makes reads fast by way of its run control, which has the core halted, or ends that.
    async fn read_through_control(&mut self, call: &Call, is_wanted: bool) -> Result<(), Failure>;

    async fn start_swo(&mut self, call: &Call, route: Route, trace: Trace) -> (Reply, Option<Box<dyn SwoCapture>>);

    /// Waits for what a process of ours has left behind by dying with the probe's lock.
    async fn take_over(&mut self, call: &Call) -> Result<(), Failure>;

    async fn end_turn(&mut self) -> TurnEnd;

    /// Lets go of the probe and of its lock.
    async fn close(&mut self);

    /// One of its driver's checks whose trial is [`Trial::Own`].
    async fn try_own(&mut self, call: &Call, check: &Check, ground: Ground) -> Result<Finding, Failure>;
}

/// How a call's turn has left an engine.
#[derive(Default)]
pub struct TurnEnd {
    /// It keeps the probe open, so the probe's lock has to be kept too.
    pub is_open: bool,
    pub leftovers: Vec<Leftover>,
}

/// What work that broke off has left in the debug unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftover {
    /// A vector catch, a breakpoint or a watch may still be set.
    Armed,
    /// An earlier turn had left that, and this one has cleared it.
    Disarmed,
    /// A flash driver has overwritten DEMCR, which was not put back.
    Demcr,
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
    /// Its run control is a GDB server with a will of its own. That consumes the reset bit, turns the trace unit on,
    /// resets a core that locks up, and halts a running core in order to leave it.
    pub has_gdb_server: bool,
    /// It can do [`Op::Sectors`].
    pub tells_sectors: bool,
}

impl Abilities {
    /// Its reads are fast of themselves, and so between calls too.
    pub fn stays_connected(self) -> bool {
        self.has_fast_reads && !self.has_gdb_server
    }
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
