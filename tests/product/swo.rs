//! `capture_swo`, against firmware that writes to the ITM.

use crate::prelude::*;

const HZ: u32 = 16_000_000;
const ITM_TER: u32 = 0xE000_0E00;

fn tracing(model: &str, firmware: Firmware) -> Session {
    let session = Session::start(model, &[]);
    session.rig.preload(&std::fs::read(firmware.model(model).bin()).unwrap());
    session
}

fn until(expect: &str) -> Value {
    json!({"core_clock_hz": HZ, "expect": expect, "seconds": 20})
}

/// Begins a long capture, and returns its request and its programmer's process ID once it receives.
fn receiving(session: &mut Session) -> (u64, String) {
    let saved = tempfile::tempdir_in(session.rig.dir()).unwrap().keep().join("saved.log");
    let id = session.begin("capture_swo", json!({"core_clock_hz": HZ, "seconds": 60, "save_to": saved}));
    eventually(|| std::fs::read_to_string(&saved).ok()?.split_once("capture began")?.1.find("itm tick")).unwrap();
    (id, session.events("launch").last().unwrap()["pid"].to_string())
}

#[test]
fn the_right_clock_gives_text_and_a_wrong_one_is_named() {
    let mut session = tracing("f407", Firmware::new("itm"));
    let result = session.call("capture_swo", until(r"^itm tick \d+\r\nitm tick")).verified();
    let result = result.has("trace_left_enabled", true).says("target_changes", "SWO pin");
    result.has("halted_during_call", false).has("itm_port", 0).says("swo", "itm tick");
    assert!(session.launches().last().is_none_or(|launch| launch.ends_with(" -startswv freq=16 portnumber=0 swo.log")));

    // Noise seldom decodes as packets of one port, but ST's programmer passes it on.
    if engine() == "st" {
        let garbled = session.call("capture_swo", json!({"core_clock_hz": 15_100_000, "expect": "(?s).{30}"}));
        garbled.unverified("wrong clock").says("swo_garbled_note", "unreadable");
        assert!(session.launches().last().unwrap().contains(" freq=15.1 "));
    }
    for (hz, port, step) in [(2 * HZ, 0, "core_clock_hz"), (16, 0, "in Hz"), (HZ, 1, "core_clock_hz")] {
        let silent = session.call("capture_swo", json!({"core_clock_hz": hz, "itm_port": port, "seconds": 0.1}));
        silent.unverified("wrong clock").has("swo", "").has("trace_left_enabled", true).says("next_step", step);
    }
    let arguments = json!({"core_clock_hz": HZ, "expect": "tock", "seconds": 0.3});
    session.call("capture_swo", arguments).has("status", "unverified").has("expect_matched", false);
}

#[test]
fn firmware_text_is_only_text_whenever_the_log_is_written() {
    let lookalike = "Error: No STM32 target found!\n\t>>>>>> Reception Ended <<<<<<\n****\n\nµ";
    let mut session = tracing("h743", Firmware::new("itm").banner(lookalike).define("ITM_PORT", "31"));
    for (buffered, seconds) in [(false, 20.0), (true, 1.0)] {
        session.quirk("swo-log-buffered", buffered);
        let arguments =
            json!({"core_clock_hz": 64_000_000, "itm_port": 31, "expect": r"(?s)Error.*µ \d", "seconds": seconds});
        let result = session.call("capture_swo", arguments).verified().says("swo", lookalike);
        assert!(!result["swo"].as_str().unwrap().contains("*****"), "{result:#}");
    }
}

