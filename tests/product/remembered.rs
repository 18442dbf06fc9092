//! Calls that leave out `elf_path`.

use std::path::PathBuf;

use crate::named::{Named, READY, build};
use crate::prelude::*;

fn other_build() -> Firmware {
    build().define("LAST_BYTE", "2")
}

/// On a board that runs `app.elf`, which the test may then rebuild.
fn started() -> (Session, PathBuf) {
    let mut session = Session::start("f407", &[]);
    let app = session.file("app.elf", std::fs::read(build().elf()).unwrap());
    session.start_program(&app, false, json!({"expect": READY})).verified();
    (session, app)
}

fn load_as_another_tool(session: &mut Session, firmware: &Firmware) {
    session.rig.poke(FLASH, &std::fs::read(firmware.bin()).unwrap());
    session.call("reset_target", json!({"expect": READY})).verified();
}

fn read(session: &mut Session) -> Value {
    session.call("read_memory", json!({"symbol": "g.level"}))
}

#[test]
fn every_tool_goes_on_with_the_elf_of_the_last_start() {
    let (mut session, app) = started();
    let dump = session.rig.dir().join("board.dump");
    for (tool, arguments) in [
        ("read_memory", json!({"symbol": "g.level"})),
        ("board_state", json!({})),
        ("core_registers", json!({})),
        ("sample_values", json!({"what": ["g.level"], "seconds": 0.1})),
        ("disassemble", json!({"location": "main"})),
        ("save_dump", json!({"dump_path": dump})),
        ("run_until", json!({"location": "SysTick_Handler"})),
    ] {
        session.call(tool, arguments).verified().has("remembered_elf", json!(app)).has("elf_note", Value::Null);
    }
    session.call("read_memory", json!({"address": FLASH})).verified().has("remembered_elf", Value::Null);
    // A dump may be of any board.
    let of_dump = json!({"symbol": "g.level", "dump_path": dump, "probe_serial": null});
    session.call("read_memory", of_dump).failed("invalid_argument").says("error", "with a dump");
    let required = stlink_witness::internals::tools::TOOLS
        .iter()
        .filter(|tool| tool.params().iter().any(|param| param.name == "elf_path" && param.required));
    assert_eq!(required.map(|tool| tool.name).collect::<Vec<_>>(), ["run_firmware"]);
}

#[test]
fn after_a_rebuild_the_build_that_runs_is_used() {
    let (mut session, app) = started();
    std::fs::copy(other_build().elf(), &app).unwrap();
    read(&mut session).verified().says("elf_note", "app.elf was rebuilt since it was loaded, so our copy");
    session.call("read_memory", json!({"symbol": "g.level", "elf_path": app})).unverified("not seen to hold");
    std::fs::remove_file(&app).unwrap();
    session.call("core_registers", json!({})).verified().says("elf_note", "can no longer be read");

    std::fs::copy(other_build().elf(), &app).unwrap();
    load_as_another_tool(&mut session, &other_build());
    read(&mut session).verified().says("elf_note", "the new build was taken");
    read(&mut session).verified().has("elf_note", Value::Null);
}

#[test]
fn an_elf_that_is_no_longer_on_the_target_names_nothing_and_costs_no_verdict() {
    let (mut session, _) = started();
    load_as_another_tool(&mut session, &other_build());
    read(&mut session).unverified("not seen to hold").has("value", Value::Null);
    for (tool, arguments) in [
        ("board_state", json!({})),
        ("core_registers", json!({})),
        ("save_dump", json!({"dump_path": session.rig.dir().join("board.dump")})),
    ] {
        let result = session.call(tool, arguments).verified().has("remembered_elf", Value::Null);
        assert!(result.has("call_stack", Value::Null)["elf_note"].is_string(), "{tool}");
    }
    let registers = json!({"what": ["GPIOA.ODR", "0x20000000"], "seconds": 0.1});
    session.call("sample_values", registers).verified().has("elf_note", Value::Null);
    // A use takes its place, and a wrong one does not.
    session.call("board_state", json!({"elf_path": other_build().elf()})).verified();
    session.call("read_memory", json!({"symbol": "g.level", "elf_path": build().elf()})).unverified("not seen to hold");
    read(&mut session).verified().has("remembered_elf", json!(other_build().elf()));
}

#[test]
fn the_command_line_remembers_for_each_probe_and_within_its_roots() {
    let rig = Rig::start(&["f407", "f407"], &[]);
    let (app, elsewhere) = (rig.file("app.elf", std::fs::read(build().elf()).unwrap()), tempfile::tempdir().unwrap());
    let call = |board: usize, roots: &std::path::Path, words: &[&str]| {
        let mut command = binary_on(&rig);
        command.arg("call").args(words).arg(format!("probe_serial={}", rig.serial(board)));
        let output = command.env("STLINK_MCP_ROOTS", roots).current_dir(rig.dir()).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    call(0, rig.dir(), &["flash_firmware", "image_path=app.elf", "start=true", "expect=ready"]).verified();
    let read = ["read_memory", "symbol=g.level"];
    call(0, rig.dir(), &read).verified().has("remembered_elf", json!(app.canonicalize().unwrap()));
    call(1, rig.dir(), &read).failed("invalid_argument").says("error", "elf_path");
    call(0, elsewhere.path(), &read).failed("invalid_argument").has("remembered_elf", Value::Null);
}

#[test]
fn rtt_is_found_by_the_remembered_elf_which_later_polls_do_without() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("rtt").on_segger().elf());
    session.start_program(&elf, false, json!({"console_seconds": 0.1})).verified();
    let poll = json!({"expect": "hello", "cursor": 0});
    session.call("capture_rtt", poll.clone()).verified().has("remembered_elf", json!(elf)).has("scanned", Value::Null);
    session.call("capture_rtt", poll).verified().has("remembered_elf", Value::Null);
}

#[test]
fn a_variable_costs_no_more_launches_than_with_the_path() {
    let mut board = Named::f407();
    assert_eq!(board.launches_of(|board| read(&mut board.session).verified()), if_st(1));
}
