//! Noticing a reset that leaves no other trace.
//!
//! Anyone's read can consume DHCSR's reset bit, and the RCC's flags may be set already. So an interrupt that the
//! program has no handler for, and so never enables, is made pending. Every reset clears that. The NVIC's registers
//! for it act only on the bits that are written as 1, so nothing of the program's is read and written back.

use std::time::Duration;

use super::ledger::{Change, Event, Gap};
use super::look::{self, Extras};
use super::restart::Restart;
use super::{Board, Look};
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::cortexm::{NVIC_ICPR0, NVIC_ISPR0};
use crate::engine::Op;
use crate::program::image::Run;

const LONGEST_ROUND: Duration = Duration::from_secs(5);
/// A reset can fall between the write and its check.
const PLANTING_TRIES: usize = 3;
/// Up to the vector of IRQ 31.
pub(super) const VECTORS_LEN: u32 = 4 * (16 + 32);
/// So many vectors with one value are those of a default handler.
const SHARED_BY: usize = 4;

/// What became of the mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Absent,
    /// It was never seen in place, as in a reset loop that is faster than the probe.
    NeverTook,
    Kept,
    /// By a reset, or by a program that clears all pending interrupts.
    Lost,
    LostTwice,
}

/// An interrupt's number.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mark(pub u32);

impl Mark {
    /// The first interrupt with no handler of its own in the table that `restart` booted from.
    pub fn unused_at(restart: &Restart) -> Option<Self> {
        Self::unused_in(restart.flash.first()?, 0)
    }

    /// The same in `table`, leaving out those whose bits are set in `taken`.
    pub fn unused_in(table: &Run, taken: u32) -> Option<Self> {
        let words: Vec<u32> = table.slice(Span::new(table.address, VECTORS_LEN))?.chunks(4).map(word_of).collect();
        let (reset, vectors) = (words[1], &words[16..]);
        let is_handler = |vector: &u32| {
            vector & 1 == 1
                && vector >> 24 == reset >> 24
                && vectors.iter().filter(|other| *other == vector).count() < SHARED_BY
        };
        (0..)
            .zip(vectors)
            .find(|&(irq, vector)| !is_handler(vector) && !Self(irq).is_in(taken))
            .map(|(irq, _)| Self(irq))
    }

    pub fn is_in(self, pending: u32) -> bool {
        pending >> self.0 & 1 == 1
    }

    /// An engine may complain if a write does not read back, and end its batch there.
    pub fn planting(self) -> [Op; 2] {
        [Op::WriteWord(NVIC_ISPR0, 1 << self.0), Op::word(NVIC_ISPR0)]
    }

    pub fn removal(self) -> [Op; 2] {
        [Op::WriteWord(NVIC_ICPR0, 1 << self.0), Op::word(NVIC_ISPR0)]
    }

    pub fn left(self) -> Change {
        Change::Mark(self.0)
    }
}

/// A watch's mark.
pub(super) struct Marking {
    mark: Option<Mark>,
    is_planted: bool,
    pub outcome: Marker,
}

impl Marking {
    pub fn new(mark: Option<Mark>) -> Self {
        Self { mark, is_planted: false, outcome: Marker::Absent }
    }

    pub fn planted(&self) -> Option<Mark> {
        self.mark.filter(|_| self.is_planted)
    }
}

/// Takes a look, and leaves the mark if there is one.
pub(super) async fn plant(board: &mut Board, looks: &mut Vec<Look>, marking: &mut Marking) {
    let Some(mark) = marking.mark else { return looks.extend(look::take(board).await.ok()) };
    for _ in 0..PLANTING_TRIES {
        let outcome = look::with(board, Extras { after: &mark.planting(), ..Extras::default() }).await;
        if !outcome.as_ref().is_err_and(|failure| matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed)) {
            board.changed(mark.left());
        }
        let Ok((look, reply)) = outcome else { return };
        // If the batch ended at the write, the next try's look finds the mark.
        marking.is_planted = reply.words_at(NVIC_ISPR0).last().is_some_and(|&pending| mark.is_in(pending));
        looks.push(look);
        if marking.is_planted {
            return;
        }
    }
}

/// Looks for the mark of a watch that has lasted `watched_for`. If that leaves a reset in doubt,
/// marks and waits again: a bootloader clears it once, a reset loop every time.
pub(super) async fn check(
    board: &mut Board,
    looks: &mut Vec<Look>,
    marking: &mut Marking,
    watched_for: Duration,
    extras: Extras<'_>,
) -> Result<(), Failure> {
    let mut was_handed_over = false;
    loop {
        let before = board.ledger().now();
        let (look, _) = look::with(board, extras).await?;
        let is_settled = board.ledger().since(before).is_broken()
            || look.reset_causes(&board.identity.part).is_some_and(|causes| causes.rule_out_internal_reset());
        let lost = marking.planted().filter(|mark| !mark.is_in(look.pending));
        was_handed_over |= lost.is_some() && looks.last().is_some_and(|earlier| earlier.vtor != look.vtor);
        looks.push(look);
        marking.outcome = match (marking.outcome, lost) {
            (Marker::Absent | Marker::Kept, Some(_)) => Marker::Lost,
            (_, Some(_)) => Marker::LostTwice,
            (Marker::Lost, None) if !was_handed_over => Marker::Lost,
            (_, None) if marking.is_planted => Marker::Kept,
            (outcome, None) => outcome,
        };
        if let Some(mark) = lost {
            marking.is_planted = false;
            board.undone(mark.left());
            board.probe.record(Event::Doubt(Gap::MarkLost));
        }
        if is_settled || marking.is_planted || marking.mark.is_none() || marking.outcome == Marker::LostTwice {
            return Ok(());
        }
        plant(board, looks, marking).await;
        if !marking.is_planted {
            looks.push(look::with(board, extras).await?.0);
            if marking.outcome == Marker::Absent {
                marking.outcome = Marker::NeverTook;
            }
            return Ok(());
        }
        board.call().pause(watched_for.min(LONGEST_ROUND)).await?;
    }
}
