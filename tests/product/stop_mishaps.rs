//! `run_until` when something else comes first: a fault, a reset, the time limit or a cancellation.

use stlink_witness_sim::Mishap;

use crate::prelude::*;
use crate::stopping::{Board, at, line};
use crate::support::process::signal;

const FAULT: u8 = 1;
const RESET: u8 = 2;
const BREAK: u8 = 3;
const WATCHDOG: u8 = 4;

impl Board {
    fn order(&self, order: u8) {
        self.session.poke(self.address("order"), &[order]);
    }
}

#[test]
fn a_fault_a_reset_or_an_assert_on_the_way_is_never_the_stop_asked_for() {
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    board.until(json!({"location": "now"})).verified().has("gdb_server_held", true);
    board.session.call("read_memory", json!({"elf_path": board.elf, "symbol": "order"})).verified();
    board.until(json!({"location": "rarely", "seconds": 0.05})).unverified("time ran out").has("at_location", false);
    board.until(json!({"location": at("fed")})).verified();

    board.order(BREAK);
    board.until(json!({"location": "rarely"})).failed("halted").has("/stopped_at/function", "go_wrong");
    board.until(json!({"location": "add"})).verified().says("target_changes", "BKPT");

    board.order(RESET);
    board.until(json!({"location": at("fed")})).failed("was_reset").has("at_location", false);
    board.until(json!({"location": at("fed")})).verified();

    board.order(FAULT);
    board.until(json!({"location": "rarely"})).failed("fault").has("/faulting_function/line", line("fault"));
    board.until(json!({"location": "main", "from_reset": true})).verified();
    board.order(FAULT);
    board
        .until(json!({"location": "fault"}))
        .verified()
        .says("diagnosis", "UNDEFINSTR")
        .has("in_exception", "HardFault");
    assert_eq!(board.session.core().pc, board.address("HardFault_Handler"));
    board
        .session
        .call("locate_fault", json!({"elf_path": board.elf}))
        .verified()
        .has("/faulting_function/line", line("fault"));
}

#[test]
fn a_watchdog_that_fires_in_a_hold_is_reported_and_a_frozen_one_does_not_fire() {
    let mut boards = [true, false].map(|freeze| {
        let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
        // Freezing is the default.
        let choice = (!freeze).then_some(false);
        board.until(json!({"location": "go_wrong", "freeze_watchdogs": choice})).verified();
        assert_eq!(board.word(0xE004_2008), if freeze { 3 << 11 } else { 0 });
        board.order(WATCHDOG);
        // Two rounds on, it has been started and fed.
        let rounds = board.word(board.address("rounds"));
        board.until(json!({"location": "add", "condition": format!("rounds > {rounds}"), "freeze_watchdogs": choice}));
        board
    });
    let [frozen, free] = &mut boards;
    free.session.rig.wait_for_event(|event| event["cause"] == "watchdog");
    free.session.call("read_memory", json!({"address": "0x20000000"})).says("stop_lost", "reset");
    free.until(json!({"step": "line"})).failed("was_reset").says("error", "by the independent watchdog");
    free.until(json!({"location": "add"})).verified();
    frozen.until(json!({"step": "over"})).verified();
    assert!(frozen.session.events("reset").iter().all(|reset| reset["cause"] != "watchdog"));
}

#[test]
fn a_dump_that_takes_longer_than_the_watchdog_allows_does_not_reset_the_board() {
    let (rig, elf) = (Rig::start_with(&["h743"], &[], &["--timing", "measured"]), Firmware::new("stops").model("h743"));
    let mut board = Board { session: Session::on(rig, &[]), elf: elf.elf() };
    board.session.start_program(&board.elf, false, json!({"expect": "ready to stop"})).verified();
    board.order(WATCHDOG);
    let dump = json!({"dump_path": board.session.rig.dir().join("board.core"), "elf_path": board.elf});
    board.session.call("save_dump", dump).verified().has("target_changes", json!([]));
    assert!(board.session.events("reset").iter().all(|reset| reset["cause"] != "watchdog"));
    assert_eq!(board.word(0x5C00_1054), 0);
}

#[test]
fn a_lockup_is_left_alone_and_the_reset_that_a_held_server_answers_it_with_is_reported() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("lockup").elf());
    session.start_program(&elf, false, json!({"expect": "lock up"})).failed("lockup");
    let mut board = Board { session, elf };
    board.until(json!({"location": "now"})).failed("lockup").has("halted_during_call", false);
    assert_ne!(board.word(0xE000_ED28), 0);
    board.until(json!({"location": "fault", "from_reset": true})).verified().has("/faulting_function/function", "main");
    let onward = board.until(json!({"location": "main"}));
    if engine() == "openocd" {
        onward.failed("lockup");
        board.session.call("release_probe", json!({})).verified();
        return assert_eq!((board.session.core().state.as_str(), board.word(0xE000_ED28) != 0), ("locked up", true));
    }
    onward.failed("was_reset").says("error", "after a lockup");
    board.until(json!({"location": "main"})).verified();
}

