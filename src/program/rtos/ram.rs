//! RAM as it was read over several batches, and what a survey asked of it.

use std::sync::Mutex;

use super::fields::{number, text};
use crate::base::{Span, locked};
use crate::program::image::{Image, Run};

const NAME_LIMIT: u32 = 48;

#[derive(Default)]
pub struct Ram {
    /// The newest batch is last.
    batches: Vec<Vec<Run>>,
    /// Memory that is known to exist. A generous read stops at its end.
    bounds: Vec<Span>,
    asked: Mutex<Asked>,
}

#[derive(Debug, Default)]
pub struct Asked {
    /// The kernel's lists and objects, which have to be read close together.
    pub structures: Vec<Span>,
    pub stacks: Vec<Span>,
    /// What was asked for and not there.
    pub missed: Vec<Span>,
}

impl Ram {
    pub fn new(bounds: Vec<Span>) -> Self {
        Self { bounds, ..Self::default() }
    }

    pub fn add_batch(&mut self, runs: Vec<Run>) {
        self.batches.push(runs);
    }

    pub fn take_asked(&mut self) -> Asked {
        std::mem::take(&mut *locked(&self.asked))
    }

    /// From the newest batch.
    pub(super) fn structure(&self, span: Span) -> Option<&[u8]> {
        locked(&self.asked).structures.push(span);
        self.or_missed(span, self.newest(span))
    }

    /// A variable of the kernel's, from the newest batch.
    pub(super) fn number(&self, span: Span) -> Option<u64> {
        self.structure(span).map(number)
    }

    /// The text at `address`, here or among the image's constants.
    pub(super) fn name_at(&self, address: u32, image: &Image) -> Option<String> {
        let byte = |at| self.at_hand(Span::new(at, 1)).and_then(|byte| byte.first().copied()).or(image.bytes.byte(at));
        let bytes: Vec<u8> = (address..address.saturating_add(NAME_LIMIT)).map_while(byte).collect();
        Some(text(&bytes)).filter(|text| address != 0 && !text.is_empty())
    }

    /// From the newest batch, as much as there is of `span`.
    pub(super) fn stack(&self, span: Span) -> Option<&[u8]> {
        let span = self.clipped(span);
        locked(&self.asked).stacks.push(span);
        self.or_missed(span, self.newest(span))
    }

    /// From any batch, for what changes seldom.
    pub(super) fn settled(&self, span: Span) -> Option<&[u8]> {
        let span = self.clipped(span);
        self.or_missed(span, self.at_hand(span))
    }

    /// From any batch, for what is not worth another.
    pub fn at_hand(&self, span: Span) -> Option<&[u8]> {
        self.batches.iter().rev().flatten().find_map(|run| run.slice(span))
    }

    /// Whether the last two batches both have `span`, and agree on it.
    pub fn is_unchanged(&self, span: Span) -> bool {
        let earlier = self.batches.iter().nth_back(1).and_then(|runs| runs.iter().find_map(|run| run.slice(span)));
        earlier.is_some() && earlier == self.newest(span)
    }

    fn newest(&self, span: Span) -> Option<&[u8]> {
        self.batches.last()?.iter().find_map(|run| run.slice(span))
    }

    fn clipped(&self, span: Span) -> Span {
        let bound = self.bounds.iter().find(|bound| bound.contains(span.start));
        bound.and_then(|bound| bound.intersection(span)).unwrap_or(span)
    }

    fn or_missed<'a>(&self, span: Span, found: Option<&'a [u8]>) -> Option<&'a [u8]> {
        locked(&self.asked).missed.extend(found.is_none().then_some(span));
        found
    }
}
