//! A [mark](super::marker) in a program that is already running, for as long as it is watched for resets.

use super::marker::{Mark, VECTORS_LEN};
use super::{Board, Look};
use crate::base::{Span, word_of};
use crate::cortexm::{NVIC_ISER0, NVIC_ISPR0};
use crate::effects;
use crate::engine::Op;

/// A reset can fall between the write and its check, and in a fast loop often does.
const TRIES: usize = 6;

pub struct Tripwire(Mark);

impl Tripwire {
    /// `None` if the flags in `look` would show any reset that the program brings about, or if no mark can be had.
    pub async fn lay(board: &mut Board, look: &Look) -> Option<Self> {
        if look.reset_causes(&board.part()).is_some_and(|causes| causes.rule_out_internal_reset()) {
            return None;
        }
        let mark = unused(board, look).await?;
        board.changed(mark.left());
        for _ in 0..TRIES {
            if is_pending_after(board, mark, &mark.planting()).await == Some(true) {
                break;
            }
        }
        // One that would not stay counts as tripped.
        Some(Self(mark))
    }

    pub fn is_tripped(&self, look: &Look) -> bool {
        !self.0.is_in(look.pending)
    }

    pub async fn take_up(self, board: &mut Board) {
        if is_pending_after(board, self.0, &self.0.removal()).await == Some(false) {
            board.undone(self.0.left());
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
