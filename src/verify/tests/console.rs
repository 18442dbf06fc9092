//! Text from a UART, RTT and SWO.

use super::*;
use crate::engine::Trace;
use crate::session::release::Freed;
use crate::session::rtt::RttHeard;
use crate::streams::Form;

fn heard(text: &str) -> Heard {
    Heard::specimen(text)
}

#[test]
fn console_text_counts_if_it_is_readable_and_newer_than_the_last_reset() {
    let rows: &[Row<Heard>] = &[
        (|_| {}, "verified: 6 bytes of readable text on this probe's console, the newest 0.5 s old$"),
        (|it| *it = heard("..."), "verified"),
        (|it| *it = heard(""), "unverified: no text arrived on the console"),
        (|it| *it = heard(" \r\n"), "unverified: no text arrived on the console"),
        (|it| *it = heard(NOISE), "unverified: *unreadable*baud"),
        (|it| *it = heard("").after("old\n"), "unverified: *from before the last reset"),
        (|it| *it = heard("new\n").after("old\n"), "verified: *begins before the last reset"),
        (|it| (it.page.shown, it.page.lines_left_out) = ("".into(), 3), "unverified: *none of its 3 lines*cursor 100"),
        (|it| (it.text, it.page.unfinished_bytes) = ("".into(), 1), "unverified: *part of a line"),
        (|it| (it.text, it.trouble) = ("".into(), Some(trouble())), "unverified: *unplugged > Plug it in."),
        (|it| it.trouble = Some(trouble()), "verified"),
    ];
    check(|| heard("ready\n"), |it| text_on(Wire::Console, &it), rows);
}

#[test]
fn expect_has_to_match_and_fail_on_has_to_be_seen_not_to() {
    let rows: &[Row<Heard>] = &[
        (|_| {}, "verified: *on this port, matching `expect`"),
        (|it| it.page.shown.clear(), "verified"),
        (|it| it.page.more_bytes = 1, "verified: *or in what did not fit"),
        (
            |it| *it = heard("boot\n").expecting("ready"),
            "unverified: the console's text did not match `ready`*`console`",
        ),
        (|it| *it = heard("v1x2\n").expecting("v1.2"), "unverified: *more seconds. `v1.2` was read as plain text"),
        (|it| *it = heard("boot\n").after("ready\n").expecting("ready"), "unverified: *Older text does not count"),
        (|it| *it = heard(NOISE).expecting("a"), "unverified: *unreadable"),
        (|it| *it = heard("ready\n").failing_on("oops"), "verified"),
        (|it| *it = heard("ready\noops 7\n").expecting("ready").failing_on("oops"), "failed FailOnMatched: *oops 7"),
        (|it| *it = heard(NOISE).failing_on("oops"), "unverified: *unreadable"),
        (
            |it| {
                *it = heard("ready\n").failing_on("oops");
                it.trouble = Some(trouble());
            },
            "unverified: *unplugged",
        ),
    ];
    check(|| heard("ready\n").expecting("ready"), |it| text_on(Wire::Port, &it), rows);
}

#[test]
fn text_is_garbled_if_more_than_half_is_noise_or_over_swo_a_tenth() {
    for (text, due) in
        [("", false), ("\r\n\t", false), ("ab\0\u{FFFD}", false), ("a\0\0", true), ("a\u{FFFD}\u{FFFD}", true)]
    {
        assert_eq!(is_garbled(text), due, "{text:?}");
    }
    assert_eq!(["123456789\0", "12345678\0"].map(is_swo_garbled), [false, true]);
}

#[test]
fn only_text_that_did_not_come_is_silence() {
    let is_silent = |heard: Heard| is_silence(&heard, &text_on(Wire::Console, &heard));
    let mut unplugged = heard("");
    unplugged.trouble = Some(trouble());
    assert!(is_silent(heard("")) && is_silent(heard("boot").expecting("ready")));
    let others = [heard("ready"), heard(NOISE), heard(NOISE).expecting("a"), unplugged];
    assert_eq!(others.map(is_silent), [false; 4]);
    assert!(!is_silent(heard("oops").expecting("ready").failing_on("oops")));
}

#[test]
fn an_assertion_counts_only_as_the_last_line() {
    let line = "assertion \"n > 0\" failed: file \"main.c\", line 7\r\n";
    assert_eq!(failed_assertion(&format!("boot\n{line}")).as_deref(), Some("n > 0"));
    assert_eq!(failed_assertion(&format!("{line}going on\n")), None);
}