#[test]
fn a_lockup_under_a_held_probe_does_not_keep_a_program_from_being_started_afresh() {
    let (mut session, lockup) = (Session::start("f407", &[]), Firmware::new("lockup").ram().elf());
    session.start_program(&lockup, true, json!({"keep_probe": true, "console_seconds": 0.5})).failed("lockup");
    session.call("run_until", json!({"elf_path": lockup, "location": "main", "from_reset": true})).verified();

    let mut board = Board { session, elf: Firmware::new("lockup").elf() };
    board.session.start_program(&board.elf, false, json!({"expect": "lock up"})).failed("lockup");
    board.until(json!({"location": "main", "from_reset": true})).verified();
    board.until(json!({"location": "fault"})).verified();
    assert_eq!(board.until(json!({"location": "main"}))["status"], "failed");
    board.until(json!({"location": "main", "from_reset": true})).verified();
}

#[test]
fn a_start_afresh_after_a_lockup_is_believed_only_if_its_reset_takes() {
    let suite = Firmware::new("hosted_tests").elf();
    let mut board = Board { session: Session::start("f407", &[]), elf: Firmware::new("lockup").elf() };
    let lock_up = |board: &mut Board| {
        board.session.start_program(&board.elf, false, json!({"expect": "lock up"})).failed("lockup");
        board.until(json!({"location": "main", "from_reset": true})).verified();
        board.until(json!({"location": "fault"})).verified();
        assert_eq!(board.until(json!({"location": "main"}))["status"], "failed");
    };
    lock_up(&mut board);
    board.session.call("run_tests", json!({"elf_path": suite})).failed("tests_failed").has("passed", 1);

    lock_up(&mut board);
    board.session.quirk("reset-ignored", true);
    board.until(json!({"location": "main", "from_reset": true})).failed("reset_failed");
}

#[test]
fn a_core_that_is_held_at_its_reset_vector_is_no_proof_of_another_reset() {
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    let afresh = json!({"location": "main", "from_reset": true});
    for is_ignored in [false, true] {
        board.until(json!({"location": "now"})).verified();
        board.order(RESET);
        board.until(json!({"location": "rarely"})).failed("was_reset").has("/stopped_at/function", "Reset_Handler");
        board.session.quirk("reset-ignored", is_ignored);
        let result = board.until(afresh.clone());
        if is_ignored {
            result.failed("reset_failed")
        } else {
            result.verified()
        };
    }
}

#[test]
fn tests_are_not_run_from_a_reset_vector_that_no_reset_of_ours_led_to() {
    let mut board = Board { session: Session::start("f407", &[]), elf: Firmware::new("hosted_tests").elf() };
    let suite = json!({"elf_path": board.elf});
    board.session.call("run_tests", suite.clone()).failed("tests_failed");
    board.until(json!({"location": "now", "from_reset": true})).verified().has("/stopped_at/function", "Reset_Handler");
    board.session.quirk("reset-ignored", true);
    board.session.call("run_tests", suite).failed("reset_failed");
}

#[test]
fn a_watchdog_that_is_faster_than_the_probe_does_not_keep_a_program_from_being_started_afresh() {
    let elf = Firmware::new("watchdog_loop").define("PERIOD_MS", "1").define("BANNER", "\"\"").elf();
    let mut board = Board { session: Session::start("f407", &[]), elf };
    board.session.start_program(&board.elf, false, json!({})).failed("reset_loop");
    let suite = json!({"elf_path": Firmware::new("hosted_tests").ram().elf()});
    board.session.call("run_tests", suite).failed("tests_failed").has("passed", 1);

    board.session.start_program(&board.elf, false, json!({})).failed("reset_loop");
    board.until(json!({"location": "main", "from_reset": true})).verified();

    board.session.start_program(&board.elf, false, json!({})).failed("reset_loop");
    board.session.quirk("reset-ignored", true);
    let suite = json!({"elf_path": Firmware::new("hosted_tests").ram().elf()});
    board.session.call("run_tests", suite).failed("reset_failed");
}

