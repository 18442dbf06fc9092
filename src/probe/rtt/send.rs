//! Writing to a down channel: the bytes, and once they are seen there, the offset that hands them over.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::listen::IDLE_PAUSE;
use super::poll::{not_written, ring_of};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::probe::dialogue::{Wire, converse};
use crate::probe::{Errand, Exchange, Reading, Request, Sealed, Store, Stream, Target};
use crate::rtt::{Block, Ring, Way};

/// Each word is an argument of the programmer.
const PIECE_LIMIT: usize = 128;
/// How many polls the text from before a send may take.
const MOST_ROUNDS: usize = 8;

/// What came back after a send over RTT.
#[derive(Debug, Clone)]
pub struct RttExchange {
    pub exchange: Exchange,
    /// What was still in the down channel at the end, or why that is not known.
    pub unread_bytes: Result<u32, Failure>,
    _sealed: Sealed,
}

/// A down channel, and the up channel of the same number.
struct Pair<'t> {
    target: &'t mut Target,
    index: usize,
    stream: Arc<Stream>,
    /// `u64::MAX` if the earlier text could not be set aside.
    reply_begins: Option<u64>,
    /// Why the last poll failed.
    trouble: Option<Failure>,
}

impl Wire for Pair<'_> {
    fn stream(&self) -> Arc<Stream> {
        self.stream.clone()
    }

    async fn send(&mut self, errand: &Errand, bytes: &[u8]) -> Result<usize, Failure> {
        let (target, index) = (&mut *self.target, self.index);
        let block = target.read_block().await?;
        let ring = ring_of(&block, Way::Down, index)?;
        let piece = &bytes[..bytes.len().min(PIECE_LIMIT).min(ring.room() as usize)];
        if piece.is_empty() {
            // A full up channel can be what keeps the firmware from reading.
            target.poll_rtt(&[index]).await?;
            return errand.pause(IDLE_PAUSE).await.map(|()| 0);
        }
        self.stream.note_typed(piece);
        let at_send = target.hand_over(&block, index, ring, piece).await?;
        if self.reply_begins.is_none() {
            self.trouble = target.take_up_to(index, at_send).await.err();
            self.reply_begins = Some(if self.trouble.is_none() { self.stream.end() } else { u64::MAX });
        }
        Ok(piece.len())
    }

    fn reply_begins(&self) -> u64 {
        self.reply_begins.unwrap_or(0)
    }

    /// Silence counts only if a poll that began after `wait` found it.
    async fn grows_past(&mut self, errand: &Errand, cursor: u64, wait: Duration) -> Result<bool, Failure> {
        let began = Instant::now();
        while self.stream.end() <= cursor && self.reply_begins != Some(u64::MAX) {
            let is_last = began.elapsed() >= wait || errand.time_left().is_zero();
            self.trouble = self.target.try_poll(self.index).await?.err();
            if is_last || self.stream.end() > cursor {
                break;
            }
            errand.pause(IDLE_PAUSE.min(wait.saturating_sub(began.elapsed()))).await?;
        }
        Ok(self.stream.end() > cursor)
    }
}

impl Target {
    /// Sends on a down channel and collects the reply, after [`Self::attach_rtt`].
    pub async fn converse_rtt(&mut self, index: usize, request: &Request) -> Result<RttExchange, Failure> {
        self.poll_rtt(&[index]).await?;
        self.check_may_send()?;
        self.station.has_typed_over_rtt.store(true, Ordering::Relaxed);
        let (errand, stream) = (self.errand(), self.feed(index, &Reading::default()).stream.clone());
        let mut pair = Pair { target: self, index, stream, reply_begins: None, trouble: None };
        let exchange = converse(&mut pair, &errand, request).await?;
        let trouble = pair.trouble;
        let unread = self.read_block().await.and_then(|block| ring_of(&block, Way::Down, index));
        self.note_losses(index);
        let unread_bytes = trouble.clone().or(self.cache_doubt()).map_or(unread.map(|ring| ring.pending()), Err);
        Ok(RttExchange { exchange: Exchange { trouble, ..exchange }, unread_bytes, _sealed: Sealed })
    }

