use serde_json::{Value, json};
use stlink_witness::internals::base::{ErrorKind, parse_address, word_of};
use stlink_witness::internals::clt::gdbserver::{Startup, halt_reasons};
use stlink_witness::internals::cortexm::{Comparators, DWT_CTRL, FP_CTRL, HaltReason};
use stlink_witness::internals::engine::gdb::mi::{self, Record};
use stlink_witness::internals::engine::gdb::{memory_block, register_numbers, register_values};

use crate::{captures, present};

#[test]
fn every_server_start_is_ready_or_has_its_reason() {
    let Some(logs) = captures("gdbserver", "log") else { return };
    let starts: Vec<_> = logs.iter().filter(|(entry, _)| entry.get("ready").is_some()).collect();
    assert!(starts.len() >= 20);
    for (entry, text) in starts {
        let (startup, file) = (Startup::parse(text), &entry["file"]);
        assert_eq!(startup.ready, entry["ready"], "{file}");
        match entry["error"].as_str() {
            Some(error) => {
                assert!(startup.reason.as_ref().is_some_and(|reason| reason.starts_with(error)), "{file}: {startup:?}");
                assert_ne!(Startup::failure(text).kind, ErrorKind::ToolFailed, "{file}");
            }
            None => assert_eq!(startup.reason, None, "{file}"),
        }
    }
    for (entry, text) in
        captures("measured", "capture").unwrap().iter().filter(|(entry, _)| entry["kind"] == "gdbserver_stdout")
    {
        assert_eq!(
            Startup::parse(text),
            Startup { ready: false, reason: entry["expect"]["reason"].as_str().map(str::to_owned) }
        );
    }
}

#[test]
fn a_reason_that_blames_the_cables_is_given_its_real_cause() {
    let (Some(logs), Some(measured)) = (captures("gdbserver", "log"), captures("measured", "capture")) else { return };
    let causes = [
        ("7.14.0-probe-held-by-another-server.txt", ErrorKind::ProbeBusy),
        ("gdbserver_n657_access_port_closed.txt", ErrorKind::ApClosed),
        ("gdbserver_old_probe_firmware.txt", ErrorKind::OldFirmware),
        ("7.10.0-shared-without-stlink-server.txt", ErrorKind::NoStlinkServer),
        ("7.12.0-port-unavailable.txt", ErrorKind::PortUnavailable),
        ("7.14.0-unknown-serial.txt", ErrorKind::SerialNotFound),
        ("7.14.0-no-probe.txt", ErrorKind::NoProbe),
    ];
    for (file, kind) in causes {
        let (_, text) = logs.iter().chain(&measured).find(|(entry, _)| entry["file"] == file).unwrap();
        assert_eq!(Startup::failure(text).kind, kind, "{file}");
    }
}

#[test]
fn every_record_that_gdb_printed_is_parsed() {
    let Some(all) = captures("measured", "capture") else { return };
    let texts = all.iter().filter(|(entry, _)| entry["kind"] == "gdb_mi").map(|(_, text)| text);
    let records: Vec<&str> =
        texts.flat_map(|text| text.lines()).filter(|line| !line.is_empty() && !line.starts_with(['>', '('])).collect();
    assert!(records.len() > 100);
    for line in records {
        assert!(Record::parse(line.as_bytes()).is_some(), "{line}");
    }
}

#[test]
fn every_server_log_gives_dfsr_at_its_stops_and_not_at_its_resets() {
    let (Some(logs), Some(measured)) = (captures("gdbserver", "log"), captures("measured", "capture")) else { return };
    let mut checked = 0;
    for (entry, text) in logs.iter().chain(&measured) {
        let Some(expected) = entry["dfsr_at_stops"].as_array().or(entry["expect"]["dfsr"].as_array()) else { continue };
        let number = |value: &Value| value.as_str().and_then(parse_address).or(value.as_u64().map(|word| word as u32));
        assert_eq!(Some(halt_reasons(text)), expected.iter().map(number).collect(), "{}", entry["file"]);
        checked += 1;
    }
    assert!(checked >= 12);
    let garbage = HaltReason(0xA05F_0001);
    assert!(!garbage.is_sound() && HaltReason(0x1B).is_sound());
}

#[test]
fn every_gdb_session_gives_its_stops_errors_debug_units_and_registers() {
    let Some(all) = captures("measured", "capture") else { return };
    let mut with_registers = 0;
    for (entry, text) in all.iter().filter(|(entry, _)| entry["kind"] == "gdb_mi") {
        let (expect, file) = (&entry["expect"], &entry["file"]);
        let (mut stops, mut errors, mut replies) = (Vec::new(), Vec::new(), Vec::new());
        let mut registers_read_at = None;
        for record in text.lines().filter_map(|line| Record::parse(line.as_bytes())) {
            match record {
                Record::Event { class, fields } if class == "stopped" => {
                    let frame = fields.get("frame").unwrap();
                    stops.push(json!({
                        "kind": fields.text("signal-name").or(fields.text("reason")).unwrap_or("attach"),
                        "pc": frame.text("addr").and_then(parse_address),
                        "function": frame.text("func"),
                        "line": frame.text("line").and_then(parse_address),
                    }));
                }
                Record::Result { class, fields, .. } if class == "error" => errors.push(json!(fields.text("msg"))),
                Record::Result { fields, .. } => {
                    if fields.get("register-values").is_some() {
                        registers_read_at = stops.last().map(|stop| stop["pc"].clone());
                    }
                    replies.push(fields);
                }
                _ => {}
            }
        }
        let stops: Vec<Value> = stops.into_iter().map(present).collect();
        assert_eq!(json!(stops), expect["stops"], "{file}");
        assert_eq!(&errors, expect["errors"].as_array().unwrap_or(&Vec::new()), "{file}");

        let word_at = |address| {
            let begins =
                |reply: &&mi::Value| reply.get("memory")?.items().first()?.1.text("begin").and_then(parse_address);
            replies
                .iter()
                .find(|reply| begins(reply) == Some(address))
                .and_then(memory_block)
                .map(|bytes| word_of(&bytes))
        };
        let (fp_ctrl, dwt_ctrl) = (word_at(FP_CTRL), word_at(DWT_CTRL));
        assert_eq!(
            (json!(fp_ctrl), json!(dwt_ctrl)),
            (expect["fp_ctrl"].clone(), expect["dwt_ctrl"].clone()),
            "{file}"
        );
        if let Some((fp_ctrl, dwt_ctrl)) = fp_ctrl.zip(dwt_ctrl) {
            let (units, is_f4) = (Comparators::new(fp_ctrl, dwt_ctrl), file.as_str().unwrap().contains("f407"));
            assert_eq!((units.breakpoints, units.reach(0x2000_0000)), if is_f4 { (6, false) } else { (8, true) });
        }

        let reply_with = |field| replies.iter().rfind(|reply| reply.get(field).is_some());
        if let Some(stack) = expect.get("stack") {
            let frames = reply_with("stack").unwrap().get("stack").unwrap().items();
            assert_eq!(&json!(frames.iter().map(|(_, frame)| frame.text("func")).collect::<Vec<_>>()), stack, "{file}");
        }
        if let Some((names, values)) = reply_with("register-names").zip(reply_with("register-values")) {
            let pc = register_values(&register_numbers(names, &["pc"]), values);
            assert_eq!(Some(json!(pc[0].1)), registers_read_at, "{file}");
            with_registers += 1;
        }
    }
    assert!(with_registers > 0);
}
