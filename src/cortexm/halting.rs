//! Why a core halts, and the units that make it (Armv7-M ARM, C1.6, C1.8 and C1.11).

use std::fmt;

use super::{Cpu, DFSR_BREAKPOINT, DFSR_VECTOR_CATCH, debug_events};
use crate::base::hex;

pub const DWT_CTRL: u32 = 0xE000_1000;
pub const FP_CTRL: u32 = 0xE000_2000;

/// A value of DFSR. Its bits pile up until they are cleared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HaltReason(pub u32);

impl HaltReason {
    /// Written to DFSR, it clears it.
    pub const ALL: u32 = 0x1F;

    /// A link that returns false data sets bits that the register does not have.
    pub fn is_sound(self) -> bool {
        self.0 & !Self::ALL == 0
    }

    pub fn is_step(self) -> bool {
        self.0 == 1
    }

    pub fn has_breakpoint(self) -> bool {
        self.is_sound() && self.0 & DFSR_BREAKPOINT != 0
    }

    pub fn has_watchpoint(self) -> bool {
        self.is_sound() && self.0 & 1 << 2 != 0
    }

    pub fn has_vector_catch(self) -> bool {
        self.is_sound() && self.0 & DFSR_VECTOR_CATCH != 0
    }
}

impl fmt::Display for HaltReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = debug_events(self.0).map(|(name, _)| name);
        let names = if self.is_sound() { set.collect::<Vec<_>>().join("+") } else { "not a DFSR value".into() };
        write!(f, "{} ({names})", hex(self.0))
    }
}

/// The bits of DEMCR that halt a core at a reset and at the start of each fault handler.
pub fn vector_catches(cpu: Cpu) -> u32 {
    const RESET_AND_HARD_FAULT: u32 = 1 | 1 << 10;
    /// Bit 11, for SecureFault, reads as zero where there is none.
    const CONFIGURABLE_FAULTS: u32 = 0x3F << 4 | 1 << 11;
    RESET_AND_HARD_FAULT | if cpu.is_mainline() { CONFIGURABLE_FAULTS } else { 0 }
}

/// What a core has for breakpoints and watches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Comparators {
    pub breakpoints: usize,
    pub watches: usize,
    first_revision: bool,
}

impl Comparators {
    pub fn new(fp_ctrl: u32, dwt_ctrl: u32) -> Self {
        Self {
            breakpoints: (fp_ctrl >> 8 & 0x70 | fp_ctrl >> 4 & 0xF) as usize,
            watches: (dwt_ctrl >> 28) as usize,
            first_revision: fp_ctrl >> 28 == 0,
        }
    }

    /// Each FP_COMPn.
    pub fn breakpoint_registers(self) -> impl Iterator<Item = u32> {
        (FP_CTRL + 8..).step_by(4).take(self.breakpoints)
    }

    /// Each DWT_FUNCTIONn.
    pub fn watch_registers(self) -> impl Iterator<Item = u32> {
        (DWT_CTRL + 0x28..).step_by(16).take(self.watches)
    }

    /// ST's server accepts a hardware breakpoint beyond this, and it never fires.
    pub fn reach(self, address: u32) -> bool {
        !self.first_revision || address < 0x2000_0000
    }
}
