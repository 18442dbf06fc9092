//! RTT, with firmware on SEGGER's own library.

use std::path::Path;

use crate::prelude::*;

const BANNER: &str = "hello over rtt";
/// Offsets in the control block.
const UP_BUFFER: u32 = 28;
const UP_WRITE: u32 = 36;

pub fn on_segger(program: &str) -> Firmware {
    Firmware::new(program).on_segger()
}

fn start(session: &mut Session, elf: &Path, from_ram: bool) -> Value {
    session.start_program(elf, from_ram, json!({"console": "rtt", "expect": BANNER, "console_seconds": 20}))
}

/// Flashed and running, with its RTT unread.
pub fn running(elf: &Path) -> Session {
    let mut session = Session::start("f407", &[]);
    session.start_program(elf, false, json!({"console_seconds": 0.1})).verified();
    session
}

fn block_of(result: &Value) -> u32 {
    hex_number(&result["control_block"])
}

fn briefly(session: &mut Session, mut arguments: Value) -> Value {
    arguments["seconds"] = json!(0.1);
    session.call("capture_rtt", arguments)
}

#[test]
fn a_blocking_channel_delivers_200_kb_and_a_reply_with_no_halt() {
    let blocking = on_segger("rtt").define("SEGGER_RTT_MODE_DEFAULT", "SEGGER_RTT_MODE_BLOCK_IF_FIFO_FULL");
    let elf = blocking.define("LINES", "2048").define("BUFFER_SIZE_UP", "8191").flag("-O2").elf();
    let mut session = running(&elf);
    let before = session.rig.events().len();

    let lines = (1..=2048).map(|number| format!("line {number:04} {}\n", ".".repeat(89)));
    let expected = format!("{BANNER}\n{}", lines.collect::<String>());
    let (mut text, mut cursor) = (String::new(), json!(0));
    for round in 0.. {
        let mut arguments = json!({"elf_path": elf, "cursor": cursor, "keep_reading": round >= 3, "seconds": 20});
        if expected.len() - text.len() <= 16384 {
            arguments["expect"] = json!(r"line 2048 \.+\n");
        }
        let result = session.call("capture_rtt", arguments).verified().has("rtt_lost_bytes", Value::Null);
        text += result["rtt"].as_str().unwrap();
        cursor = result["cursor"].clone();
        if text.len() >= expected.len() {
            break;
        }
        session.call("read_memory", json!({"elf_path": elf, "symbol": "milliseconds"})).verified();
    }
    assert!(text == expected, "first difference at {:?}", text.bytes().zip(expected.bytes()).position(|(a, b)| a != b));

    // Longer than the down buffer.
    let sent = session.call("send_console", json!({"via": "rtt", "text": "abcdefghijklmnopqrstuvwxyz", "seconds": 20}));
    sent.verified().says("reply", "got zyxwvutsrqponmlkjihgfedcba backwards").says("prompt", "rtt>");
    let stops = |event: &&Value| event["event"] == "halt" || event["event"] == "reset";
    assert_eq!(session.rig.events()[before..].iter().find(stops), None);
    session.call("release_probe", json!({})).verified().has("rtt_reading_stopped", json!([session.rig.serial(0)]));
}

