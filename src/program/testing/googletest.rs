//! GoogleTest, and frameworks that print as it does.

use super::{Case, Counts, Event, Outcome, Parser, Summary, has, number, without_prefix};
use crate::base::pattern;

const NO_TEST: &str = "set-up or tear-down outside any test";

#[derive(Default)]
pub struct GoogleTest {
    has_begun: bool,
    /// The test that has begun, or a failure outside any.
    open: Option<Case>,
    is_in_message: bool,
    seen: Counts,
    /// After the last test, with the total that the framework gives. Failed tests are then listed again.
    closing: Option<Option<u64>>,
}

impl Parser for GoogleTest {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        if has(line, "Repeating all tests (iteration") {
            events.push(Event::Round);
            return true;
        }
        let form = pattern!(r"\[(={10}|-{10}| RUN {6}| {7}OK |  FAILED  |  SKIPPED |  PASSED  )\] ?(.*)");
        let Some(found) = [" ]", "=]", "-]"].iter().any(|end| has(line, end)).then(|| form.captures(line)).flatten()
        else {
            return self.read_detail(line);
        };
        let (tag, text) = (found[1].trim(), found[2].trim_end());
        if let Some(outside) = self.open.take_if(|case| case.name == NO_TEST) {
            self.end(outside, events);
        }
        self.is_in_message = false;
        match (tag, self.closing) {
            ("==========", _) => self.read_rule(text, events),
            ("RUN", _) => {
                self.open = Some(Case::new(Outcome::Passed, text));
                events.push(Event::Started(text.into()));
            }
            ("PASSED", Some(Some(total))) => {
                let passed = number(text.split(' ').next().unwrap_or_default());
                let rest = total.saturating_sub(passed);
                let skipped = self.seen.skipped.min(rest);
                let counts = Some(Counts { passed, failed: rest - skipped, skipped });
                events.push(Event::Summary(Summary { counts, is_good: true, ..Summary::default() }));
            }
            ("FAILED", Some(_)) if self.seen.failed == 0 => self.end(Case::new(Outcome::Failed, text), events),
            ("OK" | "FAILED" | "SKIPPED", None) => {
                let name = pattern!(r"^[^ ,]*").find(text).map_or(text, |name| name.as_str());
                let open = self.open.take().filter(|case| case.name == name);
                let outcome = match tag {
                    "OK" => Outcome::Passed,
                    "SKIPPED" => Outcome::Skipped,
                    _ => Outcome::Failed,
                };
                self.end(Case { outcome, ..open.unwrap_or_else(|| Case::new(outcome, name)) }, events);
            }
            _ => {}
        }
        true
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        events.extend(self.open.take_if(|case| case.name == NO_TEST).map(Event::Ended));
    }
}

impl GoogleTest {
    fn read_rule(&mut self, text: &str, events: &mut Vec<Event>) {
        let count = pattern!(r"\d+").find(text).map(|count| number(count.as_str()));
        if text.starts_with("Running") {
            *self = Self { has_begun: true, ..Self::default() };
            events.push(Event::Began(count));
        } else if text.starts_with("Done running") {
            self.closing = Some(None);
            events.push(Event::Summary(Summary { is_good: true, ..Summary::default() }));
        } else if has(text, " ran.") {
            self.closing = Some(count);
        }
    }

    fn read_detail(&mut self, line: &str) -> bool {
        let form = pattern!(r"^(?:(.*?):(\d+)|.*unknown file): (Failure|Skipped)$");
        let Some(found) =
            (line.ends_with(": Failure") || line.ends_with(": Skipped")).then(|| form.captures(line)).flatten()
        else {
            self.open.iter_mut().filter(|_| self.is_in_message).for_each(|case| case.say(without_prefix(line)));
            return self.is_in_message;
        };
        if self.open.is_none() && (!self.has_begun || &found[3] == "Skipped") {
            return false;
        }
        let case = self.open.get_or_insert_with(|| Case::new(Outcome::Failed, NO_TEST));
        found.get(1).zip(found.get(2)).into_iter().for_each(|(file, line)| case.place(file.as_str(), line.as_str()));
        self.is_in_message = true;
        true
    }

    fn end(&mut self, case: Case, events: &mut Vec<Event>) {
        self.seen.count(case.outcome);
        events.push(Event::Ended(case));
    }
}
