use super::evidence::StopPlace;
use super::resets::by_signs;
use super::*;
use crate::base::ErrorKind;
use crate::cortexm::HaltReason;
use crate::devicedb::ResetCause;
use crate::session::ledger::{self, Event, Ledger, LostStop, Moment, Sign};
use crate::session::watch::FirstLook;

const BIT: Event = Event::Sign(Sign::ResetBit);
const WATCHDOG: Event = Event::Sign(Sign::InternalFlag(ResetCause::IndependentWatchdog));
const BLIND: Event = Event::Doubt(ledger::Gap::ServerAttached);

fn status(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Verified(_) => "verified",
        Verdict::Unverified(_) => "unverified",
        Verdict::Failed(_) => "failed",
    }
}

/// The moment after the first `count` of `events`.
fn moment(events: &[Event], count: usize) -> Moment {
    Ledger::of(events[..count].to_vec()).now()
}

fn observed(events: &[Event], from: usize, to: usize) -> Verdict {
    verified(Fact::Words(1)).during(Some(Window { from: moment(events, from), to: moment(events, to) }))
}

#[test]
fn two_claims_are_as_good_as_the_worse() {
    let kinds: [fn() -> Verdict; 3] =
        [|| verified(Fact::Written), || Verdict::unverified("", ""), || Failure::new(ErrorKind::Fault, "").into()];
    for (first, second) in (0..3).flat_map(|first| (0..3).map(move |second| (first, second))) {
        assert_eq!(status(&kinds[first]().and(kinds[second]())), status(&kinds[first.max(second)]()));
    }
}

#[test]
fn a_claim_is_sealed_only_if_nothing_came_between_its_observations() {
    let cases = [
        ([BIT, Event::Resume, BIT], None),
        ([Event::Resume, BIT, Event::Resume], Some("reset bit")),
        ([Event::Resume, WATCHDOG, Event::Resume], Some("independent watchdog")),
        ([Event::Resume, Event::Reset, Event::Resume], Some("a call of ours")),
        ([Event::Resume, BLIND, Event::Resume], Some("GDB server attached")),
        ([Event::Resume, Event::Doubt(ledger::Gap::VtorMoved), Event::Resume], Some("VTOR changed")),
    ];
    for (events, doubt) in cases {
        let claim = observed(&events, 1, 1).and(observed(&events, 2, 2));
        let sealed = seal(claim, Some(&Ledger::of(events.clone())), None).into_verdict();
        assert_eq!(sealed.shortfall().is_some(), doubt.is_some(), "{events:?}");
        assert!(sealed.shortfall().zip(doubt).is_none_or(|(said, due)| said.contains(due)), "{sealed:?}");
    }
    assert!(!seal(observed(&[], 0, 0), None, None).verdict().is_verified());
}

#[test]
fn an_action_rests_on_a_claim_only_if_nothing_has_come_since() {
    for (events, due) in
        [([BIT, Event::Resume], "verified"), ([Event::Resume, BIT], "unverified"), ([BIT, BLIND], "unverified")]
    {
        assert_eq!(status(&still(observed(&events, 1, 1), &Ledger::of(events.clone()))), due, "{events:?}");
    }
}

#[test]
fn a_lost_stop_spoils_only_claims_about_a_stop() {
    let stop = |place| Fact::Stopped { reason: HaltReason(1), pc: 0, place };
    let cases = [
        (Fact::OneHalt, Some(LostStop::Reset), vec![], "unverified"),
        (stop(StopPlace::Location), Some(LostStop::Resumed), vec![], "verified"),
        (stop(StopPlace::EndOfStep), Some(LostStop::Resumed), vec![], "unverified"),
        (stop(StopPlace::EndOfStep), Some(LostStop::Reset), vec![Event::Reset], "verified"),
        (Fact::Words(1), Some(LostStop::Reset), vec![], "verified"),
        (Fact::OneHalt, None, vec![], "verified"),
    ];
    for (row, (fact, lost, own, due)) in cases.into_iter().enumerate() {
        assert_eq!(status(seal(verified(fact), Some(&Ledger::of(own)), lost).verdict()), due, "row {row}");
    }
}

#[test]
fn a_second_reset_is_told_from_the_start_by_the_first_look() {
    let (prompt, late): (fn(_) -> _, fn(_) -> _) = (FirstLook::Prompt, FirstLook::Late);
    let quiet = Event::Resume;
    // The first event lies before that look, and the second after it.
    let cases = [
        ([quiet.clone(), quiet.clone()], late, None),
        ([BIT, quiet.clone()], prompt, None),
        ([BIT, quiet.clone()], late, Some("unverified")),
        ([quiet.clone(), BIT], prompt, Some("failed")),
        ([WATCHDOG, quiet.clone()], prompt, Some("failed")),
        ([quiet.clone(), Event::Sign(Sign::ExternalFlag)], prompt, Some("unverified")),
        ([quiet.clone(), Event::Sign(Sign::LeftItsHalt)], prompt, Some("unverified")),
        ([quiet, Event::Doubt(ledger::Gap::VtorMoved)], prompt, None),
    ];
    for (events, look, due) in cases {
        let ledger = Ledger::of(events.clone());
        let verdict = by_signs(ledger.since(Moment::default()), look(moment(&events, 1)), &ledger);
        assert_eq!(verdict.as_ref().map(status), due, "{events:?}");
    }
}

#[test]
fn whatever_is_sealed_saw_no_reset_and_no_gap() {
    for mut random in (0..2000).map(fastrand::Rng::with_seed) {
        let kinds = [BIT, WATCHDOG, BLIND, Event::Reset];
        let mut draw = |_| kinds.get(random.usize(..16)).cloned().unwrap_or(Event::Resume);
        let events: Vec<Event> = (0..12).map(&mut draw).collect();
        let times: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(..=12)).collect();
        let claim = times.iter().map(|&at| observed(&events, at, at)).reduce(Verdict::and).unwrap();
        let between = &events[*times.iter().min().unwrap()..*times.iter().max().unwrap()];
        let sealed = seal(claim, Some(&Ledger::of(events.clone())), None);
        assert_eq!(
            sealed.verdict().is_verified(),
            between.iter().all(|it| *it == Event::Resume),
            "{events:?} {times:?}"
        );
    }
}
