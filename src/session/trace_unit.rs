//! Turning on the unit that gives PC samples, without taking it from a program that uses it too.
//!
//! No operation changes one bit of DEMCR, and a batch cannot branch. So each write is of a value that an earlier
//! batch read. The register is read again just before it, and whatever the program has set since is put back.

use super::ledger::Change;
use super::look::{self, Extras, PC_SAMPLES};
use super::{Board, Look};
use crate::base::Failure;
use crate::cortexm::{DEMCR, DEMCR_TRCENA, DWT_CTRL, DWT_PCSR, ITM_TCR, is_pc_sample};
use crate::devicedb::ASLEEP_WORD;
use crate::engine::{Op, Reply};

/// DWT_CTRL.CYCCNTENA and ITM_TCR.ITMENA, which a program sets right after TRCENA.
const USERS: [u32; 2] = [DWT_CTRL, ITM_TCR];

/// What a batch that turned the unit on did with it afterwards.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Left {
    On,
    Off,
}

/// A look with so many PC samples. If `earlier` found the trace unit off, it is on for this batch only.
pub async fn look_sampling(board: &mut Board, earlier: &Look, samples: usize) -> Result<Look, Failure> {
    let mut before = turning_on(board, earlier.demcr);
    let after = if before.is_empty() { Vec::new() } else { turning_off(board, earlier.demcr) };
    before.extend(vec![Op::word(DWT_PCSR); samples.saturating_sub(PC_SAMPLES)]);
    let (mut look, reply) = look::with(board, Extras { before: &before, after: &after, ..Extras::default() }).await?;
    if !after.is_empty() {
        settle(board, earlier.demcr, &reply, Left::Off).await;
    }
    look.pc_samples = reply.words_at(DWT_PCSR).into_iter().filter(|&word| is_pc_sample(word)).collect();
    Ok(look)
}

/// Turns it on for several batches. `demcr` is that register's last value. False if the program got there first.
pub async fn start(board: &mut Board, demcr: u32) -> Result<bool, Failure> {
    let ops = turning_on(board, demcr);
    match board.hot_plug(&ops).await {
        Ok(reply) => Ok(settle(board, demcr, &reply, Left::On).await),
        // The write may have taken all the same.
        Err(failure) => {
            stop(board).await;
            Err(failure)
        }
    }
}

/// Turns it off again, unless the program has begun to use it. If that is not seen to work, the result says so.
pub async fn stop(board: &mut Board) {
    let session = board.probe.session.clone();
    // A cancelled call runs nothing more in its own time.
    if session.call.check_cancelled().is_err() {
        board.probe.session = session.for_cleanup();
    }
    let state = board.hot_plug(&[user_reads(board), vec![Op::word(DEMCR)]].concat()).await.ok();
    let unused = state.filter(|state| state.is_bracketed() && !is_used(state)).and_then(|it| it.word_at(DEMCR));
    if let Some(off) = unused.filter(|&demcr| demcr != ASLEEP_WORD).map(|demcr| demcr & !DEMCR_TRCENA)
        && let Ok(reply) = board.hot_plug(&turning_off(board, off)).await
    {
        board.undone(Change::TraceLeftOn);
        board.changed(Change::TraceMayBeOn);
        settle(board, off, &reply, Left::Off).await;
    }
    board.probe.session = session;
}

/// The operations that turn it on, if `demcr` has it off.
pub(super) fn turning_on(board: &mut Board, demcr: u32) -> Vec<Op> {
    if demcr & DEMCR_TRCENA != 0 {
        return Vec::new();
    }
    board.changed(Change::TraceMayBeOn);
    vec![Op::word(DEMCR), Op::WriteWord(DEMCR, demcr | DEMCR_TRCENA)]
}

fn turning_off(board: &Board, off: u32) -> Vec<Op> {
    [user_reads(board), vec![Op::WriteWord(DEMCR, off), Op::word(DEMCR)]].concat()
}

/// A baseline core has neither.
fn user_reads(board: &Board) -> Vec<Op> {
    USERS.into_iter().filter(|_| board.identity.cpu.is_mainline()).map(Op::word).collect()
}

/// Mends what a write based on `assumed` has undone, and records what is left. True if TRCENA was off before.
pub(super) async fn settle(board: &mut Board, assumed: u32, reply: &Reply, left: Left) -> bool {
    let readings = reply.words_at(DEMCR);
    let Some((&found, &last)) = readings.first().zip(readings.last()) else { return true };
    let is_ours = found & DEMCR_TRCENA == 0;
    let stays_on = left == Left::On || is_used(reply);
    let due = if stays_on { found | DEMCR_TRCENA } else { found };
    let written = if left == Left::On { assumed | DEMCR_TRCENA } else { assumed };
    let mut now = if left == Left::On { written } else { last };
    if due != written && found != ASLEEP_WORD {
        board.changed(Change::DemcrMended);
        let mended = board.hot_plug(&[Op::WriteWord(DEMCR, due), Op::word(DEMCR)]).await;
        now = mended.ok().and_then(|mended| mended.word_at(DEMCR)).unwrap_or(now);
    }
    if now == due {
        board.undone(Change::TraceMayBeOn);
        if is_ours && stays_on {
            board.changed(Change::TraceLeftOn);
        }
    }
    is_ours
}

fn is_used(reply: &Reply) -> bool {
    USERS.into_iter().any(|register| reply.word_at(register).is_some_and(|word| word & 1 == 1))
}
