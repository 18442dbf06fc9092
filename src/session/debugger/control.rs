//! Halting a core, letting it go, and telling a stop from a reset.

use std::time::Duration;

use tokio::time::Instant;

use super::Debugger;
use crate::base::locks::poll;
use crate::base::{Advice, ErrorKind, Failure};
use crate::cortexm::{
    CPUID, CoreRegisters, CoreState, DFSR, DFSR_VECTOR_CATCH, DHCSR, Dhcsr, Exception, HaltReason, HaltedCore,
};
use crate::engine::{ControlEntry, Sharing};
use crate::engine::{Point, false_data};
use crate::session::hold::{self, TimeLimit};
use crate::session::ledger::{Break, Change, Continuity, Event, LostStop, Moment, Seen, Sign, Window};
use crate::session::{Board, Recovery, Sealed};

/// Whether the server flushes its log line by line is not known.
const LOG_WAIT: Duration = Duration::from_secs(1);

/// Who halted a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halter {
    Itself,
    Us,
    /// It is still at the stop of an earlier call.
    Earlier,
}

/// A core seen halted, over a sound link.
#[derive(Debug, Clone)]
pub struct Stop {
    pub registers: CoreRegisters,
    pub by: Halter,
    /// What the server logged since the resume.
    pub reason: Option<HaltReason>,
    /// A fault handler that the core was not in at the stop before.
    pub fault: Option<Exception>,
    /// What may have reset the target since the stop before, if anything did.
    pub reset: Option<&'static str>,
    /// How many inlined calls that begin at the PC are shown as not yet made.
    pub calls_ahead: usize,
    /// Its call stack has shown that the start-up code is done.
    pub is_past_start_up: bool,
    pub during: Window,
    pub(in crate::session) _sealed: Sealed,
}

impl Stop {
    pub fn pc(&self) -> u32 {
        self.registers.pc()
    }

    pub fn exception(&self) -> Option<Exception> {
        Exception::active(self.registers.xpsr)
    }

    fn core(&self) -> HaltedCore {
        HaltedCore { pc: self.pc(), lr: self.registers.general[14], xpsr: self.registers.xpsr }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.registers.general, self.registers.xpsr) == (other.registers.general, other.registers.xpsr)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Step,
    /// It is halted at that time, if it has not stopped by then.
    RunUntil(Instant),
}

/// The halted core, and whether it had to be halted first: GDB does not notice a reset that lets it run.
struct Found {
    stop: Stop,
    was_running: bool,
}

impl Debugger {
    /// Halts the core through the server that holds the probe, or a new one.
    pub async fn attach(mut board: Board, recovery: Recovery) -> Result<(Self, Stop), Failure> {
        let stop = halt(&mut board, recovery).await?;
        Ok((Self { board }, stop))
    }

    /// Lets the core go from `from`, with `points` set and faults and resets caught.
    pub async fn advance(&mut self, from: &Stop, points: &[Point], motion: Motion) -> Result<Stop, Failure> {
        advance(&mut self.board, from, points, motion).await
    }

    /// One step, in which `irqs` cannot be taken.
    pub async fn step_without(&mut self, from: &Stop, points: &[Point], irqs: &[u32]) -> Result<Stop, Failure> {
        let (limit, board) = (TimeLimit::of(&self.board), &mut self.board);
        if !irqs.is_empty() {
            board.changed(Change::InterruptsHeldBack);
        }
        limit.on(hold::of(board)?.hold_back(irqs)).await?;
        let stop = advance(board, from, points, Motion::Step).await?;
        if stop.reset.is_some() {
            // The program has not enabled them yet.
            hold::of(board)?.armed.held_back.clear();
        }
        limit.on(hold::of(board)?.let_interrupts_in()).await?;
        if !irqs.is_empty() {
            board.undone(Change::InterruptsHeldBack);
        }
        Ok(stop)
    }

