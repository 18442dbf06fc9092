//! Reading memory in bulk, and erasing and programming flash.

use std::collections::BTreeMap;

use super::board::{after_reset, bracketed};
use super::ledger::{Change, Event};
use super::probe::Observed;
use super::restart::{halted_core, note_stop};
use super::state::Owed;
use super::{Board, Sealed, hold, options};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{CPUID, CoreState, DHCSR, Dhcsr};
use crate::effects::{self, ClearedRead};
use crate::engine::{Entry, Op, OptionField, Reply};
use crate::program::image::Sparse;

/// More would make a batch that some programmers cut short.
const MOST_LAST_LOOKS: usize = 2;

/// How memory is got at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Beside the running program.
    Live,
    /// With the core stopped by a reset. Erasing internal flash beside a running program fails.
    UnderReset,
    /// External flash, through the part's loader.
    Loader,
}

/// Bytes read from the target over a sound link.
#[derive(Debug, Clone)]
pub struct ReadBack {
    pub bytes: Sparse,
    /// The core slept, and memory can then read as zeros.
    pub asleep: bool,
    /// The core was to be halted throughout, and was not so at the end: a watchdog may have reset it.
    pub left_its_halt: bool,
    pub(super) _sealed: Sealed,
}

impl ReadBack {
    pub(super) fn awake(bytes: Sparse) -> Self {
        Self { bytes, asleep: false, left_its_halt: false, _sealed: Sealed }
    }

    /// Both, and `later` where they overlap.
    #[must_use]
    pub fn then(&self, later: &Self) -> Self {
        let (asleep, left_its_halt) = (self.asleep || later.asleep, self.left_its_halt || later.left_its_halt);
        Self { bytes: self.bytes.joined(&later.bytes), asleep, left_its_halt, _sealed: Sealed }
    }
}

/// What the programmer said of an erase or write. Only a read-back tells what happened.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub complaint: Option<Failure>,
    pub erased_sectors: Vec<(u32, u32)>,
    pub output: String,
}

/// What to erase.
#[derive(Debug, Clone)]
pub enum Erase {
    Sectors(Vec<u32>),
    All,
}

fn states(reply: &Reply) -> Vec<CoreState> {
    reply.words_at(DHCSR).into_iter().map(|word| Dhcsr(word).state()).collect()
}

/// One batch a span: what an engine does after a long read that failed is not known.
pub async fn read(board: &mut Board, access: Access, reads: Vec<ClearedRead>) -> Result<ReadBack, Failure> {
    let (mut runs, mut asleep, mut left_its_halt) = (Vec::new(), false, false);
    for span in reads.iter().map(ClearedRead::span) {
        let read = Op::ReadFlash(span);
        let reply = match access {
            Access::Live => board.hot_plug(&[Op::word(DHCSR), read, Op::word(DHCSR)]).await?,
            Access::UnderReset => under_reset(board, vec![read]).await?,
            Access::Loader => {
                let entry = loader(board).await?;
                board.run(board.batch(entry, bracketed(&[read]))).await?
            }
        };
        runs.push(
            reply
                .run_of(span)
                .filter(|_| reply.is_bracketed())
                .ok_or_else(|| reply.explain(&format!("read {span}")))?,
        );
        asleep |= states(&reply).contains(&CoreState::Sleeping);
        left_its_halt |= access == Access::UnderReset && states(&reply) != [CoreState::Halted];
    }
    let changing = |_| Failure::new(ErrorKind::FalseData, "two reads of the same memory differ").next("Call again.");
    Ok(ReadBack { bytes: Sparse::from_runs(runs).map_err(changing)?, asleep, left_its_halt, _sealed: Sealed })
}

/// The words of registers that tell how flash is laid out, as far as they could be read with the core stopped.
pub async fn layout_registers(board: &mut Board, addresses: &[u32]) -> Result<BTreeMap<u32, u32>, Failure> {
    let reply = while_stopped(board, addresses.iter().copied().map(Op::word).collect()).await?;
    Ok(reply.iter().flat_map(|it| addresses.iter().filter_map(|&at| Some((at, it.word_at(at)?)))).collect())
}

/// The sectors as the engine's flash driver has them, in the order of its numbers.
pub async fn sectors(board: &mut Board) -> Result<Vec<Span>, Failure> {
    let reply = under_reset(board, vec![Op::Sectors]).await?;
    if reply.sectors.is_empty() { Err(reply.explain("find the flash's sectors")) } else { Ok(reply.reply.sectors) }
}

/// None, if they could not be read.
pub async fn option_bytes(board: &mut Board) -> Result<Vec<OptionField>, Failure> {
    Ok(while_stopped(board, vec![Op::OptionBytes]).await?.map(|it| it.reply.option_bytes).unwrap_or_default())
}

/// `None` unless the core was still halted after `ops`: one that runs may sleep, and give zeros.
async fn while_stopped(board: &mut Board, ops: Vec<Op>) -> Result<Option<Observed>, Failure> {
    Ok(Some(under_reset(board, ops).await?)
        .filter(|reply| reply.is_bracketed() && states(reply) == [CoreState::Halted]))
}

