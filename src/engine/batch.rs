//! What an engine is asked to do.

use futures_util::future::BoxFuture;

use crate::base::{Interface, Span};
use crate::program::image::Sparse;

/// The way to a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub interface: Interface,
    pub access_port: u8,
}

/// How a batch gets at the core.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    /// Beside the running program.
    HotPlug,
    UnderReset,
    /// The same, but no new reset is needed while an earlier one of this turn still has the core stopped.
    Stopped,
    ResetPulse,
    /// Through the external flash loader of this name, which takes the core over.
    Loader(String),
}

/// No operation can write option bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Op {
    /// Whole words.
    Read(Span),
    ReadFlash(Span),
    /// The same, but left out if the core has stayed stopped since this turn first entered [`Entry::Stopped`].
    RecheckFlash(Span),
    /// Waits for the batch's `pause`, with the core still halted. It reads at least `least` bytes from the start of
    /// `within`, and more if stalling takes that.
    ReadAndPause {
        within: Span,
        least: u32,
    },
    WriteWord(u32, u32),
    WriteByte(u32, u8),
    Halt,
    /// Of a halted core. ST's programs halt one that runs, where OpenOCD fails.
    Registers,
    /// The same, where PC, LR and XPSR will do.
    Position,
    Resume,
    OptionBytes,
    /// Where the sectors of flash are.
    Sectors,
    /// Erases every sector that the bytes touch, and programs them.
    Program(Sparse),
    EraseSectors(Vec<u32>),
    EraseAll,
}

impl Op {
    pub const fn word(address: u32) -> Self {
        Self::Read(Span::word(address))
    }

    /// A batch with such an operation runs to its end, whatever becomes of the call or of this process.
    pub fn changes_flash(&self) -> bool {
        matches!(self, Self::Program(_) | Self::EraseSectors(_) | Self::EraseAll)
    }
}

/// What an engine may do with a batch that is too long for one connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Splitting {
    Never,
    /// No operation may run twice, as with reads that have effects.
    WithoutRepeats,
    /// It opens with a read of CPUID, and its writes bear being repeated.
    Freely,
}

pub struct Batch<'a> {
    pub route: Route,
    pub entry: Entry,
    pub ops: Vec<Op>,
    pub splitting: Splitting,
    /// What it reads may have been typed at the firmware, so no transcript of it is saved.
    pub is_secret: bool,
    pub pause: Option<BoxFuture<'a, ()>>,
}

impl Batch<'_> {
    pub fn new(route: Route, entry: Entry, ops: Vec<Op>) -> Self {
        Self { route, entry, ops, splitting: Splitting::Never, is_secret: false, pause: None }
    }
}
