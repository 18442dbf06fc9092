//! The core's private bus: halting debug, the breakpoint unit and the DWT, over rsemu's system
//! control space.

use std::collections::BTreeMap;

use super::Board;
use super::bus::Watch;
use super::cpu::PrivateAccess;
use super::routine::Routine;
use crate::events::{Event, ResetCause};
use crate::model::Family;
use crate::quirk::Quirk;

const DWT_CTRL: u32 = 0xE000_1000;
const DWT_PCSR: u32 = 0xE000_101C;
const DWT_COMP0: u32 = 0xE000_1020;
const DWT_DEVARCH: u32 = 0xE000_1FBC;
pub const FP_CTRL: u32 = 0xE000_2000;
const FP_COMP0: u32 = 0xE000_2008;
const ICSR: u32 = 0xE000_ED04;
pub const AIRCR: u32 = 0xE000_ED0C;
const CCR: u32 = 0xE000_ED14;
const SHPR3: u32 = 0xE000_ED20;
pub const CFSR: u32 = 0xE000_ED28;
pub const HFSR: u32 = 0xE000_ED2C;
const DFSR: u32 = 0xE000_ED30;
pub const DHCSR: u32 = 0xE000_EDF0;
const DCRSR: u32 = 0xE000_EDF4;
pub const DCRDR: u32 = 0xE000_EDF8;
pub const DEMCR: u32 = 0xE000_EDFC;

const DHCSR_KEY: u32 = 0xA05F;
const DCRSR_WRITE: u32 = 1 << 16;
const C_STEP: u32 = 1 << 2;
const C_MASKINTS: u32 = 1 << 3;
const ARMV8M_DWT: u32 = 0x4770_1A02;
pub const TRCENA: u32 = 1 << 24;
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
    /// C_STEP and C_MASKINTS.
    pub modes: u32,
    /// A bit for each watch comparator that has matched since its function was read.
    pub matched: u32,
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

    pub fn masks_interrupts(&self) -> bool {
        self.enabled && self.modes & C_MASKINTS != 0
    }

    fn stored(&self, address: u32) -> u32 {
        self.stored.get(&address).copied().unwrap_or(0)
    }
}

/// The high byte of that instruction.
const BKPT: u8 = 0xBE;

impl Board {
    pub(super) fn halt(&mut self, reason: u32) {
        self.debug.enabled = true;
        self.debug.steps_until_watch_stop = None;
        if !self.debug.halted {
            self.debug.halted = true;
            self.routine = Routine::default();
            // ST's tools follow every stop with a request to halt.
            self.debug.dfsr |= reason | if self.port.is_connected { 0 } else { dfsr::HALTED };
            self.cpu.wake();
            let (pc, mut instruction) = (self.cpu.pc(), [0; 2]);
            if reason == dfsr::BREAKPOINT {
                self.bus().fetch(pc, &mut instruction);
            }
            self.record(Event::Halt { pc, bkpt: instruction[1] == BKPT });
        }
    }

    pub(super) fn resume(&mut self) {
        if self.debug.halted {
            self.note_routine();
        }
        // The quirks are about the user's program, so a debugger's own routine starts in spite of them.
        if let Some(registers) = self.true_registers.take().filter(|_| !self.routine.is_running()) {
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
        let caught = self.debug.enabled && self.debug.demcr & VC_CORERESET != 0 && !self.is_held_in_reset;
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
            self.debug.was_reset = self.is_held_in_reset;
        } else if let Some(comparator) = self.watch_function(address) {
            self.debug.matched &= !(1 << comparator);
        }
        value
    }

    /// The number of the comparator whose DWT_FUNCTION this is.
    fn watch_function(&self, address: u32) -> Option<u32> {
        let offset = address.wrapping_sub(DWT_COMP0);
        (offset % 16 == 8 && offset / 16 < self.model.core.watchpoints).then_some(offset / 16)
    }