    /// The buffer that an earlier program's block points to may now hold this one's variables.
    fn check_may_send(&mut self) -> Result<(), Failure> {
        let rtt = &self.state().rtt;
        if ![rtt.vouched_at, rtt.alive_at].contains(&Some(rtt.resets)) {
            let message = "this RTT block may be an earlier program's, so nothing was sent";
            return Err(Failure::new(ErrorKind::NoRtt, message)
                .next("Give `elf_path`, or first see new text arrive with capture_rtt."));
        }
        self.cache_doubt().map_or(Ok(()), Err)
    }

    /// Returns the up channel as it was just before the firmware could see `piece`.
    async fn hand_over(&mut self, block: &Block, index: usize, ring: Ring, mut piece: &[u8]) -> Result<Ring, Failure> {
        self.check_may_send()?;
        let (spans, write) = ring.stretch(ring.write, piece.len() as u32);
        let name = format!("RTT down channel {index}'s buffer at {}", hex(ring.buffer));
        for span in spans {
            self.fill(&name, span, piece.split_off(..span.len as usize).unwrap_or_default()).await?;
        }
        let name = format!("RTT down channel {index}'s write offset at {}", hex(ring.write_at()));
        let stored = self.write_rtt(&name, &[Store::Word(ring.write_at(), write)], block.span).await?;
        let parse = |bytes: Option<Vec<u8>>| Block::parse(block.span, &bytes?).ok();
        let before = parse(stored.before).ok_or_else(|| not_written(&name))?;
        let was = ring_of(&before, Way::Down, index)?.write;
        if was != ring.write {
            // The program has started again, and would take old bytes for a command.
            self.write_rtt(&name, &[Store::Word(ring.write_at(), was)], ring.descriptor).await?;
            return Err(not_written(&name));
        }
        match parse(stored.after).is_some_and(|after| after.down.get(index).is_some_and(|now| now.write == write)) {
            true => ring_of(&before, Way::Up, index),
            false => Err(not_written(&name)),
        }
    }

    /// Takes in the bytes that `earlier` had, and none that were written later.
    async fn take_up_to(&mut self, index: usize, mut earlier: Ring) -> Result<(), Failure> {
        for _ in 0..MOST_ROUNDS {
            if earlier.pending() == 0 {
                return Ok(());
            }
            let block = self.read_block().await?;
            let now = ring_of(&block, Way::Up, index)?;
            if now.span() != earlier.span() {
                break;
            }
            earlier.read = now.read;
            let resets = self.state().rtt.resets;
            self.take_pending(&block, index, earlier, resets).await?;
        }
        Err(Failure::new(ErrorKind::ReadFailed, "the text from before the send could not be told from the reply")
            .next("Read the channel with capture_rtt."))
    }

    /// Leaves the bytes beside `span` alone: they may be another variable's.
    async fn fill(&mut self, name: &str, span: Span, bytes: &[u8]) -> Result<(), Failure> {
        let (mut stores, mut address, mut rest) = (Vec::new(), span.start, bytes);
        while let Some(&byte) = rest.first() {
            let word = rest.first_chunk().filter(|_| address.is_multiple_of(4)).copied().map(u32::from_le_bytes);
            stores.push(word.map_or(Store::Byte(address, byte), |word| Store::Word(address, word)));
            let len = if word.is_some() { 4 } else { 1 };
            (address, rest) = (address + len, &rest[len as usize..]);
        }
        let stored = self.write_rtt(name, &stores, span).await?;
        let after = stored.after.as_ref().and_then(|after| after.get((span.start - stored.span.start) as usize..));
        after.filter(|after| after.starts_with(bytes)).map(drop).ok_or_else(|| not_written(name))
    }
}
