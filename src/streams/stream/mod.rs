//! Bytes from a target in a bounded buffer. A cursor counts every byte since the stream began.
//!
//! A wire calls [`Stream::push`] and [`Stream::mark`]. A reader calls [`Stream::hear`], which removes nothing.

mod echo;
mod hear;
mod log;
mod mirror;
mod patterns;
#[cfg(test)]
mod specimens;
mod timed;
mod view;

pub use hear::Place;
pub use hear::{Heard, Listen, Reading};
pub use log::LogState;
pub use mirror::{Mirror, Piece};
pub use patterns::{Matches, Patterns};
pub use view::{Filter, Form, LEVELS, View};
pub use view::{decode, whole_length};

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::dialogue::Earlier;
use crate::base::{Failure, locked};
use echo::Echoes;
use log::Log;

const CAPACITY: usize = 1 << 20;
/// Bytes that come this close together share one arrival time.
const TIME_STEP: Duration = Duration::from_millis(5);
const ARRIVALS_KEPT: usize = 1 << 16;
/// One that is forgotten gets text again, and loses none.
const CLIENTS_KEPT: usize = 64;
const MARKS_KEPT: usize = 1000;
/// How far a process that shares the stream may fall behind.
const EVENTS_KEPT: usize = 4096;

/// What happens to a stream, as another process needs it to keep a copy.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Event {
    Received(Vec<u8>),
    Typed(Vec<u8>),
    Mark(String),
    Start(String),
}

/// The process that an event came from, if it was not this one. It is not told of that event again.
pub type Sender = Option<u32>;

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
    /// For each client, most recent first: everything before this cursor has been given to it without a cursor.
    delivered: VecDeque<(String, u64)>,
    /// Where the latest replies to commands lie.
    replies: VecDeque<Range<u64>>,
    earlier: Earlier,
    echoes: Echoes,
}

impl Buffer {
    fn end(&self) -> u64 {
        self.oldest + self.bytes.len() as u64
    }

    fn delivered_to(&self, client: &str) -> u64 {
        self.delivered.iter().find(|(known, _)| known == client).map_or(0, |&(_, cursor)| cursor)
    }

    fn deliver(&mut self, client: &str, up_to: u64) {
        let up_to = up_to.max(self.delivered_to(client));
        self.delivered.retain(|(known, _)| known != client);
        self.delivered.push_front((client.to_owned(), up_to));
        self.delivered.truncate(CLIENTS_KEPT);
    }
}

#[derive(Debug)]
pub struct Stream {
    began: Instant,
    /// Locked before `buffer`, so that the file has the bytes in order and a slow disk holds up no reader.
    log: Mutex<Option<Log>>,
    buffer: Mutex<Buffer>,
    changed: watch::Sender<()>,
    /// Made when the stream is first shared.
    events: OnceLock<broadcast::Sender<(Sender, Event)>>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            began: Instant::now(),
            log: Mutex::default(),
            buffer: Mutex::default(),
            changed: Default::default(),
            events: OnceLock::new(),
        }
    }
}

impl Stream {
    pub fn push(&self, bytes: &[u8]) {
        self.apply(None, Event::Received(bytes.to_vec()));
    }

    /// To be called before `bytes` are sent, so that their echo is known when it comes.
    pub fn note_typed(&self, bytes: &[u8]) {
        self.apply(None, Event::Typed(bytes.to_vec()));
    }

    pub fn apply(&self, sender: Sender, event: Event) {
        match &event {
            Event::Received(bytes) => self.add_bytes(bytes),
            Event::Typed(bytes) => locked(&self.buffer).echoes.note_typed(bytes),
            Event::Mark(what) => self.add_mark(what, false),
            Event::Start(what) => self.add_mark(what, true),
        }
        if let Some(events) = self.events.get() {
            let _ = events.send((sender, event));
        }
    }

    /// Every event from now on.
    pub fn events(&self) -> broadcast::Receiver<(Sender, Event)> {
        self.events.get_or_init(|| broadcast::Sender::new(EVENTS_KEPT)).subscribe()
    }

    fn add_bytes(&self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let mut log = locked(&self.log);
        let mut buffer = locked(&self.buffer);
        let (end, now) = (buffer.end(), self.began.elapsed());
        if buffer.arrivals.back().is_none_or(|&(_, last)| now - last >= TIME_STEP) {
            buffer.arrivals.push_back((end, now));
        }
        buffer.bytes.extend(bytes);
        buffer.echoes.note_received(end, bytes);
        let excess = buffer.bytes.len().saturating_sub(CAPACITY);
        buffer.bytes.drain(..excess);
        buffer.oldest += excess as u64;
        while buffer.arrivals.len() > ARRIVALS_KEPT
            || buffer.arrivals.get(1).is_some_and(|next| next.0 <= buffer.oldest)
        {
            buffer.arrivals.pop_front();
        }
        buffer.newest = Some(Instant::now());
        drop(buffer);
        log.iter_mut().for_each(|log| self.write_up(log));
        self.changed.send_replace(());
    }

