//! Bytes from a target in a bounded buffer. A cursor counts every byte since the stream began.
//!
//! A wire calls [`Stream::push`] and [`Stream::mark`]. A reader calls [`Stream::hear`], which removes nothing.

mod hear;
mod log;
mod patterns;
mod view;

pub(super) use hear::Place;
pub use hear::{Heard, Listen, Page, Reading};
pub use patterns::{Matches, Patterns};
pub use view::{Filter, Form, LEVELS, View};
pub(super) use view::{decode, whole_length};

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::dialogue::Earlier;
use crate::base::{Failure, locked};
use log::Log;

const CAPACITY: usize = 1 << 20;
/// Bytes that come this close together share one arrival time.
const TIME_STEP: Duration = Duration::from_millis(5);
const ARRIVALS_KEPT: usize = 1 << 16;
const MARKS_KEPT: usize = 1000;

/// Something that happened between two bytes.
#[derive(Debug, Clone)]
pub struct Mark {
    pub cursor: u64,
    pub what: String,
    /// Since the stream began.
    pub at: Duration,
    is_start: bool,
}

#[derive(Debug, Default)]
struct Buffer {
    bytes: VecDeque<u8>,
    /// The cursor of the oldest byte still held.
    oldest: u64,
    /// When the bytes from each cursor on came, since the stream began.
    arrivals: VecDeque<(u64, Duration)>,
    newest: Option<Instant>,
    marks: VecDeque<Mark>,
    /// Everything before this cursor is older than the last start.
    start: u64,
    /// Everything before this cursor has been given to a reader that had no cursor.
    delivered: u64,
    /// Where the latest replies to commands lie.
    replies: VecDeque<Range<u64>>,
    earlier: Earlier,
}

impl Buffer {
    fn end(&self) -> u64 {
        self.oldest + self.bytes.len() as u64
    }
}

#[derive(Debug)]
pub struct Stream {
    began: Instant,
    /// Locked before `buffer`, so that the file has the bytes in order and a slow disk holds up no reader.
    log: Mutex<Option<Log>>,
    buffer: Mutex<Buffer>,
    changed: watch::Sender<()>,
}

impl Default for Stream {
    fn default() -> Self {
        Self { began: Instant::now(), log: Mutex::default(), buffer: Mutex::default(), changed: Default::default() }
    }
}

impl Stream {
    pub(super) fn push(&self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let mut log = locked(&self.log);
        log.iter_mut().for_each(|log| log.append(bytes));
        let mut buffer = locked(&self.buffer);
        let (end, now) = (buffer.end(), self.began.elapsed());
        if buffer.arrivals.back().is_none_or(|&(_, last)| now - last >= TIME_STEP) {
            buffer.arrivals.push_back((end, now));
        }
        buffer.bytes.extend(bytes);
        let excess = buffer.bytes.len().saturating_sub(CAPACITY);
        buffer.bytes.drain(..excess);
        buffer.oldest += excess as u64;
        while buffer.arrivals.len() > ARRIVALS_KEPT
            || buffer.arrivals.get(1).is_some_and(|next| next.0 <= buffer.oldest)
        {
            buffer.arrivals.pop_front();
        }
        buffer.newest = Some(Instant::now());
        self.changed.send_replace(());
    }

    /// Records an event, such as a gap, after the newest byte.
    pub(super) fn mark(&self, what: &str) {
        self.add_mark(what, false);
    }

    /// Records a reset or a load: what has come so far is old, and a reader with no cursor has it set aside.
    pub(super) fn mark_start(&self, what: &str) {
        self.add_mark(what, true);
    }

    fn add_mark(&self, what: &str, is_start: bool) {
        let mut log = locked(&self.log);
        let mut buffer = locked(&self.buffer);
        let cursor = buffer.end();
        if is_start {
            buffer.start = cursor;
            buffer.earlier = Earlier::default();
        }
        let repeated = buffer.marks.pop_back_if(|last| last.cursor == cursor && last.what == what).is_some();
        if buffer.marks.len() == MARKS_KEPT {
            buffer.marks.pop_front();
        }
        buffer.marks.push_back(Mark { cursor, what: what.to_owned(), at: self.began.elapsed(), is_start });
        drop(buffer);
        log.iter_mut().filter(|_| !repeated).for_each(|log| log.note(what));
    }