#[test]
fn a_cursor_reads_an_earlier_capture_without_the_target() {
    let mut session = tracing("f407", Firmware::new("itm"));
    let first = session.call("capture_swo", until(r"tick \d+\r\n")).verified();
    let (launches, saved) = (session.launches().len(), session.rig.dir().join("swo.txt"));
    let again = session.call("capture_swo", json!({"core_clock_hz": HZ, "cursor": 0, "save_to": saved}));
    again.verified().says("verified_by", "earlier capture").has("swo", first["swo"].clone());
    assert_eq!(session.launches().len(), launches);
    assert!(std::fs::read_to_string(saved).unwrap().ends_with(first["swo"].as_str().unwrap()));

    let mut onward = until("tick");
    onward["cursor"] = first["cursor"].clone();
    session.call("capture_swo", onward).verified().says("verified_by", "this call").says("marks", "missing");
    session.call("capture_swo", json!({"core_clock_hz": HZ, "cursor": 1 << 30})).failed("invalid_argument");

    session.start_program(&Firmware::new("silent").elf(), false, json!({"console_seconds": 0.05}));
    let old = json!({"core_clock_hz": HZ, "cursor": 0, "expect": "tick", "seconds": 0.1});
    session.call("capture_swo", old).unverified("did not match").says("swo", "tick");
}

#[test]
fn zeros_from_a_sleeping_core_are_not_written_back_to_dbgmcu() {
    const DBGMCU_CR: u32 = 0xE004_2004;
    // What ST's programmer does with them is not ours to mend.
    about_openocd!();
    let mut session = Session::start("f407", &[]);
    let arguments = json!({"expect": "tick", "debug_in_sleep": true});
    session.start_program(&Firmware::new("sleepy").elf(), false, arguments).verified();
    session.quirk("zeros-in-sleep", true);
    for _ in 0..3 {
        session.call("capture_swo", json!({"core_clock_hz": HZ, "seconds": 0.05}));
        assert_eq!(session.word(DBGMCU_CR) & 7, 7);
    }
}

#[test]
fn it_shares_a_held_probe_but_not_over_jtag() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("itm").ram().elf();
    session.start_program(&elf, true, json!({"keep_probe": true, "console_seconds": 0.05}));
    session.call("capture_swo", until("itm tick")).verified().has("gdb_server_held", true);
    assert!(session.launches().last().is_none_or(|launch| launch.contains(" shared ")));
    about_st!();
    session.start_program(&elf, true, json!({"keep_probe": true, "console_seconds": 0.05, "interface": "jtag"}));
    session
        .call("capture_swo", until("itm tick"))
        .failed("probe_held")
        .has("trace_left_enabled", Value::Null)
        .has("target_changes", json!([]));
}

#[test]
fn refusals_leave_the_trace_off() {
    let mut session = Session::start("g071", &[]);
    session
        .call("capture_swo", until("x"))
        .failed("unsupported")
        .says("error", "no ITM")
        .has("trace_left_enabled", Value::Null)
        .has("target_changes", json!([]));
    assert!(!session.launches().iter().any(|launch| launch.contains("swv")));

    let mut session = tracing("f407", Firmware::new("itm"));
    session.call("board_state", json!({})).verified();
    session.quirk("stuck-probe", true);
    let refused = session.call("capture_swo", until("x")).failed("tcp_cmd");
    refused.has("trace_left_enabled", Value::Null).has("target_changes", json!([])).has("target_changes", json!([]));
    assert_eq!(session.memory(ITM_TER, 4), [0; 4]);

    session.quirk("stuck-probe", false);
    session.quirk("unknown-part", true);
    session.call("capture_swo", until("tick")).failed("device_changed").has("trace_left_enabled", true);
}

#[test]
fn a_capture_that_is_cut_short_leaves_no_child_and_is_not_verified() {
    about_st!();
    let mut session = tracing("f407", Firmware::new("itm"));
    let (id, pid) = receiving(&mut session);
    assert!(signal("KILL", &pid));
    let broken = session.client.finish(id).unverified("ended before");
    broken.says("swo", "itm tick").has("trace_left_enabled", true);

    let (id, pid) = receiving(&mut session);
    session.client.cut_short(id);
    session.call("board_state", json!({})).verified();
    assert!(!signal("0", &pid));

    let (_, pid) = receiving(&mut session);
    session.client.close_stdin();
    assert!(session.client.wait().success());
    assert!(!signal("0", &pid));
}