    /// Steps a core that is still where a reset left it, since only a move back there can show the next reset.
    pub async fn leave_reset_vector(&mut self, stop: &Stop) -> Result<(), Failure> {
        if is_at_reset(&mut self.board, stop.core()).await {
            advance(&mut self.board, stop, &[], Motion::Step).await?;
        }
        Ok(())
    }

    /// Where the core is, if no longer at `stop`.
    pub async fn moved_from(&mut self, stop: &Stop) -> Result<Option<Stop>, Failure> {
        moved_from(&mut self.board, stop).await
    }
}

pub(in crate::session) async fn halt(board: &mut Board, recovery: Recovery) -> Result<Stop, Failure> {
    let (interface, is_new) = (board.identity.route.interface, board.probe.state().hold.is_none());
    if is_new {
        match hold::open(board, ControlEntry::Attach, Sharing::Wanted).await {
            Err(failure) if recovery == Recovery::Reset && failure.kind != ErrorKind::Cancelled => {
                hold::open(board, hold::resetting_entry(board), Sharing::Wanted).await?;
            }
            outcome => outcome?,
        }
    } else {
        hold::of(board)?.check_interface(interface)?;
    }
    match first_stop(board, recovery, is_new).await {
        // A watchdog can strike faster than the registers are read. It is off after a reset, which is to come anyway.
        Err(failure) if recovery == Recovery::Reset && failure.kind == ErrorKind::NotHalted => {
            hold::open(board, hold::resetting_entry(board), Sharing::Wanted).await?;
            first_stop(board, recovery, true).await
        }
        outcome => outcome,
    }
}

/// `is_new` if the hold was opened for this halt.
async fn first_stop(board: &mut Board, recovery: Recovery, is_new: bool) -> Result<Stop, Failure> {
    let (limit, client) = (TimeLimit::of(board), board.call().client.clone());
    board.probe.record(Event::Halt(Seen::Yes));
    let lost_stop =
        board.ledger().stop_of(&client).filter(|_| board.ledger().lost_stop(&client) == Some(LostStop::Reset));
    let hold = hold::of(board)?;
    hold.is_driven = true;
    limit.on(hold.control.is_running()).await?;
    let interrupted = match limit.on(hold.control.interrupt()).await {
        // A lockup is left to be examined, unless the caller is about to start the program again.
        Err(failure) if failure.kind == ErrorKind::Lockup && recovery == Recovery::Reset => {
            limit.on(hold.control.halt_unawares()).await?;
            !limit.on(hold.control.is_running()).await?
        }
        outcome => outcome?,
    };
    let (held, began) = (hold.stop.clone(), board.ledger().turn_began());
    let Found { mut stop, was_running } = observe(board).await?;
    let core = stop.core();
    let reset_since = match held {
        Some(held) if !was_running && held.is_same_as(&stop) => {
            stop = Stop { by: Halter::Earlier, fault: None, during: stop.during, ..held };
            None
        }
        Some(held) => {
            hold::of(board)?.stop = None;
            Some(held.during.from)
        }
        None if is_new || interrupted => was_running.then_some(began),
        // A server resets a core that locks up, and leaves it halted.
        None => is_at_reset(board, core).await.then_some(began),
    };
    if is_new {
        if is_at_reset(board, core).await {
            // A new GDB server may have found it locked up, and reset it.
            if hold::of(board)?.is_gdb_server {
                board.probe.record(Event::CausedReset(Seen::Unknown));
            }
        } else if reset_since.is_none() {
            // The bit is left from the last start, and would make this halt pass for one at a reset.
            limit.on(hold::of(board)?.control.write(DFSR, &DFSR_VECTOR_CATCH.to_le_bytes())).await?;
        }
    }
    match (reset_since, lost_stop) {
        (Some(since), _) => Ok(after_reset(board, stop, lost_stop.unwrap_or(since)).await),
        // The ledger has that reset already, and another client's later stop must not seem lost to it.
        (None, Some(since)) => {
            let during = read_reset_flags(board).await;
            Ok(Stop { reset: Some(cause_of_reset(board, since).unwrap_or_else(|suspects| suspects)), during, ..stop })
        }
        (None, None) => Ok(Stop { during: read_reset_flags(board).await, ..stop }),
    }
}

