mod file;
mod views;

use super::event::Mismatch;
use super::*;
use crate::cortexm::{CPUID, DEMCR, DEMCR_TRCENA, DHCSR, VTOR};
use crate::devicedb::{ASLEEP_WORD, ResetCause, ResetFlags};
use crate::program::image::Run;

const RCC_CSR: u32 = 0x4002_3874;
const LAYOUT: ResetFlags =
    ResetFlags { register: RCC_CSR, bits: [&[(29, ResetCause::IndependentWatchdog)], &[(26, ResetCause::Pin)]] };
const PIN: u32 = 1 << 26;
const WATCHDOG: u32 = 1 << 29;
const CORTEX_M4: u32 = 0x410F_C241;
const RUNNING: (u32, u32) = (DHCSR, 1 << 24);
const ASLEEP: (u32, u32) = (DHCSR, 1 << 18);
const WAS_RESET: (u32, u32) = (DHCSR, 3 << 24);
const BY_BIT: Continuity = Continuity::Broken(Break::Seen(Sign::ResetBit));

type Words = &'static [(u32, u32)];

impl Ledger {
    /// For the tests of other modules.
    pub fn of(events: impl IntoIterator<Item = Event>) -> Self {
        let mut ledger = Self::default();
        events.into_iter().for_each(|event| ledger.record(event));
        ledger
    }

    fn read(&mut self, words: Words) -> Window {
        self.take_in(&Readings { reads: &runs(words), discarded: &[], layout: Some(LAYOUT), wrote_demcr: false })
    }
}

impl Window {
    /// From after the first `from` events to after the first `to`.
    pub fn of(from: u64, to: u64) -> Self {
        Self { from: Moment(from), to: Moment(to) }
    }
}

fn runs(words: Words) -> Vec<Run> {
    words.iter().map(|&(address, word)| Run { address, bytes: word.to_le_bytes().into() }).collect()
}

#[test]
fn flags_are_not_gained_over_the_zero_that_a_dozing_core_may_have_given() {
    let by_watchdog = Continuity::Broken(Break::Seen(Sign::InternalFlag(ResetCause::IndependentWatchdog)));
    let in_doubt = Continuity::Unknown(Gap::FlagsCleared);
    let cases: [(Words, Words, Continuity); 4] = [
        (&[(RCC_CSR, PIN | WATCHDOG)], &[RUNNING, (RCC_CSR, PIN | WATCHDOG)], in_doubt),
        (&[], &[RUNNING, (RCC_CSR, PIN | WATCHDOG)], in_doubt),
        (&[(RCC_CSR, PIN | WATCHDOG)], &[WAS_RESET, (RCC_CSR, PIN | WATCHDOG)], by_watchdog),
        (&[(RCC_CSR, PIN)], &[RUNNING, (RCC_CSR, PIN | WATCHDOG)], by_watchdog),
    ];
    for (before, after, due) in cases {
        let mut ledger = Ledger::default();
        ledger.read(before);
        let from = ledger.read(&[RUNNING, (RCC_CSR, 0)]).to;
        ledger.read(after);
        assert_eq!(ledger.since(from), due, "{after:x?}");
    }
}

#[test]
fn what_two_readings_say_of_the_time_between_them() {
    use Continuity::{Broken, Unbroken, Unknown};
    let by_watchdog = Broken(Break::Seen(Sign::InternalFlag(ResetCause::IndependentWatchdog)));
    let cases: [(Words, Words, Continuity); 14] = [
        (&[RUNNING], &[RUNNING], Unbroken),
        (&[WAS_RESET], &[RUNNING], Unbroken),
        (&[RUNNING], &[WAS_RESET], BY_BIT),
        (&[RUNNING], &[RUNNING, WAS_RESET], BY_BIT),
        (&[(RCC_CSR, PIN)], &[(RCC_CSR, PIN)], Unbroken),
        (&[(RCC_CSR, 0)], &[(RCC_CSR, PIN)], Broken(Break::Seen(Sign::ExternalFlag))),
        (&[(RCC_CSR, PIN)], &[WAS_RESET, (RCC_CSR, PIN | WATCHDOG)], by_watchdog),
        (&[(RCC_CSR, PIN)], &[(RCC_CSR, 0)], Unknown(Gap::FlagsCleared)),
        // A core that sleeps gives zeros or one false word, and a link that is not sound gives anything.
        (&[(RCC_CSR, PIN)], &[ASLEEP, (RCC_CSR, 0)], Unbroken),
        (&[(VTOR, 0)], &[(VTOR, ASLEEP_WORD)], Unbroken),
        (&[(VTOR, 0)], &[(CPUID, 0), (VTOR, 0x100)], Unbroken),
        (&[(VTOR, 0)], &[(CPUID, CORTEX_M4), (VTOR, 0x100)], Unknown(Gap::VtorMoved)),
        (&[(DEMCR, DEMCR_TRCENA)], &[(DEMCR, 0)], Unknown(Gap::TraceUnitOff)),
        (&[(DEMCR, 0)], &[(DEMCR, DEMCR_TRCENA)], Unbroken),
    ];
    for (first, second, due) in cases {
        let mut ledger = Ledger::default();
        let from = ledger.read(first).to;
        // A batch that reads none of them neither hides a change nor adds to the record.
        assert_eq!(ledger.read(&[]).to, from);
        ledger.read(second);
        assert_eq!(ledger.since(from), due, "{first:x?}, then {second:x?}");
    }
}

