//! Registers and memory from one halt. That is one batch, as a halt can end with it.

use super::board::bracketed;
use super::ledger::{Event, Seen, Sign, Window};
use super::readout::read_between;
use super::state::Owed;
use super::{Board, ImageReads, Look, Readout, Sealed, look};
use crate::base::{Failure, Span};
use crate::cortexm::{CoreRegisters, CoreState, DHCSR, Dhcsr, PRIVATE_BUS, is_fpu_register};
use crate::effects::ClearedRead;
use crate::engine::{Entry, Op, Reply};

/// A batch with little room has one read that is longer than this, at most.
const LONG_READ: u32 = 1024;

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub registers: CoreRegisters,
    /// Its look has the state, DFSR and PC samples from before the halt.
    pub readout: Readout,
    /// Why the registers and the words may not be of one moment.
    pub torn: Option<String>,
    pub after: AfterHalt,
    pub(super) _sealed: Sealed,
}

/// How the core was left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AfterHalt {
    /// It was halted already, or this is a dump.
    Untouched,
    /// It was told to go on, and a later connection found it so. `None` if that one failed.
    Resumed(Option<CoreState>),
    /// It stopped by itself between the look and the halt, and was resumed with the rest.
    StopLost,
}

/// What opens a halt, and what ends it.
fn halting(state: CoreState) -> (&'static [Op], &'static [Op]) {
    if state == CoreState::Halted { (&[Op::Registers], &[]) } else { (&[Op::Halt, Op::Registers], &[Op::Resume]) }
}

/// Halts the core unless `earlier` found it halted, and then resumes it.
pub(super) async fn take(
    board: &mut Board,
    earlier: &Look,
    reads: Vec<ClearedRead>,
    optional: Vec<ClearedRead>,
) -> Result<Snapshot, Failure> {
    let (state, optional) = (earlier.dhcsr.state(), ImageReads { blocks: optional, ..ImageReads::default() });
    let began = board.ledger().now();
    let outcome = match board.abilities().longest_batch {
        Some(longest) => in_short_halts(board, reads, optional, state, longest).await,
        None => {
            let (opening, closing) = halting(state);
            read_between(board, reads, optional, opening, closing)
                .await
                .map(|(readout, last)| (readout, vec![last.reply]))
        }
    };
    let found_halted = outcome.as_ref().ok().map(|(readout, _)| readout.look.first_dhcsr.state() == CoreState::Halted);
    let during = outcome.as_ref().ok().and_then(|(readout, _)| readout.look.during);
    let was_reset = during.is_some_and(|during| board.ledger().continuity(during).is_broken());
    let after = if state == CoreState::Halted && found_halted != Some(false) {
        // ST's programs halt a core to read its registers, even one that a reset has just let go. That can consume
        // the reset bit, so any hint counts, such as a PC that is not the held stop's.
        if board.ledger().since(began).hints_at_reset() || outcome.is_err() {
            board.probe.record(Event::Halt(Seen::Unknown));
        }
        AfterHalt::Untouched
    } else {
        board.probe.record(Event::Halt(if outcome.is_ok() { Seen::Yes } else { Seen::Unknown }));
        let after = see_resumed(board).await;
        if found_halted == Some(true) { AfterHalt::StopLost } else { AfterHalt::Resumed(after) }
    };
    let (mut readout, halts) = outcome?;
    let first = &halts[0];
    let mut registers =
        CoreRegisters::from_named(first.registers.clone()).ok_or_else(|| first.explain("read the core's registers"))?;
    // Only run control reads the FPU, and what it read holds for as long as the core stays at that stop.
    let held = board.probe.state().hold.as_ref().and_then(|hold| hold.stop.as_ref()).map(|stop| &stop.registers);
    let is_same = |held: &&CoreRegisters| (held.general, held.xpsr) == (registers.general, registers.xpsr);
    if let Some(held) = held.filter(is_same).filter(|_| after == AfterHalt::Untouched) {
        registers.special.extend(held.special.clone().into_iter().filter(|(name, _)| is_fpu_register(name)));
    }

    let look = &mut readout.look;
    let torn = if was_reset {
        board.probe.record(Event::CausedReset(Seen::Yes));
        Some("the target was reset during the halt, as a watchdog does")
    } else if look.dhcsr.state() != CoreState::Halted {
        board.probe.record(Event::Sign(Sign::LeftItsHalt));
        Some("the core did not stay halted")
    } else {
        let has_moved = halts.iter().any(|halt| halt.registers != first.registers);
        has_moved.then_some("the programmer takes too few commands for one halt, and the core moved between two")
    };
    (look.first_dhcsr, look.dhcsr) = (earlier.dhcsr, look.first_dhcsr);
    (look.dfsr, look.reset_flags) = (earlier.dfsr, earlier.reset_flags);
    look.pc_samples.clone_from(&earlier.pc_samples);
    look.during = Window::around(look.during, earlier.during);
    readout.in_halt = torn.is_none();
    Ok(Snapshot { registers, readout, torn: torn.map(str::to_owned), after, _sealed: Sealed })
}

