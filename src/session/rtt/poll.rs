//! One round of reading: the offsets, the bytes between them, and only then the word that frees them.

use super::channel::Pending;
use super::{access, invalid_block};
use crate::base::{Advice, ErrorKind, Failure, Span, hex};
use crate::devicedb::ASLEEP_WORD;
use crate::program::rtt::{self, Block, Ring, Way};
use crate::session::ledger::{Event, Gap, Moment};
use crate::session::store::Store;
use crate::session::{Board, Readout};
use crate::streams::Form;

/// The most that one poll takes from a channel, so that a waiting call is not kept long.
const POLL_LIMIT: u32 = 32 << 10;
/// Rounds over the live channel are short enough for a poll to make several.
const LIVE_ROUNDS: usize = 8;

/// The control block as it is now.
pub(super) async fn read_block(board: &mut Board) -> Result<Block, Failure> {
    let rtt = &board.probe.state_mut().rtt;
    let address = rtt.address.ok_or_else(|| Failure::new(ErrorKind::Internal, "no RTT block is known"))?;
    let span = match rtt.block.as_ref().map(|block| block.span) {
        Some(span) => span,
        None => block_span(board, address).await?,
    };
    read_block_at(board, span).await
}

pub(super) async fn read_block_at(board: &mut Board, span: Span) -> Result<Block, Failure> {
    let readout = access::read(board, &[span]).await?;
    block_in(board, &readout, span)
}

pub(super) async fn block_span(board: &mut Board, address: u32) -> Result<Span, Failure> {
    let header = in_ram(address, rtt::HEADER_LEN)?;
    let readout = access::read(board, &[header]).await?;
    let len = rtt::len_of(readout.bytes(header).unwrap_or_default());
    in_ram(address, len.map_err(|why| no_block(address, &why, &readout))?)
}

fn block_in(board: &mut Board, readout: &Readout, span: Span) -> Result<Block, Failure> {
    let parsed = Block::parse(span, readout.bytes(span).unwrap_or_default());
    let part = board.part();
    let rtt = &mut board.probe.state_mut().rtt;
    rtt.block = parsed.as_ref().ok().cloned();
    let block = parsed.map_err(|why| no_block(span.start, &why, readout))?;
    let buffers = block.up.iter().chain(&block.down).filter(|ring| ring.is_set_up()).map(Ring::span);
    rtt.is_cached = readout.data_cache_on && buffers.chain([span]).any(|span| part.may_cache(span));
    Ok(block)
}

/// True if any of the up channels `indexes` had bytes.
pub(super) async fn once(board: &mut Board, indexes: &[usize]) -> Result<bool, Failure> {
    let block = read_block(board).await?;
    let (read_at, mut had_bytes) = (board.ledger().now(), false);
    for &index in indexes {
        let mut ring = ring_of(&block, Way::Up, index)?;
        had_bytes |= ring.pending() > 0;
        // The read-back that ends a round has the offsets for the next.
        for _ in 0..if board.abilities().has_fast_reads { LIVE_ROUNDS } else { 1 } {
            let after = take_pending(board, &block, index, ring, read_at).await?;
            let is_sound = |next: &Ring| (next.buffer, next.size) == (ring.buffer, ring.size) && next.write < next.size;
            let Some(next) = after.filter(|next| next.pending() > next.size / 2 && is_sound(next)) else { break };
            ring = next;
        }
    }
    Ok(had_bytes)
}

/// Moves what `ring` has into the channel's streams, and frees it. `ring` was read at `read_at`.
/// Returns the ring as it was just after that.
pub(super) async fn take_pending(
    board: &mut Board,
    block: &Block,
    index: usize,
    ring: Ring,
    read_at: Moment,
) -> Result<Option<Ring>, Failure> {
    let Some(pending) = pending_bytes(board, block, index, ring, read_at).await? else { return Ok(None) };
    let (state, len) = (board.probe.state_mut(), pending.bytes.len() as u32);
    let vouched_at = state.rtt.vouched_at;
    if state.rtt.channel(index).accept(ring, pending, &state.ledger, vouched_at) {
        state.rtt.alive_at = Some(read_at);
    }
    let text = state.rtt.channel(index).feed(Form::Text).stream.clone();
    board.probe.session.host.status(board.serial(), |status| status.rtt.insert(index, text));
    if len > 0 { free(board, index, ring, len).await } else { Ok(None) }
}

