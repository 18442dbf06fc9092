//! A [mark](super::marker) in a program that is already running, for as long as it is watched for resets.

use super::ledger::{Event, Gap};
use super::marker::{Mark, PLANTING_TRIES, VECTORS_LEN};
use super::{Board, Look};
use crate::base::{Span, word_of};
use crate::cortexm::{NVIC_ISER0, NVIC_ISPR0};
use crate::effects;
use crate::engine::Op;

/// Nothing here fails: where no mark can be had, the other signs of a reset have to do.
pub struct Tripwire {
    mark: Option<Mark>,
    is_set: bool,
}

impl Tripwire {
    /// Sets one, unless the flags in `look` would show any reset that the program brings about.
    pub async fn lay(board: &mut Board, look: &Look) -> Self {
        let is_needed = !look.reset_causes(&board.part()).is_some_and(|causes| causes.rule_out_internal_reset());
        let mut wire = Self { mark: if is_needed { unused(board, look).await } else { None }, is_set: false };
        wire.set(board).await;
        wire
    }

    pub fn is_set(&self) -> bool {
        self.is_set
    }

    pub async fn set(&mut self, board: &mut Board) {
        let Some(mark) = self.mark else { return };
        board.changed(mark.left());
        for _ in 0..PLANTING_TRIES {
            self.is_set = is_pending_after(board, mark, &mark.planting()).await == Some(true);
            if self.is_set {
                return;
            }
        }
    }

    /// Whether `look` is the first to find the mark gone.
    pub fn is_tripped(&mut self, board: &mut Board, look: &Look) -> bool {
        let is_tripped = self.is_set && self.mark.is_some_and(|mark| !mark.is_in(look.pending));
        if is_tripped {
            self.is_set = false;
            board.probe.record(Event::Doubt(Gap::MarkLost));
        }
        is_tripped
    }

    pub async fn take_up(self, board: &mut Board) {
        let Some(mark) = self.mark else { return };
        if is_pending_after(board, mark, &mark.removal()).await == Some(false) {
            board.undone(mark.left());
        }
    }
}

async fn is_pending_after(board: &mut Board, mark: Mark, ops: &[Op]) -> Option<bool> {
    Some(mark.is_in(board.hot_plug(ops).await.ok()?.word_at(NVIC_ISPR0)?))
}

/// An interrupt that has no handler, and is neither enabled nor pending.
async fn unused(board: &mut Board, look: &Look) -> Option<Mark> {
    let start = look.vector_table(&board.part())?;
    let span = effects::clear(Span::between(start, u64::from(start) + u64::from(VECTORS_LEN))).ok()?.span();
    let reply = board.hot_plug(&[Op::Read(span), Op::word(NVIC_ISER0)]).await.ok().filter(|it| it.is_bracketed())?;
    // A core that dozes gives one word for the whole table.
    let table = reply
        .run_of(span)
        .filter(|table| table.bytes.chunks(4).any(|word| word_of(word) != word_of(&table.bytes[..4])))?;
    Mark::unused_in(&table, reply.word_at(NVIC_ISER0)? | look.pending)
}
