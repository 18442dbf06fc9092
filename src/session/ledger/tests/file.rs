use super::*;

#[test]
fn another_process_finds_the_same_record_and_a_damaged_file_is_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    for events in histories().take(200) {
        let (mut ours, mut theirs) = (Ledger::of(events.clone()), Ledger::default());
        ours.save(folder.path());
        theirs.load(folder.path());
        assert_eq!(theirs.last_seen(), ours.last_seen(), "{events:?}");

        let parted = ours.now();
        theirs.record(Event::Reset);
        theirs.save(folder.path());
        ours.begin_turn();
        ours.load(folder.path());
        assert_eq!(ours.since(parted), Continuity::Broken(Break::ByUs), "{events:?}");
    }
    std::fs::write(folder.path().join("ledger.json"), "{").unwrap();
    let mut ledger = Ledger::default();
    ledger.load(folder.path());
    assert_eq!(ledger.since(Moment::default()), Continuity::Unknown(Gap::RecordLost));
}

#[test]
fn a_file_that_is_missing_or_whose_moments_cannot_be_is_a_lost_record() {
    let file = |now: u64, at: u64| {
        Some(format!(r#"{{"now":{now},"entries":[{{"at":0,"event":"Resume"}},{{"at":{at},"event":"FlashWritten"}}]}}"#))
    };
    let cases = [
        (file(5, 4), true),
        (None, false),
        (file(5, 5), false),
        (file(u64::MAX / 2, 4), false),
        (file(u64::MAX, 4), false),
    ];
    for (text, is_sound) in cases {
        let (folder, mut ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
        text.iter().for_each(|text| std::fs::write(folder.path().join("ledger.json"), text).unwrap());
        ledger.load(folder.path());
        let gap = if is_sound { Gap::BetweenCalls } else { Gap::RecordLost };
        let found = (ledger.since(Moment::default()), ledger.last_seen().flash_written);
        assert_eq!(found, (Continuity::Unknown(gap), is_sound), "{text:?}");
    }
}

#[test]
fn what_others_did_comes_after_our_stop_and_before_our_turn() {
    let folder = tempfile::tempdir().unwrap();
    let (mut ours, mut theirs) = (Ledger::of([Event::Reset, Event::StopHeld("a".into())]), Ledger::default());
    ours.save(folder.path());
    theirs.load(folder.path());
    assert_eq!(theirs.stop_of("a"), None, "a stop belongs to a client of one process");
    theirs.record(Event::Sign(Sign::ResetBit));
    theirs.save(folder.path());

    // Calls that need no lock count on meanwhile.
    (0..10).for_each(|_| ours.begin_turn());
    let turn = ours.now();
    ours.record(Event::Halt(Seen::Yes));
    ours.load(folder.path());
    assert_eq!((ours.since(turn), ours.since(ours.turn_began())), (BY_BIT, Continuity::Unbroken));
    assert_eq!(ours.lost_stop("a"), Some(LostStop::Reset));
    assert_eq!(ours.effects(), Effects { halted: Seen::Yes, ..Effects::default() });
}

#[test]
fn a_file_that_nobody_has_changed_adds_nothing() {
    let (folder, mut ledger) = (tempfile::tempdir().unwrap(), Ledger::of([Event::Reset]));
    ledger.save(folder.path());
    let saved = ledger.now();
    ledger.load(folder.path());
    assert_eq!(ledger.now(), saved);
}

#[test]
fn time_does_not_go_back_when_another_process_has_begun_the_record_afresh() {
    let (folder, mut ours) = (tempfile::tempdir().unwrap(), Ledger::of(vec![Event::Reset; 10]));
    ours.save(folder.path());
    let parted = ours.now();
    Ledger::of([Event::Resume]).save(folder.path());
    ours.begin_turn();
    ours.load(folder.path());
    assert_eq!(ours.since(parted), Continuity::Unknown(Gap::BetweenCalls));
}
