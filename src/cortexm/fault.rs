//! Exception numbers and the fault status registers.

use std::fmt;

use super::{NVIC_IPR0, SHPR3};
use crate::base::hex;

/// An exception number, as IPSR and ICSR hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exception(pub u32);

impl Exception {
    pub const NMI: Self = Self(2);
    pub const PEND_SV: Self = Self(14);
    pub const SYSTICK: Self = Self(15);

    /// The exception being handled, from ICSR or xPSR; `None` in thread mode.
    pub fn active(status: u32) -> Option<Self> {
        Some(Self(status & 0x1FF)).filter(|exception| exception.0 != 0)
    }

    /// The exception that ICSR shows waiting. VECTPENDING leaves out what BASEPRI masks, but PENDSTSET does not.
    pub fn pending(icsr: u32) -> Option<Self> {
        Some(Self::SYSTICK).filter(|_| icsr >> 26 & 1 == 1).or(Self::active(icsr >> 12))
    }

    pub fn irq(self) -> Option<u32> {
        self.0.checked_sub(16)
    }

    /// The byte of NVIC_IPR or SHPR that holds its priority. That of NMI and HardFault is fixed.
    pub fn priority_at(self) -> Option<u32> {
        match self.irq() {
            Some(irq) => Some(NVIC_IPR0 + irq),
            None => self.0.checked_sub(4).map(|index| SHPR3 - 8 + index),
        }
    }

    pub fn is_fault(self) -> bool {
        (3..=7).contains(&self.0)
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            2 => "NMI",
            3 => "HardFault",
            4 => "MemManage",
            5 => "BusFault",
            6 => "UsageFault",
            7 => "SecureFault",
            11 => "SVCall",
            12 => "DebugMonitor",
            14 => "PendSV",
            15 => "SysTick",
            number @ 16.. => return write!(f, "IRQ {}", number - 16),
            number => return write!(f, "exception {number}"),
        })
    }
}

/// One set bit of CFSR or HFSR.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FaultBit {
    pub category: &'static str,
    pub name: &'static str,
    pub meaning: &'static str,
}

const CFSR_BITS: [(u32, &str, &str); 18] = [
    (0, "IACCVIOL", "instruction fetch from memory that may not be executed"),
    (1, "DACCVIOL", "data access that the MPU forbids"),
    (3, "MUNSTKERR", "MPU violation while unstacking on exception return"),
    (4, "MSTKERR", "MPU violation while stacking on exception entry"),
    (5, "MLSPERR", "MPU violation while saving floating-point state"),
    (8, "IBUSERR", "bus error on an instruction fetch"),
    (9, "PRECISERR", "bus error on a data access"),
    (10, "IMPRECISERR", "bus error on a buffered write, reported some instructions late"),
    (11, "UNSTKERR", "bus error while unstacking on exception return"),
    (12, "STKERR", "bus error while stacking on exception entry"),
    (13, "LSPERR", "bus error while saving floating-point state"),
    (16, "UNDEFINSTR", "undefined instruction"),
    (17, "INVSTATE", "execution outside Thumb state, as after a call to an even address"),
    (18, "INVPC", "invalid exception return"),
    (19, "NOCP", "coprocessor instruction while the FPU is off or absent"),
    (20, "STKOF", "stack pointer passed its limit"),
    (24, "UNALIGNED", "unaligned access"),
    (25, "DIVBYZERO", "division by zero"),
];

const HFSR_BITS: [(u32, &str, &str); 3] = [
    (1, "VECTTBL", "bus error while reading the vector table"),
    (30, "FORCED", "another fault was escalated to HardFault"),
    (31, "DEBUGEVT", "breakpoint instruction with no debugger attached: an assert, or semihosting"),
];

const DFSR_BITS: [(&str, &str); 5] = [
    ("HALTED", "a debugger halted or stepped the core"),
    ("BKPT", "a breakpoint, or a breakpoint instruction"),
    ("DWTTRAP", "a watchpoint"),
    ("VCATCH", "a debugger caught a reset or a fault"),
    ("EXTERNAL", "an external debug request"),
];

