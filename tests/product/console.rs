//! `capture_console`, and the console between calls.

use std::io::Write;

use crate::prelude::*;

#[test]
fn flash_then_reset_then_capture_returns_the_boot_banner_once() {
    let mut session = Session::start("f407", &[]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})).verified();
    session.call("reset_target", json!({})).verified();
    let first = session.call("capture_console", json!({"expect": "tick 2"})).verified();
    assert!(first["console"].as_str().unwrap().starts_with("hello from the bench\r\ntick 1\r\n"), "{first:#}");
    let second = session.call("capture_console", json!({"expect": "tick"})).verified();
    assert!(!second["console"].as_str().unwrap().contains(HELLO));
    second.has("target_was_reset", false);
}

#[test]
fn an_open_port_is_no_evidence() {
    for (quirk, because) in [("console-unwired", "no text"), ("garbled-console", "unreadable")] {
        let result =
            Session::start("f407", &[quirk]).call("capture_console", json!({"seconds": 1})).unverified(because);
        assert_eq!(result["console_garbled_note"].is_string(), quirk == "garbled-console");
    }
}

#[test]
fn text_that_the_probe_stored_is_not_text_received() {
    let mut session = Session::start("f407", &["stale-console"]);
    session.rig.wait_for_event(|event| event["event"] == "console");
    session.call("flash_firmware", json!({"image_path": Firmware::new("silent").elf()})).verified();
    session
        .call("capture_console", json!({"seconds": 0.3}))
        .unverified("no text")
        .says("console_buffered", "factory firmware");
}

#[test]
fn a_console_that_cannot_be_had_says_why_and_does_not_stop_a_run() {
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_CONSOLE", "/nonexistent/tty")]);
    session.call("capture_console", json!({})).failed("port_unavailable").says("error", "/nonexistent/tty");
    session.call("capture_console", json!({"probe_serial": "0123456789AB"})).failed("no_console");
    session
        .start_program(&Firmware::new("hello").ram().elf(), true, json!({}))
        .verified()
        .says("console_error", "cannot open");
}

#[test]
fn the_port_is_found_in_the_listing_when_no_setting_names_it() {
    let mut session = Session::on(Rig::start(&["h743"], &[]), &[("STLINK_MCP_CONSOLE", "")]);
    let result = session.call("capture_console", json!({"probe_serial": null, "expect": "factory tick"}));
    result.verified().has("console_port_source", "probe list");
}

#[test]
fn release_probe_frees_the_port_for_another_server() {
    let mut session = Session::start("f407", &[]);
    let (mut other, probe) =
        (Client::start(binary_on(&session.rig)), json!({"probe_serial": session.rig.serial(0), "expect": "tick"}));
    session.call("capture_console", probe.clone()).verified();
    other.call("capture_console", probe.clone()).verified();
    let serial = session.rig.serial(0).to_owned();
    session.call("release_probe", json!({})).verified().has("consoles_closed", json!([serial]));
    other.call("capture_console", probe).verified();
}

#[test]
fn a_flood_is_cut_in_the_result_and_whole_in_a_file() {
    use serialport::SerialPort;
    let (mut device, port) = serialport::TTYPort::pair().unwrap();
    let path = port.name().unwrap();
    drop(port);
    device.set_timeout(std::time::Duration::from_secs(20)).unwrap();
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_CONSOLE", &path)]);
    session.call("capture_console", json!({"seconds": 0.01})).unverified("no text");

    let text: String = (0..5000).map(|line| format!("\x1b[32mligne n° {line}\x1b[0m\n")).collect();
    device.write_all(text.as_bytes()).unwrap();
    let result =
        session.call("capture_console", json!({"expect": "n° 4999\\n"})).verified().says("console", "bytes cut");
    assert!(result["console"].as_str().unwrap().len() <= 16 << 10);
    let whole = std::fs::read_to_string(result["console_file"].as_str().unwrap()).unwrap();
    assert_eq!(whole, text.replace("\x1b[32m", "").replace("\x1b[0m", ""));
}

#[test]
fn text_of_a_program_that_has_since_been_replaced_is_set_aside() {
    let mut session = Session::start("f407", &[]);
    session.call("reset_target", json!({})).verified();
    session.rig.wait_for_event(|event| event["text"] == "factory tick 2\r\n");
    session.call("flash_firmware", json!({"image_path": Firmware::new("silent").elf()})).verified();
    session
        .call("capture_console", json!({"expect": "factory", "seconds": 0.2}))
        .unverified("no text")
        .says("console_buffered", "factory");
}

#[test]
fn the_end_of_a_line_is_not_matched_before_the_line_has_ended() {
    let mut session = Session::start("f407", &[]);
    // The board takes many turns to send this, and the pattern fits every piece but the last.
    let path = Firmware::new("hello").banner(&format!("passed: {}7", "1".repeat(1500))).ram().elf();
    let watch = json!({"expect": "^passed: 1+$", "console_seconds": 0.3, "settle_seconds": 2});
    session.start_program(&path, true, watch).unverified("did not match");
}
