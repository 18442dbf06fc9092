//! The part of a target's memory that has been read, and what was missed in it.

use std::sync::Mutex;

use crate::base::{Span, locked, word_of};
use crate::program::image::Run;

#[derive(Debug, Default)]
pub struct Memory {
    runs: Vec<Run>,
    refused: Vec<Span>,
    wanted: Mutex<Vec<Span>>,
}

impl Memory {
    /// Where two readings overlap, the earlier counts.
    pub fn add(&mut self, address: u32, bytes: &[u8]) {
        self.runs.push(Run { address, bytes: bytes.to_vec() });
    }

    /// Nothing within `span` will be asked for again.
    pub fn refuse(&mut self, span: Span) {
        self.refused.push(span);
    }

    /// The whole words that were missed since the last call. A damaged stack can lead anywhere.
    pub fn take_wanted(&mut self) -> Vec<Span> {
        Span::merge(std::mem::take(&mut *locked(&self.wanted)), 0)
    }

    pub fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        let bytes = self.held(span);
        if bytes.is_none() && span.end() <= 1 << 32 && !self.refused.iter().any(|refused| refused.overlaps(span)) {
            locked(&self.wanted).push(span.aligned(4));
        }
        bytes
    }

    pub fn has(&self, span: Span) -> bool {
        self.held(span).is_some()
    }

    fn held(&self, span: Span) -> Option<Vec<u8>> {
        let byte = |address| self.runs.iter().find_map(|run| run.slice(Span::new(address, 1))?.first().copied());
        (0..span.len).map(|offset| byte(span.start.checked_add(offset)?)).collect()
    }

    pub fn word(&self, address: u32) -> Option<u32> {
        self.bytes(Span::word(address)).map(|bytes| word_of(&bytes))
    }
}