#[test]
fn a_port_is_free_of_whoever_could_be_seen() {
    let rows: &[Row<Freed>] = &[
        (|_| {}, "verified: no process has the lock of A1; no program of this user has COM3 open$"),
        (|it| it.saw_all_programs = false, "verified: *no stlink-witness process has COM3 open"),
        (|it| it.silent.push("pid 7".into()), "verified"),
        (|it| (it.silent, it.saw_all_programs) = (vec!["pid 7".into()], false), "unverified: *pid 7"),
        (|it| it.obstacle = Some(trouble()), "failed ToolFailed: unplugged"),
        (|it| (it.probes, it.ports) = (vec![], vec![]), "verified: no stlink-witness process has a probe or port"),
    ];
    check(|| Freed::specimen("A1", "COM3"), |it| free(&it), rows);
}

#[test]
fn rtt_text_counts_if_it_is_known_to_be_this_programs() {
    let rows: &[Row<RttHeard>] = &[
        (|_| {}, "verified: 6 bytes of readable text on RTT channel 1"),
        (|it| it.doubt = Some(trouble()), "unverified: the bytes are no evidence"),
        (|it| it.is_of_unknown_age = true, "unverified: this text was found in the buffer"),
        (|it| it.heard = heard("oops").failing_on("oops"), "failed FailOnMatched"),
        (|it| it.heard = heard("boot").expecting("ready"), "unverified: *did not match"),
        (|it| it.heard = heard(NOISE), "unverified: *not text*hex"),
        (|it| it.heard = heard("").after("old"), "unverified: all the readable text is from before"),
        (|it| it.heard = heard(""), "unverified: no text came on RTT channel 1"),
        (|it| (it.heard, it.is_of_unknown_age) = (heard(""), true), "unverified: no text came"),
        (|it| (it.heard.page.next, it.heard.buffered_bytes) = (100, 1), "unverified: *`rtt_buffered`"),
        (|it| (it.heard.page.next, it.heard.trouble) = (100, Some(trouble())), "unverified: RTT could not be read"),
    ];
    check(|| RttHeard::specimen("ready\n"), |it| rtt_received(&it, 1), rows);
}

#[test]
fn rtt_bytes_in_hex_need_be_new_and_not_readable() {
    let rows: &[Row<RttHeard>] = &[
        (|_| {}, "verified: 3 bytes on RTT channel 0, the newest 0.5 s old$"),
        (|it| it.heard = heard("oops").failing_on("oops"), "failed FailOnMatched"),
        (|it| it.heard = heard("\0").after("\0"), "verified: 2 bytes*some are from before"),
        (|it| it.heard = heard("").after("\0"), "unverified: all these bytes are from before"),
        (|it| it.heard = heard("boot").expecting("ready"), "unverified: *did not match"),
    ];
    let in_hex = |mut it: RttHeard| {
        it.heard.page.view.form = Form::Hex;
        rtt_received(&it, 0)
    };
    check(|| RttHeard::specimen("\0\0\0"), in_hex, rows);
}

#[test]
fn swo_text_needs_a_match_or_four_readable_characters() {
    let rows: &[Row<(Heard, u32, Look, bool)>] = &[
        (|_| {}, "verified: 4 bytes of readable text came from ITM port 2 during this call$"),
        (|it| it.0 = heard("a b c\r\n"), "unverified: too little"),
        (|it| it.0 = heard("abc        \0"), "unverified: too little"),
        (|it| it.0 = heard("ok").expecting("ok"), "verified: *matching `expect`"),
        (|it| it.0 = heard("boot").expecting("ok"), "unverified: the SWO text did not match*`swo`"),
        (|it| it.0 = heard("boot").after("ok").expecting("ok"), "unverified: *Older text does not count"),
        (|it| it.0 = heard("oops").failing_on("oops"), "failed FailOnMatched"),
        (|it| it.0 = heard("oops\0").failing_on("oops"), "unverified: *unreadable"),
        (|it| it.0.trouble = Some(trouble()), "unverified: SWO text may be missing"),
        (|it| it.0 = heard(""), "unverified: nothing came from ITM port 2*16000000 Hz*SystemCoreClock"),
        (|it| (it.0, it.1) = (heard(""), 16), "unverified: *in Hz"),
        (|it| (it.0, it.2.dhcsr) = (heard(""), HALTED), "unverified: *the core is halted"),
        (|it| (it.0, it.2.dhcsr) = (heard(""), LOCKED_UP), "unverified: *the core is locked up"),
        (|it| it.0 = heard("tick").after("old"), "verified: *in this and an earlier capture"),
        (|it| it.3 = true, "verified: *in an earlier capture, the newest 0.5 s ago"),
    ];
    check(
        || (heard("tick"), 16_000_000, Look::specimen(&[]), false),
        |(heard, core_hz, look, is_held)| swo_received(&heard, Trace { core_hz, port: 2 }, Some(&look), is_held),
        rows,
    );
}
