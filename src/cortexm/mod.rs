//! The Cortex-M debug and fault registers, as pure decoders.

mod fault;
mod halting;
mod registers;

pub use fault::{Exception, FaultRegisters, debug_events, faults_being_handled};
pub use halting::{Comparators, DWT_CTRL, FP_CTRL, HaltReason, vector_catches};
pub use registers::{CoreRegisters, fpu_registers, is_fpu_register};

use crate::base::Span;

pub const DWT_PCSR: u32 = 0xE000_101C;
pub const SYST_CSR: u32 = 0xE000_E010;
pub const SYST_CVR: u32 = 0xE000_E018;
/// A 1 makes one of IRQ 0 to 31 pending, and a 0 does nothing. It reads as those that are pending.
pub const NVIC_ISER0: u32 = 0xE000_E100;
pub const NVIC_ICER0: u32 = 0xE000_E180;
pub const NVIC_ISPR0: u32 = 0xE000_E200;
/// The same, to take that back.
pub const NVIC_ICPR0: u32 = 0xE000_E280;
pub const NVIC_IABR0: u32 = 0xE000_E300;
pub const NVIC_IPR0: u32 = 0xE000_E400;
pub const DWT_CYCCNT: u32 = 0xE000_1004;
pub const ITM_TCR: u32 = 0xE000_0E80;
pub const CPUID: u32 = 0xE000_ED00;
pub const ICSR: u32 = 0xE000_ED04;
pub const VTOR: u32 = 0xE000_ED08;
pub const AIRCR: u32 = 0xE000_ED0C;
pub const CCR: u32 = 0xE000_ED14;
pub const SHPR3: u32 = 0xE000_ED20;
/// CFSR, HFSR, DFSR, MMFAR and BFAR, in that order.
pub const FAULT_REGISTERS: Span = Span::new(0xE000_ED28, 20);
pub const DFSR: u32 = 0xE000_ED30;
pub const DHCSR: u32 = 0xE000_EDF0;
pub const DCRSR: u32 = 0xE000_EDF4;
pub const DCRDR: u32 = 0xE000_EDF8;
pub const SHCSR: u32 = 0xE000_ED24;
pub const FPCCR: u32 = 0xE000_EF34;
pub const DEMCR: u32 = 0xE000_EDFC;

/// Halts the core at a reset.
pub const DEMCR_VC_CORERESET: u32 = 1;
/// Turns on the unit that PC samples come from.
pub const DEMCR_TRCENA: u32 = 1 << 24;
/// SYSRESETREQ, with the key.
pub const AIRCR_RESET_SYSTEM: u32 = 0x05FA_0004;
pub const CCR_DATA_CACHE: u32 = 1 << 16;
pub const DFSR_BREAKPOINT: u32 = 1 << 1;
pub const DFSR_VECTOR_CATCH: u32 = 1 << 3;
pub const XPSR_THUMB: u32 = 1 << 24;
/// In a stacked xPSR: a word of padding lies above the frame.
pub const XPSR_PADDED: u32 = 1 << 9;
/// `bkpt 0xAB`, by which a program asks a debugger for a service.
pub const SEMIHOSTING_CALL: [u8; 2] = [0xAB, 0xBE];

/// Where the architecture puts SRAM. Not all of it is populated.
pub const SRAM_REGION: Span = Span::new(0x2000_0000, 0x2000_0000);
/// NOR, NAND and serial flash are mapped here, and nothing tells them from external RAM.
pub const EXTERNAL_MEMORY: Span = Span::new(0x6000_0000, 0x4000_0000);
/// Where an STM32 maps SDRAM.
pub const SDRAM_REGION: Span = Span::new(0xC000_0000, 0x2000_0000);
/// From here up are the registers of the core, which answer while the system bus sleeps.
pub const PRIVATE_BUS: u32 = 0xE000_0000;

/// A CPUID value that names a real Cortex-M core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    pub cpuid: u32,
    pub name: &'static str,
}

