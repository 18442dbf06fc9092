//! The life of the OpenOCD on a probe: no port, and an end when it is wanted, released, idle or orphaned.

use std::os::unix::fs::PermissionsExt;

use crate::endings::children;
use crate::mishaps::trap;
use crate::prelude::*;
use crate::stopping::Board;

fn session() -> Session {
    Session::on(Rig::for_openocd(&["f407"], &[]), &[])
}

/// The IDs of the OpenOCDs on this bench.
fn processes(session: &Session) -> Vec<String> {
    let is_ours = |entry: &std::fs::DirEntry| {
        entry.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(session.rig.dir()))
            && entry.path().join("exe").read_link().is_ok_and(|program| program.ends_with("openocd"))
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter(is_ours)
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_listens_nowhere(session: &Session) {
    let [process] = &processes(session)[..] else { panic!("{:?}", children(session)) };
    let links =
        std::fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten().filter_map(|fd| fd.path().read_link().ok());
    let open: Vec<String> = links.map(|link| link.display().to_string()).collect();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let sockets = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let states: Vec<&str> =
        sockets.filter(|row| open.contains(&format!("socket:[{}]", row[9]))).map(|row| row[3]).collect();
    // Its one socket is its connection to the virtual probe.
    assert_eq!(states, ["01"]);
}

fn held() -> Board {
    let (mut session, elf) = (session(), Firmware::new("stops").elf());
    session.start_program(&elf, false, json!({"expect": "ready to stop"})).verified();
    let mut board = Board { session, elf };
    board.until(json!({"location": "add"})).verified();
    board
}

#[test]
fn one_process_serves_every_call_on_no_port_until_the_release() {
    let mut board = held();
    let first = processes(&board.session);
    assert_listens_nowhere(&board.session);
    board.session.call("reset_target", json!({})).verified();
    board.session.call("read_memory", json!({"address": "0x30000000"})).failed("read_failed");
    board.session.call("read_memory", json!({"address": FLASH})).verified();
    assert_eq!(processes(&board.session), first);
    board.session.call("release_probe", json!({})).verified();
    assert_eq!(processes(&board.session), [""; 0]);
}

#[test]
fn an_idle_one_gives_way_to_another_process_and_ends_by_itself() {
    let mut session = session();
    let mut shell = Client::start(binary_on(&session.rig));
    for _ in 0..2 {
        session.call("board_state", json!({})).verified().has("takeover_note", Value::Null);
        shell.call("read_memory", json!({"address": FLASH})).verified().has("takeover_note", Value::Null);
    }
    assert_eq!(processes(&session).len(), 1);
    eventually(|| processes(&session).is_empty().then_some(())).unwrap();
}

#[test]
fn an_orphan_takes_its_breakpoints_out_and_lets_the_core_go_on() {
    for is_waiting in [false, true] {
        let mut board = held();
        if is_waiting {
            board.session.begin("run_until", json!({"elf_path": board.elf, "location": "rarely", "seconds": 60}));
            eventually(|| (board.word(0xE000_2008) != 0 && board.session.core().state == "running").then_some(()))
                .unwrap();
        }
        board.session.client.signal("KILL");
        eventually(|| processes(&board.session).is_empty().then_some(())).unwrap();
        assert_eq!((board.armed(), board.session.core().state.as_str()), (0, "running"));
        board.session.client = Client::start(binary_on(&board.session.rig));
        board.session.call("board_state", json!({})).verified().says("takeover_note", "without letting go");
    }
}

#[test]
fn one_that_is_killed_is_replaced() {
    let mut session = session();
    session.call("board_state", json!({})).verified();
    assert!(signal("KILL", &processes(&session)[0]));
    eventually(|| processes(&session).is_empty().then_some(())).unwrap();
    session.call("read_memory", json!({"address": FLASH})).verified();
}

#[test]
fn one_that_is_too_old_for_us_or_for_the_part_is_named_and_erases_nothing() {
    for (first, kind, words, step) in [
        ("rename {adapter serial} {}", "tool_missing", "too old", "0.12"),
        // It then has no driver that knows the chip.
        (
            "rename {flash bank} w_bank; proc {flash bank} {args} {w_bank {*}[string map {{ stm32f2x} { stm32lx}} $args]}",
            "unsupported",
            "STM32F4",
            "master",
        ),
    ] {
        let rig = Rig::for_openocd(&["f407"], &[]);
        let script = rig.file("old-openocd", format!("#!/bin/sh\nexec openocd -c '{first}' \"$@\"\n"));
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut session = Session::on(rig, &[("STLINK_MCP_OPENOCD", script.to_str().unwrap())]);
        let result = session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}));
        result.failed(kind).says("error", words).says("next_step", step);
        assert_eq!((session.events("erase").len(), session.core().state.as_str()), (0, "running"));
    }
}

