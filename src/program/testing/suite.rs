//! One framework's events on one channel, held against its summaries.

use std::fmt;
use std::ops::Add;

use super::{Case, Event, Framework, Outcome, Summary};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Counts {
    pub fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed => &mut self.failed,
            Outcome::Skipped => &mut self.skipped,
        } += 1;
    }

    pub fn total(self) -> u64 {
        self.passed + self.failed + self.skipped
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            passed: self.passed + other.passed,
            failed: self.failed + other.failed,
            skipped: self.skipped + other.skipped,
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} passed, {} failed and {} skipped", self.passed, self.failed, self.skipped)
    }
}

/// What the output of a run adds up to.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The first that was seen, or else the one that is linked in.
    pub framework: Option<Framework>,
    pub counts: Counts,
    /// Tests that were announced, and have not ended.
    pub not_run: u64,
    /// A summary has come, and no test since.
    pub has_ended: bool,
    /// A summary calls the run a failure.
    pub is_called_bad: bool,
    /// The counts of a summary, and those that were seen before it, where they differ.
    pub disagreement: Option<(Counts, Counts)>,
    /// The tests began again without being asked to.
    pub has_restarted: bool,
    /// The first test has ended more than once, which a program may well mean.
    pub repeats_first_test: bool,
    pub first_failure: Option<Case>,
    /// The test whose start was printed, and not its end.
    pub running: Option<String>,
    /// The latest test that ended with a name.
    pub last_named: Option<String>,
}

/// A program may run several groups of tests, each with a summary of its own.
#[derive(Default)]
pub(super) struct Suite {
    /// Its counts are those of the groups that have ended.
    closed: Tally,
    group: Counts,
    announced: Option<u64>,
    first_name: Option<String>,
    is_group_named: bool,
    pub has_begun: bool,
    has_summary: bool,
    is_repeated_on_purpose: bool,
    /// More than marks has come, and those alone could be any program's text.
    pub is_certain: bool,
}

impl Suite {
    pub fn take_in(&mut self, event: &Event) {
        // What the program prints after a second start must not change what the first showed.
        if self.closed.has_restarted {
            return;
        }
        match event {
            Event::Round => self.is_repeated_on_purpose = true,
            Event::Began(announced) => {
                let is_next_round = self.is_repeated_on_purpose && self.has_summary && self.group.total() == 0;
                self.closed.has_restarted = self.has_begun && !is_next_round;
                if !self.closed.has_restarted {
                    (self.has_begun, self.is_certain, self.closed.has_ended) = (true, true, false);
                    self.announced = *announced;
                }
            }
            Event::Started(name) if self.note_name(name) => self.closed.running = Some(name.clone()),
            Event::Ended(case) if case.name.is_empty() => self.group.count(case.outcome),
            Event::Ended(case) if self.note_name(&case.name) => {
                self.group.count(case.outcome);
                self.closed.repeats_first_test |=
                    self.closed.last_named.is_some() && self.first_name.as_ref() == Some(&case.name);
                (self.closed.running, self.closed.last_named) = (None, Some(case.name.clone()));
                if case.outcome == Outcome::Failed && self.closed.first_failure.is_none() {
                    self.closed.first_failure = Some(case.clone());
                }
            }
            Event::Started(_) | Event::Ended(_) => {}
            Event::Summary(summary) => self.close_group(summary),
        }
    }

    /// False if it shows that the tests have begun again.
    fn note_name(&mut self, name: &str) -> bool {
        let opens_later_group = !std::mem::replace(&mut self.is_group_named, true) && self.has_summary;
        let is_first = self.first_name.get_or_insert_with(|| name.to_owned()) == name;
        self.closed.has_restarted =
            opens_later_group && is_first && self.closed.last_named.is_some() && !self.is_repeated_on_purpose;
        self.is_certain = true;
        self.closed.has_ended &= self.closed.has_restarted;
        !self.closed.has_restarted
    }

    fn close_group(&mut self, summary: &Summary) {
        let mut seen = std::mem::take(&mut self.group);
        match summary.counts {
            Some(stated) if summary.is_by_marks && stated.failed == seen.failed => seen = stated,
            Some(stated) if stated != seen => drop(self.closed.disagreement.get_or_insert((stated, seen))),
            _ => {}
        }
        let closed = &mut self.closed;
        closed.not_run += self.announced.take().map_or(0, |announced| announced.saturating_sub(seen.total()));
        closed.is_called_bad |= !summary.is_good || summary.counts.is_some_and(|stated| stated.failed > 0);
        (closed.counts, closed.has_ended) = (closed.counts + seen, !summary.has_sequel);
        (self.is_certain, self.has_summary, self.is_group_named) = (true, true, false);
    }

    pub fn has_ended(&self) -> bool {
        self.closed.has_ended
    }

    pub fn has_restarted(&self) -> bool {
        self.closed.has_restarted
    }

    pub fn tally(&self) -> Tally {
        let waiting = self.announced.map_or(0, |announced| announced.saturating_sub(self.group.total()));
        // Dots after the summary are the program's own.
        let group = if self.closed.has_ended { Counts::default() } else { self.group };
        Tally { counts: self.closed.counts + group, not_run: self.closed.not_run + waiting, ..self.closed.clone() }
    }
}