/// The core as it is after a change of ours.
pub(in crate::session) async fn after_our_change(board: &mut Board) -> Result<Stop, Failure> {
    if hold::of(board)?.stop.take().is_some() {
        board.probe.record(Event::Resume);
    }
    read_reset_flags(board).await;
    Ok(Stop { fault: None, ..observe(board).await?.stop })
}

pub(in crate::session) async fn advance(
    board: &mut Board,
    from: &Stop,
    points: &[Point],
    motion: Motion,
) -> Result<Stop, Failure> {
    let (limit, call) = (TimeLimit::of(board), board.call());
    if let Some(moved) = prepare_to_go(board, from, points).await? {
        return Ok(moved);
    }
    let hold = hold::of(board)?;
    let mut by = Halter::Itself;
    match motion {
        Motion::Step => {
            limit.on(hold.control.step()).await?;
            limit.on(hold.control.stopped()).await?;
        }
        Motion::RunUntil(end) => {
            limit.on(hold.control.resume()).await?;
            match call.within(end.saturating_duration_since(Instant::now()), hold.control.stopped()).await? {
                Some(outcome) => outcome?,
                None if limit.on(hold.control.interrupt()).await? => by = Halter::Us,
                None => {}
            }
        }
    }

    arrive(board, from, by).await
}

/// All that comes before a step or a resume. Returns where the core is, if it is no longer at `from`.
pub(super) async fn prepare_to_go(board: &mut Board, from: &Stop, points: &[Point]) -> Result<Option<Stop>, Failure> {
    let (limit, cpu) = (TimeLimit::of(board), board.identity.cpu);
    board.changed(Change::Armed);
    limit.on(hold::of(board)?.arm(cpu, points)).await?;
    // A reset before the clearing shows in the registers, and one after it in DFSR.
    limit.on(hold::of(board)?.control.write(DFSR, &HaltReason::ALL.to_le_bytes())).await?;
    if let Some(moved) = moved_from(board, from).await? {
        return Ok(Some(moved));
    }
    board.probe.record(Event::Resume);
    hold::of(board)?.stop = None;
    Ok(None)
}

/// The stop that the core has come to since it left `from`.
pub(super) async fn arrive(board: &mut Board, from: &Stop, by: Halter) -> Result<Stop, Failure> {
    let (limit, call) = (TimeLimit::of(board), board.call());
    let Found { mut stop, was_running } = observe(board).await?;
    let hold = hold::of(board)?;
    // The server's own reset may leave its trace in the register, and no line in its log.
    let unlogged = HaltReason(limit.on(hold.control.word(DFSR)).await?);
    // After an interrupt, the line comes late or never.
    let wait = if by == Halter::Us || unlogged.has_vector_catch() { Duration::ZERO } else { LOG_WAIT };
    stop.reason = call.within(wait, poll(|| hold.control.halt_reason())).await?.map(HaltReason);
    stop.by = by;
    let caught = unlogged.has_vector_catch() || stop.reason.is_some_and(HaltReason::has_vector_catch);
    let is_reset = was_running || caught && stop.fault.is_none();
    stop.fault.take_if(|fault| !caught && from.exception() == Some(*fault));
    // The claim about this stop rests on the whole way from the last.
    stop.during.from = from.during.from;
    Ok(if is_reset { after_reset(board, stop, from.during.from).await } else { stop })
}

/// Only a reset moves a halted core.
pub(in crate::session) async fn moved_from(board: &mut Board, stop: &Stop) -> Result<Option<Stop>, Failure> {
    let found = observe(board).await?;
    if !found.was_running && found.stop.is_same_as(stop) {
        return Ok(None);
    }
    Ok(Some(after_reset(board, found.stop, stop.during.from).await))
}

pub(super) async fn registers(board: &mut Board) -> Result<CoreRegisters, Failure> {
    Ok(observe(board).await?.stop.registers)
}