    /// The word at an aligned address, without the effects of a read.
    pub(super) fn peek_private(&self, address: u32) -> u32 {
        let armv6m = self.model.is_armv6m();
        let system = self.cpu.read_system(address);
        // ST's GDB server reads MATCHED away at each stop.
        if let Some(comparator) = self.watch_function(address).filter(|_| self.port.is_connected) {
            return self.debug.stored(address) & !(1 << 24) | (self.debug.matched >> comparator & 1) << 24;
        }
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
            DWT_DEVARCH if self.model.is_armv8m() => ARMV8M_DWT,
            FP_CTRL => self.model.core.fp_ctrl | self.debug.stored(FP_CTRL) & 1,
            // An ITM stimulus port always has room.
            0xE000_0000..0xE000_0080 => u32::from(!armv6m),
            0xE000_1004 | 0xE000_E000..0xE000_F000 => system,
            _ => self.debug.stored.get(&address).copied().unwrap_or_else(|| self.model.trace_reset_value(address)),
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
            DCRSR if self.debug.halted && value & DCRSR_WRITE == 0 => {
                self.debug.stored.insert(DCRDR, self.core_register(value & 0x7F));
            }
            DCRSR if self.debug.halted => self.set_core_register(value & 0x7F, self.debug.stored(DCRDR)),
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
        bits.iter().map(|&(bit, set)| u32::from(set) << bit).sum::<u32>() | debug.modes
    }

    fn write_dhcsr(&mut self, value: u32) {
        // C_MASKINTS changes only on a core that is halted, or that this write halts.
        let is_halted = self.debug.halted || value & 3 == 3;
        let masks = if is_halted { value } else { self.debug.modes } & C_MASKINTS;
        self.debug.modes = if value & 1 == 1 { masks | value & C_STEP } else { 0 };
        match value & 7 {
            _ if self.is_held_in_reset => {}
            0b011 | 0b111 => self.halt(dfsr::HALTED),
            0b101 if self.debug.halted => self.single_step(),
            _ => self.resume(),
        }
        self.debug.enabled = value & 1 == 1;
    }

    /// Whether writing `value` to DHCSR would let a halted program run on.
    pub(super) fn would_resume(&self, value: u32) -> bool {
        self.debug.halted
            && !self.is_routine_prepared()
            && value >> 16 == DHCSR_KEY
            && !matches!(value & 7, 0b011 | 0b111 | 0b101)
    }

    fn decode_comparators(&mut self) {
        let debug = &self.debug;
        let first_revision = self.model.core.fp_ctrl >> 28 == 0;
        let breakpoints = (0..self.model.breakpoints())
            .map(|index| debug.stored(FP_COMP0 + 4 * index))
            .filter(|comparator| comparator & debug.stored(FP_CTRL) & 1 == 1)
            .flat_map(|comparator| match first_revision {
                // Bits 30 and 31 choose the halfwords, and the address has only 29 bits.
                true => [0, 1]
                    .map(|half| (comparator >> (30 + half) & 1 == 1).then_some(comparator & 0x1FFF_FFFC | half << 1)),
                false => [Some(comparator & !1), None],
            })
            .flatten()
            .collect();
        let comparators = (0..self.model.core.watchpoints).filter(|_| debug.demcr & TRCENA != 0);
        let watches = comparators.filter_map(|comparator| self.decode_watch(comparator)).collect();
        self.bus().watches = watches;
        self.debug.breakpoints = breakpoints;
    }

    fn decode_watch(&self, comparator: u32) -> Option<Watch> {
        let [address, mask, function] = [0, 4, 8].map(|offset| self.debug.stored(DWT_COMP0 + 16 * comparator + offset));
        // The stand-in for ST's GDB server uses the Armv7-M form on every core.
        let is_armv8m = self.model.is_armv8m() && self.port.is_connected;
        let (size, reads, writes) = match (is_armv8m, function & 0xF) {
            (false, kind @ 5..=7) => (mask & 0xF, kind != 6, kind != 5),
            (true, kind @ 4..=6) if function >> 4 & 3 == 1 => (function >> 10 & 3, kind != 5, kind != 6),
            _ => return None,
        };
        Some(Watch { comparator, address, ignored_bits: (1 << size) - 1, reads, writes })
    }
}
