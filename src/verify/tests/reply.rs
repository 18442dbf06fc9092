use std::time::Duration;

use super::*;
use crate::base::{Match, Pattern};
use crate::session::rtt::RttExchange;
use crate::streams::{Ending, Exchange, Patterns, Request};

pub fn request() -> Request {
    let (pace, window) = (Duration::ZERO, Duration::from_secs(1));
    Request { bytes: b"command\r".into(), pace, patterns: Patterns::default(), prompt: None, window }
}

fn oops() -> Option<Match> {
    Some(Match { text: "oops".into(), line: "oops".into() })
}

#[test]
fn a_reply_takes_a_prompt_or_a_match_of_expect() {
    let rows: &[Row<(Request, Exchange)>] = &[
        (|_| {}, "verified: 5 bytes of reply*the prompt \"uart:~$\""),
        (|(_, it)| it.reply.clear(), "verified: 0 bytes"),
        (|(_, it)| (it.ending, it.prompt) = (Ending::Expect, None), "verified: *match `expect`"),
        (|(_, it)| (it.ending, it.prompt) = (Ending::Silence, None), "unverified: *may be a log line"),
        (|(_, it)| (it.ending, it.prompt) = (Ending::Time, None), "unverified: *no prompt or long silence"),
        (|(ask, _)| ask.patterns.expect = Pattern::new("done").ok(), "unverified: *did not match `done`*`reply`"),
        (
            |(ask, it)| (ask.prompt, it.ending) = (Pattern::new("ok>").ok(), Ending::Time),
            "unverified: the prompt `ok>`",
        ),
        (|(_, it)| (it.ending, it.matches.fail_on) = (Ending::Expect, oops()), "failed FailOnMatched"),
    ];
    check(|| (request(), Exchange::specimen("12 s\n")), |(request, it)| replied(&request, &it), rows);
}

#[test]
fn text_that_would_have_come_anyway_is_no_reply() {
    let rows: &[Row<Exchange>] = &[
        (|it| it.raw.clear(), "unverified: nothing came back after the send >"),
        (|it| (it.raw, it.trouble) = (vec![], Some(trouble())), "unverified: nothing came back*unplugged"),
        (|it| it.only_echo = true, "unverified: only the echo"),
        (|it| (it.only_echo, it.before_echo) = (true, "12 s".into()), "unverified: *`before_echo`"),
        (|it| it.before_echo = "tick".into(), "verified"),
        (|it| it.interruption = Some("a reset".into()), "unverified: *(a reset)"),
        (|it| it.may_be_late = true, "unverified: *late reply"),
        (|it| it.only_chatter = true, "verified"),
        (|it| (it.only_chatter, it.echoed) = (true, false), "unverified: *unasked"),
        (|it| (it.only_chatter, it.prompt, it.ending) = (true, None, Ending::Expect), "unverified: *unasked"),
        (|it| it.reply = "ok\0\0".into(), "unverified: *unreadable"),
        (|it| (it.reply, it.ending) = ("ok\0\0".into(), Ending::Expect), "verified"),
        (|it| (it.reply, it.ending) = (NOISE.into(), Ending::Expect), "unverified: *unreadable"),
        (|it| (it.reply, it.prompt, it.ending) = (" ".into(), None, Ending::Expect), "unverified: *unreadable"),
    ];
    check(|| Exchange::specimen("12 s\n"), |it| replied(&request(), &it), rows);
}

#[test]
fn over_rtt_the_firmware_also_has_to_take_every_byte() {
    let rows: &[Row<RttExchange>] = &[
        (|_| {}, "verified"),
        (|it| it.exchange.only_echo = true, "unverified: only the echo"),
        (|it| it.unread_bytes = Ok(2), "unverified: *not read the last 2 bytes"),
        (|it| it.unread_bytes = Err(trouble()), "unverified: *unplugged"),
        (|it| (it.unread_bytes, it.exchange.matches.fail_on) = (Ok(2), oops()), "failed FailOnMatched"),
    ];
    check(|| RttExchange::specimen(Exchange::specimen("12 s\n")), |it| rtt_replied(&request(), &it), rows);
}
