//! Resetting a target and letting it boot.

use super::board::after_reset;
use super::identify::is_shut_out;
use super::ledger::{Event, Moment, Sign, Window};
use super::marker::VECTORS_LEN;
use super::state::Owed;
use super::{Board, Probe, Sealed, look, rtt};
use crate::base::{Failure, Span, word_of};
use crate::cortexm::{CoreState, DEMCR, DHCSR, Dhcsr, HaltedCore};
use crate::effects::ClearedRead;
use crate::engine::{Catch, Entry, Op, Reply};
use crate::program::image::Run;

pub(super) const RESUME_AND_CHECK: [Op; 3] = [Op::Resume, Op::word(DHCSR), Op::word(DEMCR)];

/// Where a resetting connect stopped the core, and whether it then went on.
#[derive(Debug, Clone)]
pub struct Restart {
    pub entry: Entry,
    pub stopped: HaltedCore,
    pub catch: Catch,
    /// The second word at the boot address.
    pub reset_vector: Option<u32>,
    /// The start of flash and whatever else was asked for, as they were at the reset.
    pub flash: Vec<Run>,
    pub after: AfterReset,
    /// DHCSR showed this reset, so it can be trusted to show another.
    pub showed_reset_bit: bool,
    /// The signs of this reset itself are older.
    pub at: Moment,
    pub(super) _sealed: Sealed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AfterReset {
    Seen(CoreState),
    /// The program went on, and shut the debugger out.
    ShutOut,
    /// The core was last seen halted.
    NotSeenToGoOn,
}

pub(super) fn halted_core(reply: &Reply) -> Option<HaltedCore> {
    let register = |name| reply.registers.get(name).copied();
    Some(HaltedCore { pc: register("PC")?, lr: register("LR")?, xpsr: register("XPSR")? })
}

/// If the console is open, it is marked while the core is halted: no older text can follow the mark.
/// `also` is read in that halt.
pub async fn run(board: &mut Board, also: &[ClearedRead]) -> Result<Restart, Failure> {
    let part = board.part();
    let entry = if part.boot_pins.is_some() { Entry::ResetPulse } else { Entry::UnderReset };
    let flash_size = board.identity.connection.flash_size.map_or(VECTORS_LEN, |size| size.kib << 10);
    let (boot, also) = (part.boot_address(), Vec::from_iter(also.iter().map(ClearedRead::span)));
    let stale_id = rtt::stale_id(board);

    let mut ops =
        Vec::from_iter(boot.map(|base| Op::ReadAndPause { within: Span::new(base, flash_size), least: VECTORS_LEN }));
    ops.extend(also.iter().copied().map(Op::Read).chain(part.reset_flags().map(|flags| Op::word(flags.register))));
    ops.extend(stale_id.into_iter().flat_map(|at| [Op::WriteWord(at, 0), Op::word(at)]));
    ops.extend([Op::word(DHCSR)].into_iter().chain(RESUME_AND_CHECK));
    let before = board.ledger().now();
    let reply = board.run(board.batch(entry.clone(), after_reset(&ops))).await?;
    let (stopped, at) =
        (halted_core(&reply).ok_or_else(|| reply.explain("halt the core after a reset"))?, reply.during.from);
    // This reading cannot tell our reset from a later one by its bit. The batch may end right after it.
    if reply.word_at(DHCSR).is_some_and(|word| Dhcsr(word).state() != CoreState::Halted) {
        board.probe.record(Event::Sign(Sign::LeftItsHalt));
    }
    let vectors = reply.reads.iter().find(|run| Some(run.address) == boot && run.bytes.len() >= VECTORS_LEN as usize);
    let reset_vector = vectors.map(|run| word_of(&run.bytes[4..8]));
    rtt::note_cleared(board, stale_id.is_some_and(|at| reply.word_at(at) == Some(0)));

    let after = conclude(&mut board.probe, &reply, reset_vector).await;
    board.slow_failure = None;
    board.probe.session.log().core_after =
        Some(if let AfterReset::Seen(state) = after { Some(state) } else { None }.into());
    Ok(Restart {
        entry,
        stopped,
        catch: reply.catch,
        reset_vector,
        flash: vectors.cloned().into_iter().chain(also.iter().filter_map(|&span| reply.run_of(span))).collect(),
        after,
        showed_reset_bit: board.ledger().has_sign(Sign::ResetBit, Window { from: before, to: at }),
        at,
        _sealed: Sealed,
    })
}

/// Records where a reset of ours has stopped.
pub(super) fn note_stop(probe: &mut Probe, stopped: Option<HaltedCore>, catch: Catch, reset_vector: Option<u32>) {
    match stopped.zip(reset_vector) {
        Some((core, vector)) if core.is_at_reset_vector(vector) => match catch {
            Catch::Fired | Catch::NotTold => probe.record(Event::Booted),
            // It may have been there all along.
            Catch::Missed => {}
        },
        Some((core, _)) => {
            probe.state_mut().ledger.saw_outside_loader(&[core.pc]);
            probe.record(Event::StoppedAt(core.pc));
        }
        None => {}
    }
}

/// Sees the core on its way: a batch can end before it resumes the core, and a halt can outlast it.
pub(super) async fn conclude(probe: &mut Probe, reply: &Reply, reset_vector: Option<u32>) -> AfterReset {
    note_stop(probe, halted_core(reply), reply.catch, reset_vector);
    let since = reply.resumed.map_or(&[][..], |resumed| &reply.reads[resumed.reads_before..]);
    let word = |address| since.iter().find(|run| run.span() == Span::word(address)).map(|run| word_of(&run.bytes));
    // A program that falls asleep at once gives no word, or the same false one for both.
    let words = word(DHCSR).zip(word(DEMCR));
    let state = words.filter(|(dhcsr, demcr)| dhcsr != demcr).map(|(dhcsr, _)| Dhcsr(dhcsr).state());
    let after = match words.is_some() && state != Some(CoreState::Halted) {
        true => state.map_or(AfterReset::ShutOut, AfterReset::Seen),
        // A link that breaks just after the resume looks like a program that shuts the port, but not twice.
        false => match look::read_core_after(probe, Owed::Resume).await {
            Ok(state) => AfterReset::Seen(state),
            Err(failure) if reply.resumed.is_some() && words.is_none() && is_shut_out(&failure) => AfterReset::ShutOut,
            Err(_) => AfterReset::NotSeenToGoOn,
        },
    };
    if probe.call().check_cancelled().is_ok() {
        probe.state_mut().turn.owed = None;
    }
    after
}