#[test]
fn a_block_is_found_three_ways_and_not_trusted() {
    let elf = on_segger("rtt").elf();
    let mut session = running(&elf);
    session.rig.forget_elf();
    let scanned = briefly(&mut session, json!({})).unverified("earlier program").says("rtt_buffered", BANNER);
    let scanned = scanned.has("/channels/1", json!({"up": 1, "name": "events", "size": 64, "when_full": "drop"}));
    let block = block_of(&scanned);
    briefly(&mut session, json!({"address": block, "cursor": 0})).unverified("earlier program").says("rtt", BANNER);
    let command = json!({"via": "rtt", "text": "ab", "seconds": 20});
    session.call("send_console", command.clone()).failed("no_rtt").has("sent_bytes", 0);

    briefly(&mut session, json!({"elf_path": elf, "channel": 1}))
        .verified()
        .has("rtt", "an event\n".repeat(7))
        .says("buffer_full", "may have dropped");
    session.call("send_console", command).verified().says("reply", "got ba");
    session.call("send_console", json!({"via": "rtt", "text": "a", "baud": 9600})).failed("invalid_argument");
    briefly(&mut session, json!({"channel": 2})).failed("no_rtt");
    briefly(&mut session, json!({"address": block + 4})).failed("no_rtt");
    briefly(&mut session, json!({"address": "0x40004400"})).failed("rtt_invalid");
    let other = on_segger("rtt").flag("-DQUIET").elf();
    assert_ne!(briefly(&mut session, json!({"elf_path": other}))["status"], "verified");

    let writes = session.events("write").len();
    for (offset, word) in [(UP_BUFFER, 0x4000_4400_u32), (UP_WRITE, 5000)] {
        let sound = session.memory(block + offset, 4);
        session.poke(block + offset, &word.to_le_bytes());
        briefly(&mut session, json!({"cursor": 0, "channel": 0, "expect": "never"}))
            .has("ok", false)
            .says("rtt_error", "cannot be used");
        session.poke(block + offset, &sound);
    }
    assert_eq!((session.events("write").len(), session.events("read_effect").len()), (writes, 0));
}

#[test]
fn a_start_is_verified_only_by_the_new_programs_text() {
    let elf = on_segger("rtt").elf();
    let mut session = running(&elf);
    // The first program's banner is still unread, at the same address.
    let quiet = on_segger("rtt").flag("-DQUIET").elf();
    let watch = json!({"console": "rtt", "expect": BANNER, "console_seconds": 0.3});
    session.start_program(&quiet, false, watch.clone()).has("status", "unverified").has("console", "");
    start(&mut session, &elf, false).verified().says("console", BANNER);
    session.start_program(&Firmware::new("hello").elf(), false, watch).failed("invalid_argument");

    let from_ram = on_segger("rtt").flag("-DTICKS").flag("-DDEAF").ram().elf();
    start(&mut session, &from_ram, true).verified();
    let ticks = json!({"via": "rtt", "text": "a", "expect": "tick", "seconds": 20});
    session.call("send_console", ticks).unverified("has not read");

    // The RAM program's block and its unread ticks outlast it.
    let ticks = json!({"expect": "tick", "keep_reading": true, "seconds": 20});
    let cursor = session.call("capture_rtt", ticks).verified()["cursor"].clone();
    session.call("capture_rtt", json!({"expect": "tick\ntick", "cursor": cursor, "seconds": 20})).verified();
    session.call("reset_target", json!({})).verified();
    briefly(&mut session, json!({"expect": "tick"})).has("status", "unverified").says("rtt_buffered", "tick");
    session.call("send_console", json!({"via": "rtt", "text": "a"})).failed("no_rtt");

    start(&mut session, &elf, false).verified();
    let cursor = briefly(&mut session, json!({}))["cursor"].as_u64().unwrap() - BANNER.len() as u64 - 1;
    briefly(&mut session, json!({"cursor": cursor, "expect": BANNER})).verified();
    session.start_program(&quiet, false, json!({"console_seconds": 0.05}));
    let old = json!({"elf_path": quiet, "cursor": cursor, "expect": BANNER});
    briefly(&mut session, old).unverified("since the last reset").says("rtt", BANNER);
    briefly(&mut session, json!({"cursor": cursor, "format": "hex"})).unverified("before the last reset");
}

#[test]
fn text_from_before_a_send_is_no_reply() {
    let elf = on_segger("rtt").elf();
    let mut session = running(&elf);
    let unended = json!({"via": "rtt", "elf_path": elf, "hex": "61", "expect": BANNER, "seconds": 0.3});
    session.call("send_console", unended).has("status", "unverified").has("reply", "").has("sent_bytes", 1);
    briefly(&mut session, json!({"cursor": 0})).verified().says("rtt", BANNER);
}

#[test]
fn a_reset_loop_and_a_data_cache_verify_nothing() {
    let mut session = Session::start("f407", &[]);
    let looping = on_segger("rtt").define("RESET_AFTER_MS", "50").elf();
    session.start_program(&looping, false, json!({"console": "rtt"})).failed("reset_loop");

    let mut session = Session::start("h743", &["stale-dcache"]);
    let elf = on_segger("rtt").model("h743").elf();
    let watch = json!({"console": "rtt", "expect": BANNER, "console_seconds": 0.3});
    session.start_program(&elf, false, watch).has("status", "unverified");
    briefly(&mut session, json!({"elf_path": elf, "cursor": 0})).has("ok", false);
}