    /// Brings the file up to date, but for what may be the beginning of an echo.
    fn write_up(&self, log: &mut Log) {
        let end = {
            let buffer = locked(&self.buffer);
            buffer.end() - buffer.echoes.undecided()
        };
        let (bytes, lost) = self.slice(log.written, end);
        if lost > 0 {
            log.note(&format!("{lost} bytes lost"));
        }
        let shown = locked(&self.buffer).echoes.hide(log.written + lost, &bytes);
        log.append(&shown);
        log.written = log.written.max(end);
    }

    /// The last `length` bytes, as a file may have them.
    pub fn tail_without_echoes(&self, length: u64) -> Vec<u8> {
        let end = self.settle_echo();
        let (bytes, _) = self.slice(end.saturating_sub(length), end);
        locked(&self.buffer).echoes.hide(end - bytes.len() as u64, &bytes)
    }

    /// Returns the end of the stream.
    fn settle_echo(&self) -> u64 {
        let mut buffer = locked(&self.buffer);
        let end = buffer.end();
        buffer.echoes.settle(end);
        end
    }

    /// Records an event, such as a gap, after the newest byte.
    pub fn mark(&self, what: &str) {
        self.apply(None, Event::Mark(what.into()));
    }

    /// Records a reset or a load: what has come so far is old, and a reader with no cursor has it set aside.
    pub fn mark_start(&self, what: &str) {
        self.apply(None, Event::Start(what.into()));
    }

    /// A start that the processes which share the port are not told of.
    pub fn mark_start_here(&self, what: &str) {
        self.add_mark(what, true);
    }

    fn add_mark(&self, what: &str, is_start: bool) {
        let mut log = locked(&self.log);
        self.settle_echo();
        log.iter_mut().for_each(|log| self.write_up(log));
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
    pub fn slice(&self, from: u64, to: u64) -> (Vec<u8>, u64) {
        let buffer = locked(&self.buffer);
        let index = |cursor: u64| cursor.saturating_sub(buffer.oldest).min(buffer.bytes.len() as u64) as usize;
        let lost = buffer.oldest.min(to).saturating_sub(from);
        (buffer.bytes.range(index(from.min(to))..index(to)).copied().collect(), lost)
    }

    pub fn note_reply(&self, from: u64, to: u64) {
        let replies = &mut locked(&self.buffer).replies;
        replies.push_front(from..to);
        replies.truncate(MARKS_KEPT);
    }

    /// The record of the sends since the last start.
    pub fn with_earlier<T>(&self, work: impl FnOnce(&mut Earlier) -> T) -> T {
        work(&mut locked(&self.buffer).earlier)
    }

    /// Of the `length` bytes before `cursor`, those that were in no reply.
    pub fn unasked_before(&self, cursor: u64, length: u64) -> Vec<u8> {
        let from = cursor.saturating_sub(length);
        let (bytes, lost) = self.slice(from, cursor);
        let buffer = locked(&self.buffer);
        let replies: Vec<_> = buffer.replies.iter().take_while(|reply| reply.end > from).collect();
        let is_unasked = |(at, _): &(u64, u8)| !replies.iter().any(|reply| reply.contains(at));
        (from + lost..).zip(bytes).filter(is_unasked).map(|(_, byte)| byte).collect()
    }

    /// The first mark made since `time` that has bytes before `cursor` after it.
    pub fn first_mark_since(&self, time: Instant, cursor: u64) -> Option<String> {
        let is_within = |mark: &&Mark| self.began + mark.at > time && mark.cursor < cursor;
        locked(&self.buffer).marks.iter().find(is_within).map(|mark| mark.what.clone())
    }

    /// When the byte at `cursor` came, since the stream began.
    fn arrival(&self, cursor: u64) -> Option<Duration> {
        let buffer = locked(&self.buffer);
        let after = buffer.arrivals.partition_point(|&(first, _)| first <= cursor);
        Some(buffer.arrivals.get(after.checked_sub(1)?)?.1)
    }

    pub fn newest_age(&self) -> Option<Duration> {
        locked(&self.buffer).newest.map(|newest| newest.elapsed())
    }

    /// Waits until there are bytes past `cursor`.
    pub async fn grown_past(&self, cursor: u64) {
        let mut changes = self.changed.subscribe();
        while self.end() <= cursor {
            let _ = changes.changed().await;
        }
    }

    /// Writes the stream from `from` on to a log file as well, in place of any earlier one.
    fn save_to(&self, path: &Path, from: u64) -> Result<(), Failure> {
        let mut slot = locked(&self.log);
        if slot.as_ref().is_some_and(|log| log.state.path == path && log.state.error.is_none()) {
            return Ok(());
        }
        let mut log = Log::open(path, from)?;
        self.write_up(&mut log);
        *slot = Some(log);
        Ok(())
    }

    pub fn is_saving(&self) -> bool {
        locked(&self.log).as_ref().is_some_and(|log| log.state.error.is_none())
    }

    pub fn stop_saving(&self) {
        if let Some(mut log) = locked(&self.log).take() {
            self.settle_echo();
            self.write_up(&mut log);
        }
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
