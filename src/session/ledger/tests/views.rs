use super::*;
use Event::*;

const IN_FLASH: u32 = 0x0800_0100;
const IN_RAM: u32 = 0x2000_0100;

/// In a turn that follows another, which did all sorts of things.
fn turn_with(events: &[Event]) -> Ledger {
    let mut ledger = Ledger::of([Reset, Booted, Halt(Seen::Yes), Changed(Change::Power), Resume]);
    ledger.begin_turn();
    events.iter().for_each(|event| ledger.record(event.clone()));
    ledger
}

#[test]
fn a_call_reports_its_own_resets_as_surely_as_they_were_seen() {
    let cases: [(&[Event], Seen, bool); 7] = [
        (&[], Seen::No, false),
        (&[Reset], Seen::Unknown, true),
        (&[Reset, Booted, Reset], Seen::Yes, true),
        (&[PowerCycled], Seen::Yes, false),
        (&[CausedReset(Seen::Yes), CausedReset(Seen::Unknown)], Seen::Yes, false),
        (&[Sign(super::Sign::ResetBit)], Seen::No, false),
        (&[Resume], Seen::No, true),
    ];
    for (events, reset, has_moved) in cases {
        let ledger = turn_with(events);
        let halted = if matches!(events, [CausedReset(_), ..]) { Seen::Unknown } else { Seen::No };
        assert_eq!(
            (ledger.effects(), ledger.has_moved_core()),
            (Effects { reset, halted, ..Effects::default() }, has_moved),
            "{events:?}"
        );
    }
}

#[test]
fn a_reset_that_a_call_has_let_happen_may_have_come_with_a_halt() {
    assert_eq!(turn_with(&[Reset, Booted, PowerCycled]).effects().halted, Seen::No);
    assert_eq!(turn_with(&[CausedReset(Seen::Yes)]).effects().halted, Seen::Unknown);
    assert_eq!(turn_with(&[Halt(Seen::Yes), CausedReset(Seen::Unknown)]).effects().halted, Seen::Yes);
}

#[test]
fn a_call_reports_once_each_change_that_it_has_not_undone_on_any_board() {
    let (flash, armed) = (Changed(Change::Flash), Changed(Change::Armed));
    let effects =
        turn_with(&[flash.clone(), armed, Halt(Seen::Yes), Halt(Seen::Unknown), Undone(Change::Armed)]).effects();
    assert_eq!(effects, Effects { reset: Seen::No, halted: Seen::Yes, changes: vec![Change::Flash] });
    let mut both = turn_with(&[Reset, flash, Changed(Change::Power)]).effects();
    both.add(effects);
    assert_eq!(both, Effects { reset: Seen::Unknown, halted: Seen::Yes, changes: vec![Change::Flash, Change::Power] });
}

#[test]
fn a_change_that_was_not_seen_through_is_said_to_be_possible() {
    let read = |done| Change::ReadWithEffect { register: "USART2.DR".into(), effect: "clears RXNE".into(), done };
    let changes =
        |done| [Change::Written("g".into(), done), read(done), Change::ItmPort(0, done), Change::SwoPin(done)];
    for (done, is_hedged) in [(Done::Yes, false), (Done::Maybe, true)] {
        assert_eq!(changes(done).map(|change| change.to_string().contains(" may ")), [is_hedged; 4]);
    }
}

#[test]
fn what_speaks_against_a_program_lasts_until_something_moves_the_core() {
    let nothing = LastSeen::default;
    let cases = [
        (vec![FlashWritten, Reset], LastSeen { flash_written: true, ..nothing() }),
        (vec![FlashWritten, InLoader(true), Reset, Booted], nothing()),
        (vec![FlashWritten, InLoader(true), PowerCycled], nothing()),
        (vec![InLoader(true), Reset], LastSeen { in_loader: true, ..nothing() }),
        (vec![PcSamples(vec![1]), StoppedAt(2), PowerCycled], LastSeen { stopped_at: Some(2), ..nothing() }),
        (vec![StoppedAt(2), Booted], nothing()),
        (vec![Booted, PcSamples(vec![1])], LastSeen { pc_samples: vec![1], ..nothing() }),
        (vec![PcSamples(vec![1]), Doubt(Gap::BetweenCalls)], LastSeen { pc_samples: vec![1], ..nothing() }),
        (vec![PcSamples(vec![1]), Doubt(Gap::VtorMoved)], nothing()),
        (vec![PcSamples(vec![1]), Sign(super::Sign::ResetBit)], nothing()),
    ];
    for (events, due) in cases {
        assert_eq!(Ledger::of(events.clone()).last_seen(), due, "{events:?}");
    }
}

#[test]
fn a_ram_image_has_ended_at_any_hint_of_a_reset_but_not_because_we_were_blind() {
    let started = |then: &dyn Fn(&mut Ledger)| {
        let mut ledger = Ledger::of([RamStarted(7)]);
        then(&mut ledger);
        ledger.last_seen().started
    };
    let hints = [Gap::TraceUnitOff, Gap::VtorMoved, Gap::FlagsCleared, Gap::MarkLost, Gap::RecordLost].map(Doubt);
    for event in hints.into_iter().chain([Reset, CausedReset(Seen::Unknown), Sign(super::Sign::ExternalFlag)]) {
        assert_eq!(started(&|it| it.record(event.clone())), None, "{event:?}");
    }
    for gap in [Gap::RttRestarted, Gap::ServerAttached, Gap::BetweenCalls] {
        assert_eq!(started(&|it| it.record(Doubt(gap))), Some(7), "{gap:?}");
    }
    assert_eq!((started(&|it| it.saw_mismatch(7)), started(&|it| it.saw_mismatch(8))), (None, Some(7)));
}

#[test]
fn a_loader_has_the_core_until_a_sample_lies_outside_ram() {
    let mut ledger = Ledger::of([InLoader(true)]);
    ledger.saw_pc(&[IN_RAM]);
    ledger.saw_pc(&[]);
    assert_eq!(ledger.last_seen(), LastSeen { in_loader: true, pc_samples: vec![IN_RAM], ..LastSeen::default() });
    ledger.saw_pc(&[IN_RAM, IN_FLASH]);
    assert!(!ledger.last_seen().in_loader);
}

#[test]
fn a_stretch_of_time_shows_only_the_events_in_it() {
    let bit = super::Sign::ResetBit;
    let ledger = Ledger::of([Reset, Sign(bit), Doubt(Gap::RttRestarted), Doubt(Gap::ServerAttached)]);
    let shown = |at| (ledger.has_own_reset(Window::of(at, at + 1)), ledger.has_sign(bit, Window::of(at, at + 1)));
    assert_eq!([0, 1, 2].map(shown), [(true, false), (false, true), (false, false)]);
    assert!(ledger.has_sign(bit, Window::of(0, 4)) && !ledger.has_sign(bit, Window::of(1, 1)));
    assert_eq!([2, 3].map(|at| ledger.has_restarted_since(Moment(at))), [true, false]);
    assert!(Ledger::of([Reset]).has_restarted_since(Moment(0)));
}