#[test]
fn a_banner_does_not_verify_a_start_that_then_keeps_the_debugger_out() {
    for from_ram in [true, false] {
        let firmware = on_segger("rtt").flag("-DVANISHES");
        let elf = if from_ram { firmware.ram().elf() } else { firmware.elf() };
        let mut session = Session::start("f407", &[]);
        let result = session.start_program(&elf, from_ram, json!({"console": "rtt", "console_seconds": 4}));
        result.unverified("could not be read to the end").says("console", BANNER);
    }
}

#[test]
fn text_in_the_ram_of_a_core_that_someone_else_has_halted_may_be_that_of_the_run_before() {
    let elf = on_segger("rtt").elf();
    let mut session = Session::start("f407", &["halt-outlasts-programmer"]);
    session.start_program(&elf, false, json!({"console_seconds": 0.1})).verified();
    session.poke(0xE000_EDF0, &0xA05F_0003u32.to_le_bytes());
    session.poke(0xE000_ED30, &0x1Fu32.to_le_bytes());
    assert_eq!(session.core().state, "halted");
    briefly(&mut session, json!({"elf_path": elf})).has("ok", false).has("rtt", Value::Null);
}

#[test]
fn text_behind_an_offset_of_ours_that_landed_in_a_restarted_program_is_no_evidence() {
    let elf = on_segger("rtt").elf();
    let mut session = running(&elf);
    let arguments = json!({"elf_path": elf, "expect": BANNER, "keep_reading": false});
    let block = block_of(&session.call("capture_rtt", arguments).verified());
    // A reset that left no sign has cleared the banner, and our offset points past it at what RAM happens to hold.
    let (buffer, read) = (session.word(block + UP_BUFFER), session.word(block + UP_WRITE));
    session.poke(buffer + read - 1, b"\0stale words\n");
    session.poke(block + UP_WRITE, &(read + 12).to_le_bytes());
    briefly(&mut session, json!({"elf_path": elf})).has("ok", false).has("rtt", Value::Null);
}

#[test]
fn text_that_is_in_ram_before_start_up_is_done_is_that_of_the_run_before() {
    const STALL: u32 = 0x2001_0000;
    let elf = on_segger("rtt").define("SYSTEM_INIT", &STALL.to_string()).elf();
    let is_old =
        |session: &mut Session| briefly(session, json!({"elf_path": elf})).has("ok", false).has("rtt", Value::Null);
    for (goal, place) in [("location", "now"), ("step", "instruction"), ("location", "SystemInit")] {
        let mut session = running(&elf);
        session.call("run_until", json!({"elf_path": elf, goal: place, "from_reset": true})).verified();
        is_old(&mut session);
    }

    // It waits, waits in a call, faults, and locks up.
    for order in 1..=4u32 {
        let mut session = running(&elf);
        session.poke(STALL, &order.to_le_bytes());
        session.rig.press_reset();
        is_old(&mut session).says("rtt_buffered", BANNER);
    }

    let mut session = running(&elf);
    session.rig.press_reset();
    briefly(&mut session, json!({"elf_path": elf})).verified().says("rtt", BANNER);
    for place in ["SEGGER_RTT_Read", "SysTick_Handler"] {
        session.call("run_until", json!({"elf_path": elf, "location": place, "from_reset": true})).verified();
        briefly(&mut session, json!({"elf_path": elf})).verified().says("rtt", BANNER);
    }
}

#[test]
fn text_at_a_stop_deep_in_calls_or_in_a_task_is_that_of_this_run() {
    for (name, value) in [("DEPTH", "20"), ("TASK", "1")] {
        let elf = on_segger("rtt").define(name, value).elf();
        let mut session = running(&elf);
        let stop = session.call("run_until", json!({"elf_path": elf, "location": "SEGGER_RTT_Read"})).verified();
        let frames = stop["call_stack"].as_array().unwrap();
        assert!(frames.iter().all(|frame| frame["function"] != "main"), "{stop}");
        briefly(&mut session, json!({"elf_path": elf})).verified().says("rtt", BANNER);
    }
}
