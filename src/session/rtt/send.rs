//! Writing to a down channel: the bytes, and once they are seen there, the offset that hands them over.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::access;
use super::listen::{self, IDLE_PAUSE};
use super::poll::{self, not_written, ring_of};
use crate::base::{Advice, Call, ErrorKind, Failure, Span, hex};
use crate::program::rtt::{Block, Ring, Way};
use crate::session::store::Store;
use crate::session::{Board, Sealed};
use crate::streams::{self, Exchange, Reading, Request, Stream, Wire};

/// Each word is an operation of its own.
const PIECE_LIMIT: usize = 128;
/// How many polls the text from before a send may take.
const MOST_ROUNDS: usize = 8;

/// What came back after a send over RTT.
#[derive(Debug, Clone)]
pub struct RttExchange {
    pub exchange: Exchange,
    /// What was still in the down channel at the end, or why that is not known.
    pub unread_bytes: Result<u32, Failure>,
    pub(in crate::session) _sealed: Sealed,
}

/// A down channel, and the up channel of the same number.
struct Pair<'t> {
    board: &'t mut Board,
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

    async fn send(&mut self, call: &Call, bytes: &[u8]) -> Result<usize, Failure> {
        let (board, index) = (&mut *self.board, self.index);
        let block = poll::read_block(board).await?;
        let ring = ring_of(&block, Way::Down, index)?;
        let piece = &bytes[..bytes.len().min(PIECE_LIMIT).min(ring.room() as usize)];
        if piece.is_empty() {
            // A full up channel can be what keeps the firmware from reading.
            poll::once(board, &[index]).await?;
            return call.pause(IDLE_PAUSE).await.map(|()| 0);
        }
        self.stream.note_typed(piece);
        let at_send = hand_over(board, &block, index, ring, piece).await?;
        if self.reply_begins.is_none() {
            self.trouble = take_up_to(board, index, at_send).await.err();
            self.reply_begins = Some(if self.trouble.is_none() { self.stream.end() } else { u64::MAX });
        }
        Ok(piece.len())
    }

    fn reply_begins(&self) -> u64 {
        self.reply_begins.unwrap_or(0)
    }

    /// Silence counts only if a poll that began after `wait` found it.
    async fn grows_past(&mut self, call: &Call, cursor: u64, wait: Duration) -> Result<bool, Failure> {
        let began = Instant::now();
        while self.stream.end() <= cursor && self.reply_begins != Some(u64::MAX) {
            let is_last = began.elapsed() >= wait || call.time_left().is_zero();
            self.trouble = listen::try_poll(self.board, self.index).await?.err();
            if is_last || self.stream.end() > cursor {
                break;
            }
            call.pause(IDLE_PAUSE.min(wait.saturating_sub(began.elapsed()))).await?;
        }
        Ok(self.stream.end() > cursor)
    }
}

/// Sends on a down channel and collects the reply, after [`super::attach`].
pub async fn converse(
    board: &mut Board,
    index: usize,
    request: &Request,
    sent: &mut usize,
) -> Result<RttExchange, Failure> {
    poll::once(board, &[index]).await?;
    check_may_send(board)?;
    board.probe.session.host.has_typed_over_rtt.store(true, Ordering::Relaxed);
    let call = board.call();
    let stream = listen::feed(board, index, &Reading::by(&call)).stream.clone();
    let mut pair = Pair { board, index, stream, reply_begins: None, trouble: None };
    let mut exchange = streams::converse(&mut pair, &call, request, sent).await?;
    let trouble = pair.trouble;
    let unread = poll::read_block(board).await.and_then(|block| ring_of(&block, Way::Down, index));
    listen::note_losses(board, index);
    let unread_bytes = trouble.clone().or(listen::cache_doubt(board)).map_or(unread.map(|ring| ring.pending()), Err);
    exchange.trouble = trouble;
    Ok(RttExchange { exchange, unread_bytes, _sealed: Sealed })
}

