//! Finding the echo of what was typed, which may be a password, so that files get only its length.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::memmem;

/// Fewer bytes in a row are in any text by chance.
const SHORTEST: usize = 4;
/// How long after the last byte was typed its echo may still begin.
const PATIENCE: Duration = Duration::from_secs(10);
const AWAITED_LIMIT: usize = 4096;
const FOUND_KEPT: usize = 1 << 16;

/// A shell may wrap an echo, colour it or log into it, so it is looked for piece by piece.
#[derive(Debug, Default)]
pub(super) struct Echoes {
    /// What was typed and has not come back.
    awaited: Vec<u8>,
    typed_at: Option<Instant>,
    /// The newest bytes, while they are somewhere in `awaited`.
    run: Vec<u8>,
    found: VecDeque<Range<u64>>,
}

impl Echoes {
    pub fn note_typed(&mut self, bytes: &[u8]) {
        self.forget_if_late();
        self.awaited.extend(bytes);
        self.awaited.drain(..self.awaited.len().saturating_sub(AWAITED_LIMIT));
        self.typed_at = Some(Instant::now());
    }

    /// `first` is the cursor of the first of `bytes`.
    pub fn note_received(&mut self, first: u64, bytes: &[u8]) {
        self.forget_if_late();
        for (cursor, &byte) in (first..).zip(bytes) {
            if self.awaited.is_empty() {
                return;
            }
            if matches!(byte, b'\r' | b'\n') {
                self.settle(cursor);
                continue;
            }
            self.run.push(byte);
            if self.run.len() > SHORTEST && memmem::find(&self.awaited, &self.run).is_none() {
                self.run.pop();
                self.settle(cursor);
                self.run.push(byte);
            }
            while !self.run.is_empty() && memmem::find(&self.awaited, &self.run).is_none() {
                self.run.remove(0);
            }
        }
    }

    /// How many of the newest bytes may yet turn out to be part of an echo.
    pub fn undecided(&self) -> u64 {
        self.run.len() as u64
    }

    /// Decides on them, as if nothing followed the cursor `end`.
    pub fn settle(&mut self, end: u64) {
        let run = std::mem::take(&mut self.run);
        if run.len() < SHORTEST {
            return;
        }
        // A reply may have the same words, and stays whole.
        if let Some(at) = memmem::find(&self.awaited, &run) {
            self.awaited.splice(at..at + run.len(), [b'\n']);
        }
        if self.found.len() == FOUND_KEPT {
            self.found.pop_front();
        }
        self.found.push_back(end - run.len() as u64..end);
    }

    /// `bytes`, which begin at the cursor `first`, with a note in place of each echo.
    pub fn hide(&self, first: u64, bytes: &[u8]) -> Vec<u8> {
        let index = |cursor: u64| cursor.saturating_sub(first).min(bytes.len() as u64) as usize;
        let later = self.found.range(self.found.partition_point(|echo| echo.end <= first)..);
        let (mut shown, mut done) = (Vec::new(), 0);
        for echo in later.map(|echo| index(echo.start)..index(echo.end)).filter(|echo| !echo.is_empty()) {
            shown.extend(&bytes[done..echo.start]);
            shown.extend(crate::base::typed_note(echo.len()).bytes());
            done = echo.end;
        }
        shown.extend(&bytes[done..]);
        shown
    }

    fn forget_if_late(&mut self) {
        if self.run.is_empty() && self.typed_at.is_some_and(|at| at.elapsed() > PATIENCE) {
            self.awaited.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_in_pieces_is_hidden_and_the_same_word_in_the_reply_is_not() {
        let mut echoes = Echoes::default();
        echoes.note_typed(b"join hunter2-secret\r");
        let text = b"> jjoin hunt\r\ntick\r\ner2-secret\r\njoin failed\r\n";
        (0..).zip(text).for_each(|(cursor, &byte)| echoes.note_received(cursor, &[byte]));
        assert_eq!(echoes.hide(0, text), b"> j[9 typed bytes]\r\ntick\r\n[10 typed bytes]\r\njoin failed\r\n");
    }
}
