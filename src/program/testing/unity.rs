//! Unity, plain and with its fixture add-on.

use super::{Case, Counts, Event, Outcome, Parser, Summary, has, marks_in, number, possible_marks};
use crate::base::pattern;

#[derive(Default)]
pub struct Unity {
    fixture: Option<Fixture>,
}

/// The add-on prints a dot as a test begins, or with `-v` its name.
#[derive(Default)]
struct Fixture {
    has_sequel: bool,
    is_verbose: bool,
    /// The test that has begun. A dot gives an empty name.
    begun: Option<String>,
    marks: u64,
}

impl Parser for Unity {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool {
        if let Some(found) =
            has(line, "Unity test run").then(|| pattern!(r"run (\d+) of (\d+)").captures(line)).flatten()
        {
            let (round, rounds) = (number(&found[1]), number(&found[2]));
            events.extend((rounds > 1).then_some(Event::Round).into_iter().chain([Event::Began(None)]));
            self.fixture = Some(Fixture { has_sequel: round < rounds, ..Fixture::default() });
            return true;
        }
        let rest = self.fixture.as_mut().map_or(line, |fixture| fixture.read(line, events));
        if let Some(mut case) = result_in(rest) {
            let begun = self.fixture.as_mut().and_then(|fixture| fixture.begun.take());
            if case.name.is_empty() {
                case.name = begun.unwrap_or_else(|| "a test with no name".into());
            }
            events.push(Event::Ended(case));
            return true;
        }
        let summary = pattern!(r"(\d+) Tests (\d+) Failures (\d+) Ignored");
        let Some(found) = has(line, " Ignored").then(|| summary.captures(line)).flatten() else {
            return self.fixture.is_some();
        };
        let (total, failed, skipped) = (number(&found[1]), number(&found[2]), number(&found[3]));
        let mut fixture = self.fixture.take().unwrap_or_default();
        fixture.conclude(events);
        events.push(Event::Summary(Summary {
            counts: Some(Counts { passed: total.saturating_sub(failed + skipped), failed, skipped }),
            is_good: failed == 0,
            is_by_marks: !fixture.is_verbose && fixture.marks > 0 && fixture.marks >= total,
            has_sequel: fixture.has_sequel,
        }));
        true
    }
}

impl Fixture {
    /// Returns what is left of the line.
    fn read<'a>(&mut self, line: &'a str, events: &mut Vec<Event>) -> &'a str {
        self.marks += possible_marks(line);
        let (marks, mut rest) = if self.is_verbose { ("", line) } else { marks_in(line) };
        for mark in marks.chars() {
            self.conclude(events);
            match mark {
                '.' => self.begun = Some(String::new()),
                _ => events.push(Event::Ended(Case::unnamed(Outcome::Skipped))),
            }
        }
        let start = pattern!(r"^([^:]*\s|\[.*\]\s*)?(IGNORE_)?(TEST\(\w+, \w+\))");
        if let Some(found) = has(rest, "TEST(").then(|| start.captures(rest)).flatten() {
            self.is_verbose = true;
            self.begun = found.get(2).is_none().then(|| found[3].to_owned());
            events
                .push(self.begun.clone().map_or(Event::Ended(Case::new(Outcome::Skipped, &found[3])), Event::Started));
            rest = &rest[found[0].len()..];
        }
        if self.is_verbose && has(rest, " PASS") && pattern!(r"  ?PASS( \(\d+ ms\))?\s*$").is_match(rest) {
            events.extend(self.begun.take().map(|name| Event::Ended(Case::new(Outcome::Passed, &name))));
        }
        rest
    }

    /// A dot that no failure has followed is a pass.
    fn conclude(&mut self, events: &mut Vec<Event>) {
        events.extend(self.begun.take_if(|name| name.is_empty()).map(|_| Event::Ended(Case::unnamed(Outcome::Passed))));
    }
}

/// `file:line:name:PASS`, also in Unity's forms for Eclipse and Qt Creator.
fn result_in(line: &str) -> Option<Case> {
    if ![":PASS", ":FAIL", ":IGNORE"].iter().any(|word| has(line, word)) {
        return None;
    }
    let form = pattern!(r"^(.*?\.[A-Za-z][\w+]*|[\w\s]*):(\d+)(:|\)? )(.*?):(PASS|FAIL|IGNORE|INFO)\b:?(.*)");
    let found = form.captures(line)?;
    let outcome = match &found[5] {
        "PASS" => Outcome::Passed,
        "FAIL" => Outcome::Failed,
        "IGNORE" => Outcome::Skipped,
        _ => return None,
    };
    let mut case = Case::new(outcome, &found[4]);
    let file =
        if &found[3] == ":" { &found[1] } else { found[1].trim_start_matches('(').trim_start_matches("file://") };
    case.place(file, &found[2]);
    if outcome != Outcome::Passed {
        case.say(&found[6]);
    }
    Some(case)
}
