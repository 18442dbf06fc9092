//! What an engine assumes, in a form that the self-test can try on a real board.

use super::Route;
use crate::base::Span;

pub struct Check {
    pub name: &'static str,
    /// What we rely on, or a question.
    pub claim: &'static str,
    /// The trial that must have held.
    pub needs: Option<Trial>,
    pub trial: Trial,
}

impl Check {
    pub const fn of(name: &'static str, needs: Trial, trial: Trial, claim: &'static str) -> Self {
        Self { name, claim, needs: Some(needs), trial }
    }

    pub const fn never(name: &'static str, claim: &'static str, why: &'static str) -> Self {
        Self { name, claim, needs: None, trial: Trial::Never(why) }
    }
}

/// All but the last three are made through the seam, and so serve every engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trial {
    Listing,
    Connect,
    HotPlug,
    AddressZero,
    OptionBytes,
    SecureArea,
    FlashSize,
    Dbgmcu,
    Reset,
    ResetBit,
    ResetFlags,
    UniqueId,
    Sectors,
    LeftAsFound,
    ServerStart,
    RamLoad,
    RamStart,
    Breakpoint,
    Watch,
    VectorCatches,
    ControlByte,
    Semihosting,
    FastRead,
    FastWrite,
    SharedRead,
    LiveRead,
    LiveWrite,
    Demcr,
    PcSamples,
    Mark,
    DbgmcuWrite,
    ConnectBits,
    Halt,
    FailedRead,
    FailedWrite,
    Swo,
    FaultCatch,
    ResetCatch,
    Meter(MeterTrial),
    Own(Disturbance),
    /// With the reason.
    Never(&'static str),
}

/// What a power meter is asked. None of them sets or switches its supply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MeterTrial {
    Name,
    Supply,
    Settings,
    /// A short measurement at this rate, in Hz.
    Stream(u32),
}

/// What an engine's own trial does to the board.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disturbance {
    None,
    /// It only reads, but the user's program.
    ReadsFlash,
    /// It reads the self-test's program.
    NeedsProgram,
    Halts,
    Resets,
    /// The GDB server is stopped before it.
    EndsServer,
}

impl Trial {
    /// Such a trial is made only with `--run`.
    pub fn disturbs(self) -> bool {
        use Trial::*;
        let only_reads =
            matches!(self, Listing | Connect | HotPlug | AddressZero | OptionBytes | SecureArea | FlashSize | Dbgmcu);
        !only_reads && !matches!(self, Own(Disturbance::None | Disturbance::ReadsFlash) | Meter(_) | Never(_))
    }

    /// What such a trial reads is not for publishing, so its transcripts are not kept.
    pub fn is_private(self) -> bool {
        matches!(self, Self::UniqueId | Self::Own(Disturbance::ReadsFlash))
    }
}

/// Where an engine's own trial may read.
#[derive(Debug, Clone, Copy)]
pub struct Ground {
    pub route: Route,
    /// A few bytes that do not change, and give nothing of a user's program away.
    pub steady: Span,
    /// Internal flash from where the core boots, if its size is known.
    pub flash: Option<Span>,
    /// A kilobyte of the self-test's program.
    pub filler: Span,
}

/// How an experiment came out, with what was seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Held(String),
    Broken(String),
    /// To a question where either answer is provided for.
    Answered(String),
    /// It does not apply here, or was not allowed.
    NotChecked(String),
    /// It was tried, and something else got in the way.
    Inconclusive(String),
}

impl Finding {
    /// `seen` says what was seen either way.
    pub fn held_if(holds: bool, seen: String) -> Self {
        if holds { Self::Held(seen) } else { Self::Broken(seen) }
    }
}
