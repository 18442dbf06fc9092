//! Zephyr's ztest.

use super::{Case, Counts, Event, Outcome, Parser, Summary, has, number, without_prefix};
use crate::base::pattern;

#[derive(Default)]
pub struct Ztest {
    suite: Option<String>,
    begun: Option<Case>,
    is_in_message: bool,
    skipped: u64,
    /// The sum of the summary's lines so far. A build can leave them out.
    stated: Option<Counts>,
}

impl Parser for Ztest {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        let opening = pattern!(r"Running (?:TESTSUITE|test suite) (\S+)");
        if let Some(found) = has(line, "Running ").then(|| opening.captures(line)).flatten() {
            self.suite = Some(found[1].to_owned());
            return true;
        }
        let stated = pattern!(r"SUITE \w+ - .*: pass = (\d+), fail = (\d+), skip = (\d+),");
        if let Some(found) = has(line, ": pass = ").then(|| stated.captures(line)).flatten() {
            let counts = Counts { passed: number(&found[1]), failed: number(&found[2]), skipped: number(&found[3]) };
            self.stated = Some(self.stated.unwrap_or_default() + counts);
            return true;
        }
        let closing = pattern!(r"PROJECT EXECUTION (SUCCESSFUL|FAILED)");
        if let Some(found) = has(line, "PROJECT EXECUTION").then(|| closing.captures(line)).flatten() {
            // A fatal error ends the run in the middle of a test.
            events.extend(self.begun.take().map(|case| Event::Ended(Case { outcome: Outcome::Failed, ..case })));
            let never_begun = self.stated.map_or(0, |stated| stated.skipped.saturating_sub(self.skipped)).min(1 << 16);
            events.extend((0..never_begun).map(|_| Event::Ended(Case::unnamed(Outcome::Skipped))));
            let is_good = &found[1] == "SUCCESSFUL";
            events.push(Event::Summary(Summary { counts: self.stated, is_good, ..Summary::default() }));
            *self = Self::default();
            return true;
        }
        self.suite.is_some() && self.read_test(line, events)
    }
}

impl Ztest {
    fn read_test(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        // The summary's own lines have the name in brackets.
        let form = pattern!(r"\b(START|PASS|FAIL|SKIP|FLAKY) - ([A-Za-z_]\S*)(?: in [\d.,]+ seconds)?\s*$");
        let Some(found) = has(line, " - ").then(|| form.captures(line)).flatten() else {
            self.begun.iter_mut().for_each(|case| self.is_in_message |= add_detail(case, line, self.is_in_message));
            return false;
        };
        let name = format!("{}.{}", self.suite.as_deref().unwrap_or_default(), &found[2]);
        let begun = self.begun.take().filter(|case| case.name == name);
        self.is_in_message = false;
        let outcome = match &found[1] {
            "START" => {
                self.begun = Some(Case::new(Outcome::Failed, &name));
                events.push(Event::Started(name));
                return true;
            }
            "PASS" => Outcome::Passed,
            "SKIP" => Outcome::Skipped,
            _ => Outcome::Failed,
        };
        self.skipped += u64::from(outcome == Outcome::Skipped);
        let begun = begun.filter(|_| outcome != Outcome::Passed);
        events.push(Event::Ended(Case { outcome, ..begun.unwrap_or_else(|| Case::new(outcome, &name)) }));
        true
    }
}

/// True if `line` opens a message.
fn add_detail(case: &mut Case, line: &str, is_in_message: bool) -> bool {
    let form = pattern!(r"(?:Assertion|Assumption|Expectation) failed at (.*?):(\d+): (.*)");
    if let Some(found) = has(line, " failed at ").then(|| form.captures(line)).flatten() {
        case.place(&found[1], &found[2]);
        case.say(&found[3]);
        return true;
    }
    let is_fatal = has(line, "ZEPHYR FATAL ERROR");
    if is_in_message || is_fatal {
        case.say(without_prefix(line));
    }
    is_fatal
}
