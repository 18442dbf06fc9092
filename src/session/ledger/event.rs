//! What the ledger holds.

use std::fmt;
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use super::signs::{Levels, name_of};
use super::{Change, Seen};
use crate::devicedb::ResetCause;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// We asked for a reset, or did something that may have caused one.
    Reset,
    /// That reset stopped at the reset vector.
    Booted,
    /// That reset stopped at this other address.
    StoppedAt(u32),
    PowerCycled,
    /// What we did has let a reset happen: a halt starves a watchdog, and a GDB server resets a core that locks up.
    CausedReset(Seen),
    Halt(Seen),
    /// We let go of a core that was held at a stop.
    Resume,
    FlashWritten,
    /// A flash loader has the core, and later no longer.
    InLoader(bool),
    /// We are about to point the core at this address in a RAM image.
    PcSet(u32),
    /// The RAM image with this fingerprint was seen to run after we started it.
    RamStarted(u64),
    /// An image was compared with the target, and differs.
    Mismatch(Mismatch),
    /// This client was told that the core is held at a stop.
    StopHeld(String),
    /// It has let go of that stop, or has been told that it is lost.
    StopOver(String),
    Changed(Change),
    Undone(Change),
    Sign(Sign),
    Doubt(Gap),
    /// A reading, even in a batch that broke off, found the core locked up or in a fault handler.
    Crash,
    /// The registers that a reset changes for good, as they now stand.
    Levels(Levels),
    PcSamples(Vec<u32>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mismatch {
    /// It is the RAM image that we started.
    OfStarted,
    /// It may never have been on the target.
    OfOther,
}

/// Positive evidence of a reset. The most telling comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sign {
    /// The RCC has gained the flag of a cause that the program can bring about.
    InternalFlag(ResetCause),
    ResetBit,
    /// It has gained that of the reset pin or of the supply.
    ExternalFlag,
    /// Only a reset moves a halted core.
    LeftItsHalt,
}

/// Why a reset cannot be ruled out. The most suspicious comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gap {
    TraceUnitOff,
    VtorMoved,
    FlagsCleared,
    MarkLost,
    RttRestarted,
    RecordLost,
    /// A GDB server reads DHCSR as it attaches, which consumes the reset bit.
    ServerAttached,
    /// So does any other debugger.
    BetweenCalls,
}

impl Gap {
    /// Whether something was seen that suggests a reset. Otherwise we were only blind.
    pub fn is_hint(self) -> bool {
        self < Self::ServerAttached
    }
}

impl Event {
    pub(super) fn outlasts_its_call(&self) -> bool {
        !matches!(self, Self::Halt(_) | Self::Crash | Self::Changed(_) | Self::Undone(_))
    }

    /// Whether this later event says all that `earlier` did.
    pub(super) fn supersedes(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::StopHeld(a) | Self::StopOver(a), Self::StopHeld(b) | Self::StopOver(b)) => a == b,
            (Self::Sign(_) | Self::Doubt(_) | Self::Mismatch(_), _) => self == earlier,
            _ => discriminant(self) == discriminant(earlier),
        }
    }
}

impl fmt::Display for Sign {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::InternalFlag(cause) => write!(out, "the RCC's flags show {}", name_of(cause)),
            Self::ResetBit => out.write_str("the core's reset bit was set"),
            Self::ExternalFlag => out.write_str("the RCC's flags show a reset"),
            Self::LeftItsHalt => out.write_str("the core did not stay halted"),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::TraceUnitOff => "DEMCR.TRCENA was cleared, unless the program itself did that",
            Self::VtorMoved => "VTOR changed",
            Self::FlagsCleared => "the RCC's reset flags were cleared, as a program does when it starts",
            Self::MarkLost => "a register that every reset clears lost the value left in it",
            Self::RttRestarted => "RTT was set up afresh",
            Self::RecordLost => "our record of this board was lost",
            Self::ServerAttached => "a GDB server attached, which hides a reset",
            Self::BetweenCalls => "another program could use the probe",
        })
    }
}