/// Where a batch has room for few operations: the core's own registers are read as it runs, and memory in as few
/// halts as it takes, which is one at least. The look ends with the DHCSR of those halts.
async fn in_short_halts(
    board: &mut Board,
    reads: Vec<ClearedRead>,
    optional: ImageReads,
    state: CoreState,
    longest: usize,
) -> Result<(Readout, Vec<Reply>), Failure> {
    let (system, memory): (Vec<_>, Vec<_>) = reads.into_iter().partition(|read| read.span().start >= PRIVATE_BUS);
    let (mut readout, _) = read_between(board, system, optional, &[], &[]).await?;
    let (opening, closing) = halting(state);
    let room = longest.saturating_sub(opening.len() + closing.len() + 3).max(1);
    let is_long = |span: &Span| span.len > LONG_READ;
    let (long, short): (Vec<Span>, Vec<Span>) = memory.iter().map(ClearedRead::span).partition(is_long);
    let (mut groups, mut halts) = (vec![Vec::new()], Vec::new());
    for span in long.into_iter().chain(short) {
        let has_room = |group: &&mut Vec<Span>| group.len() < room && (group.is_empty() || !is_long(&span));
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(span),
            None => groups.push(vec![span]),
        }
    }
    for group in &groups {
        let reads: Vec<Op> = group.iter().copied().map(Op::Read).collect();
        let ops = [&bracketed(&[opening, &reads, &[Op::word(DHCSR)]].concat()), closing].concat();
        let reply = board.run(board.batch(Entry::HotPlug, ops)).await?;
        for &span in group {
            readout.values.push(reply.run_of(span).ok_or_else(|| reply.explain(&format!("read {span}")))?);
        }
        let dhcsr = reply.word_at(DHCSR).filter(|_| reply.is_bracketed());
        let dhcsr = Dhcsr(dhcsr.ok_or_else(|| reply.explain("read the core's state"))?);
        // One halt that did not last spoils them all.
        if halts.is_empty() || dhcsr.state() != CoreState::Halted {
            readout.look.dhcsr = dhcsr;
        }
        readout.look.during = Window::around(readout.look.during, Some(reply.during));
        halts.push(reply.reply);
    }
    Ok((readout, halts))
}

/// A batch can end before it resumes the core, and a halt can outlast it.
async fn see_resumed(board: &mut Board) -> Option<CoreState> {
    let probe = &mut board.probe;
    let mut after = look::core_after(probe, Owed::Report).await;
    if matches!(after, None | Some(CoreState::Halted)) {
        after = look::core_after(probe, Owed::Resume).await;
    }
    // A cancelled call runs nothing more, so its tidying has to.
    probe.state_mut().turn.owed = probe.call().check_cancelled().is_err().then_some(Owed::Resume);
    probe.session.log().core_after = Some(after.into());
    after
}
