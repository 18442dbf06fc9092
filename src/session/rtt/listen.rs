//! Listening to an up channel: polls go on for as long as a reader of its stream waits.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::channel::Feed;
use super::poll::{self, in_ram, ring_of};
use super::{Strings, find};
use crate::base::{ErrorKind, Failure};
use crate::program::rtt::{HEADER_LEN, Way};
use crate::session::ledger::Change;
use crate::session::live::{self, Opening};
use crate::session::{Board, Sealed, console, look};
use crate::streams::{Heard, Listen, Matches, Place, Reading, Stream};

pub(super) const IDLE_PAUSE: Duration = Duration::from_millis(50);
const LIVE_IDLE_PAUSE: Duration = Duration::from_millis(2);
/// Long enough for a pattern to be tried on what the last poll brought.
const LAST_CHANCE: Duration = Duration::from_millis(60);
const CACHED: &str = "the data cache is on and RTT lies in cacheable RAM, so what was read may not be what was written";
const UNCACHE_IT: &str = "Put the control block and its buffers in DTCM, or turn the data cache off.";

/// What an up channel had for this call.
#[derive(Debug, Clone)]
pub struct RttHeard {
    pub heard: Heard,
    /// Some of the text was found in the buffer, and may be an earlier program's.
    pub is_of_unknown_age: bool,
    /// Why the bytes read may not be those that the program wrote.
    pub doubt: Option<Failure>,
    pub(in crate::session) _sealed: Sealed,
}

/// A program that is about to be started, and is to be heard over RTT.
#[derive(Debug, Clone)]
pub struct RttStart {
    pub(super) address: u32,
    pub(super) strings: Option<Strings>,
    /// The last program's block was seen gone while the core was halted.
    is_cleared: bool,
}

impl RttStart {
    pub fn new(address: u32, strings: Option<Strings>) -> Result<Self, Failure> {
        in_ram(address, HEADER_LEN).map(|_| Self { address, strings, is_cleared: false })
    }
}

/// Has this call's start heard over RTT, or else on the serial console.
pub async fn listen_to_start(board: &mut Board, rtt: Option<RttStart>) {
    if rtt.is_none() {
        console::open(&mut board.probe).await;
    }
    board.probe.state_mut().rtt.start = rtt;
}

/// The word to set to zero while the core is halted, so that a block found later is the new program's.
pub(in crate::session) fn stale_id(board: &mut Board) -> Option<u32> {
    let address = board.probe.state_mut().rtt.start.as_ref()?.address;
    board.changed(Change::RttBlockCleared(address));
    Some(address)
}

pub(in crate::session) fn note_cleared(board: &mut Board, is_cleared: bool) {
    board.probe.state_mut().rtt.start.iter_mut().for_each(|start| start.is_cleared = is_cleared);
}

pub(in crate::session) fn start_address(board: &mut Board) -> Option<u32> {
    board.probe.state_mut().rtt.start.as_ref().map(|start| start.address)
}

pub(super) fn feed<'a>(board: &'a mut Board, index: usize, reading: &Reading) -> &'a mut Feed {
    board.probe.state_mut().rtt.channel(index).feed(reading.view.form)
}

/// `strings` are of an ELF that the target was seen to hold.
pub fn decode(board: &mut Board, index: usize, strings: &Strings) {
    board.probe.state_mut().rtt.channel(index).decode_with(strings);
}

pub(super) fn cache_doubt(board: &mut Board) -> Option<Failure> {
    board.probe.state_mut().rtt.is_cached.then(|| Failure::new(ErrorKind::FalseData, CACHED).next(UNCACHE_IT))
}

/// Says what the firmware or the decoder may have lost since the last result.
pub(super) fn note_losses(board: &mut Board, index: usize) {
    let session = board.probe.session.clone();
    let (rtt, log) = (&mut board.probe.state_mut().rtt, &mut session.log().rtt);
    log.reading_ended = rtt.background_ended.take();
    log.waits_when_full =
        rtt.block.as_ref().and_then(|block| block.up.get(index)).is_some_and(|ring| ring.waits_when_full());
    let channel = rtt.channel(index);
    log.times_full = std::mem::take(&mut channel.found_full);
    log.frames_lost = channel.decoder.as_mut().map_or(0, |(_, decoder)| std::mem::take(&mut decoder.malformed) as u64);
}

/// Listens to a program that is left as it is, after [`super::attach`]. With `live` it asks for the live channel,
/// and puts there what came of that.
pub async fn capture(
    board: &mut Board,
    index: usize,
    listen: &Listen,
    reading: &Reading,
    live: Option<&mut Option<Opening>>,
) -> Result<RttHeard, Failure> {
    board.call().allow(listen.window);
    let block = board.probe.state_mut().rtt.block.clone();
    if let Some(block) = block.filter(|_| feed(board, index, reading).stream.end() == 0) {
        ring_of(&block, Way::Up, index)?;
    }
    if let Some(opening) = live {
        // A mistake in the request must not cost a halt.
        feed(board, index, reading).stream.begin(&Reading { save_to: None, ..reading.clone() })?;
        let look = look::take(board).await?;
        *opening = Some(live::open(board, &look).await?);
    }
    // What is in the buffer already is taken first, as it may have to be set aside as old.
    let first = try_poll(board, index).await?.err();
    let stream = feed(board, index, reading).stream.clone();
    let place = stream.begin(reading)?;
    let (matched, trouble) = poll_while(board, index, &stream, listen, reading, place, first).await?;
    let mut heard = stream.take(listen, reading, place, matched);
    heard.trouble = trouble;
    note_losses(board, index);
    let is_of_unknown_age = heard.page.first < feed(board, index, reading).doubted_until;
    Ok(RttHeard { heard, is_of_unknown_age, doubt: live::mishap(board).or(cache_doubt(board)), _sealed: Sealed })
}

