//! Listening to an up channel: polls go on for as long as a reader of its stream waits.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Strings;
use super::channel::Feed;
use super::poll::{in_ram, ring_of};
use crate::base::{ErrorKind, Failure, hex};
use crate::probe::stream::Place;
use crate::probe::{Form, Heard, Lease, Listen, Look, Matches, Reading, Sealed, Stream, Target};
use crate::rtt::{HEADER_LEN, Way};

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
    _sealed: Sealed,
}

/// A program that is about to be started, and is to be heard over RTT.
#[derive(Debug, Clone)]
pub struct RttStart {
    address: u32,
    strings: Option<Strings>,
    /// The last program's block was seen gone while the core was halted.
    is_cleared: bool,
}

impl RttStart {
    pub fn new(address: u32, strings: Option<Strings>) -> Result<Self, Failure> {
        in_ram(address, HEADER_LEN).map(|_| Self { address, strings, is_cleared: false })
    }
}

impl Lease {
    /// Has this call's start heard over RTT, or else on the serial console.
    pub async fn listen_to_start(&mut self, rtt: Option<RttStart>) {
        if rtt.is_none() {
            self.open_console().await;
        }
        self.state().rtt.start = rtt;
    }

    /// The word to set to zero while the core is halted, so that a block found later is the new program's.
    pub(in crate::probe) fn stale_id(&mut self) -> Option<u32> {
        let address = self.state().rtt.start.as_ref()?.address;
        self.journal().changed(format!("RAM {}: cleared, so that no earlier RTT block is read", hex(address)));
        Some(address)
    }

    pub(in crate::probe) fn note_rtt_cleared(&mut self, is_cleared: bool) {
        self.state().rtt.start.iter_mut().for_each(|start| start.is_cleared = is_cleared);
    }

    pub(in crate::probe) fn rtt_start_address(&mut self) -> Option<u32> {
        self.state().rtt.start.as_ref().map(|start| start.address)
    }

    pub(in crate::probe) fn take_rtt_start(&mut self) -> Option<RttStart> {
        self.state().rtt.start.take()
    }

    /// The lines of a channel that is decoded, unless hex is asked for.
    pub(super) fn feed(&mut self, index: usize, reading: &Reading) -> &mut Feed {
        let channel = self.state().rtt.channel(index);
        if channel.decoder.is_some() && reading.view.form != Form::Hex {
            &mut channel.decoded
        } else {
            &mut channel.raw
        }
    }

    /// `strings` are of an ELF that the target was seen to hold.
    pub fn decode_rtt(&mut self, index: usize, strings: &Strings) {
        self.state().rtt.channel(index).decode_with(strings);
    }

    pub(super) fn cache_doubt(&mut self) -> Option<Failure> {
        self.state().rtt.is_cached.then(|| Failure::new(ErrorKind::FalseData, CACHED).next(UNCACHE_IT))
    }

    /// Says what the firmware or the decoder may have lost since the last result.
    pub(super) fn note_losses(&mut self, index: usize) {
        let errand = self.errand();
        let rtt = &mut self.state().rtt;
        errand.journal.note_some("keep_reading_ended", rtt.background_ended.take());
        let waits = rtt.block.as_ref().and_then(|block| block.up.get(index)).is_some_and(|ring| ring.mode() == "block");
        let channel = rtt.channel(index);
        if let times @ 1.. = std::mem::take(&mut channel.found_full) {
            let effect = if waits { "the firmware waited for room" } else { "the firmware may have dropped text" };
            errand.journal.note("buffer_full", format!("The target's buffer was found full ({times}x): {effect}."));
        }
        let malformed = channel.decoder.as_mut().map(|(_, decoder)| std::mem::take(&mut decoder.malformed));
        errand.journal.note_some("defmt_frames_lost", malformed.filter(|&count| count > 0));
    }
}

impl Target {
    /// Listens to a program that is left as it is, after [`Self::attach_rtt`].
    pub async fn capture_rtt(
        &mut self,
        index: usize,
        listen: &Listen,
        reading: &Reading,
        live: bool,
    ) -> Result<RttHeard, Failure> {
        self.errand.allow(listen.window);
        let block = self.state().rtt.block.clone();
        if let Some(block) = block.filter(|_| self.feed(index, reading).stream.end() == 0) {
            ring_of(&block, Way::Up, index)?;
        }
        if live {
            // A mistake in the request must not cost a halt.
            self.feed(index, reading).stream.begin(&Reading { save_to: None, ..reading.clone() })?;
            let look = self.look().await?;
            self.open_live(&look).await?;
        }
        // What is in the buffer already is taken first, as it may have to be set aside as old.
        let first = self.try_poll(index).await?.err();
        let stream = self.feed(index, reading).stream.clone();
        let place = stream.begin(reading)?;
        let (matched, trouble) = self.poll_while(index, &stream, listen, reading, place, first).await?;
        let heard = Heard { trouble, ..stream.take(listen, reading, place, matched) };
        self.note_losses(index);
        let is_of_unknown_age = heard.page.first < self.feed(index, reading).doubted_until;
        Ok(RttHeard { heard, is_of_unknown_age, doubt: self.live_mishap().or(self.cache_doubt()), _sealed: Sealed })
    }