#[test]
fn a_cancelled_wait_leaves_the_program_running_and_whole_under_the_server_that_held_it() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("stops").ram().elf());
    session.start_program(&elf, true, json!({"expect": "ready to stop", "keep_probe": true})).verified();
    let mut board = Board { session, elf };
    let id = board.session.begin("run_until", json!({"elf_path": board.elf, "location": "rarely", "seconds": 60}));
    eventually(|| (board.session.memory(board.address("rarely"), 2) == [0, 0xBE]).then_some(())).unwrap();
    board.session.client.cut_short(id);
    let look = board.session.begin("board_state", json!({}));
    board.session.client.finish(look).verified().has("/core/state", "running");
    assert_eq!(board.armed(), 0);
    board.session.call("read_memory", json!({"symbol": "boots", "elf_path": board.elf})).verified();
    board.until(json!({"location": "add"})).verified();
    about_st!();
    assert_eq!(board.session.launches().iter().filter(|launch| launch.contains("gdbserver")).count(), 1);

    // Without the chip's account, a PC at the location proves nothing.
    let launch = board.session.launches().into_iter().find(|launch| launch.contains("gdbserver")).unwrap();
    std::fs::remove_file(launch.split(' ').find(|word| word.ends_with(".log")).unwrap()).unwrap();
    board.until(json!({"location": "send"})).unverified("recorded no DFSR").has("/stopped_at/function", "send");
}

#[test]
fn catches_that_a_lost_link_left_on_a_held_core_are_told_of_by_the_call_that_clears_them() {
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    board.until(json!({"location": "now"})).verified();
    let resumes = board.session.events("resume").len();
    let id = board.session.begin("run_until", json!({"elf_path": board.elf, "location": "rarely", "seconds": 0.5}));
    eventually(|| (board.session.events("resume").len() > resumes).then_some(())).unwrap();
    board.session.rig.control().strike(board.session.rig.serial(0), Mishap::Unplug).unwrap();
    board.session.client.finish(id).says("target_changes", "may be left set");
    board.session.rig.control().mend(board.session.rig.serial(0)).unwrap();

    let armed = board.armed();
    let result = board.session.client.call("release_probe", json!({}));
    assert_ne!(armed, 0);
    assert!(board.armed() == armed || result["target_changes"].to_string().contains("DEMCR"), "{result:#}");
}

#[test]
fn what_a_killed_gdb_server_had_set_is_taken_out_and_does_not_halt_the_next_start() {
    about_st!();
    for was_held in [false, true] {
        let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
        if was_held {
            board.until(json!({"location": "now"})).verified();
        }
        let id = board.session.begin("run_until", json!({"elf_path": board.elf, "location": "rarely", "seconds": 30}));
        eventually(|| (board.word(0xE000_2008) != 0 && board.session.core().state == "running").then_some(())).unwrap();
        let server = board.session.rig.wait_for_event(|event| event["program"] == "ST-LINK_gdbserver");
        assert!(signal("KILL", &server["pid"]));
        let result = board.session.client.finish(id).has("gdb_server_held", Value::Null);
        assert!(!result.says("target_changes", "cleared the vector catches").to_string().contains("a watch or"));
        assert_eq!(board.armed(), 0);
    }
}

#[test]
fn catches_that_were_left_on_a_sleeping_core_are_told_of_by_the_call_that_clears_them() {
    about_openocd!();
    let (mut session, firmware) = (Session::start("h743", &[]), Firmware::new("sleepy_silent").model("h743"));
    session.rig.preload(&std::fs::read(firmware.bin()).unwrap());
    let until = |location| json!({"elf_path": firmware.elf(), "location": location, "from_reset": true, "seconds": 1});
    // The core may happen to be awake when the time is up.
    assert!((0..20).any(|_| {
        session.client.call("release_probe", json!({}));
        session.client.call("run_until", until("fault"));
        session.word(crate::named::DEMCR) & 0xFFF != 0
    }));
    session.client.call("run_until", until("main")).says("target_changes", "cleared the vector catches");
}

#[test]
fn the_halt_that_comes_with_reading_the_registers_is_told_if_a_reset_has_just_ended_the_stop() {
    about_st!();
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    // The reset has to come between the last read of the core's state and that of its registers.
    let halted_again = (40..140).step_by(2).find_map(|steps| {
        board.until(json!({"location": at("fed"), "from_reset": true})).verified();
        let halts = board.session.events("halt").len();
        crate::mishaps::trap(&board.session, steps, Mishap::Reset);
        let dump = board.session.rig.dir().join(format!("{steps}.core"));
        let result = board.session.client.call("save_dump", json!({"dump_path": dump}));
        board.session.rig.control().mend(board.session.rig.serial(0)).unwrap();
        let is_halted_again = board.session.events("halt").len() > halts && board.session.core().state == "halted";
        is_halted_again.then_some(result)
    });
    let result = halted_again.unwrap();
    assert_ne!(result["halted_during_call"], false, "{result:#}");
}
