//! One up channel on our side: its streams, and what makes each byte enter them once.

use std::sync::Arc;

use super::Strings;
use crate::program::rtt::defmt::Decoder;
use crate::program::rtt::{Ring, Terminals};
use crate::session::ledger::{Ledger, Moment};
use crate::streams::{Form, Stream};

#[derive(Default)]
pub(super) struct Feed {
    pub stream: Arc<Stream>,
    /// Up to this cursor, the text may be another program's.
    pub doubted_until: u64,
}

#[derive(Default)]
pub(super) struct Channel {
    raw: Feed,
    /// Channel 0 without the bytes that switch between its terminals.
    joined: Feed,
    terminals: Option<Terminals>,
    /// The lines that defmt frames stand for.
    decoded: Feed,
    pub decoder: Option<(u64, Decoder)>,
    /// It is read between calls.
    pub is_kept: bool,
    /// A caller has said that it is not to be.
    pub is_declined: bool,
    /// How often the buffer was found full, since a result last said so.
    pub found_full: u32,
    /// A reading that a sleeping core may have spoilt, which has to come again.
    pub unconfirmed: Vec<u8>,
    last: Option<Visit>,
    /// The read offset that we last wrote, and the byte before it, which no writer can reach.
    freed: Option<(u32, u8)>,
}

/// What a ring has from its read offset on.
#[derive(Default)]
pub(super) struct Pending {
    pub bytes: Vec<u8>,
    /// The one before them, unless they begin the buffer.
    pub behind: Option<u8>,
}

/// Where the last poll left the ring.
struct Visit {
    at: Moment,
    /// The ring before `taken` was freed.
    ring: Ring,
    /// Bytes that are in the stream, and that the target may not know to be read.
    taken: Vec<u8>,
}

impl Channel {
    pub fn new(index: usize) -> Self {
        Self { terminals: (index == 0).then(Terminals::default), ..Self::default() }
    }

    fn feeds(&mut self) -> [&mut Feed; 3] {
        [&mut self.raw, &mut self.joined, &mut self.decoded]
    }

    /// Hex shows the bytes as they were written, and any other form what a person can read.
    pub fn feed(&mut self, form: Form) -> &mut Feed {
        match (form, &self.decoder, &self.terminals) {
            (Form::Hex, ..) | (_, None, None) => &mut self.raw,
            (_, Some(_), _) => &mut self.decoded,
            (_, None, Some(_)) => &mut self.joined,
        }
    }

    pub fn begin_again(&mut self, why: &str) {
        self.mark_start(why);
        (self.last, self.freed, self.decoder, self.is_kept, self.found_full) = (None, None, None, false, 0);
    }

    pub fn release(&mut self) {
        self.is_kept = false;
        self.feeds().into_iter().for_each(|feed| feed.stream.stop_saving());
    }

    pub fn mark(&mut self, what: &str) {
        self.feeds().into_iter().for_each(|feed| feed.stream.mark(what));
    }

    pub fn mark_start(&mut self, what: &str) {
        self.feeds().into_iter().for_each(|feed| feed.stream.mark_start(what));
        self.decoder.iter_mut().for_each(|(_, decoder)| decoder.restart());
        self.terminals.iter_mut().for_each(|terminals| *terminals = Terminals::default());
    }

    pub fn decode_with(&mut self, (fingerprint, table): &Strings) {
        if self.decoder.as_ref().is_some_and(|(known, _)| known == fingerprint) {
            return;
        }
        if self.decoder.replace((*fingerprint, Decoder::new(table.clone()))).is_some() {
            self.decoded.doubted_until = self.decoded.stream.end();
            self.decoded.stream.mark_start("decoded with another ELF up to here");
        }
    }

    /// Takes in the bytes that it does not have yet. True if some were written since the last poll.
    pub fn accept(&mut self, ring: Ring, pending: Pending, ledger: &Ledger, vouched: Option<Moment>) -> bool {
        let Pending { bytes, behind } = pending;
        let (mut fresh, mut is_known) = (bytes.as_slice(), false);
        if let Some(last) = self.last.take() {
            let freed_to = last.ring.stretch(last.ring.read, last.taken.len() as u32).1;
            let was_reset = ledger.has_restarted_since(last.at);
            // A program that starts again prints the same bytes at offset 0.
            let is_unfreed =
                ring.read == last.ring.read && bytes.starts_with(&last.taken) && !(was_reset && ring.read == 0);
            let goes_on = ring.span() == last.ring.span() && (is_unfreed || ring.read == freed_to);
            if goes_on && is_unfreed {
                fresh = &bytes[last.taken.len()..];
            }
            is_known = if goes_on { !was_reset } else { ring.read == 0 && freed_to != 0 };
            match (was_reset, goes_on) {
                (false, true) => {}
                (false, false) if ring.read != 0 => self.mark("another reader has taken bytes here"),
                _ => self.mark_start("reset"),
            }
            is_known |= !was_reset && !goes_on && ring.read != 0;
        }
        // Our offset has landed in a program that had just started again, and points at bytes that it never wrote.
        let is_astray = self.freed.zip(behind).is_some_and(|((read, was), is)| read == ring.read && was != is);
        is_known &= !is_astray;
        let is_vouched = !is_astray && ledger.is_of_this_run(vouched);
        self.raw.stream.push(fresh);
        if let Some(terminals) = &mut self.terminals {
            self.joined.stream.push(&terminals.push(fresh));
        }
        if let Some((_, decoder)) = &mut self.decoder {
            self.decoded.stream.push(decoder.push(fresh).as_bytes());
        }
        if !fresh.is_empty() && !is_known && !is_vouched {
            for feed in self.feeds() {
                feed.doubted_until = feed.stream.end();
                feed.stream.mark_start("found in the buffer up to here, of unknown age");
            }
        }
        if !fresh.is_empty() && ring.is_full() {
            self.found_full = self.found_full.saturating_add(1);
            if !ring.waits_when_full() {
                self.mark("the target's buffer was full");
            }
        }
        let is_alive = is_known && !fresh.is_empty();
        self.last = Some(Visit { at: ledger.now(), ring, taken: bytes });
        is_alive
    }

    /// The target was seen to have `read` as its read offset.
    pub fn freed(&mut self, read: u32) {
        if let Some(last) = &mut self.last {
            self.freed = last.taken.last().map(|&byte| (read, byte));
            (last.ring.read, last.taken) = (read, Vec::new());
        }
    }
}
