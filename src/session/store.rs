//! Writing a few bytes of a running target.

use super::ledger::{Change, Done, Window};
use super::probe::Observed;
use super::readout::{begin_read, end_read, ended_at_witness, flash_witness, witnessed};
use super::{Board, Sealed};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{CCR, CCR_DATA_CACHE, CoreState, DEMCR, DHCSR, Dhcsr, VTOR};
use crate::effects::ClearedRead;
use crate::engine::Op;

/// One access. A 16-bit write has never been captured, so there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Word(u32, u32),
    Byte(u32, u8),
}

/// The words around a write, read over a sound link.
#[derive(Debug, Clone)]
pub struct Stored {
    pub span: Span,
    pub during: Window,
    /// Just before the write, in its connection.
    pub before: Option<Vec<u8>>,
    /// `None` if no read-back was asked for.
    pub after: Option<Vec<u8>>,
    /// Each reading of the first word of flash, around the two reads.
    pub witness: Option<Vec<u32>>,
    pub asleep: bool,
    pub data_cache_on: bool,
    pub(super) _sealed: Sealed,
}

/// Whether what was written can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    ReadBack,
    WriteOnly,
}

/// `words` covers `stores`, and is needed even for what is write-only: an engine may read what it writes.
pub async fn write(
    board: &mut Board,
    name: &str,
    stores: &[Store],
    words: ClearedRead,
    check: Check,
) -> Result<Stored, Failure> {
    let (span, reads_back) = (words.span(), check == Check::ReadBack);
    let read = reads_back.then_some(Op::Read(span));
    let state = [Op::word(CCR), Op::word(DHCSR)];
    let writes = stores.iter().map(|store| match *store {
        Store::Word(address, word) => Op::WriteWord(address, word),
        Store::Byte(address, byte) => Op::WriteByte(address, byte),
    });
    // A GDB server may consume the reset bit, so the ledger is also given the registers that a reset changes.
    let closing: Vec<Op> = read.clone().into_iter().chain([DHCSR, VTOR, DEMCR].map(Op::word)).collect();
    let ops: Vec<Op> = state.iter().cloned().chain(read).chain(writes).chain(closing.clone()).collect();
    let written = |done| Change::Written(name.to_owned(), done);
    board.changed(written(Done::Maybe));
    begin_read(board, &words);

    let mut witness = flash_witness(board, &[span]).filter(|_| reads_back);
    let mut first = board.hot_plug(&witnessed(&ops, witness)).await?;
    let mut readings = witness.map(|word| first.words_at(word.start));
    if witness.take_if(|_| ended_at_witness(&first)).is_some() {
        first = board.hot_plug(&ops).await?;
    }
    if !first.has_complained && first.is_bracketed() {
        board.undone(written(Done::Maybe));
        board.changed(written(Done::Yes));
    }
    let bytes = |reply: &Observed, nth| reply.bytes_of(span).nth(nth).map(<[u8]>::to_vec);
    let (before, from) = (bytes(&first, 0), first.during.from);
    if before.is_some() {
        end_read(board, &words);
    }
    // An engine's own read-back can fail although the write happened, and that may end the batch.
    let (after, last) = match first.is_bracketed() {
        true => (bytes(&first, 1), first),
        false => {
            let second =
                board.hot_plug(&witnessed(&[&state[..], &closing].concat(), witness)).await.map_err(blame_write)?;
            readings.iter_mut().zip(witness).for_each(|(all, word)| all.extend(second.words_at(word.start)));
            (bytes(&second, 0), second)
        }
    };
    let ccr = last.word_at(CCR).filter(|_| last.is_bracketed() && after.is_some() == reads_back);
    let ccr = ccr.ok_or_else(|| last.explain(&format!("read {span} after the write")))?;
    Ok(Stored {
        span,
        during: Window { from, to: last.during.to },
        before,
        after,
        witness: readings,
        asleep: last.words_at(DHCSR).into_iter().any(|word| Dhcsr(word).state() == CoreState::Sleeping),
        data_cache_on: ccr & CCR_DATA_CACHE != 0,
        _sealed: Sealed,
    })
}

fn blame_write(mut failure: Failure) -> Failure {
    if matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed | ErrorKind::FalseData) {
        failure.message += "; the link was sound just before the write, which is the likely cause";
    }
    failure
}
