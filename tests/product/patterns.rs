//! `expect`, `fail_on` and the other patterns: which are plain text, and what a match does.

use std::io::Write;

use crate::prelude::*;
use crate::serial_ports::Desk;

#[test]
fn a_start_is_verified_by_the_text_that_was_asked_for_and_by_no_other() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let banner = "[INFO] ready\r\nBooting (v1.2)\r\nSelf test [FAIL]";
        let elf = Firmware::new("hello").flag(level).banner(banner).ram().elf();
        let missed = session.start_program(&elf, true, json!({"expect": "[PASS]", "console_seconds": 1}));
        missed.unverified("did not match").has("expect_matched", false).says("next_step", "`(?:[PASS])`");
        for expect in ["[INFO] ready", "Booting (v1.2)"] {
            session.start_program(&elf, true, json!({"expect": expect})).verified().has("expect_matched", true);
        }
        session.start_program(&elf, true, json!({"expect": r"tick \d+\s"})).verified().has("matched_text", "tick 1\r");
    }
}

#[test]
fn each_pattern_of_a_console_is_plain_text_unless_it_is_plainly_not() {
    let (mut desk, mut device) = Desk::new();
    device.write_all(b"*** boot ***\r\nC++ ok\r\nv112 is broken\r\n[ERR] a\r\nLoading failed\r\nready (\r\n").unwrap();
    let mut capture = |mut arguments: Value| {
        arguments["cursor"] = json!(0);
        desk.capture(arguments)
    };
    for expect in ["ready (", "*** boot ***", "C++ ok", "^Loading", "PASS|failed", "(?i)BROKEN", "(?:v1.2)"] {
        capture(json!({"expect": expect})).verified();
    }
    for expect in ["v1.2", "(ok)", "Loading...", "1+1", "a | b", "x*", "oks?", "v112.*[OK]"] {
        capture(json!({"expect": expect, "seconds": 0.02})).unverified("did not match");
    }
    capture(json!({"expect": r"v(\d+", "seconds": 0.02})).says("next_step", "unclosed group");
    capture(json!({"match": "[ERR]", "seconds": 0.02})).verified().has("console", "[ERR] a\r\n");
    capture(json!({"match": "v1.2", "seconds": 0.02})).unverified("filter").says("match_note", "(?:v1.2)");
    capture(json!({"fail_on": "v1.2", "seconds": 0.02})).verified().says("fail_on_note", "(?:v1.2)");
    let both = capture(json!({"expect": "boot", "fail_on": "[ERR]"}));
    both.failed("fail_on_matched").has("fail_on_line", "[ERR] a").has("expect_matched", true);
}

#[test]
fn fail_on_ends_a_start_alone_or_after_expect() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let elf = Firmware::new("hello").flag(level).elf();
        for mut watch in [json!({}), json!({"expect": HELLO, "settle_seconds": 60}), json!({"expect": "never"})] {
            (watch["fail_on"], watch["console_seconds"]) = (json!("ick 3"), json!(60));
            let result = session.start_program(&elf, false, watch).failed("fail_on_matched");
            let result = result.has("fail_on_line", "tick 3").says("error", "tick 3");
            assert!(!result["console"].as_str().unwrap().contains("tick 300"), "{result:#}");
        }
        session.call("reset_target", json!({"fail_on": "tick 2"})).failed("fail_on_matched");
        session.call("reset_target", json!({"fail_on": "[FAIL]", "console_seconds": 0.3})).verified();
        session.call("flash_firmware", json!({"image_path": elf, "fail_on": "x"})).failed("invalid_argument");
    }
}

#[test]
fn fail_on_ignores_an_earlier_program_and_needs_a_console() {
    let mut session = Session::start("f407", &[]);
    session.call("capture_console", json!({"expect": "factory"})).verified();
    let (elf, watch) = (Firmware::new("hello").ram().elf(), json!({"fail_on": "factory"}));
    session.start_program(&elf, true, watch.clone()).verified();
    session.call("capture_console", json!({"cursor": 0, "fail_on": "factory", "seconds": 0.1})).verified();

    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_CONSOLE", "/nonexistent/tty")]);
    session.start_program(&elf, true, watch).unverified("no console text");
}

#[test]
fn rtt_and_swo_follow_the_same_rules() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let elf = Firmware::new("rtt").on_segger().flag(level).banner("Self test [FAIL]").flag("-DTICKS").elf();
        let watch = json!({"console": "rtt", "expect": "[PASS]", "fail_on": "[FAIL]", "console_seconds": 20});
        let result = session.start_program(&elf, false, watch).failed("fail_on_matched");
        result.has("fail_on_line", "Self test [FAIL]").has("expect_matched", false);
        session.call("capture_rtt", json!({"expect": "[tick]", "seconds": 0.5})).has("status", "unverified");
        session.call("capture_rtt", json!({"fail_on": "tick", "seconds": 20})).failed("fail_on_matched");
        let send = json!({"via": "rtt", "text": "ab", "expect": "got", "fail_on": "backwards", "seconds": 20});
        session.call("send_console", send).failed("fail_on_matched");

        session.start_program(&Firmware::new("itm").flag(level).elf(), false, json!({})).verified();
        let swo = |pattern: &str, text: &str, seconds: u32| json!({"core_clock_hz": 16_000_000, pattern: text, "seconds": seconds});
        session.call("capture_swo", swo("expect", "[tick]", 1)).has("status", "unverified");
        session.call("capture_swo", swo("fail_on", "tick", 20)).failed("fail_on_matched");
    }
}

#[test]
fn a_start_gives_its_boot_text_once() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        session.call("capture_console", json!({"expect": "factory"})).verified();
        let (elf, watch) = (Firmware::new("hello").flag(level).elf(), json!({"expect": "tick 1"}));
        let mut results = vec![session.start_program(&elf, false, watch.clone())];
        session.call("reset_target", json!({})).verified();
        eventually(|| (session.events("console").last()?["text"] == "tick 2\r\n").then_some(())).unwrap();
        results.push(session.call("reset_target", watch));
        for result in results {
            assert_eq!(result.to_string().matches(HELLO).count(), 1, "{result:#}");
            result.verified().says("console", HELLO);
        }
    }
}
