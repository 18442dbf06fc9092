//! Bytes from a target in a bounded buffer. A cursor counts every byte since the stream began.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::base::locked;

const CAPACITY: usize = 1 << 20;

#[derive(Debug, Default)]
struct Buffer {
    bytes: VecDeque<u8>,
    /// The cursor of the oldest byte still held.
    start: u64,
    newest: Option<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct Stream {
    buffer: Mutex<Buffer>,
    changed: watch::Sender<()>,
}

impl Stream {
    pub fn push(&self, bytes: &[u8]) {
        let mut buffer = locked(&self.buffer);
        buffer.bytes.extend(bytes);
        let excess = buffer.bytes.len().saturating_sub(CAPACITY);
        buffer.bytes.drain(..excess);
        buffer.start += excess as u64;
        buffer.newest = Some(Instant::now());
        self.changed.send_replace(());
    }

    pub fn end(&self) -> u64 {
        let buffer = locked(&self.buffer);
        buffer.start + buffer.bytes.len() as u64
    }

    /// The bytes between two cursors, and how many of them have been pushed out of the buffer.
    pub fn slice(&self, from: u64, to: u64) -> (Vec<u8>, u64) {
        let buffer = locked(&self.buffer);
        let index = |cursor: u64| (cursor.saturating_sub(buffer.start) as usize).min(buffer.bytes.len());
        let lost = buffer.start.min(to).saturating_sub(from);
        (buffer.bytes.range(index(from.min(to))..index(to)).copied().collect(), lost)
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
