//! "Noticing a second reset" in docs/verified.md.

use std::time::Duration;

use super::*;
use crate::session::Marker;
use crate::session::ledger::{self, Moment};
use crate::session::restart::Restart;
use crate::session::watch::{FirstLook, LostLook, Origin, Watched};
use crate::verify::resets::by_signs;

/// In an F4's RCC_CSR.
const PIN_FLAG: u32 = 1 << 26;
const WATCHDOG_FLAG: u32 = 1 << 29;

fn watched(text: &str) -> Watched {
    let mut watched = Watched::specimen(Restart::specimen(ENTRY), Look::specimen(&[INSIDE]));
    watched.heard = Heard::specimen(text);
    watched
}

fn reset_again(watched: Watched) -> Option<Verdict> {
    second_reset(&watched, &part(F4), &Ledger::of([QUIET]))
}

#[test]
fn a_repeated_first_line_is_a_doubt_and_with_a_lost_mark_a_loop() {
    let rows: &[Row<Watched>] = &[
        (|_| {}, "unverified: the program's first line came 2 times"),
        (|it| it.marker = Marker::Kept, "none"),
        (|it| (it.marker, it.heard) = (Marker::NeverTook, Heard::specimen("")), "unverified: *would not stay"),
        (|it| it.marker = Marker::Lost, "failed ResetLoop: *came 2 times, and a register that every reset clears"),
        (|it| (it.marker, it.heard) = (Marker::Lost, Heard::specimen("boot\n")), "unverified: *probably been reset"),
        (|it| (it.marker, it.heard) = (Marker::LostTwice, Heard::specimen("")), "failed ResetLoop: *twice running"),
        (|it| it.looks[0].reset_flags = Some(PIN_FLAG), "none"),
        (|it| it.looks[0].reset_flags = Some(PIN_FLAG | WATCHDOG_FLAG), "unverified"),
        (|it| it.looks[0].reset_flags = Some(0), "unverified"),
        // A reset would have left an image in RAM, and the last look would show that.
        (|it| it.origin = Origin::Ram(Moment::default()), "none"),
        (
            |it| (it.origin, it.lost_look) = (Origin::Ram(Moment::default()), Some(LostLook::ShutOut(trouble()))),
            "unverified",
        ),
    ];
    check(|| watched("boot\ntick\nboot\n"), reset_again, rows);
}

#[test]
fn a_ram_image_that_no_look_can_place_is_in_doubt_once_the_trace_unit_went_off() {
    let in_ram = || {
        let mut it = watched("");
        (it.origin, it.looks) = (Origin::Ram(Moment::default()), vec![Look::specimen(&[])]);
        it
    };
    let after = |event: Event| move |watched| second_reset(&watched, &part(F4), &Ledger::of([event.clone()]));
    let rows: &[Row<Watched>] = &[
        (|_| {}, "unverified: *probably been reset*TRCENA"),
        (|it| it.looks[0].pc_samples = vec![INSIDE], "none"),
        (|it| it.looks[0].vtor = 0x2000_0000, "none"),
        (|it| it.origin = Origin::Reset(Restart::specimen(ENTRY)), "none"),
    ];
    check(in_ram, after(Event::Doubt(ledger::Gap::TraceUnitOff)), rows);
    says(after(Event::Doubt(ledger::Gap::VtorMoved))(in_ram()), "unverified: *VTOR changed");
    says(after(QUIET)(in_ram()), "none");
}

#[test]
fn a_first_line_repeats_also_after_a_cut_line_or_with_another_count() {
    let cases = [
        ("boot\ntick\ntick\n", "none"),
        ("\n\0\0\nboot\ntiboot\nboot\n", "unverified: *came 3 times"),
        ("boot 1\ninit\nboot 2\ninit\nboot 0x3\n", "unverified: *came 3 times"),
        ("count 1\ncount 2\ncount 3\n", "none"),
        ("count 1\ncount 2\ncount 3\ncou", "none"),
    ];
    for (text, due) in cases {
        says(reset_again(watched(text)), due);
    }
}

#[test]
fn resets_are_a_loop_from_the_second_on() {
    let rows: &[Row<Resets>] = &[
        (|_| {}, "verified: 4 readings*about every 300 ms: the RCC's flags show a watchdog"),
        (|it| it.is_resolved = false, "verified: *at least once every 300 ms"),
        (|it| it.times.truncate(1), "verified: 2 readings*likely about every 200 ms"),
        (|it| it.times.clear(), "unverified: *not again in 3 s"),
        (|it| it.causes = None, "verified: *flags are not known"),
        (|it| it.causes = Some(vec![]), "verified: *name no watchdog"),
        (|it| it.causes = Some(vec!["one", "two"]), "verified: *pile up, show one and two"),
    ];
    for (change, due) in rows {
        let (times, watched) = ([200, 450, 800].map(Duration::from_millis).into(), Duration::from_secs(3));
        let mut resets = Resets { times, is_resolved: true, watched, causes: Some(vec!["a watchdog"]) };
        change(&mut resets);
        let (finding, verdict) = resets_again(&resets);
        let said = format!("{}; {finding}", said(Some(verdict)));
        assert!(fits(&said, due), "{said}");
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
        let verdict = by_signs(ledger.since(Moment::default()), look(Window::of(0, 1).to), &ledger);
        assert_eq!(verdict.as_ref().map(status), due, "{events:?}");
    }
}
