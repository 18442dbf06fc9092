//! The core's private bus: halting debug, the breakpoint unit and the DWT, over rsemu's system
//! control space.

use std::collections::BTreeMap;

use super::Board;
use super::bus::Watch;
use super::cpu::PrivateAccess;
use crate::events::{Event, ResetCause};
use crate::model::Family;
use crate::quirk::Quirk;

const DWT_CTRL: u32 = 0xE000_1000;
const DWT_PCSR: u32 = 0xE000_101C;
const DWT_COMP0: u32 = 0xE000_1020;
const FP_CTRL: u32 = 0xE000_2000;
const FP_COMP0: u32 = 0xE000_2008;
const ICSR: u32 = 0xE000_ED04;
const CCR: u32 = 0xE000_ED14;
const SHPR3: u32 = 0xE000_ED20;
pub const CFSR: u32 = 0xE000_ED28;
pub const HFSR: u32 = 0xE000_ED2C;
const DFSR: u32 = 0xE000_ED30;
const DHCSR: u32 = 0xE000_EDF0;
const DCRSR: u32 = 0xE000_EDF4;
const DCRDR: u32 = 0xE000_EDF8;
const DEMCR: u32 = 0xE000_EDFC;

const DHCSR_KEY: u32 = 0xA05F;
const DCRSR_WRITE: u32 = 1 << 16;
const TRCENA: u32 = 1 << 24;
const VC_CORERESET: u32 = 1;
const CCR_DC: u32 = 1 << 16;
const CCR_CACHES: u32 = 3 << 16;

pub mod dfsr {
    pub const HALTED: u32 = 1;
    pub const BREAKPOINT: u32 = 2;
    pub const WATCHPOINT: u32 = 4;
    pub const VECTOR_CATCH: u32 = 8;
}

/// Vendor blocks such as DBGMCU lie in the same megabyte, but on the chip's bus.
pub fn is_private(address: u32) -> bool {
    matches!(address, 0xE000_0000..0xE004_2000 | 0xE00F_F000..0xE010_0000)
}

#[derive(Default)]
pub struct DebugUnit {
    /// DHCSR.C_DEBUGEN.
    pub enabled: bool,
    pub halted: bool,
    pub breakpoints: Vec<u32>,
    pub steps_until_watch_stop: Option<u32>,
    pub last_pc: u32,
    /// The two bits of DHCSR that a read clears.
    retired: bool,
    pub was_reset: bool,
    dfsr: u32,
    demcr: u32,
    caches: u32,
    /// Comparators, ITM and TPIU.
    stored: BTreeMap<u32, u32>,
    pub(super) traced: Vec<super::trace::Traced>,
}

impl DebugUnit {
    pub fn retire(&mut self, pc: u32) {
        self.retired = true;
        self.last_pc = pc;
    }

    fn stored(&self, address: u32) -> u32 {
        self.stored.get(&address).copied().unwrap_or(0)
    }
}

impl Board {
    pub(super) fn halt(&mut self, reason: u32) {
        self.debug.enabled = true;
        self.debug.steps_until_watch_stop = None;
        if !self.debug.halted {
            self.debug.halted = true;
            self.debug.dfsr |= reason | dfsr::HALTED;
            self.cpu.wake();
            self.record(Event::Halt { pc: self.cpu.pc() });
        }
    }

    pub(super) fn resume(&mut self) {
        if let Some(registers) = self.true_registers.take() {
            self.cpu.set_registers(&registers);
        }
        if self.debug.halted {
            self.debug.halted = false;
            self.places_run.clear();
            self.record(Event::Resume { pc: self.cpu.pc() });
        }
    }

    pub(super) fn single_step(&mut self) {
        self.resume();
        if !self.cpu.is_locked_up() {
            self.step();
        }
        self.halt(dfsr::HALTED);
    }

