//! CppUTest. It prints a dot as a test ends, or with `-v` its name as it begins.

use super::{Case, Counts, Event, Outcome, Parser, Summary, has, marks_in, number, possible_marks, without_prefix};
use crate::base::pattern;

#[derive(Default)]
pub struct CppUTest {
    is_verbose: bool,
    begun: Option<Case>,
    /// Its message goes on until an empty line.
    failure: Option<Case>,
    is_in_message: bool,
    marks: u64,
    /// The summary counts failures, of which one test can have several.
    failures: u64,
    failed_tests: u64,
    has_sequel: bool,
}

impl Parser for CppUTest {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        if self.read_failure(line, events) || self.read_summary(line, events) {
            return true;
        }
        if let Some(found) =
            has(line, "Test run ").then(|| pattern!(r"Test run (\d+) of (\d+)$").captures(line)).flatten()
        {
            self.has_sequel = number(&found[1]) < number(&found[2]);
            events.push(Event::Round);
            return true;
        }
        let start = pattern!(r"(?:^|\s)(IGNORE_)?(TEST\(\w+, \w+\))");
        let start = has(line, "TEST(").then(|| start.captures(line)).flatten();
        if let Some(found) = &start {
            self.is_verbose = true;
            self.begun =
                Some(Case::new(if found.get(1).is_some() { Outcome::Skipped } else { Outcome::Passed }, &found[2]));
            events.push(Event::Started(found[2].into()));
        }
        if !self.is_verbose {
            self.marks += possible_marks(line);
            for mark in marks_in(line).0.chars() {
                let unnamed = Case::unnamed(if mark == '.' { Outcome::Passed } else { Outcome::Skipped });
                events.push(Event::Ended(self.failure.take().unwrap_or(unnamed)));
            }
        } else if line.ends_with(" ms") && pattern!(r" - \d+ ms$").is_match(line) {
            events.extend(self.failure.take().or(self.begun.take()).map(Event::Ended));
            self.begun = None;
        }
        start.is_some()
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        events.extend(self.failure.take().map(Event::Ended));
    }
}

impl CppUTest {
    fn read_failure(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        let form = pattern!(r"^(.*?)[:(](\d+)\)?: error:(?: Failure in (.*))?$");
        let found = has(line, ": error:").then(|| form.captures(line)).flatten();
        if let Some((found, name)) = found.as_ref().and_then(|found| Some((found, found.get(3)?.as_str()))) {
            if self.failure.as_ref().is_none_or(|case| case.name != name) {
                events.extend(self.failure.replace(Case::new(Outcome::Failed, name)).map(Event::Ended));
                self.failed_tests += 1;
            }
            self.failure.iter_mut().for_each(|case| case.place(&found[1], &found[2]));
            (self.failures, self.is_in_message) = (self.failures + 1, true);
            return true;
        }
        let Some(case) = self.failure.as_mut().filter(|_| self.is_in_message) else { return false };
        match found {
            // The first place was the test's own, and this is the check's, in a helper.
            Some(found) if case.message.is_empty() => {
                case.line = None;
                case.place(&found[1], &found[2]);
            }
            _ if without_prefix(line).is_empty() => self.is_in_message = false,
            _ => case.say(without_prefix(line)),
        }
        true
    }

    fn read_summary(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        let form = pattern!(
            r"(OK|Errors) \((?:(\d+) failures, |ran nothing, )?\d+ tests, (\d+) ran, \d+ checks, (\d+) ignored"
        );
        let Some(found) = has(line, " ignored, ").then(|| form.captures(line)).flatten() else { return false };
        self.finish(events);
        let (failures, ran, skipped) =
            (found.get(2).map_or(0, |it| number(it.as_str())), number(&found[3]), number(&found[4]));
        let failed = if failures == self.failures { self.failed_tests } else { failures };
        events.push(Event::Summary(Summary {
            counts: Some(Counts { passed: ran.saturating_sub(failed), failed, skipped }),
            is_good: &found[1] == "OK" || ran + failures == 0,
            is_by_marks: !self.is_verbose && self.marks >= ran + skipped,
            has_sequel: self.has_sequel,
        }));
        *self = Self::default();
        true
    }
}
