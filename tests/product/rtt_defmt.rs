//! defmt over RTT.

use std::path::Path;
use std::process::Command;

use crate::prelude::*;
use crate::rtt::on_segger;

fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn a_rust_program_on_defmt_is_decoded() {
    let elf = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rtt/logger/logger.elf"));
    let mut session = Session::start("f407", &[]);
    let watch = json!({"console": "rtt", "expect": "count 2 ", "console_seconds": 20});
    let started = session.start_program(elf, false, watch).verified().has("defmt_frames_lost", Value::Null);
    let long = format!("1.500 INFO long {}", "0123456789".repeat(15));
    let lines = [
        ("0.000 logger starts", "println!"),
        ("0.250 TRACE bits 0b101 0xab", "trace!"),
        (r#"0.500 DEBUG bytes [01, 00, fe] b"ok\n""#, "debug!"),
        (r#"0.750 INFO Reading { sensor: "oven", level: -40, state: Heating(7) }"#, "\"oven\""),
        ("1.000 WARN 3.25 V, true, é, 18446744073709551615, 0xfe", "warn!"),
        ("1.250 ERROR [Idle, Heating(1)] Some(5) interned", "error!"),
        (&long, "\"long "),
        ("1.750 INFO count 1", "\"count "),
    ];
    let source = include_str!("../rtt/logger/logger.rs");
    let expected = lines.map(|(line, mark)| format!("{line} (logger.rs:{})", line_of(source, mark)));
    assert_eq!(started["console"].as_str().unwrap().lines().take(8).collect::<Vec<_>>(), expected);
    session.call("capture_rtt", json!({"elf_path": elf, "expect": r"INFO count \d+ ", "seconds": 20})).verified();
}

#[test]
fn frames_need_the_elf_and_a_bad_one_is_counted() {
    let mut session = Session::start("f407", &[]);
    let elf = session.rig.dir().join("frames.elf");
    let names = ["string_version=_defmt_version_ = 4", r#"string_warning={"tag":"defmt_warn","data":"{=u32} mV"}"#];
    let renames = names.into_iter().flat_map(|name| ["--redefine-sym", name]);
    let built = on_segger("rtt_frames").flag("-fno-toplevel-reorder").elf();
    printed(Command::new("arm-none-eabi-objcopy").args(renames).arg(built).arg(&elf));
    session.start_program(&elf, false, json!({"console_seconds": 0.1})).verified();

    session.rig.forget_elf();
    session.call("capture_rtt", json!({})).failed("invalid_argument").says("next_step", "elf_path");
    let line = line_of(include_str!("../../sim/firmware/programs/rtt_frames.c"), "the statement");
    session
        .call("capture_rtt", json!({"elf_path": elf, "expect": "7 mV", "seconds": 20}))
        .verified()
        .has("rtt", format!("WARN 300 mV (rtt_frames.c:{line})\nWARN 7 mV (rtt_frames.c:{line})\n"))
        .has("defmt_frames_lost", 1);
    let raw = json!({"cursor": 0, "format": "hex", "seconds": 0.1});
    session.call("capture_rtt", raw).verified().says("rtt", "72 00 09");
}

#[test]
fn frames_are_not_verified_once_another_build_has_taken_over() {
    let elf = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rtt/logger/logger.elf"));
    let mut session = Session::start("f407", &[]);
    session
        .start_program(elf, false, json!({"console": "rtt", "expect": "count 2 ", "console_seconds": 20}))
        .verified();
    let id = session.begin("capture_rtt", json!({"elf_path": elf, "expect": "logger starts", "seconds": 20}));
    session.wait_for_batches(5);
    // Another top of the stack, so that the program runs as before.
    session.poke(FLASH, &(session.word(FLASH) - 8).to_le_bytes());
    session.rig.press_reset();
    session.client.finish(id).unverified("not seen to hold this ELF");
}
