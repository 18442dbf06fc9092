//! Running the core in real time, a millisecond at a time.

use std::time::{Duration, Instant};

use super::Board;
use super::cpu::Opcode;
use super::debug::{CFSR, HFSR, dfsr};
use super::rom::BRANCH_TO_SELF;
use crate::events::{Event, ResetCause};
use crate::model::Family;

const SLICE_MICROSECONDS: u32 = 1000;
const SLICE: Duration = Duration::from_micros(SLICE_MICROSECONDS as u64);
/// Far fewer than a real core runs, so that a busy board costs a small part of a host core.
const INSTRUCTIONS_PER_SLICE: u32 = 250;
/// What an idle core saves up, so that start-up code or a line of text runs in one go.
const LONGEST_BURST: u32 = 10_000;
/// Enough for two ticks, a context switch and a received byte in one slice, all built at -O0.
const FREE_HANDLERS: u32 = 5;
const FREE_PER_HANDLER: u32 = 400;
/// On a host too busy to keep up, older time is dropped.
const LONGEST_CATCH_UP: Duration = Duration::from_millis(100);
const LONGEST_TURN: Duration = Duration::from_millis(1);
const BETWEEN_TURNS: Duration = Duration::from_micros(100);
const BUSY_NAP: Duration = Duration::from_millis(2);
const IDLE_NAP: Duration = Duration::from_millis(5);
/// How long text waits for its line end before it is logged. In the host's time, a stall would split a line.
const PARTIAL_LINE_SLICES: u32 = 50;
const FAULTS: std::ops::RangeInclusive<u32> = 3..=6;

pub struct Pace {
    pub(super) run_until: Instant,
    pub(super) dice: fastrand::Rng,
    allowance: u32,
    /// How much of the next slice has passed already.
    microseconds_ahead: u32,
}

impl Pace {
    pub fn starting_now() -> Pace {
        Pace { run_until: Instant::now(), dice: fastrand::Rng::new(), allowance: 0, microseconds_ahead: 0 }
    }
}

impl Board {
    /// Runs the board up to the present, and says how long it can then be left alone.
    pub fn catch_up(&mut self) -> Duration {
        self.catch_up_within(Duration::MAX)
    }

    /// The same, but gives the board up after a short turn, so that a busy host does not keep a debugger waiting.
    pub fn take_turn(&mut self) -> Duration {
        self.catch_up_within(LONGEST_TURN)
    }

    fn catch_up_within(&mut self, limit: Duration) -> Duration {
        let now = Instant::now();
        if now - self.pace.run_until > LONGEST_CATCH_UP {
            self.pace.run_until = now - LONGEST_CATCH_UP;
        }
        let owed = now - self.pace.run_until;
        let mut is_cut_short = false;
        while self.pace.run_until + SLICE <= now && !is_cut_short {
            self.pace.run_until += SLICE;
            self.run_slice();
            self.meter_slice();
            is_cut_short = now.elapsed() > limit;
        }
        // The host ran slower than the board. Owing that time too would make each access wait longer than the last.
        if now.elapsed() > owed.max(SLICE) {
            self.pace.run_until = self.pace.run_until.max(Instant::now());
        }
        is_cut_short |= self.run_routine();
        self.follow_flash_controller();
        self.serve_console();
        self.serve_meter();
        if self.unlogged_for >= PARTIAL_LINE_SLICES {
            self.log_text(self.unlogged_text.len());
        }
        match is_cut_short {
            true => BETWEEN_TURNS,
            false if self.is_stopped() || self.cpu.is_asleep() => IDLE_NAP,
            false => BUSY_NAP,
        }
    }

    /// A real core runs on between two accesses by a debugger, however close together they are. Time
    /// passes too, or a counter with a period of 1 ms would always be read at the same value.
    pub(super) fn run_a_little(&mut self) {
        if self.powered {
            let microseconds = self.pace.dice.u32(1..50).min(SLICE_MICROSECONDS - self.pace.microseconds_ahead);
            self.pace.microseconds_ahead += microseconds;
            self.pass(microseconds);
            let instructions = self.pace.dice.u32(5..40);
            self.run(instructions, |_| false);
        }
    }

    pub(super) fn run_slice(&mut self) {
        if !self.powered || self.is_held_in_reset {
            return;
        }
        self.unlogged_for += u32::from(!self.unlogged_text.is_empty());
        crate::lock(&self.bus).peripherals.receive(&mut self.console.typed);
        let ahead = std::mem::take(&mut self.pace.microseconds_ahead);
        self.pass(SLICE_MICROSECONDS - ahead);
        if self.bus().peripherals.watchdog_has_fired() {
            self.reset(ResetCause::Watchdog);
        }
        self.pace.allowance = LONGEST_BURST.min(self.pace.allowance + INSTRUCTIONS_PER_SLICE);
        if self.routine.is_running() {
            self.give_routine_a_slice();
        } else if !self.debug.halted {
            self.pace.allowance -= self.run_until_idle(self.pace.allowance);
        }
    }

    fn pass(&mut self, microseconds: u32) {
        let mut bus = crate::lock(&self.bus);
        bus.pass(microseconds, self.debug.halted);
        bus.peripherals.interrupts.iter().for_each(|&irq| self.cpu.assert_interrupt(irq));
        for transfer in bus.peripherals.i2c.iter_mut().flat_map(|wires| wires.ended.drain(..)) {
            self.log.record(Some(&self.serial), &transfer);
        }
        if !self.debug.halted {
            self.cpu.pass(bus.peripherals.core_hz() * u64::from(microseconds) / 1_000_000);
        }
    }