/// What channel 0 has had since the start.
pub(in crate::session) async fn hear_start(
    board: &mut Board,
    start: RttStart,
    listen: &Listen,
    started: Instant,
) -> Result<Heard, Failure> {
    board.probe.session.log().rtt.control_block = Some(start.address);
    let (reading, now) = (Reading::by(&board.call()), board.ledger().now());
    let rtt = &mut board.probe.state_mut().rtt;
    rtt.channel(0);
    rtt.forget("load");
    if !start.is_cleared {
        let stream = feed(board, 0, &reading).stream.clone();
        let trouble = Failure::new(ErrorKind::WriteFailed, "an earlier program's RTT block could not be cleared")
            .next("Call again, or read it with capture_rtt.");
        let mut heard = stream.take(listen, &reading, stream.since_start(&reading), Matches::default());
        heard.trouble = Some(trouble);
        return Ok(heard);
    }
    (rtt.address, rtt.vouched_at) = (Some(start.address), Some(now));

    let rest = || listen.window.saturating_sub(started.elapsed());
    let mut trouble = None;
    if let Some(strings) = &start.strings {
        trouble = wait_for_names(board, rest).await?;
        if find::is_defmt_channel(board, 0) {
            decode(board, 0, strings);
        }
    }
    let stream = feed(board, 0, &reading).stream.clone();
    let (place, mut matched) = (stream.since_start(&reading), Matches::default());
    if trouble.is_none() {
        let listen = Listen { window: rest(), ..listen.clone() };
        (matched, trouble) = poll_while(board, 0, &stream, &listen, &reading, place, None).await?;
    }
    note_losses(board, 0);

    let mut heard = stream.take(listen, &reading, place, matched);
    let silence = Failure::new(ErrorKind::NoConsole, "the program wrote nothing to RTT channel 0")
        .next("Allow more console_seconds, or read another channel with capture_rtt.");
    heard.trouble = trouble.or(heard.text.is_empty().then_some(silence));
    if let Some(doubt) = cache_doubt(board) {
        // It is still shown, and is evidence of nothing.
        (heard.text, heard.trouble) = (String::new(), Some(doubt));
    }
    Ok(heard)
}

/// Returns why there was no block in time.
async fn wait_for_names(board: &mut Board, rest: impl Fn() -> Duration) -> Result<Option<Failure>, Failure> {
    loop {
        match poll::read_block(board).await {
            Ok(block) => return find::read_names(board, &block).await.map(|()| None),
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            Err(failure) if rest().is_zero() => return Ok(Some(failure)),
            Err(_) => board.call().pause(IDLE_PAUSE).await?,
        }
    }
}

/// Only a cancellation is an error. Within that: whether there were bytes, or why the poll failed.
pub(super) async fn try_poll(board: &mut Board, index: usize) -> Result<Result<bool, Failure>, Failure> {
    let mut indexes = board.probe.state_mut().rtt.kept();
    indexes.retain(|&kept| kept != index);
    indexes.insert(0, index);
    match poll::once(board, &indexes).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        outcome => Ok(outcome),
    }
}

/// What matched, and why the last poll failed.
async fn poll_while(
    board: &mut Board,
    index: usize,
    stream: &Arc<Stream>,
    listen: &Listen,
    reading: &Reading,
    place: Place,
    earlier: Option<Failure>,
) -> Result<(Matches, Option<Failure>), Failure> {
    let call = board.call();
    let (matched, trouble) = polling(board, index, stream.wait(&call, listen, reading, place), earlier).await?;
    let last_chance = Listen { window: LAST_CHANCE, ..listen.clone() };
    let mut matched = matched?;
    if listen.patterns.expect.is_some() && !matched.any() {
        matched = stream.wait(&call, &last_chance, reading, place).await?;
    }
    Ok((matched, trouble))
}

/// Polls until `work` is done, or once more after a mishap on the live channel, for the program's last words.
/// A poll that has begun is finished, so that no batch is cut short.
async fn polling(
    board: &mut Board,
    index: usize,
    work: impl Future<Output = Result<Matches, Failure>>,
    mut trouble: Option<Failure>,
) -> Result<(Result<Matches, Failure>, Option<Failure>), Failure> {
    let (call, done) = (board.call(), CancellationToken::new());
    let idle_pause = if board.abilities().has_fast_reads { LIVE_IDLE_PAUSE } else { IDLE_PAUSE };
    let waiting = async {
        let _done = done.clone().drop_guard();
        done.run_until_cancelled(work).await.unwrap_or(Ok(Matches::default()))
    };
    let polls = async {
        while !done.is_cancelled() && !call.time_left().is_zero() {
            let is_last = live::mishap(board).is_some();
            let outcome = try_poll(board, index).await?;
            if is_last {
                done.cancel();
            }
            if !matches!(outcome, Ok(true)) {
                call.within(if outcome.is_ok() { idle_pause } else { IDLE_PAUSE }, done.cancelled()).await?;
            }
            trouble = outcome.err();
            tokio::task::yield_now().await;
        }
        Ok(trouble)
    };
    let (outcome, trouble) = tokio::join!(biased; waiting, polls);
    trouble.map(|trouble| (outcome, trouble))
}