/// The name and meaning of each set bit of DFSR.
pub fn debug_events(dfsr: u32) -> impl Iterator<Item = (&'static str, &'static str)> {
    (0..).zip(DFSR_BITS).filter(move |(bit, _)| dfsr >> bit & 1 == 1).map(|(_, event)| event)
}

/// The faults whose handlers have begun and not ended, by SHCSR. Before Armv8-M it omits HardFault.
pub fn faults_being_handled(shcsr: u32) -> impl Iterator<Item = Exception> {
    let active = [(2, 3), (0, 4), (1, 5), (3, 6), (4, 7)].into_iter().filter(move |(bit, _)| shcsr >> bit & 1 == 1);
    active.map(|(_, number)| Exception(number))
}

/// The fault status of a mainline core. The bits stay set until firmware clears them or a reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct FaultRegisters {
    pub cfsr: u32,
    pub hfsr: u32,
    pub mmfar: u32,
    pub bfar: u32,
}

impl FaultRegisters {
    /// From a read of [`super::FAULT_REGISTERS`].
    pub fn from_words(words: &[u32]) -> Option<Self> {
        let &[cfsr, hfsr, _, mmfar, bfar] = words else { return None };
        Some(Self { cfsr, hfsr, mmfar, bfar })
    }

    pub fn bits(self) -> Vec<FaultBit> {
        let category = |bit: u32| ["MemManage", "BusFault", "UsageFault", "UsageFault"][bit as usize / 8];
        let configurable = CFSR_BITS
            .into_iter()
            .filter(|(bit, ..)| self.cfsr >> bit & 1 == 1)
            .map(|(bit, name, meaning)| FaultBit { category: category(bit), name, meaning });
        let hard = HFSR_BITS
            .into_iter()
            .filter(|(bit, ..)| self.hfsr >> bit & 1 == 1)
            .map(|(_, name, meaning)| FaultBit { category: "HardFault", name, meaning });
        configurable.chain(hard).collect()
    }

    /// MMFAR means nothing without MMARVALID.
    pub fn memmanage_address(self) -> Option<u32> {
        (self.cfsr >> 7 & 1 == 1).then_some(self.mmfar)
    }

    /// BFAR means nothing without BFARVALID.
    pub fn bus_address(self) -> Option<u32> {
        (self.cfsr >> 15 & 1 == 1).then_some(self.bfar)
    }

    /// The bits that say what went wrong. FORCED counts only alone.
    pub fn causes(self) -> Vec<FaultBit> {
        let mut bits = self.bits();
        if bits.len() > 1 {
            bits.retain(|bit| bit.name != "FORCED");
        }
        bits
    }

    /// Each recorded cause in a few words. Nothing tells which of several is the newest.
    pub fn diagnosis(self) -> Option<String> {
        let describe = |bit: FaultBit| {
            let address = match bit.name {
                "DACCVIOL" => self.memmanage_address(),
                "PRECISERR" => self.bus_address(),
                _ => None,
            };
            let at = address.map(|address| format!(" at {}", hex(address))).unwrap_or_default();
            format!("{}{at} ({})", bit.meaning, bit.name)
        };
        let mut causes: Vec<String> = self.causes().into_iter().map(describe).collect();
        if causes.len() > 1 {
            return Some(format!("{}; bits stay set, so some may be of an earlier fault", causes.join(", and ")));
        }
        causes.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_address_counts_only_with_its_valid_bit() {
        let precise = FaultRegisters { cfsr: 0x8200, hfsr: 1 << 30, mmfar: 0x1234, bfar: 0x3000_0000 };
        assert_eq!(precise.diagnosis().unwrap(), "bus error on a data access at 0x30000000 (PRECISERR)");
        let imprecise = FaultRegisters { cfsr: 0x400, ..precise };
        assert_eq!((imprecise.bus_address(), imprecise.memmanage_address()), (None, None));
        assert_eq!(FaultRegisters { cfsr: 0, hfsr: 0, ..precise }.diagnosis(), None);
    }
}
