//! Writing a few bytes of a running target.

use super::readout::ended_at_witness;
use super::{Sealed, Target};
use crate::base::{ErrorKind, Failure, Span};
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{CCR, CCR_DATA_CACHE, CoreState, DHCSR, Dhcsr};
use crate::effects::ClearedRead;

/// One access. The programmer's 16-bit write has never been captured, so there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Word(u32, u32),
    Byte(u32, u8),
}

/// The words around a write, read over a sound link.
#[derive(Debug, Clone)]
pub struct Stored {
    pub span: Span,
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

impl Target {
    /// `words` covers `stores`, and is needed even without `read_back`: the programmer reads what it writes.
    pub async fn store(
        &mut self,
        name: &str,
        stores: &[Store],
        words: ClearedRead,
        read_back: bool,
    ) -> Result<Stored, Failure> {
        let span = words.span();
        let read = read_back.then_some(Step::Read(span));
        let state = [Step::word(CCR), Step::word(DHCSR)];
        let writes = stores.iter().map(|store| match *store {
            Store::Word(address, word) => Step::WriteWord(address, word),
            Store::Byte(address, byte) => Step::WriteByte(address, byte),
        });
        let closing: Vec<Step> = read.clone().into_iter().chain([Step::word(DHCSR)]).collect();
        let steps: Vec<Step> = state.iter().cloned().chain(read).chain(writes).chain(closing.clone()).collect();

        let perhaps = format!("{name}: may have been written");
        self.journal().changed(&perhaps);
        self.note_read_begun(&words);
        let mut witness = self.flash_witness(&[span]).filter(|_| read_back);
        let witnessed = |steps: &[Step], witness: Option<Span>| {
            let read: Vec<Step> = witness.map(Step::Read).into_iter().collect();
            [&read, steps, &read].concat()
        };
        let mut first = self.hot_plug(&witnessed(&steps, witness)).await?;
        let mut readings = witness.map(|word| first.words_at(word.start));
        if witness.take_if(|_| ended_at_witness(&first)).is_some() {
            first = self.hot_plug(&steps).await?;
        }
        if first.errors.is_empty() && first.is_bracketed() {
            self.journal().undone(&perhaps);
            self.journal().changed(format!("{name}: written"));
        }
        let bytes = |transcript: &Transcript, nth| transcript.bytes_of(span).nth(nth);
        let before = bytes(&first, 0);
        if before.is_some() {
            self.note_read_done(&words);
        }

        // The programmer's own read-back can fail although the write happened, and that may end the chain.
        let (after, last) = match first.is_bracketed() {
            true => (bytes(&first, 1), first),
            false => {
                let second = self.hot_plug(&witnessed(&[&state[..], &closing].concat(), witness)).await;
                let second = second.map_err(blame_write)?;
                readings.iter_mut().zip(witness).for_each(|(all, word)| all.extend(second.words_at(word.start)));
                (bytes(&second, 0), second)
            }
        };
        let whole = last.is_bracketed() && after.is_some() == read_back;
        let ccr = last.word_at(CCR).filter(|_| whole);
        let ccr = ccr.ok_or_else(|| self.explain(&last, &format!("read {span} after the write")))?;
        Ok(Stored {
            span,
            before,
            after,
            witness: readings,
            asleep: last.words_at(DHCSR).into_iter().any(|word| Dhcsr(word).state() == CoreState::Sleeping),
            data_cache_on: ccr & CCR_DATA_CACHE != 0,
            _sealed: Sealed,
        })
    }
}

fn blame_write(mut failure: Failure) -> Failure {
    if matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed | ErrorKind::FalseData) {
        failure.message += "; the link was sound just before the write, which is the likely cause";
    }
    failure
}