#[test]
fn a_change_between_two_readings_of_one_batch_falls_inside_it() {
    const ON: (u32, u32) = (DEMCR, DEMCR_TRCENA);
    const OFF: (u32, u32) = (DEMCR, 0);
    for (reads, due) in [(&[ON, OFF], Continuity::Unknown(Gap::TraceUnitOff)), (&[OFF, OFF], Continuity::Unbroken)] {
        let mut ledger = Ledger::default();
        ledger.read(&[ON]);
        let during = ledger.read(reads);
        assert_eq!(ledger.continuity(during), due);
    }
}

#[test]
fn only_a_later_reading_of_the_reset_bit_falls_inside_a_batch() {
    let cases: [(Words, Words, Continuity); 4] = [
        (&[RUNNING], &[RUNNING], Continuity::Unbroken),
        (&[WAS_RESET, RUNNING], &[], Continuity::Unbroken),
        (&[RUNNING, WAS_RESET], &[], BY_BIT),
        (&[RUNNING, RUNNING], &[WAS_RESET], BY_BIT),
    ];
    for (reads, discarded, due) in cases {
        let mut ledger = Ledger::default();
        let during = ledger.take_in(&Readings {
            reads: &runs(reads),
            discarded: &runs(discarded),
            layout: None,
            wrote_demcr: false,
        });
        assert_eq!(ledger.continuity(during), due, "{reads:x?}");
    }
}

#[test]
fn what_we_did_ourselves_is_no_sign() {
    let mut ledger = Ledger::default();
    ledger.read(&[(RCC_CSR, 0), (VTOR, 0x100)]);
    ledger.record(Event::Reset);
    let from = ledger.now();
    ledger.read(&[(RCC_CSR, PIN), (VTOR, 0), (DEMCR, DEMCR_TRCENA)]);
    ledger.take_in(&Readings { reads: &runs(&[(DEMCR, 0)]), discarded: &[], layout: None, wrote_demcr: true });
    assert_eq!((ledger.since(from), ledger.since(Moment::default()).is_broken()), (Continuity::Unbroken, true));
}

#[test]
fn a_stop_is_lost_to_all_but_its_own_clients_call() {
    let (held, sign) = (Event::StopHeld("a".into()), Event::Sign(Sign::ResetBit));
    let cases = [
        (vec![], vec![], None),
        (vec![Event::Reset], vec![], Some(LostStop::Reset)),
        (vec![Event::Resume, Event::StopHeld("b".into())], vec![], Some(LostStop::Resumed)),
        (vec![Event::Resume, Event::Reset], vec![], Some(LostStop::Reset)),
        (vec![Event::Reset, Event::StopOver("a".into())], vec![], None),
        (vec![], vec![sign.clone()], Some(LostStop::Reset)),
        (vec![], vec![Event::Reset, sign], None),
        (vec![], vec![Event::Resume], None),
    ];
    for (between, own, due) in cases {
        let mut ledger = Ledger::of([held.clone()].into_iter().chain(between.clone()));
        ledger.begin_turn();
        own.iter().for_each(|event| ledger.record(event.clone()));
        assert_eq!(ledger.lost_stop("a"), due, "{between:?}, then {own:?}");
    }
}

fn any_event(random: &mut fastrand::Rng) -> Event {
    let client = random.choice(["a", "b"]).unwrap().to_owned();
    let events = [
        Event::Reset,
        Event::Booted,
        Event::StoppedAt(random.u32(..4)),
        Event::PowerCycled,
        Event::CausedReset(Seen::Unknown),
        Event::Halt(Seen::Yes),
        Event::Resume,
        Event::FlashWritten,
        Event::InLoader(random.bool()),
        Event::RamStarted(random.u64(..2)),
        Event::Mismatch(random.choice([Mismatch::OfStarted, Mismatch::OfOther]).unwrap()),
        Event::StopHeld(client.clone()),
        Event::StopOver(client),
        Event::Changed(Change::Flash),
        Event::Sign(random.choice([Sign::ResetBit, Sign::ExternalFlag, Sign::LeftItsHalt]).unwrap()),
        Event::Doubt(random.choice([Gap::VtorMoved, Gap::RttRestarted, Gap::ServerAttached, Gap::MarkLost]).unwrap()),
        Event::PcSamples(vec![random.u32(..4)]),
    ];
    random.choice(events).unwrap()
}