/// The buffer that an earlier program's block points to may now hold this one's variables.
fn check_may_send(board: &mut Board) -> Result<(), Failure> {
    let rtt = &board.probe.state().rtt;
    if ![rtt.vouched_at, rtt.alive_at].into_iter().any(|at| board.ledger().is_of_this_run(at)) {
        let message = "this RTT block may be an earlier program's, so nothing was sent";
        return Err(Failure::new(ErrorKind::NoRtt, message).next(Advice::to_add(
            "elf_path",
            "Give `elf_path`, or first see new text arrive with capture_rtt.",
            "First see new text arrive with capture_rtt.",
        )));
    }
    listen::cache_doubt(board).map_or(Ok(()), Err)
}

/// Returns the up channel as it was just before the firmware could see `piece`.
async fn hand_over(
    board: &mut Board,
    block: &Block,
    index: usize,
    ring: Ring,
    mut piece: &[u8],
) -> Result<Ring, Failure> {
    check_may_send(board)?;
    let (spans, write) = ring.stretch(ring.write, piece.len() as u32);
    let name = format!("RTT down channel {index}'s buffer at {}", hex(ring.buffer));
    for span in spans {
        fill(board, &name, span, piece.split_off(..span.len as usize).unwrap_or_default()).await?;
    }
    let name = format!("RTT down channel {index}'s write offset at {}", hex(ring.write_at()));
    let stored = access::write(board, &name, &[Store::Word(ring.write_at(), write)], block.span).await?;
    let parse = |bytes: Option<Vec<u8>>| Block::parse(block.span, &bytes?).ok();
    let before = parse(stored.before).ok_or_else(|| not_written(&name))?;
    let was = ring_of(&before, Way::Down, index)?.write;
    if was != ring.write {
        // The program has started again, and would take old bytes for a command.
        access::write(board, &name, &[Store::Word(ring.write_at(), was)], ring.descriptor).await?;
        return Err(not_written(&name));
    }
    match parse(stored.after).is_some_and(|after| after.down.get(index).is_some_and(|now| now.write == write)) {
        true => ring_of(&before, Way::Up, index),
        false => Err(not_written(&name)),
    }
}

/// Takes in the bytes that `earlier` had, and none that were written later.
async fn take_up_to(board: &mut Board, index: usize, mut earlier: Ring) -> Result<(), Failure> {
    for _ in 0..MOST_ROUNDS {
        if earlier.pending() == 0 {
            return Ok(());
        }
        let block = poll::read_block(board).await?;
        let now = ring_of(&block, Way::Up, index)?;
        if now.span() != earlier.span() {
            break;
        }
        earlier.read = now.read;
        let read_at = board.ledger().now();
        poll::take_pending(board, &block, index, earlier, read_at).await?;
    }
    Err(Failure::new(ErrorKind::ReadFailed, "the text from before the send could not be told from the reply")
        .next("Read the channel with capture_rtt."))
}

/// Leaves the bytes beside `span` alone: they may be another variable's.
async fn fill(board: &mut Board, name: &str, span: Span, bytes: &[u8]) -> Result<(), Failure> {
    let (mut stores, mut address, mut rest) = (Vec::new(), span.start, bytes);
    while let Some(&byte) = rest.first() {
        let word = rest.first_chunk().filter(|_| address.is_multiple_of(4)).copied().map(u32::from_le_bytes);
        stores.push(word.map_or(Store::Byte(address, byte), |word| Store::Word(address, word)));
        let len = if word.is_some() { 4 } else { 1 };
        (address, rest) = (address + len, &rest[len as usize..]);
    }
    let stored = access::write(board, name, &stores, span).await?;
    let after = stored.after.as_ref().and_then(|after| after.get((span.start - stored.span.start) as usize..));
    after.filter(|after| after.starts_with(bytes)).map(drop).ok_or_else(|| not_written(name))
}
