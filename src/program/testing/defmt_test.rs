//! defmt-test. A test has passed when the next line comes, and the first failure ends the run with a panic.

use super::{Case, Counts, Event, Outcome, Parser, Summary, has, number};
use crate::base::pattern;

#[derive(Default)]
pub struct DefmtTest {
    begun: Option<String>,
    total: u64,
    skipped: u64,
}

impl Parser for DefmtTest {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        let form = pattern!(r"\((\d+)/(\d+)\) (running|ignoring) `([^`]*)`\.\.\.");
        let found = has(line, "`...").then(|| form.captures(line)).flatten();
        // An empty suite prints only this, and so may any program.
        let is_end = found.is_none() && self.total > 0 && has(line, "all tests passed!");
        if found.is_some() || is_end {
            events.extend(self.begun.take().map(|name| Event::Ended(Case::new(Outcome::Passed, &name))));
        }
        if is_end {
            let counts = Counts { passed: self.total.saturating_sub(self.skipped), failed: 0, skipped: self.skipped };
            events.push(Event::Summary(Summary { counts: Some(counts), is_good: true, ..Summary::default() }));
            *self = Self::default();
        }
        let Some(found) = found else { return is_end };
        self.total = number(&found[2]);
        events.extend((&found[1] == "1").then_some(Event::Began(Some(self.total))));
        if &found[3] == "running" {
            self.begun = Some(found[4].to_owned());
            events.push(Event::Started(found[4].into()));
        } else {
            self.skipped += 1;
            events.push(Event::Ended(Case::new(Outcome::Skipped, &found[4])));
        }
        true
    }
}