async fn observe(board: &mut Board) -> Result<Found, Failure> {
    let (limit, expected) = (TimeLimit::of(board), board.identity.cpu.cpuid);
    let control = &mut hold::of(board)?.control;
    let is_halted = |dhcsr| Dhcsr(dhcsr).state() == CoreState::Halted;
    let reading = async {
        let (mut named, first) = (control.registers().await, control.word(DHCSR).await?);
        let mut last = first;
        if !is_halted(first) {
            control.halt_unawares().await?;
            (named, last) = (control.registers().await, control.word(DHCSR).await?);
        }
        Ok((named, first, last, control.word(CPUID).await?))
    };
    let (named, first, last, cpuid) = limit.on(reading).await?;
    if cpuid != expected {
        return Err(false_data(cpuid));
    }
    let during = board.probe.take_in_words(&[(DHCSR, first | last)]);

    let registers = CoreRegisters::from_named(named?).filter(|_| is_halted(last)).ok_or_else(|| {
        Failure::new(ErrorKind::NotHalted, "the core did not stay halted for its registers to be read").next(
            Advice::to_add(
                "freeze_watchdogs",
                "Call again with freeze_watchdogs: true, or call board_state.",
                "Call board_state, and look for a watchdog that resets the chip.",
            ),
        )
    })?;
    let fault = Exception::active(registers.xpsr).filter(|exception| exception.is_fault());
    let stop = Stop {
        registers,
        by: Halter::Us,
        reason: None,
        fault,
        reset: None,
        calls_ahead: 0,
        is_past_start_up: false,
        during,
        _sealed: Sealed,
    };
    Ok(Found { stop, was_running: !is_halted(first) })
}

async fn is_at_reset(board: &mut Board, core: HaltedCore) -> bool {
    let limit = TimeLimit::of(board);
    let vector = async {
        let boot = board.identity.part.boot_address()?;
        limit.on(hold::of(board).ok()?.control.word(boot + 4)).await.ok()
    };
    core.looks_fresh() || vector.await.is_some_and(|vector| vector & !1 == core.pc)
}

/// So that the ledger can name the cause of a later reset.
async fn read_reset_flags(board: &mut Board) -> Window {
    let limit = TimeLimit::of(board);
    let flags = async {
        let register = board.identity.part.reset_flags()?.register;
        Some((register, limit.on(hold::of(board).ok()?.control.word(register)).await.ok()?))
    };
    let flags = flags.await;
    board.probe.take_in_words(flags.as_slice())
}

/// `stop`, with what may have reset the target `since` the stop before.
async fn after_reset(board: &mut Board, stop: Stop, since: Moment) -> Stop {
    read_reset_flags(board).await;
    let cause = cause_of_reset(board, since);
    board.probe.record(Event::Sign(Sign::LeftItsHalt));
    if cause.is_err() && board.abilities().has_gdb_server {
        hold::note_servers_reset(&mut board.probe);
    }
    let now = board.ledger().now();
    Stop { reset: Some(cause.unwrap_or_else(|suspects| suspects)), during: Window { from: now, to: now }, ..stop }
}

/// What is known to have reset the target `since` then, or else what may have.
fn cause_of_reset(board: &Board, since: Moment) -> Result<&'static str, &'static str> {
    let ledger = board.ledger();
    if ledger.has_own_reset(Window { from: since, to: ledger.turn_began() }) {
        return Ok("another client");
    }
    let (from_inside, from_anywhere) = match board.abilities().has_gdb_server {
        true => (
            "the program, or the GDB server after a lockup",
            "a watchdog, the program, the reset pin, or the GDB server after a lockup",
        ),
        false => ("the program", "a watchdog, the program or the reset pin"),
    };
    match ledger.since(since) {
        Continuity::Broken(Break::Seen(sign @ Sign::InternalFlag(_))) => sign.watchdog().ok_or(from_inside),
        _ => Err(from_anywhere),
    }
}