    pub(super) fn reset_debug_unit(&mut self) {
        let caught = self.debug.enabled && self.debug.demcr & VC_CORERESET != 0;
        self.debug.halted = false;
        self.debug.was_reset = true;
        self.debug.caches = 0;
        // The architecture keeps TRCENA, but on real boards it is gone after a reset.
        self.write_private(DEMCR, self.debug.demcr & !TRCENA);
        if caught {
            self.halt(dfsr::VECTOR_CATCH);
        }
    }

    /// Halts before the first instruction of a fault handler, if DEMCR asks for that.
    pub(super) fn catch_fault(&mut self, exception: u32, cfsr: u32) {
        // Each bit of DEMCR, with the bits of CFSR that it stands for.
        const CATCHES: [(u32, u32); 6] =
            [(4, 0x03), (5, 0x8_0000), (6, 0x300_0000), (7, 0x7_0000), (8, 0x700), (9, 0x3838)];
        let asked = |bit: u32| self.debug.demcr >> bit & 1 == 1;
        let caught = match exception {
            3 => asked(10),
            _ => CATCHES.iter().any(|&(bit, causes)| asked(bit) && cfsr & causes != 0),
        };
        if caught && self.debug.enabled {
            self.halt(dfsr::VECTOR_CATCH);
        }
    }

    pub(super) fn data_cache_is_stale(&self) -> bool {
        self.has(Quirk::StaleDcache) && self.model.has_data_cache()
    }

    /// Completes a load or store that rsemu has just answered from its own, smaller, register set.
    pub(super) fn serve_private_access(&mut self, access: &PrivateAccess) {
        let word = access.address & !3;
        let handled_by_rsemu = matches!(word, 0xE000_E000..=0xE000_EFFC)
            && !matches!(word, ICSR | CCR | CFSR | HFSR | DFSR | DHCSR | DEMCR);
        if handled_by_rsemu {
            return;
        }
        match access.stored {
            // Only a debugger can write DHCSR, and rsemu has applied these three itself.
            Some(_) if matches!(word, DHCSR | ICSR | CFSR | HFSR) => {}
            Some(value) => {
                self.write_private_bytes(access.address, &value.to_le_bytes()[..access.len]);
            }
            None => {
                let value = self.read_private(word) >> (8 * (access.address & 3));
                self.cpu.set_register(access.register, value & u32::MAX >> (32 - 8 * access.len));
            }
        }
    }

    pub(super) fn read_private(&mut self, address: u32) -> u32 {
        let value = self.peek_private(address);
        if address == DHCSR {
            self.debug.retired = false;
            self.debug.was_reset = false;
        }
        value
    }

    /// The word at an aligned address, without the effects of a read.
    pub(super) fn peek_private(&self, address: u32) -> u32 {
        let armv6m = self.model.is_armv6m();
        let system = self.cpu.read_system(address);
        match address {
            DHCSR => self.dhcsr(),
            DFSR => self.debug.dfsr,
            DEMCR => self.debug.demcr,
            DCRDR => self.debug.stored(DCRDR),
            ICSR => self.cpu.interrupt_state(system),
            CCR if self.data_cache_is_stale() => system | self.debug.caches | CCR_DC,
            CCR => system | self.debug.caches,
            // Armv6-M has no fault status or address registers, and no DebugMonitor priority.
            CFSR..=0xE000_ED3C if armv6m => 0,
            SHPR3 if armv6m => system & 0xFFFF_0000,
            DWT_PCSR if self.debug.demcr & TRCENA == 0 => 0,
            DWT_PCSR if self.debug.halted || self.cpu.is_asleep() => u32::MAX,
            DWT_PCSR => self.debug.last_pc,
            DWT_CTRL => self.model.core.watchpoints << 28 | system & 1,
            FP_CTRL => self.model.core.fp_ctrl | self.debug.stored(FP_CTRL) & 1,
            // An ITM stimulus port always has room.
            0xE000_0000..0xE000_0080 => u32::from(!armv6m),
            0xE000_1004 | 0xE000_E000..0xE000_F000 => system,
            _ => self.debug.stored(address),
        }
    }

