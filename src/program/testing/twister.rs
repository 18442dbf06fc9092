//! Twister's report, `twister.json`.

use serde::Deserialize;

use super::{Case, Counts, Outcome, Transcript};
use crate::base::last_lines;

#[derive(Deserialize)]
struct Report {
    testsuites: Vec<Entry>,
}

/// A suite, or one of its cases.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(alias = "identifier")]
    name: String,
    status: Option<String>,
    reason: Option<String>,
    log: Option<String>,
    runnable: Option<bool>,
    testcases: Vec<Entry>,
}

#[derive(Debug, Default)]
pub struct Results {
    pub counts: Counts,
    /// Built and not run, or left waiting behind a failure.
    pub not_run: u64,
    /// The suites that Twister says have passed on a board.
    pub suites_passed: u64,
    pub failures: Vec<Case>,
}

/// Only `skipped` and `filtered` count as skipped. An error, or a status that is not known, is a failure.
pub fn summarise(json: &str) -> Result<Results, String> {
    let report: Report = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let mut results = Results::default();
    for suite in &report.testsuites {
        let (failed_before, was_run) = (results.counts.failed, suite.runnable != Some(false));
        let is_bad = !matches!(suite.status(), "passed" | "skipped" | "filtered" | "not run");
        let cases = if suite.testcases.is_empty() && !is_bad { std::slice::from_ref(suite) } else { &suite.testcases };
        for case in cases {
            match case.status() {
                "passed" if was_run => results.counts.passed += 1,
                "skipped" | "filtered" => results.counts.skipped += 1,
                "passed" | "not run" => results.not_run += 1,
                "blocked" if is_bad => results.not_run += 1,
                _ => results.fail(case, suite),
            }
        }
        if is_bad && results.counts.failed == failed_before {
            results.fail(suite, suite);
        }
        results.suites_passed += u64::from(was_run && suite.status() == "passed");
    }
    Ok(results)
}

impl Entry {
    fn status(&self) -> &str {
        self.status.as_deref().unwrap_or("no status")
    }
}

impl Results {
    fn fail(&mut self, entry: &Entry, suite: &Entry) {
        let log = entry.log.as_deref().or(suite.log.as_deref()).unwrap_or_default();
        let mut case = Case::new(Outcome::Failed, &entry.name);
        case.say(&format!(
            "{}: {}",
            entry.status(),
            entry.reason.as_deref().or(suite.reason.as_deref()).unwrap_or("no reason given")
        ));
        // A case's log has the lines of ztest without the one that opens its suite.
        let mut transcript = Transcript::new(None);
        transcript.push(super::Channel::Uart, &format!("Running TESTSUITE _\n{log}\n"));
        let own_name = entry.name.rsplit('.').next().unwrap_or_default();
        let is_own = |it: &Case| it.outcome == Outcome::Failed && it.name.ends_with(own_name);
        match transcript.take_cases().into_iter().find(is_own) {
            Some(printed) => {
                case.say(&printed.message);
                (case.file, case.line) = (printed.file, printed.line);
            }
            None => case.say(&last_lines(log, 4)),
        }
        self.counts.failed += 1;
        self.failures.push(case);
    }
}
