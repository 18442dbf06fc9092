//! What a run reports. However many tests there are, it stays short.

use serde_json::{Value, json};

use crate::program::testing::{Case, Counts, clipped};
use crate::reports::{FlashChange, report};

/// Bytes of JSON for the failures that are given in full.
const FAILURES_BUDGET: usize = 1300;
const MESSAGE_LIMIT: usize = 400;
const NAME_LIMIT: usize = 160;

report! {
    pub struct RunReport {
        /// The test framework that was recognised.
        framework: Option<&'static str>,
        /// How many tests passed.
        passed: Option<u64>,
        /// How many failed. One that crashed or hung counts.
        failed: Option<u64>,
        /// How many were skipped or ignored.
        skipped: Option<u64>,
        /// How many were announced or built, and did not run.
        not_run: u64,
        /// The first failures, each with `name`, `file`, `line` and `message`.
        failures: Vec<Value>,
        /// How many more there are in `cases_file`.
        failures_not_shown: u64,
        /// What the program gave to `exit`.
        exit_code: Option<i32>,
        /// Where it crashed, hung or exited, innermost first.
        backtrace: Vec<String>,
        /// What else the stack shows, such as an overflow.
        notes: Vec<String>,
        /// A dump of that moment, for the tools that take `dump_path`.
        dump_path: Option<String>,
        /// Why there is no dump, or what the older one there is now called.
        dump_note: Option<String>,
        /// How many faults the program's own handlers dealt with.
        faults_handled: u32,
        /// What the program asked of this machine in vain.
        semihosting_refused: Vec<String>,
        /// How long the program ran.
        seconds: Option<f64>,
        /// A file with a line of JSON for each test that has a name.
        cases_file: Option<String>,
        /// A file with what the program, or Twister, printed.
        output_file: Option<String>,
        change: FlashChange,
    } unless verified {
        /// The end of the output, if no failure explains the result.
        last_output: String,
    }
}

impl RunReport {
    pub(super) fn set_counts(&mut self, Counts { passed, failed, skipped }: Counts) {
        (self.passed, self.failed, self.skipped) = (Some(passed), Some(failed), Some(skipped));
    }
}

/// The failures that fit in a result.
#[derive(Default)]
pub(super) struct Failures {
    shown: Vec<(Value, usize)>,
    left_out: u64,
}

impl Failures {
    pub fn add(&mut self, case: &Case) {
        let entry = entry(case);
        match self.left_out == 0 && (self.shown.is_empty() || self.len() + entry.1 <= FAILURES_BUDGET) {
            true => self.shown.push(entry),
            false => self.left_out += 1,
        }
    }

    /// For the test that ended the run, which others make room for.
    pub fn add_fatal(&mut self, case: &Case) {
        let entry = entry(case);
        while self.len() + entry.1 > FAILURES_BUDGET && self.shown.pop().is_some() {
            self.left_out += 1;
        }
        self.shown.push(entry);
    }

    pub fn report(self, report: &mut RunReport) {
        report.failures = self.shown.into_iter().map(|(entry, _)| entry).collect();
        report.failures_not_shown = self.left_out;
    }

    fn len(&self) -> usize {
        self.shown.iter().map(|(_, len)| len).sum()
    }
}

fn entry(case: &Case) -> (Value, usize) {
    let mut entry = json!({"name": clipped(&case.name, NAME_LIMIT)});
    case.file.iter().for_each(|file| entry["file"] = clipped(file, 2 * NAME_LIMIT).into());
    case.line.into_iter().for_each(|line| entry["line"] = line.into());
    if !case.message.is_empty() {
        entry["message"] = clipped(&case.message, MESSAGE_LIMIT).into();
    }
    let len = entry.to_string().len();
    (entry, len)
}