    pub fn end(&self) -> u64 {
        locked(&self.buffer).end()
    }

    /// The bytes between two cursors, and how many of them have been pushed out of the buffer.
    pub(super) fn slice(&self, from: u64, to: u64) -> (Vec<u8>, u64) {
        let buffer = locked(&self.buffer);
        let index = |cursor: u64| cursor.saturating_sub(buffer.oldest).min(buffer.bytes.len() as u64) as usize;
        let lost = buffer.oldest.min(to).saturating_sub(from);
        (buffer.bytes.range(index(from.min(to))..index(to)).copied().collect(), lost)
    }

    pub(super) fn note_reply(&self, from: u64, to: u64) {
        let replies = &mut locked(&self.buffer).replies;
        replies.push_front(from..to);
        replies.truncate(MARKS_KEPT);
    }

    /// The record of the sends since the last start.
    pub(super) fn with_earlier<T>(&self, work: impl FnOnce(&mut Earlier) -> T) -> T {
        work(&mut locked(&self.buffer).earlier)
    }

    /// Of the `length` bytes before `cursor`, those that were in no reply.
    pub(super) fn unasked_before(&self, cursor: u64, length: u64) -> Vec<u8> {
        let from = cursor.saturating_sub(length);
        let (bytes, lost) = self.slice(from, cursor);
        let buffer = locked(&self.buffer);
        let replies: Vec<_> = buffer.replies.iter().take_while(|reply| reply.end > from).collect();
        let is_unasked = |(at, _): &(u64, u8)| !replies.iter().any(|reply| reply.contains(at));
        (from + lost..).zip(bytes).filter(is_unasked).map(|(_, byte)| byte).collect()
    }

    /// The first mark made since `time` that has bytes before `cursor` after it.
    pub(super) fn first_mark_since(&self, time: Instant, cursor: u64) -> Option<String> {
        let is_within = |mark: &&Mark| self.began + mark.at > time && mark.cursor < cursor;
        locked(&self.buffer).marks.iter().find(is_within).map(|mark| mark.what.clone())
    }

    /// When the byte at `cursor` came, since the stream began.
    fn arrival(&self, cursor: u64) -> Option<Duration> {
        let buffer = locked(&self.buffer);
        let after = buffer.arrivals.partition_point(|&(first, _)| first <= cursor);
        Some(buffer.arrivals.get(after.checked_sub(1)?)?.1)
    }

    pub(super) fn newest_age(&self) -> Option<Duration> {
        locked(&self.buffer).newest.map(|newest| newest.elapsed())
    }

    /// Waits until there are bytes past `cursor`.
    pub(super) async fn grown_past(&self, cursor: u64) {
        let mut changes = self.changed.subscribe();
        while self.end() <= cursor {
            let _ = changes.changed().await;
        }
    }

    /// Writes the stream from `from` on to a log file as well, in place of any earlier one.
    fn save_to(&self, path: &Path, from: u64) -> Result<(), Failure> {
        let mut slot = locked(&self.log);
        if slot.as_ref().is_some_and(|log| log.path == path && log.error.is_none()) {
            return Ok(());
        }
        let mut log = Log::open(path)?;
        let (bytes, lost) = self.slice(from, u64::MAX);
        if lost > 0 {
            log.note(&format!("{lost} bytes lost"));
        }
        log.append(&bytes);
        *slot = Some(log);
        Ok(())
    }

    pub(super) fn is_saving(&self) -> bool {
        locked(&self.log).as_ref().is_some_and(|log| log.error.is_none())
    }

    pub(super) fn stop_saving(&self) {
        *locked(&self.log) = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_that_fell_behind_is_told_what_it_lost() {
        let stream = Stream::default();
        stream.push(&vec![0; CAPACITY]);
        stream.push(b"new");
        let (bytes, lost) = stream.slice(1, stream.end());
        assert_eq!((bytes.len(), lost), (CAPACITY, 2));
        assert_eq!(stream.slice(CAPACITY as u64, stream.end()), (b"new".to_vec(), 0));
    }
}