/// `None` if this reading cannot be believed. Nothing is lost by that: the bytes stay where they are.
async fn pending_bytes(
    board: &mut Board,
    block: &Block,
    index: usize,
    ring: Ring,
    read_at: Moment,
) -> Result<Option<Pending>, Failure> {
    if ring.pending() == 0 {
        return Ok(Some(Pending::default()));
    }
    let back = ring.read.min(1);
    let (spans, _) = ring.stretch(ring.read - back, back + ring.pending().min(POLL_LIMIT));
    // The block comes last, to show that the bytes were still the same program's, and the bus awake.
    let readout = access::read(board, &[&spans[..], &[block.span]].concat()).await?;
    let now = ring_of(&block_in(board, &readout, block.span)?, Way::Up, index)?;
    let bytes = spans.iter().map(|&span| readout.bytes(span)).collect::<Option<Vec<_>>>();
    let is_same_run = now.continues(&ring) && !board.ledger().has_restarted_since(read_at);
    let rtt = &mut board.probe.state_mut().rtt;
    let Some(mut bytes) = bytes.filter(|_| is_same_run).map(|parts| parts.concat()) else {
        return Ok(None);
    };
    let behind = bytes.drain(..back as usize).next();
    let has = |word: u32| bytes.windows(4).any(|four| four == word.to_le_bytes());
    let earlier = std::mem::take(&mut rtt.channel(index).unconfirmed);
    let came_twice = !earlier.is_empty() && bytes.starts_with(&earlier);
    let is_blank = readout.slept() && bytes.iter().all(|&byte| byte == 0);
    if is_blank || (!came_twice && (has(ASLEEP_WORD) || (readout.slept() && has(0)))) {
        rtt.channel(index).unconfirmed = bytes;
        return Ok(None);
    }
    Ok(Some(Pending { bytes, behind }))
}

async fn free(board: &mut Board, index: usize, ring: Ring, len: u32) -> Result<Option<Ring>, Failure> {
    let (to, began) = (ring.stretch(ring.read, len).1, board.ledger().now());
    let name = format!("RTT up channel {index}'s read offset at {}", hex(ring.read_at()));
    let (before, after) = store_offset(board, &name, ring, Store::Word(ring.read_at(), to)).await?;
    if after.read != to {
        let was_restarted = board.ledger().has_restarted_since(began) || !after.continues(&ring);
        return if was_restarted { Ok(None) } else { Err(not_written(&name)) };
    }
    // In a program that has started again, our offset would bring old bytes back and skip new ones.
    let was_reset = board.ledger().has_restarted_since(began);
    match before.filter(|before| !before.continues(&ring) || (was_reset && ring.read == 0)) {
        Some(before) => {
            board.probe.record(Event::Doubt(Gap::RttRestarted));
            store_offset(board, &name, ring, Store::Word(ring.read_at(), before.read)).await.map(|_| None)
        }
        None => {
            board.probe.state_mut().rtt.channel(index).freed(to);
            Ok(Some(after))
        }
    }
}

/// The descriptor just before the write, and after it.
async fn store_offset(
    board: &mut Board,
    name: &str,
    ring: Ring,
    store: Store,
) -> Result<(Option<Ring>, Ring), Failure> {
    let stored = access::write(board, name, &[store], ring.descriptor).await?;
    let parse = |bytes: Option<Vec<u8>>| Ring::parse(ring.descriptor.start, &bytes?);
    Ok((parse(stored.before), parse(stored.after).ok_or_else(|| not_written(name))?))
}

pub(super) fn ring_of(block: &Block, way: Way, index: usize) -> Result<Ring, Failure> {
    let channel = format!("{} channel {index}", if way == Way::Up { "up" } else { "down" });
    if !block.rings(way).get(index).is_some_and(Ring::is_set_up) {
        return Err(Failure::new(ErrorKind::NoRtt, format!("the firmware has not set up RTT {channel}"))
            .next("Choose one of the `channels` that capture_rtt lists."));
    }
    block.ring(way, index).map_err(|why| invalid_block(block.span.start, &format!("{channel} {why}")))
}

pub(super) fn not_written(name: &str) -> Failure {
    Failure::new(ErrorKind::WriteFailed, format!("{name} did not keep what was written"))
        .next("Call again, with no other RTT reader attached.")
}

pub(super) fn in_ram(address: u32, len: u32) -> Result<Span, Failure> {
    let span = address.checked_add(len).map(|_| Span::new(address, len));
    span.filter(|&span| address.is_multiple_of(4) && rtt::is_ram(span))
        .ok_or_else(|| invalid_block(address, "that is not a word address in RAM"))
}

fn no_block(address: u32, why: &str, readout: &Readout) -> Failure {
    let step = match (readout.slept(), readout.data_cache_on) {
        (true, _) => "The core sleeps, which can hide RAM: have the firmware set the DBGMCU sleep bits.".into(),
        (_, true) => "The data cache is on, which can hide it: put RTT in DTCM or uncached RAM.".into(),
        _ => Advice::to_add(
            "elf_path",
            "Call again once the firmware has set RTT up, or give `elf_path`.",
            "Call again once the firmware has set RTT up.",
        ),
    };
    Failure::new(ErrorKind::NoRtt, format!("no RTT control block is at {}: {why}", hex(address))).next(step)
}
