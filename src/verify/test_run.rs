//! Whether a program ran to a good end, and its tests passed.

use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure, hex};
use crate::program::health::Activity;
use crate::program::testing::twister::Results;
use crate::program::testing::{Counts, Tally, clipped};

/// How a run came to its end.
#[derive(Debug, Clone)]
pub enum Finish {
    Exited(i32),
    /// The summary came, and no test followed it.
    Summarised,
    /// It crashed, hung or was reset.
    Trouble(Failure),
    OutOfTime,
    Interrupted,
    /// So many tests were named, which was all that was asked for.
    Listed(usize),
}

/// What was seen beside the text.
#[derive(Debug, Default)]
pub struct RunSigns {
    /// What reset the target, if anything did.
    pub reset: Option<String>,
    /// A reset would not have been seen.
    pub was_blind: bool,
    /// Where the core ended, if that is not in the image.
    pub ended_outside: Option<u32>,
    pub lost_bytes: u64,
    /// Why a channel was not heard.
    pub deafness: Option<Failure>,
}

/// With `needs_tests`, a program that has none cannot pass.
pub fn program_ran(tally: &Tally, finish: Finish, signs: &RunSigns, needs_tests: bool) -> Verdict {
    let failure = |kind, message: String, step: &str| Verdict::Failed(Failure::new(kind, message).next(step));
    let has_tests = tally.framework.is_some();
    let is_bad_exit = matches!(finish, Finish::Exited(code) if code != 0);
    match finish {
        Finish::Trouble(trouble) => return trouble.into(),
        Finish::Listed(count) if !needs_tests => return verified(Fact::TestsListed(count)),
        _ => {}
    }
    if let Some(failed) = tests_failed(tally) {
        return failed.into();
    }
    if tally.has_ended && tally.counts.passed == 0 && tally.disagreement.is_none() {
        let skipped = (tally.counts.skipped > 0).then(|| format!(", and {} skipped", tally.counts.skipped));
        let message = format!("no test was run{}", skipped.unwrap_or_default());
        return failure(ErrorKind::NoTests, message, "Check the filter, and that the linker has kept the tests.");
    }
    if let (Finish::Exited(code), true) = (&finish, is_bad_exit) {
        return failure(ErrorKind::ExitCode, format!("the program exited with code {code}"), "Read its last output.");
    }
    if let Some(because) = second_start(tally, signs) {
        return match tally.has_ended || matches!(finish, Finish::Interrupted) {
            true => Verdict::unverified(because, "Have the program stop after one run of its tests."),
            false => {
                failure(ErrorKind::WasReset, because, "Look for a watchdog that is not fed, or a handler that resets.")
            }
        };
    }
    if let Some(unfinished) = unfinished(tally, &finish, signs) {
        return unfinished;
    }
    if needs_tests && !has_tests {
        let message = "the program exited, and printed no test of a framework that is known here".into();
        return failure(
            ErrorKind::NoTests,
            message,
            "Use Unity, CppUTest, GoogleTest, ztest, defmt-test or embedded-test.",
        );
    }
    if let Some(doubt) = doubt(tally, signs) {
        return doubt;
    }
    let counts = tally.counts;
    let passed = tally.framework.map(|framework| Fact::TestsPassed { framework: framework.name(), counts });
    verified(passed.unwrap_or(Fact::GettingOn(Activity::Exited))).and(verified(Fact::OneStart))
}

fn tests_failed(tally: &Tally) -> Option<Failure> {
    let Counts { passed, failed, .. } = tally.counts;
    let message = match &tally.first_failure {
        Some(first) => {
            let said = first.message.lines().next().map(|line| format!(": {}", clipped(line, 200))).unwrap_or_default();
            let (count, joint) = (failed.max(1), if failed > 1 { ", first" } else { ":" });
            format!("{count} of {} tests failed{joint} {}{said}", count + passed, first.brief())
        }
        None if tally.is_called_bad => "the framework calls the run a failure, though no test was seen to fail".into(),
        None => return None,
    };
    let step = if failed > 0 { "Look at the line of each of `failures`." } else { "Read the output for the cause." };
    Some(Failure::new(ErrorKind::TestsFailed, message).next(step))
}