    pub(super) fn write_private_bytes(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        if self.stimulate(address, bytes) {
            return Some(());
        }
        let word = address & !3;
        let clears_on_one = matches!(word, CFSR | HFSR | DFSR);
        let others = if clears_on_one { 0 } else { self.peek_private(word) };
        self.write_private(word, super::merge(others, address, bytes)?);
        Some(())
    }

    fn write_private(&mut self, address: u32, value: u32) {
        match address {
            DHCSR if value >> 16 == DHCSR_KEY => self.write_dhcsr(value),
            DFSR => self.debug.dfsr &= !value,
            DEMCR => self.debug.demcr = value,
            DCRDR => drop(self.debug.stored.insert(DCRDR, value)),
            DCRSR if self.debug.halted && value & DCRSR_WRITE == 0 => self.fetch_register(value & 0x7F),
            CCR if self.model.has_data_cache() => self.debug.caches = value & CCR_CACHES,
            0xE000_E000..0xE000_F000 => {}
            _ => drop(self.debug.stored.insert(address, value)),
        }
        self.cpu.write_system(address, value);
        self.decode_comparators();
        if self.cpu.reset_requested() {
            self.reset(ResetCause::Debugger);
        }
    }

    fn dhcsr(&self) -> u32 {
        let debug = &self.debug;
        let bits = [
            (0, debug.enabled),
            (1, debug.halted),
            (16, true),
            (17, debug.halted),
            (18, !debug.halted && self.cpu.is_asleep()),
            (19, !debug.halted && self.cpu.is_locked_up()),
            (20, self.model.family == Family::N6),
            (24, debug.retired),
            (25, debug.was_reset && !self.has(Quirk::ResetBitConsumed)),
        ];
        bits.iter().map(|&(bit, set)| u32::from(set) << bit).sum()
    }

    fn write_dhcsr(&mut self, value: u32) {
        match value & 7 {
            0b011 | 0b111 => self.halt(dfsr::HALTED),
            0b101 if self.debug.halted => self.single_step(),
            _ => self.resume(),
        }
        self.debug.enabled = value & 1 == 1;
    }

    /// Puts the core register that DCRSR selects into DCRDR.
    fn fetch_register(&mut self, selector: u32) {
        let core = self.cpu.registers();
        let value = match selector as usize {
            number @ 0..16 => core.r[number],
            16 => core.xpsr,
            17 => core.msp,
            18 => core.psp,
            20 => u32::from_le_bytes([core.primask, core.basepri, core.faultmask, core.control].map(|part| part as u8)),
            33 => core.fpscr,
            number @ 64..96 => core.s[number - 64],
            _ => 0,
        };
        self.debug.stored.insert(DCRDR, value);
    }

    fn decode_comparators(&mut self) {
        let debug = &self.debug;
        let first_revision = self.model.core.fp_ctrl >> 28 == 0;
        let breakpoints = (0..self.model.breakpoints())
            .map(|index| debug.stored(FP_COMP0 + 4 * index))
            .filter(|comparator| comparator & debug.stored(FP_CTRL) & 1 == 1)
            .map(|comparator| match first_revision {
                // Bit 31 chooses the upper halfword, and the address has only 29 bits.
                true => comparator & 0x1FFF_FFFC | comparator >> 31 << 1,
                false => comparator & !1,
            })
            .collect();
        let watches = (0..self.model.core.watchpoints)
            .map(|index| DWT_COMP0 + 16 * index)
            .filter(|base| debug.demcr & TRCENA != 0 && debug.stored(base + 8) & 0xC == 4)
            .map(|base| Watch {
                address: debug.stored(base),
                ignored_bits: (1 << (debug.stored(base + 4) & 0xF)) - 1,
                reads: debug.stored(base + 8) & 1 != 0,
                writes: debug.stored(base + 8) & 2 != 0,
            })
            .collect();
        self.bus().watches = watches;
        self.debug.breakpoints = breakpoints;
    }
}
