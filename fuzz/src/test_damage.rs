//! Runs of tests whose true outcome is known, with one stretch of their text lost or garbled.

use stlink_witness::internals::testing::{Channel, Counts, Outcome, Transcript};

use super::test_output::is_pass;

type Printer = fn(&[Outcome], Counts) -> String;

const PRINTERS: [Printer; 6] = [unity, unity_fixture, cpputest, googletest, ztest, defmt_test];

/// The input is a framework, the place and length of the damage, a byte to put there or 0, and an outcome for each test.
///
/// Whole text gives the true counts. Damaged text never passes if a test failed, nor with counts that differ from
/// those in a summary that is still whole.
pub fn test_damage(input: &[u8]) -> bool {
    let [framework, at_low, at_high, len_low, len_high, noise, tests @ ..] = input else { return false };
    let outcome = |byte: &u8| match byte % 4 {
        0 => Outcome::Failed,
        1 => Outcome::Skipped,
        _ => Outcome::Passed,
    };
    let (outcomes, mut truth) = (tests.iter().take(12).map(outcome).collect::<Vec<_>>(), Counts::default());
    outcomes.iter().for_each(|&outcome| truth.count(outcome));
    let mut text = PRINTERS[usize::from(*framework) % PRINTERS.len()](&outcomes, truth).into_bytes();
    let truly_passed = truth.failed == 0 && truth.passed > 0;
    assert_eq!(passed_with(&text), truly_passed.then_some(truth));

    // ztest can be built to print no counts, so their loss cannot be seen.
    let ztest_counts = text.windows(10).position(|bytes| bytes == b"SUITE PASS");
    let at = usize::from(u16::from_le_bytes([*at_low, *at_high])) % text.len();
    let end = text.len().min(at + usize::from(u16::from_le_bytes([*len_low, *len_high])));
    text.splice(at..end, Some(*noise).filter(|&byte| byte != 0));
    let Some(counts) = passed_with(&text) else { return false };
    let shown = String::from_utf8_lossy(&text);
    assert!(truly_passed, "{truth} passed as:\n{shown}");
    assert!(counts == truth || ztest_counts.is_some_and(|start| end > start), "{truth} passed as {counts}:\n{shown}");
    true
}

fn passed_with(text: &[u8]) -> Option<Counts> {
    let mut transcript = Transcript::new(None);
    transcript.push(Channel::Uart, &String::from_utf8_lossy(text));
    transcript.finish();
    Some(transcript.tally()).filter(is_pass).map(|tally| tally.counts)
}

/// Each test's text: the first, second or third of `forms` as it passed, failed or was skipped, with its number for `#`.
fn each(outcomes: &[Outcome], forms: [&str; 3]) -> String {
    (1..).zip(outcomes).map(|(number, &outcome)| forms[outcome as usize].replace('#', &format!("{number}"))).collect()
}

fn unity_summary(counts: Counts) -> String {
    let word = if counts.failed == 0 { "OK" } else { "FAIL" };
    format!("\n\n-------\n{} Tests {} Failures {} Ignored \n{word}\n", counts.total(), counts.failed, counts.skipped)
}

fn unity(outcomes: &[Outcome], counts: Counts) -> String {
    each(outcomes, ["u.c:#:t#:PASS\n", "u.c:#:t#:FAIL: Expected 3 Was 0\n", "u.c:#:t#:IGNORE\n"])
        + &unity_summary(counts)
}

fn unity_fixture(outcomes: &[Outcome], counts: Counts) -> String {
    let tests = each(outcomes, [".", ".u.c:#:TEST(pump, t#):FAIL: Expected 3 Was 0\n", "!"]);
    format!("Unity test run 1 of 1\n{tests}{}", unity_summary(counts))
}

fn cpputest(outcomes: &[Outcome], counts @ Counts { passed, failed, skipped }: Counts) -> String {
    let tests = each(outcomes, [".", "\nu.cpp:#: error: Failure in TEST(pump, t#)\n\texpected <3>\n\n.", "!"]);
    let opening = if failed == 0 { "OK (".into() } else { format!("Errors ({failed} failures, ") };
    let (total, ran) = (counts.total(), passed + failed);
    format!("{tests}\n{opening}{total} tests, {ran} ran, {ran} checks, {skipped} ignored, 0 filtered out, 0 ms)\n")
}

fn googletest(outcomes: &[Outcome], counts: Counts) -> String {
    let ends = ["[       OK ]", "u.cpp:#: Failure\n[  FAILED  ]", "[  SKIPPED ]"];
    let forms = ends.map(|end| format!("[ RUN      ] Pump.T#\n{end} Pump.T# (0 ms)\n"));
    let (tests, total) = (each(outcomes, forms.each_ref().map(String::as_str)), counts.total());
    format!(
        "[==========] Running {total} tests from 1 test suite.\n{tests}\
         [==========] {total} tests from 1 test suite ran. (0 ms total)\n[  PASSED  ] {} tests.\n{}",
        counts.passed,
        each(outcomes, ["", "[  FAILED  ] Pump.T#\n", ""])
    )
}

fn ztest(outcomes: &[Outcome], counts @ Counts { passed, failed, skipped }: Counts) -> String {
    let forms = ["PASS", "FAIL", "SKIP"].map(|word| format!("START - t#\n {word} - t# in 0.001 seconds\n"));
    let (tests, total) = (each(outcomes, forms.each_ref().map(String::as_str)), counts.total());
    let (suite, project) = if failed == 0 { ("PASS", "SUCCESSFUL") } else { ("FAIL", "FAILED") };
    format!(
        "Running TESTSUITE pump\n{tests}SUITE {suite} - 50.00% [pump]: pass = {passed}, fail = {failed}, \
         skip = {skipped}, total = {total} duration = 0.1 seconds\nPROJECT EXECUTION {project}\n"
    )
}

fn defmt_test(outcomes: &[Outcome], counts: Counts) -> String {
    let forms = ["running", "running", "ignoring"].map(|word| format!("(#/{}) {word} `t#`...\n", counts.total()));
    let until = outcomes.iter().position(|&outcome| outcome == Outcome::Failed).map_or(outcomes.len(), |at| at + 1);
    let end = if counts.failed == 0 { "all tests passed!\n" } else { "panicked at tests/pump.rs:9:5\n" };
    each(&outcomes[..until], forms.each_ref().map(String::as_str)) + end
}
