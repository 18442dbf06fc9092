//! What test frameworks print.

use stlink_witness::internals::testing::{Channel, Outcome, Transcript};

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
    tally.has_ended && tally.disagreement.is_none()
}
