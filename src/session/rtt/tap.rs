//! All that a program writes to up channel 0, from its start under a debugger.
//!
//! Firmware drops text while its buffer is full, and tests print faster than any probe reads. So the first write is
//! watched for, and the channel is then made to wait for room until the run ends.

use std::sync::Arc;

use super::listen::{cache_doubt, feed, note_losses, try_poll};
use super::{RttStart, find, poll};
use crate::base::{ErrorKind, Failure, Span};
use crate::engine::Point;
use crate::program::image::Image;
use crate::program::rtt::{HEADER_LEN, Way};
use crate::session::Board;
use crate::session::debugger::Debugger;
use crate::streams::{Reading, Stream};

/// Start-up code clears, copies and sets up the write offset, perhaps a byte at a time.
const MOST_WATCH_STOPS: u32 = 24;
const WRITE_OFFSET: u32 = HEADER_LEN + 12;

pub struct Tap {
    start: RttStart,
    watch_stops_left: u32,
    /// Once the block has been seen, with the cursor in it.
    place: Option<(Arc<Stream>, u64)>,
    /// Why the latest poll failed.
    pub trouble: Option<Failure>,
}

impl Tap {
    /// The core is halted before the first instruction of `image`.
    pub async fn begin(debugger: &mut Debugger, start: RttStart, image: &Image) -> Result<Self, Failure> {
        // A block that is part of the image has just been loaded.
        if image.bytes.word(start.address).is_none() {
            debugger.fill(start.address, &[0; 4]).await?;
        }
        let watch_stops_left = if debugger.comparators().await?.watches > 0 { MOST_WATCH_STOPS } else { 0 };
        let (now, rtt) = (debugger.board.ledger().now(), &mut debugger.board.probe.state_mut().rtt);
        rtt.channel(0);
        rtt.forget("load");
        (rtt.address, rtt.vouched_at) = (Some(start.address), Some(now));
        Ok(Self { start, watch_stops_left, place: None, trouble: None })
    }

    /// To be set whenever the core is let go.
    pub fn watch(&self) -> Option<Point> {
        (self.watch_stops_left > 0).then_some(Point::Watch(Span::word(self.start.address + WRITE_OFFSET)))
    }

    /// The watch has stopped the core.
    pub async fn at_watch(&mut self, debugger: &mut Debugger) -> Result<(), Failure> {
        self.watch_stops_left = self.watch_stops_left.saturating_sub(1);
        let ring = match poll::read_block(&mut debugger.board).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            block => block.ok().and_then(|block| block.ring(Way::Up, 0).ok()),
        };
        if let Some((address, bits, wanted)) = ring.filter(|ring| ring.pending() > 0).map(|ring| ring.waiting_mode()) {
            self.watch_stops_left = 0;
            debugger.borrow(address, bits, wanted).await?;
        }
        Ok(())
    }

    /// What has come since the last time, and how many bytes before it were lost.
    pub async fn take(&mut self, board: &mut Board) -> Result<(Vec<u8>, u64), Failure> {
        if self.watch_stops_left > 0 {
            return Ok(Default::default());
        }
        if self.place.is_none() {
            self.trouble = match self.open(board).await {
                Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
                outcome => outcome.err(),
            };
        }
        let Some((stream, cursor)) = &mut self.place else { return Ok(Default::default()) };
        self.trouble = try_poll(board, 0).await?.err().or_else(|| cache_doubt(board));
        let end = stream.end();
        Ok(stream.slice(std::mem::replace(cursor, end), end))
    }

    async fn open(&mut self, board: &mut Board) -> Result<(), Failure> {
        let block = poll::read_block(board).await?;
        find::read_names(board, &block).await?;
        if let Some(strings) = self.start.strings.as_ref().filter(|_| find::is_defmt_channel(board, 0)) {
            super::decode(board, 0, strings);
        }
        let stream = feed(board, 0, &Reading::by(&board.call())).stream.clone();
        self.place = Some((stream.clone(), stream.end()));
        Ok(())
    }

    /// Returns how many defmt frames could not be decoded.
    pub fn end(self, board: &mut Board) -> u64 {
        note_losses(board, 0);
        let log = &mut board.probe.session.log().rtt;
        // Nothing was lost by that.
        log.times_full *= u32::from(!log.waits_when_full);
        log.frames_lost
    }
}
