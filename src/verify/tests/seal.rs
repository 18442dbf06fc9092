use super::*;
use crate::cortexm::HaltReason;
use crate::session::ledger::LostStop;
use crate::verify::evidence::StopPlace;

const BLIND: Event = Event::Doubt(ledger::Gap::ServerAttached);

fn observed(at: usize) -> Verdict {
    verified(Fact::Words(1)).during(Some(Window::of(at as u64, at as u64)))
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
fn evidence_is_said_in_order_and_once() {
    says(good().and(verified(Fact::Written)).and(good()), "verified: 1 word read; read back the value written$");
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
        let claim = observed(1).and(observed(2));
        let sealed = seal(claim, Some(&Ledger::of(events.clone())), None).into_verdict();
        assert_eq!(sealed.shortfall().is_some(), doubt.is_some(), "{events:?}");
        assert!(sealed.shortfall().zip(doubt).is_none_or(|(said, due)| said.contains(due)), "{sealed:?}");
    }
    assert!(!seal(observed(0), None, None).verdict().is_verified());
}

#[test]
fn an_action_rests_on_a_claim_only_if_nothing_has_come_since() {
    for (events, due) in
        [([BIT, Event::Resume], "verified"), ([Event::Resume, BIT], "unverified"), ([BIT, BLIND], "unverified")]
    {
        assert_eq!(status(&still(observed(1), &Ledger::of(events.clone()))), due, "{events:?}");
    }
}

#[test]
fn a_lost_stop_spoils_only_claims_about_a_stop() {
    let stop = |place| Fact::Stopped { reason: HaltReason(1), pc: 0, place };
    let cases = [
        (Fact::OneHalt, Some(LostStop::Reset), vec![], "unverified: *was reset since"),
        (stop(StopPlace::Location), Some(LostStop::Resumed), vec![], "verified"),
        (stop(StopPlace::EndOfStep), Some(LostStop::Resumed), vec![], "unverified: *another client"),
        (stop(StopPlace::EndOfStep), Some(LostStop::Reset), vec![Event::Reset], "verified"),
        (Fact::Words(1), Some(LostStop::Reset), vec![], "verified"),
        (Fact::OneHalt, None, vec![], "verified"),
    ];
    for (fact, lost, own, due) in cases {
        says(seal(good().and(verified(fact)), Some(&Ledger::of(own)), lost).into_verdict(), due);
    }
}

#[test]
fn whatever_is_sealed_saw_no_reset_and_no_gap() {
    for mut random in (0..2000).map(fastrand::Rng::with_seed) {
        let kinds = [BIT, WATCHDOG, BLIND, Event::Reset];
        let mut draw = |_| kinds.get(random.usize(..16)).cloned().unwrap_or(Event::Resume);
        let events: Vec<Event> = (0..12).map(&mut draw).collect();
        let times: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(..=12)).collect();
        let claim = times.iter().copied().map(observed).reduce(Verdict::and).unwrap();
        let between = &events[*times.iter().min().unwrap()..*times.iter().max().unwrap()];
        let sealed = seal(claim, Some(&Ledger::of(events.clone())), None);
        assert_eq!(
            sealed.verdict().is_verified(),
            between.iter().all(|it| *it == Event::Resume),
            "{events:?} {times:?}"
        );
    }
}
