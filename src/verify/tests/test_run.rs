//! "When a run is verified" in docs/unit-tests.md, and docs/twister.md.

use super::*;
use crate::program::testing::twister::Results;
use crate::program::testing::{Case, Counts, Framework, Tally};

struct Suite {
    tally: Tally,
    finish: Finish,
    signs: RunSigns,
    needs_tests: bool,
}

impl Suite {
    fn passed() -> Self {
        let tally =
            Tally { framework: Some(Framework::Unity), counts: counts(3, 0, 0), has_ended: true, ..Tally::default() };
        Self { tally, finish: Finish::Summarised, signs: RunSigns::default(), needs_tests: true }
    }

    fn without_tests() -> Self {
        Self { tally: Tally::default(), finish: Finish::Exited(0), signs: RunSigns::default(), needs_tests: false }
    }

    fn cut_short() -> Self {
        Self { tally: Tally { has_ended: false, ..Self::passed().tally }, finish: Finish::OutOfTime, ..Self::passed() }
    }

    fn fails(&mut self, failed: u64) {
        (self.tally.counts.failed, self.tally.first_failure) = (failed, Some(failure()));
    }

    fn verdict(self) -> Verdict {
        program_ran(&self.tally, self.finish, &self.signs, self.needs_tests)
    }
}

fn counts(passed: u64, failed: u64, skipped: u64) -> Counts {
    Counts { passed, failed, skipped }
}

fn failure() -> Case {
    Case { name: "adds".into(), message: "was 5\nmore".into(), ..Case::default() }
}

#[test]
fn tests_passed_if_they_add_up_to_a_good_summary_of_one_start() {
    let rows: &[Row<Suite>] = &[
        (|_| {}, "verified: its Unity tests ran to their end: 3 passed*no other start"),
        (|it| it.finish = Finish::Exited(0), "verified"),
        (|it| it.finish = Finish::Exited(2), "failed ExitCode: *code 2"),
        (|it| it.finish = Finish::Trouble(trouble()), "failed ToolFailed"),
        (|it| it.finish = Finish::Interrupted, "unverified: *interrupted"),
        (|it| it.fails(1), "failed TestsFailed: 1 of 4 tests failed: adds: was 5 > Look at the line"),
        (|it| it.fails(0), "failed TestsFailed: 1 of 4"),
        (|it| it.fails(2), "failed TestsFailed: 2 of 5 tests failed, first adds"),
        (|it| it.tally.is_called_bad = true, "failed TestsFailed: the framework calls*Read the output"),
        (|it| it.tally.counts = counts(0, 0, 0), "failed NoTests: no test was run >"),
        (|it| it.tally.counts = counts(0, 0, 2), "failed NoTests: *and 2 skipped"),
        (
            |it| (it.tally.counts, it.tally.disagreement) = (counts(0, 0, 0), Some((counts(3, 0, 0), counts(0, 0, 0)))),
            "unverified: the summary has 3 passed*had 0 passed",
        ),
        (|it| it.tally.not_run = 1, "unverified: 1 of the tests*gave no result"),
        (|it| it.tally.has_restarted = true, "unverified: the tests began a second time"),
        (|it| it.signs.reset = Some("a watchdog".into()), "unverified: *after its tests had passed, by a watchdog"),
        (|it| it.signs.was_blind = true, "unverified: *second start could not be seen"),
        (|it| it.signs.ended_outside = Some(OUTSIDE), "unverified: *outside this image"),
        (|it| it.signs.lost_bytes = 1, "unverified: part of the output was lost"),
    ];
    check(Suite::passed, Suite::verdict, rows);
}

#[test]
fn tests_with_no_summary_have_not_passed() {
    let rows: &[Row<Suite>] = &[
        (|_| {}, "unverified: the time ran out, and no test summary came > Check that it prints"),
        (|it| it.finish = Finish::Exited(0), "unverified: the program exited, but no test summary"),
        (|it| it.signs.reset = Some("a watchdog".into()), "failed WasReset: *while the program ran"),
        (|it| (it.tally.has_restarted, it.finish) = (true, Finish::Interrupted), "unverified: *second time"),
        (|it| (it.signs.deafness, it.tally.counts) = (Some(trouble()), counts(0, 0, 0)), "unverified: *unplugged"),
        (|it| it.signs.deafness = Some(trouble()), "unverified: *summary came > Check that it prints"),
    ];
    check(Suite::cut_short, Suite::verdict, rows);
}

#[test]
fn a_program_with_no_tests_has_to_exit_with_code_0() {
    let rows: &[Row<Suite>] = &[
        (|_| {}, "verified: it has ended, with exit code 0"),
        (|it| it.signs.lost_bytes = 1, "verified"),
        (|it| it.needs_tests = true, "failed NoTests"),
        (|it| it.finish = Finish::Exited(1), "failed ExitCode"),
        (
            |it| (it.finish, it.signs.deafness) = (Finish::OutOfTime, Some(trouble())),
            "unverified: *seen > Only a test summary",
        ),
        (|it| it.finish = Finish::Listed(4), "verified: the program lists 4 test(s); none was run"),
        (|it| (it.finish, it.needs_tests) = (Finish::Listed(4), true), "unverified"),
    ];
    check(Suite::without_tests, Suite::verdict, rows);
}

#[test]
fn twister_is_believed_for_the_suites_that_we_started() {
    let rows: &[Row<(Results, Option<i32>, u64)>] = &[
        (|_| {}, "verified: Twister reports 3 passed*2 suite(s)"),
        (|it| it.2 = 3, "verified"),
        (|it| it.2 = 1, "unverified: *only 1 were flashed"),
        (|it| it.0.suites_passed = 0, "unverified"),
        (|it| it.1 = Some(1), "unverified: *ended with an error"),
        (|it| it.1 = None, "unverified: *ended with an error"),
        (|it| it.0.counts = counts(0, 0, 3), "failed NoTests"),
        (|it| (it.0.counts, it.0.failures) = (counts(3, 1, 0), vec![failure()]), "failed TestsFailed: 1 of 4"),
    ];
    check(
        || (Results { counts: counts(3, 0, 0), suites_passed: 2, ..Results::default() }, Some(0), 2),
        |(results, exit_code, started)| twister_passed(&results, exit_code, started),
        rows,
    );
}