#[test]
fn the_vector_catch_of_a_reset_that_breaks_off_is_reported_and_then_cleared() {
    const DEMCR: u32 = 0xE000_EDFC;
    let mut session = session();
    let catches = |session: &Session| session.memory(DEMCR, 4)[0] & 1 == 1;
    let mut left_set = 0;
    for steps in 0..12 {
        session.call("board_state", json!({})).verified();
        trap(&session, steps, stlink_witness_sim::Mishap::Unplug);
        let broken = session.client.call("reset_target", json!({}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        if catches(&session) {
            left_set += 1;
            assert!(broken.to_string().contains("vector catch in DEMCR"), "{broken:#}");
            let next = session.client.call(["reset_target", "board_state"][left_set % 2], json!({}));
            assert!(next.to_string().contains("cleared the vector catch") && !catches(&session), "{next:#}");
        }
    }
    assert!(left_set > 0);
}

#[test]
fn a_halt_by_an_earlier_vector_catch_is_told_although_the_call_cannot_clear_it() {
    const DEMCR: u32 = 0xE000_EDFC;
    let mut session = session();
    let (control, serial) = (session.rig.control(), session.rig.serial(0).to_owned());
    let killed_at = |session: &mut Session, steps, tool| {
        trap(session, steps, stlink_witness_sim::Mishap::Stall);
        let id = session.begin(tool, json!({}));
        eventually(|| control.is_stalled(&serial).unwrap().then_some(())).unwrap();
        assert!(signal("KILL", &processes(session)[0]));
        control.mend(&serial).unwrap();
        session.client.finish(id)
    };
    // Few steps fit, and a busy machine can miss them, so each is tried again.
    let is_held_in_reset = (0..12).cycle().take(48).any(|steps| {
        session.call("reset_target", json!({})).verified();
        killed_at(&mut session, steps, "reset_target");
        session.core().state == "in reset" && session.word(DEMCR) & 1 == 1
    });
    assert!(is_held_in_reset);
    let result = killed_at(&mut session, 2, "board_state");
    assert_eq!(session.core().state, "halted");
    assert_eq!(result.get("halted_during_call"), Some(&Value::Null), "{result:#}");
}

#[test]
fn a_vector_catch_that_the_reader_of_rtt_clears_between_calls_is_told_by_the_next() {
    const DEMCR: u32 = 0xE000_EDFC;
    let (mut session, elf) = (session(), crate::rtt::on_segger("rtt").elf());
    session.start_program(&elf, false, json!({"console_seconds": 0.1})).verified();
    let is_left_set = (0..24).any(|steps| {
        session.call("capture_rtt", json!({"elf_path": elf, "seconds": 0.1, "keep_reading": true}));
        let earlier = session.events("write").len();
        trap(&session, steps, stlink_witness_sim::Mishap::Unplug);
        session.client.call("reset_target", json!({}));
        let writes = session.events("write").split_off(earlier);
        let last = writes.iter().rfind(|write| write["address"] == DEMCR);
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        last.is_some_and(|write| write["value"].as_u64().unwrap() & 1 == 1)
    });
    assert!(is_left_set);
    eventually(|| (session.word(DEMCR) & 1 == 0).then_some(())).unwrap();
    session.call("board_state", json!({})).says("target_changes", "cleared the vector catch");
}

#[test]
fn demcr_as_a_flash_driver_left_it_is_reported_if_the_link_dies_just_then() {
    const DEMCR: u32 = 0xE000_EDFC;
    const MON_REQ: u32 = 1 << 19;
    let (mut session, elf) = (session(), Firmware::new("hello").elf());
    let broken = (20..80).find_map(|steps| {
        session.rig.set_bits(DEMCR, MON_REQ);
        trap(&session, steps, stlink_witness_sim::Mishap::Unplug);
        let result = session.client.call("flash_firmware", json!({"image_path": elf}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        let is_told = result["target_changes"].to_string().contains("flash driver");
        assert!(is_told || session.word(DEMCR) & MON_REQ != 0, "at step {steps}: {result:#}");
        (session.word(DEMCR) & MON_REQ == 0).then_some(result)
    });
    broken.unwrap().failed("usb_comm");
    let whole = session.call("flash_firmware", json!({"image_path": elf})).verified();
    assert!(!whole.to_string().contains("flash driver"), "{whole:#}");
}

#[test]
fn what_a_run_had_set_when_its_link_died_is_taken_out_by_the_next_call() {
    const DEMCR: u32 = 0xE000_EDFC;
    const FP_COMP0: u32 = 0xE000_2008;
    const OWNERS_CATCH: u32 = 1 << 9;
    let (mut session, elf) = (session(), Firmware::new("hello").elf());
    session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    session.rig.set_bits(DEMCR, OWNERS_CATCH);
    let id = session.begin("run_until", json!({"elf_path": elf, "location": "Reset_Handler", "seconds": 60}));
    eventually(|| (session.word(FP_COMP0) != 0 && session.core().state != "halted").then_some(())).unwrap();
    trap(&session, 0, stlink_witness_sim::Mishap::Unplug);
    session.client.finish(id).says("target_changes", "may be left set");
    session.rig.control().mend(session.rig.serial(0)).unwrap();
    // A call that loses the link too may have got as far as taking them out.
    trap(&session, 1, stlink_witness_sim::Mishap::Unplug);
    session.client.call("read_fault_status", json!({})).says("target_changes", "may be left set");
    session.rig.control().mend(session.rig.serial(0)).unwrap();
    session.call("board_state", json!({})).verified().says("target_changes", "cleared the vector catches");
    assert_eq!((session.word(FP_COMP0), session.word(DEMCR) & 0xFFF), (0, OWNERS_CATCH));
}