    /// What channel 0 has had since the start. A look that shows a reset is added to `looks`.
    pub(in crate::probe) async fn hear_rtt_start(
        &mut self,
        start: RttStart,
        listen: &Listen,
        started: Instant,
        looks: &mut Vec<Look>,
    ) -> Result<Heard, Failure> {
        if looks.is_empty() {
            // As early as a flash start has its first, which takes the sign of our own reset.
            looks.extend(self.look().await.ok());
        }
        self.journal().note("control_block", hex(start.address));
        let (rtt, reading) = (&mut self.state().rtt, Reading::default());
        rtt.channel(0);
        rtt.forget("load");
        if !start.is_cleared {
            let stream = self.feed(0, &reading).stream.clone();
            let trouble = Failure::new(ErrorKind::WriteFailed, "an earlier program's RTT block could not be cleared")
                .next("Call again, or read it with capture_rtt.");
            return Ok(Heard {
                trouble: Some(trouble),
                ..stream.take(listen, &reading, stream.since_start(), Matches::default())
            });
        }
        (rtt.address, rtt.vouched_at) = (Some(start.address), Some(rtt.resets));

        let rest = || listen.window.saturating_sub(started.elapsed());
        let mut trouble = None;
        if let Some(strings) = &start.strings {
            trouble = self.wait_for_names(rest).await?;
            if self.is_defmt_channel(0) {
                self.decode_rtt(0, strings);
            }
        }
        let stream = self.feed(0, &reading).stream.clone();
        let (place, mut matched) = (stream.since_start(), Matches::default());
        if trouble.is_none() {
            let listen = Listen { window: rest(), ..listen.clone() };
            (matched, trouble) = self.poll_while(0, &stream, &listen, &reading, place, None).await?;
        }
        looks.extend(self.state().rtt.reset_look.take());
        self.note_losses(0);

        let mut heard = stream.take(listen, &reading, place, matched);
        let silence = Failure::new(ErrorKind::NoConsole, "the program wrote nothing to RTT channel 0")
            .next("Allow more console_seconds, or read another channel with capture_rtt.");
        heard.trouble = trouble.or(heard.text.is_empty().then_some(silence));
        if let Some(doubt) = self.cache_doubt() {
            // It is still shown, and is evidence of nothing.
            (heard.text, heard.trouble) = (String::new(), Some(doubt));
        }
        Ok(heard)
    }

    /// Returns why there was no block in time.
    async fn wait_for_names(&mut self, rest: impl Fn() -> Duration) -> Result<Option<Failure>, Failure> {
        loop {
            match self.read_block().await {
                Ok(block) => return self.read_names(&block).await.map(|()| None),
                Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
                Err(failure) if rest().is_zero() => return Ok(Some(failure)),
                Err(_) => self.errand.pause(IDLE_PAUSE).await?,
            }
        }
    }

    /// Only a cancellation is an error. Within that: whether there were bytes, or why the poll failed.
    pub(super) async fn try_poll(&mut self, index: usize) -> Result<Result<bool, Failure>, Failure> {
        let mut indexes = self.state().rtt.kept();
        indexes.retain(|&kept| kept != index);
        indexes.insert(0, index);
        match self.poll_rtt(&indexes).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
            outcome => Ok(outcome),
        }
    }

    /// What matched, and why the last poll failed.
    async fn poll_while(
        &mut self,
        index: usize,
        stream: &Arc<Stream>,
        listen: &Listen,
        reading: &Reading,
        place: Place,
        earlier: Option<Failure>,
    ) -> Result<(Matches, Option<Failure>), Failure> {
        let errand = self.errand();
        let (matched, trouble) = self.polling(index, stream.wait(&errand, listen, reading, place), earlier).await?;
        let last_chance = Listen { window: LAST_CHANCE, ..listen.clone() };
        let mut matched = matched?;
        if listen.patterns.expect.is_some() && !matched.any() {
            matched = stream.wait(&errand, &last_chance, reading, place).await?;
        }
        Ok((matched, trouble))
    }

    /// Polls until `work` is done, or once more after a mishap on the live channel, for the program's last words.
    /// A poll that has begun is finished, so that no launch is cut short.
    async fn polling(
        &mut self,
        index: usize,
        work: impl Future<Output = Result<Matches, Failure>>,
        mut trouble: Option<Failure>,
    ) -> Result<(Result<Matches, Failure>, Option<Failure>), Failure> {
        let (errand, done) = (self.errand(), CancellationToken::new());
        let idle_pause = if self.is_live() { LIVE_IDLE_PAUSE } else { IDLE_PAUSE };
        let waiting = async {
            let _done = done.clone().drop_guard();
            done.run_until_cancelled(work).await.unwrap_or(Ok(Matches::default()))
        };
        let polls = async {
            while !done.is_cancelled() && !errand.time_left().is_zero() {
                let is_last = self.live_mishap().is_some();
                let outcome = self.try_poll(index).await?;
                if is_last {
                    done.cancel();
                }
                if !matches!(outcome, Ok(true)) {
                    errand.within(if outcome.is_ok() { idle_pause } else { IDLE_PAUSE }, done.cancelled()).await?;
                }
                trouble = outcome.err();
                tokio::task::yield_now().await;
            }
            Ok(trouble)
        };
        let (outcome, trouble) = tokio::join!(biased; waiting, polls);
        trouble.map(|trouble| (outcome, trouble))
    }
}
