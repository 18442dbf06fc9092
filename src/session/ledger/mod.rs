//! One record for each board: what we did to it, every sign that it gave, and when we were blind.
//!
//! Events are only ever appended. Between two calls the record is boiled down to the latest event of each kind,
//! which answers every question of the form "since then?" as the whole would.

mod change;
mod continuity;
mod event;
mod file;
mod signs;
#[cfg(test)]
mod tests;
mod views;

pub use change::{Change, Done};
pub use continuity::{Break, Continuity};
pub use event::{Event, Gap, Sign};
pub use signs::{Causes, Readings};
pub use views::{Effects, LastSeen, LostStop, Seen};

use serde::{Deserialize, Serialize};

/// A point between two events.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(u64);

/// When something was observed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub from: Moment,
    pub to: Moment,
}

impl Window {
    /// From the start of the earlier to the end of the later.
    pub fn around(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let both = first.zip(second).map(|(a, b)| Self { from: a.from.min(b.from), to: a.to.max(b.to) });
        both.or(first).or(second)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// The moment just before it.
    at: Moment,
    event: Event,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    now: Moment,
    /// When the call that has the probe began its turn.
    turn_began: Moment,
    /// The file as we last left it.
    saved: Vec<u8>,
}

impl Ledger {
    /// The record of a dump, in which nothing happens.
    pub const EMPTY: Self = Self { entries: Vec::new(), now: Moment(0), turn_began: Moment(0), saved: Vec::new() };

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn turn_began(&self) -> Moment {
        self.turn_began
    }

    /// Whether the program ran on unbroken during `window`.
    pub fn continuity(&self, window: Window) -> Continuity {
        continuity::of(self.during(window))
    }

    pub fn since(&self, from: Moment) -> Continuity {
        self.continuity(Window { from, to: self.now })
    }

    pub(in crate::session) fn record(&mut self, event: Event) {
        self.entries.push(Entry { at: self.now, event });
        self.now.0 += 1;
    }

    /// Another program may have had the board since the last turn.
    pub(in crate::session) fn begin_turn(&mut self) {
        self.summarise();
        self.record(Event::Doubt(Gap::BetweenCalls));
        self.turn_began = self.now;
    }

    fn summarise(&mut self) {
        /// Each client that is told of a stop adds an entry.
        const MOST_STOPS: usize = 16;
        let mut kept: Vec<Entry> = Vec::new();
        for entry in self.entries.drain(..).rev().filter(|entry| entry.event.outlasts_its_call()) {
            if !kept.iter().any(|later| later.event.supersedes(&entry.event)) {
                kept.push(entry);
            }
        }
        let mut stops = 0;
        kept.retain(|entry| match entry.event {
            Event::StopHeld(_) => {
                stops += 1;
                stops <= MOST_STOPS
            }
            Event::StopOver(_) => false,
            _ => true,
        });
        self.entries.extend(kept.into_iter().rev());
    }

    fn entries_from(&self, from: Moment) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.at < from)..]
    }

    fn during(&self, window: Window) -> impl Iterator<Item = &Event> {
        self.entries_from(window.from).iter().take_while(move |entry| entry.at < window.to).map(|entry| &entry.event)
    }

    fn after(&self, from: Moment) -> impl Iterator<Item = &Event> {
        self.during(Window { from, to: self.now })
    }

    /// The latest event that passes `test`.
    fn latest(&self, test: impl Fn(&Event) -> bool) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| test(&entry.event))
    }
}