fn second_start(tally: &Tally, signs: &RunSigns) -> Option<String> {
    let when = if tally.has_ended { "after its tests had passed" } else { "while the program ran" };
    let by_text = tally.has_restarted.then(|| "the tests began a second time".to_owned());
    signs.reset.as_ref().map(|cause| format!("the target was reset {when}, by {cause}")).or(by_text)
}

fn unfinished(tally: &Tally, finish: &Finish, signs: &RunSigns) -> Option<Verdict> {
    let what = match (finish, tally.framework) {
        (Finish::Interrupted, _) => return Some(Verdict::unverified("the run was interrupted", "Run it again.")),
        _ if tally.has_ended => return None,
        (Finish::Exited(_), None) => return None,
        (Finish::Exited(_), Some(_)) => "the program exited, but no test summary came",
        (_, Some(_)) => "the time ran out, and no test summary came",
        (_, None) => "the time ran out while the program was still running, with no crash seen",
    };
    Some(match signs.deafness.clone().filter(|_| tally.counts.total() == 0 && tally.framework.is_some()) {
        Some(deafness) => Verdict::unchecked(what, deafness),
        None if tally.framework.is_some() => Verdict::unverified(
            what,
            "Check that it prints to the probe's UART, RTT channel 0 or semihosting, or allow more time.",
        ),
        None => Verdict::unverified(what, "Only a test summary or an exit ends a run as verified."),
    })
}

fn doubt(tally: &Tally, signs: &RunSigns) -> Option<Verdict> {
    let again = "Run it again. If it recurs, read the output for lines that are missing or garbled.";
    let (because, step) = if let Some(pc) = signs.ended_outside {
        let because =
            format!("the core ended at {}, outside this image, so the text may be another program's", hex(pc));
        (because, "Link the tests for the address that the chip boots from.")
    } else if let Some((stated, seen)) = tally.disagreement {
        (format!("the summary has {stated}, but the output before it had {seen}"), again)
    } else if tally.not_run > 0 {
        (format!("{} of the tests that were announced gave no result", tally.not_run), again)
    } else if signs.lost_bytes > 0 && tally.framework.is_some() {
        ("part of the output was lost".into(), again)
    } else if signs.was_blind {
        let because =
            "DEMCR lost its vector catch, by a loss of power or by the program, so a second start could not be seen";
        (because.into(), "Have the program set bits of DEMCR with |=, and run it again.")
    } else {
        return None;
    };
    Some(Verdict::unverified(because, step))
}

/// `started` is how many images our flash command has read back and started for this run of Twister.
pub fn twister_passed(results: &Results, exit_code: Option<i32>, started: u64) -> Verdict {
    let (counts, suites) = (results.counts, results.suites_passed);
    let tally = Tally { counts, first_failure: results.failures.first().cloned(), ..Tally::default() };
    if let Some(failed) = tests_failed(&tally) {
        failed.into()
    } else if counts.passed == 0 {
        Failure::new(ErrorKind::NoTests, "Twister ran no test on the board")
            .next("Check `platform`, and the filters in the tests' testcase.yaml.")
            .into()
    } else if exit_code != Some(0) {
        Verdict::unverified("Twister reports no failed test, but ended with an error", "Read `output_file`.")
    } else if started < suites || suites == 0 {
        Verdict::unverified(
            format!("Twister says that {suites} suite(s) passed, but only {started} were flashed through us"),
            "Give the `platform` of this board. Twister needs Zephyr 4.3 or later for --flash-command.",
        )
    } else {
        verified(Fact::TwisterPassed { counts, suites })
    }
}
