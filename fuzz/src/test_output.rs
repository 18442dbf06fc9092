//! What test frameworks print.

use serde_json::Value;
use stlink_witness::internals::testing::{Channel, Outcome, Tally, Transcript, twister};
use stlink_witness::internals::verify::{self, Finish, RunSigns, Verdict};

/// Whether a run that printed this, and had no other trouble, is `verified`.
pub(super) fn is_pass(tally: &Tally) -> bool {
    matches!(verify::program_ran(tally, Finish::Exited(0), &RunSigns::default(), true), Verdict::Verified(_))
}

/// The pieces that text comes in change nothing, and no failure is both reported and left uncounted.
pub fn test_output(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let read = |pieces: &mut dyn Iterator<Item = &str>| {
        let mut transcript = Transcript::new(None);
        pieces.for_each(|piece| transcript.push(Channel::Uart, piece));
        transcript.finish();
        (transcript.take_cases(), transcript.tally())
    };
    let (cases, tally) = read(&mut std::iter::once(&*text));
    let (in_pieces, other) = read(&mut text.split_inclusive(['e', ':', '\r']));
    if input.len() < 8 << 10 {
        assert_eq!((&cases, tally.counts, tally.has_ended), (&in_pieces, other.counts, other.has_ended));
    }
    assert!(tally.first_failure.is_some() || cases.iter().all(|case| case.outcome != Outcome::Failed));
    if is_pass(&tally) {
        assert!(tally.counts.passed > 0 && tally.counts.failed + tally.not_run == 0 && tally.disagreement.is_none());
    }
    tally.has_ended && tally.disagreement.is_none()
}

/// A report passes only if none of its suites and cases has a bad status, and with no more passes than it states.
pub fn twister_report(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Ok(results) = twister::summarise(&text) else { return false };
    assert_eq!(results.failures.len() as u64, results.counts.failed);
    let is_verified = matches!(verify::twister_passed(&results, Some(0), u64::MAX), Verdict::Verified(_));
    if let (true, Ok(report)) = (is_verified, serde_json::from_str::<Value>(&text)) {
        let suites = || report["testsuites"].as_array().into_iter().flatten();
        let cases = suites().flat_map(|suite| suite["testcases"].as_array().into_iter().flatten());
        for entry in suites().chain(cases).filter(|entry| entry.is_object()) {
            assert!(matches!(entry["status"].as_str(), Some("passed" | "skipped" | "filtered" | "not run")), "{entry}");
        }
        assert!((1..=report.to_string().matches("\"passed\"").count() as u64).contains(&results.counts.passed));
    }
    true
}
