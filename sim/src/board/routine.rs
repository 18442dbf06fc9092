//! A debugger's own routine, such as a flash loader, which runs at the speed of a real core.
//!
//! It is known by how it starts: the debugger has set PRIMASK and a PC in RAM. It takes no interrupts and the
//! debugger is waiting for it, so nothing is gained by slowing it down as a program is.

use std::time::{Duration, Instant};

use super::Board;
use crate::timing::Timing;

const LONGEST_TURN: Duration = Duration::from_millis(1);
/// Enough to find that a short loop only waits.
const STEPS: u32 = 128;
const LONGEST_SPRINT: u32 = 200_000;
/// Unused cycles are kept for this many milliseconds.
const SAVED_SLICES: u32 = 20;

#[derive(Default)]
pub struct Routine {
    pub has_set_pc: bool,
    pub has_set_primask: bool,
    is_running: bool,
    cycles: u32,
}

impl Routine {
    pub fn is_running(&self) -> bool {
        self.is_running
    }
}

impl Board {
    pub(super) fn is_routine_prepared(&self) -> bool {
        self.routine.has_set_pc && self.routine.has_set_primask && self.is_masked_in_ram()
    }

    fn is_masked_in_ram(&self) -> bool {
        let core = self.cpu.registers();
        core.primask == 1 && self.bus().ram(core.r[15], 2).is_some()
    }

    /// For a core that is about to leave its halt.
    pub(super) fn note_routine(&mut self) {
        self.routine = Routine { is_running: self.is_routine_prepared(), ..Routine::default() };
    }

    pub(super) fn give_routine_a_slice(&mut self) {
        let cycles = (self.bus().peripherals.core_hz() / 1000) as u32;
        self.routine.cycles = self.routine.cycles.saturating_add(cycles).min(cycles.saturating_mul(SAVED_SLICES));
    }

    /// Runs the routine for a turn, one instruction a cycle. True if it could have run on.
    pub(super) fn run_routine(&mut self) -> bool {
        self.routine.is_running = self.routine.is_running && self.is_masked_in_ram();
        if self.timing == Timing::None {
            self.routine.cycles = u32::MAX;
        }
        let started = Instant::now();
        while self.routine.is_running && self.routine.cycles >= STEPS {
            if self.run_until_idle(STEPS) < STEPS || !self.routine.is_running {
                return false;
            }
            self.routine.cycles -= STEPS;
            if self.debug.breakpoints.is_empty() && self.bus().watches.is_empty() {
                self.routine.cycles -= self.cpu.sprint(self.routine.cycles.min(LONGEST_SPRINT));
            }
            if started.elapsed() > LONGEST_TURN {
                return true;
            }
        }
        false
    }
}
