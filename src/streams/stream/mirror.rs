//! Copying a stream's text and marks for a person to read. No reader's place moves.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Mark, Stream, decode, whole_length};
use crate::base::locked;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Text(String),
    Mark(String),
}

pub struct Mirror {
    stream: Arc<Stream>,
    cursor: u64,
    /// When the last mark that was copied or passed over was made.
    last_mark: Option<Duration>,
}

impl Mirror {
    pub fn of(stream: Arc<Stream>) -> Self {
        Self { stream, cursor: 0, last_mark: None }
    }

    /// What has come since the last time, and not before the cursor `first`.
    pub fn news(&mut self, first: u64) -> Vec<Piece> {
        self.cursor = self.cursor.max(first);
        let (end, marks) = {
            let buffer = locked(&self.stream.buffer);
            let new = buffer.marks.iter().rev().take_while(|mark| Some(mark.at) > self.last_mark);
            (buffer.end(), new.cloned().collect::<Vec<Mark>>())
        };
        let mut pieces = Vec::new();
        for mark in marks.into_iter().rev() {
            self.last_mark = Some(mark.at);
            if mark.cursor >= self.cursor {
                self.copy_text(mark.cursor, <[u8]>::len, &mut pieces);
                pieces.push(Piece::Mark(mark.what));
            }
        }
        self.copy_text(end, whole_length, &mut pieces);
        pieces
    }

    fn copy_text(&mut self, end: u64, usable: fn(&[u8]) -> usize, pieces: &mut Vec<Piece>) {
        let (bytes, lost) = self.stream.slice(self.cursor, end);
        let bytes = &bytes[..usable(&bytes)];
        pieces.extend((lost > 0).then(|| Piece::Mark(format!("{lost} bytes lost"))));
        pieces.extend((!bytes.is_empty()).then(|| Piece::Text(decode(bytes))));
        self.cursor += lost + bytes.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_character_and_mark_is_copied_once_and_in_order() {
        let mut mirror = Mirror::of(Arc::default());
        let (text, mark) = (|text: &str| Piece::Text(text.into()), |what: &str| Piece::Mark(what.into()));
        mirror.stream.push(b"old");
        mirror.stream.mark_start("reset");
        mirror.stream.push(&"5 €".as_bytes()[..3]);
        assert_eq!(mirror.news(0), [text("old"), mark("reset"), text("5 ")]);
        assert_eq!(mirror.news(0), []);
        mirror.stream.push(&"€".as_bytes()[1..]);
        assert_eq!(mirror.news(0), [text("€")]);
        mirror.stream.push(&vec![b'x'; super::super::CAPACITY + 7]);
        assert_eq!(mirror.news(0)[0], mark("7 bytes lost"));
    }
}