fn histories() -> impl Iterator<Item = Vec<Event>> {
    (0..2000).map(fastrand::Rng::with_seed).map(|mut it| (0..it.usize(..24)).map(|_| any_event(&mut it)).collect())
}

#[test]
fn a_run_is_unbroken_exactly_if_both_its_halves_are() {
    for events in histories() {
        let ledger = Ledger::of(events.clone());
        let of = |from: usize, to: usize| ledger.continuity(Window::of(from as u64, to as u64));
        let (whole, end) = (of(0, events.len()), events.len());
        assert_eq!(
            whole.is_broken(),
            events.iter().any(|it| matches!(it, Event::Reset | Event::Sign(_))),
            "{events:?}"
        );
        for middle in 0..=end {
            let halves = [of(0, middle), of(middle, end)];
            assert!(halves.contains(&whole), "{events:?}");
            assert_eq!(whole == Continuity::Unbroken, halves == [Continuity::Unbroken; 2], "{events:?}");
            assert_eq!(whole.is_broken(), halves.iter().any(|half| half.is_broken()), "{events:?}");
        }
    }
}

/// Every question that a later call can ask of the time up to `end`.
fn answers(ledger: &Ledger, end: Moment) -> impl PartialEq + std::fmt::Debug + use<> {
    let since = (0..=end.0).map(Moment).map(|from| (ledger.since(from), ledger.has_restarted_since(from)));
    (since.collect::<Vec<_>>(), ledger.last_seen(), ["a", "b"].map(|it| (ledger.stop_of(it), ledger.lost_stop(it))))
}

#[test]
fn boiling_the_record_down_changes_no_answer_and_no_call_sees_across_a_gap() {
    for events in histories() {
        let (mut whole, mut boiled) = (Ledger::of(events.clone()), Ledger::of(events.clone()));
        let end = whole.now();
        whole.record(Event::Doubt(Gap::BetweenCalls));
        whole.turn_began = whole.now();
        boiled.begin_turn();
        assert_eq!(answers(&boiled, end), answers(&whole, end), "{events:?}");
        assert_ne!(boiled.since(end), Continuity::Unbroken);
        assert_eq!(boiled.effects(), Effects::default());
    }
}

#[test]
fn the_record_between_calls_stays_small() {
    let stops = (0..20).map(|client| Event::StopHeld(client.to_string()));
    let passing = [Event::StopOver("19".into()), Event::Halt(Seen::Yes), Event::Changed(Change::Flash)];
    let mut ledger = Ledger::of(stops.chain(passing).chain(vec![Event::Reset; 100]));
    ledger.begin_turn();
    let held: Vec<u32> = (0..20).filter(|client| ledger.stop_of(&client.to_string()).is_some()).collect();
    assert_eq!(held, (3..19).collect::<Vec<_>>(), "the latest 16 stops are kept");
    assert_eq!(ledger.entries.len(), 16 + 2, "and beside them one reset and the gap");
}

#[test]
fn the_flags_rule_out_a_reset_only_while_they_show_the_pin_and_no_cause_of_the_programs() {
    use ResetCause::{IndependentWatchdog, Pin, Software};
    // Each core of an H7 has a flag for its own software reset.
    let layout = ResetFlags {
        register: RCC_CSR,
        bits: [&[(0, Software), (1, IndependentWatchdog), (2, Pin)], &[(3, Software)]],
    };
    let (software, watchdog, pin) = ("a software reset", "the independent watchdog", "the reset pin");
    let cases: [(u32, &[&str], &[&str], bool); 4] = [
        (0b0000, &[], &[], false),
        (0b0100, &[pin], &[], true),
        (0b0110, &[watchdog, pin], &[watchdog], false),
        (0b1001, &[software], &[software], false),
    ];
    for (flags, names, internal, rules_out) in cases {
        let causes = Causes::of(layout, flags);
        assert_eq!((&causes.names()[..], &causes.internal_names()[..]), (names, internal));
        assert_eq!((causes.rule_out_internal_reset(), causes.has_watchdog()), (rules_out, names.contains(&watchdog)));
    }
    let signs = [Sign::InternalFlag(IndependentWatchdog), Sign::InternalFlag(Software), Sign::ResetBit];
    assert_eq!(signs.map(Sign::watchdog), [Some(watchdog), None, None]);
}