async fn under_reset(board: &mut Board, mut ops: Vec<Op>) -> Result<Observed, Failure> {
    let reset_vector = board.identity.part.boot_address().map(|base| base + 4);
    ops.extend([DHCSR, CPUID].into_iter().chain(reset_vector).map(Op::word));
    // Last, so that nothing else is lost if it cannot be read.
    let id_place = board.identity.part.unique_id().filter(|_| unique_id(board).is_none());
    ops.extend(id_place.map(Op::Read));
    let reply = board.run(board.batch(Entry::Stopped, after_reset(&ops))).await?;
    note_stop(&mut board.probe, halted_core(&reply), reply.catch, reset_vector.and_then(|at| reply.word_at(at)));
    if let Some(id) = id_place.and_then(|span| reply.run_of(span)).filter(|_| states(&reply) == [CoreState::Halted]) {
        // A bus that gives false data gives one word everywhere.
        let is_true = id.bytes.chunks(4).any(|word| !id.bytes.starts_with(word));
        board.probe.state_mut().turn.unique_id = is_true.then_some(id.bytes);
    }
    Ok(reply)
}

/// The chip's unique ID, if a read under reset in this call has shown it.
pub fn unique_id(board: &Board) -> Option<&[u8]> {
    board.probe.state().turn.unique_id.as_deref()
}

/// Erases every sector that `bytes` touch and programs them. Also returns what the same batch found in the first
/// spans of `watched`, with the core stopped, before it erased anything.
pub async fn program(
    board: &mut Board,
    access: Access,
    bytes: &Sparse,
    watched: &[Span],
) -> Result<(Attempt, Sparse), Failure> {
    // Beside a loader no program runs that could have changed flash.
    let watched = &watched[..if access == Access::UnderReset { watched.len().min(MOST_LAST_LOOKS) } else { 0 }];
    let mut ops = watched
        .iter()
        .map(|&span| Ok(Op::RecheckFlash(effects::clear(span)?.span())))
        .collect::<Result<Vec<_>, Failure>>()?;
    ops.extend((!watched.is_empty()).then_some(Op::word(DHCSR)));
    ops.push(Op::Program(bytes.clone()));
    let (mut attempt, reply) = change(board, access, ops, "write flash").await?;
    if !reply.claims_write {
        attempt.complaint.get_or_insert_with(|| reply.explain("finish the write"));
    }
    let found = watched.iter().filter_map(|&span| reply.run_of(span)).filter(|_| states(&reply) == [CoreState::Halted]);
    Ok((attempt, Sparse::from_runs(found).unwrap_or_default()))
}

pub async fn erase(board: &mut Board, access: Access, what: Erase) -> Result<Attempt, Failure> {
    let op = match what {
        Erase::Sectors(sectors) => Op::EraseSectors(sectors),
        Erase::All => Op::EraseAll,
    };
    Ok(change(board, access, vec![op], "erase flash").await?.0)
}

/// Whether this call has set an erase or a write going.
pub fn has_changed(board: &Board) -> bool {
    board.ledger().effects().changes.contains(&Change::Flash)
}

async fn change(board: &mut Board, access: Access, work: Vec<Op>, task: &str) -> Result<(Attempt, Observed), Failure> {
    let batch = match access {
        Access::Loader => {
            let entry = loader(board).await?;
            board.batch(entry, [vec![Op::word(CPUID)], work].concat())
        }
        Access::Live | Access::UnderReset => board.batch(Entry::Stopped, after_reset(&work)),
    };
    board.call().check_cancelled()?;
    let was_in_loader = board.ledger().last_seen().in_loader;
    // On disk before the write, which goes on if we die.
    board.probe.record(Event::FlashWritten);
    board.probe.record(Event::InLoader(true));
    let reply = board.probe.attempt(batch).await;
    if !reply.as_ref().is_ok_and(|reply| !reply.reads.is_empty()) {
        board.probe.record(Event::InLoader(was_in_loader));
    }
    let reply = reply?;
    if reply.may_have_changed_flash {
        board.changed(Change::Flash);
        board.changed(Change::RamLostToLoader);
        let state = board.probe.state_mut();
        state.turn.owed = reply.aborted.is_none().then_some(Owed::Report);
        state.mark_load();
        state.console.mark_now("flash");
    }
    if let Some(failure) = reply.aborted.clone() {
        return Err(failure);
    }
    let complaint = reply.complaint().map(|_| reply.explain(task));
    Ok((Attempt { complaint, erased_sectors: reply.erased_sectors.clone(), output: reply.output.clone() }, reply))
}

/// After a flash boot the N6's loader hangs the core, for reads too, so the pins come first.
async fn loader(board: &mut Board) -> Result<Entry, Failure> {
    let part = board.part();
    hold::end_first(&mut board.probe).await;
    if let Some(pins) = part.boot_pins.filter(|_| !board.probe.state().turn.has_checked_boot_pins) {
        let development = options::is_development_boot(board, pins).await?;
        if development != Some(true) {
            let seen =
                if development.is_some() { "the board is in flash boot" } else { "the boot pins cannot be read" };
            let message = format!("{seen}, where ST's flash loader would hang the core; the loader was not run");
            return Err(Failure::new(ErrorKind::FlashBoot, message)
                .next("Set BOOT1 high (development boot), power-cycle the board and call again."));
        }
        board.probe.state_mut().turn.has_checked_boot_pins = true;
    }
    Ok(Entry::Loader(part.external_loader.as_ref().map(|loader| loader.value.clone()).unwrap_or_default()))
}