    fn is_stopped(&self) -> bool {
        !self.powered || self.is_held_in_reset || self.debug.halted || self.cpu.is_locked_up()
    }

    /// Leaves a loop that only waits, since the rest of the slice would change nothing.
    pub(super) fn run_until_idle(&mut self, instructions: u32) -> u32 {
        // Brent's way of finding a cycle: compare with a state that is saved ever more rarely. Starting
        // again after each handler finds a short loop in a few rounds.
        let state = |board: &Board| (board.cpu.working_registers(), board.bus().digest);
        let (mut saved, mut exception, mut steps) = (state(self), self.cpu.exception(), 0u32);
        self.run(instructions, |board| {
            let is_same_context = std::mem::replace(&mut exception, board.cpu.exception()) == exception;
            let has_come_round = is_same_context && board.cpu.pc() == saved.0[15] && state(board) == saved;
            steps = if is_same_context { steps + 1 } else { 1 };
            if steps.is_power_of_two() {
                saved = state(board);
            }
            has_come_round
        })
    }

    /// Returns how many of the instructions were used. A handler that has just been entered uses none,
    /// since on silicon it would take a tiny part of the time, and not starve the code that it interrupts.
    fn run(&mut self, instructions: u32, mut is_done: impl FnMut(&Board) -> bool) -> u32 {
        let (mut used, mut free, mut entries) = (0, 0, 0);
        let mut exception = self.cpu.exception();
        while used < instructions && !self.is_stopped() && self.step() {
            let before = std::mem::replace(&mut exception, self.cpu.exception());
            if exception == 0 {
                free = 0;
            } else if exception != before && entries < FREE_HANDLERS {
                (free, entries) = (FREE_PER_HANDLER, entries + 1);
            }
            if free > 0 {
                free -= 1;
            } else {
                used += 1;
            }
            if is_done(self) {
                break;
            }
        }
        if !self.is_stopped() {
            self.note_place();
        }
        used
    }

    /// Runs one instruction. False if there is no more to do in this slice.
    pub(super) fn step(&mut self) -> bool {
        let pc = self.cpu.pc();
        let (mut first, mut second) = ([0; 2], [0; 2]);
        let mut bus = self.bus();
        bus.fetch(pc, &mut first);
        bus.fetch(pc.wrapping_add(2), &mut second);
        let (redirected, watching) = (bus.old_program.is_some(), !bus.watches.is_empty());
        bus.peripherals.interrupts.iter().for_each(|&irq| self.cpu.assert_interrupt(irq));
        drop(bus);
        if !self.cpu.wake_if_interrupted() {
            return false;
        }
        let opcode = Opcode(u16::from_le_bytes(first), u16::from_le_bytes(second));
        if self.debug.enabled && (opcode.is_breakpoint() || self.debug.breakpoints.contains(&pc)) {
            self.halt(dfsr::BREAKPOINT);
            return false;
        }
        if self.places_run.is_empty() || (pc ^ self.debug.last_pc) >> 20 != 0 {
            self.note_place();
        }
        let exception = self.cpu.exception();
        if let Some(access) = self.cpu.step(opcode, self.debug.masks_interrupts()) {
            self.serve_private_access(&access);
        }
        self.debug.retire(pc);
        if redirected {
            self.redirect_to_old_program();
        }
        self.note_trouble(pc, exception);
        if watching {
            self.stop_after_watch_hit();
        }
        if self.cpu.reset_requested() {
            self.reset(ResetCause::Software);
            return false;
        }
        // Only an interrupt gets a core out of `b .`, so the rest of the slice would change nothing.
        first != BRANCH_TO_SELF || self.cpu.pc() != pc
    }

    pub(super) fn redirect_to_old_program(&mut self) {
        let moved = self.bus().in_old_program(self.cpu.pc());
        if let Some(pc) = moved {
            self.cpu.set_pc(pc);
        }
    }

    /// A watchpoint stops the core after the access; on the Cortex-M7, a few instructions after.
    fn stop_after_watch_hit(&mut self) {
        let mut bus = self.bus();
        let hits = std::mem::take(&mut bus.watch_hits);
        let written = bus.watches.iter().find(|it| hits >> it.comparator & 1 != 0 && !it.reads).copied();
        drop(bus);
        self.debug.matched |= hits;
        if let Some(watch) = written {
            self.record(Event::WatchedWrite { address: watch.address });
        }
        if hits != 0 && self.debug.enabled {
            let late_by = if self.model.family == Family::H7 { 2 } else { 0 };
            self.debug.steps_until_watch_stop.get_or_insert(late_by);
        }
        match self.debug.steps_until_watch_stop {
            Some(0) => self.halt(dfsr::WATCHPOINT),
            Some(steps) => self.debug.steps_until_watch_stop = Some(steps - 1),
            None => {}
        }
    }

    fn note_trouble(&mut self, pc: u32, exception_before: u32) {
        let exception = self.cpu.exception();
        if exception != exception_before && FAULTS.contains(&exception) {
            let (cfsr, hfsr) = (self.peek_private(CFSR), self.peek_private(HFSR));
            self.record(Event::Fault { exception, pc, cfsr, hfsr });
            self.catch_fault(exception, cfsr);
        }
        if self.cpu.is_locked_up() {
            self.record(Event::Lockup { pc });
        }
    }

    fn note_place(&mut self) {
        let (pc, vtor) = (self.cpu.pc(), self.cpu.vtor());
        let memory = self.bus().memory_name(pc);
        if !self.places_run.contains(&(memory, vtor)) {
            self.places_run.push((memory, vtor));
            self.record(Event::Exec { memory, pc, vtor });
        }
    }
}