impl Cpu {
    /// `None` for any other word, which is how a link that returns false data shows itself.
    pub fn from_cpuid(cpuid: u32) -> Option<Self> {
        let name = match (cpuid >> 24, cpuid >> 4 & 0xFFFF) {
            (0x41, 0xCC20) => "Cortex-M0",
            (0x41, 0xCC60) => "Cortex-M0+",
            (0x41, 0xCC21) => "Cortex-M1",
            (0x41, 0xCD20) => "Cortex-M23",
            (0x41, 0xFC23) => "Cortex-M3",
            (0x41, 0xFC24) => "Cortex-M4",
            (0x41, 0xFC27) => "Cortex-M7",
            (0x41, 0xFD21) => "Cortex-M33",
            (0x41, 0xFD31) => "Cortex-M35P",
            (0x41, 0xFD22) => "Cortex-M55",
            (0x41, 0xFD23) => "Cortex-M85",
            (0x63, 0xFD24) => "Cortex-M52",
            _ => return None,
        };
        Some(Self { cpuid, name })
    }

    pub fn is_armv8(self) -> bool {
        self.cpuid >> 12 & 0xF == 0xD
    }

    /// Such a core takes its vectors from address 0 at a reset, so the memory that it booted from shows there.
    pub fn boots_from_zero(self) -> bool {
        matches!(self.name, "Cortex-M0" | "Cortex-M0+" | "Cortex-M3" | "Cortex-M4")
    }

    /// Baseline cores have no fault status registers and no DebugMonitor.
    pub fn is_mainline(self) -> bool {
        self.cpuid >> 16 & 0xF == 0xF
    }
}

/// What a core is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CoreState {
    Running,
    Sleeping,
    Halted,
    LockedUp,
    NotSeenRunning,
}

impl CoreState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Sleeping => "sleeping",
            Self::Halted => "halted",
            Self::LockedUp => "locked up",
            Self::NotSeenRunning => "not seen running",
        }
    }
}

/// Debug Halting Control and Status (Armv7-M ARM, C1.6.2). Anyone's read clears bits 24 and 25.
/// Bit 25 tells of a reset, and only the ledger interprets it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dhcsr(pub u32);

impl Dhcsr {
    pub fn state(self) -> CoreState {
        let set = |bit: u32| self.0 >> bit & 1 == 1;
        match () {
            () if set(19) => CoreState::LockedUp,
            () if set(17) => CoreState::Halted,
            () if set(18) => CoreState::Sleeping,
            () if set(24) => CoreState::Running,
            () => CoreState::NotSeenRunning,
        }
    }

    /// S_REGRDY in a halt: DCRDR has the register that DCRSR selected.
    pub fn has_register_ready(self) -> bool {
        self.state() == CoreState::Halted && self.0 >> 16 & 1 == 1
    }

    /// C_DEBUGEN. With it a BKPT halts the core; without it, a BKPT faults.
    pub fn is_debug_enabled(self) -> bool {
        self.0 & 1 == 1
    }
}

/// DWT_PCSR reads zero while it is off, and all ones when it has no address to give.
pub fn is_pc_sample(word: u32) -> bool {
    word != 0 && word != u32::MAX
}

/// Whether DFSR tells of a vector catch, and of no breakpoint that may have come after it.
pub fn is_vector_catch(dfsr: u32) -> bool {
    dfsr & (DFSR_VECTOR_CATCH | DFSR_BREAKPOINT) == DFSR_VECTOR_CATCH
}

/// The registers that show whether a halted core has just come out of reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HaltedCore {
    pub pc: u32,
    pub lr: u32,
    pub xpsr: u32,
}

impl HaltedCore {
    /// As a reset leaves it. So does a program that has made no call yet, so this is no proof.
    pub fn looks_fresh(self) -> bool {
        self.lr == u32::MAX && Exception::active(self.xpsr).is_none()
    }

    pub fn is_at_reset_vector(self, vector: u32) -> bool {
        self.pc == vector & !1 && Exception::active(self.xpsr).is_none()
    }
}
