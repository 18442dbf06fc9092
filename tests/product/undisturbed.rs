//! What a running program is spared: resets, stale writes, padded writes, and debug bits left behind.

use std::time::Duration;

use stlink_witness_sim::Mishap;

use crate::habits::{BANNER, habit, start};
use crate::mishaps::trap;
use crate::named::{DEMCR, Named};
use crate::prelude::*;

const TRCENA: u32 = 1 << 24;
const DBGMCU_CR: u32 = 0xE004_2004;
const DBGMCU_FREEZE: u32 = 0xE004_2008;

#[test]
fn no_tool_that_only_looks_resets_a_board_that_keeps_the_debugger_out() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("swd_pins").elf());
    session.start_program(&elf, false, json!({"expect": r"\w+\s"}));
    let resets = session.events("reset").len();
    for (tool, arguments) in [("board_state", json!({})), ("verify_firmware", json!({"image_path": elf}))] {
        let result = session.call(tool, arguments).failed("no_target").has("target_was_reset", false);
        result.says("next_step", "allow_reset: true gets in").says("next_step", "loses the state");
    }
    for tool in ["read_fault_status", "locate_fault", "core_registers", "read_option_bytes"] {
        session.call(tool, json!({})).failed("no_target");
    }
    assert_eq!(session.events("reset").len(), resets);
    session.call("board_state", json!({"allow_reset": true})).verified().has("target_was_reset", true);
}

/// Has the program set `bits` while the first launch of `tool` that writes DEMCR connects. False if that came too late.
fn sets_just_before_our_write(session: &mut Session, tool: &str, arguments: Value, bits: u32) -> bool {
    session.poke(DEMCR, &[0; 4]);
    let earlier = session.rig.events().len();
    let has = |session: &Session, sought: &dyn Fn(&Value) -> bool| session.rig.events()[earlier..].iter().any(sought);
    let id = session.begin(tool, arguments);
    while !has(session, &|event| event["argv"].to_string().contains(r#""-w32","0xE000EDFC""#)) {
        assert!(!session.client.replies_within(id, Duration::from_millis(5)), "{:#}", session.client.finish(id));
    }
    session.poke(DEMCR, &bits.to_le_bytes());
    let is_in_time = !has(session, &|event| event["event"] == "write" && event["address"] == DEMCR);
    session.client.finish(id).verified();
    is_in_time
}

#[test]
fn bits_that_the_program_sets_in_demcr_between_two_launches_stay_set() {
    about_st!();
    const MON_EN: u32 = 1 << 16;
    let (mut session, elf) =
        (Session::on(Rig::start_with(&["f407"], &[], &["--timing", "measured"]), &[]), habit("blinks", "-Os").elf());
    session.call("flash_firmware", json!({"image_path": elf})).verified();
    let profile = json!({"elf_path": elf});
    for (tool, arguments) in
        [("reset_target", json!({"expect": BANNER})), ("board_state", json!({})), ("profile", profile)]
    {
        // A busy host can miss the tenth of a second that a connect takes.
        let is_kept = |_| {
            sets_just_before_our_write(&mut session, tool, arguments.clone(), TRCENA | MON_EN)
                && session.word(DEMCR) == TRCENA | MON_EN
        };
        assert!((0..10).any(is_kept), "{tool}");
    }
}

#[test]
fn a_start_never_turns_the_trace_unit_off_and_says_that_it_is_left_on() {
    for model in ["f407", "g071"] {
        let mut session = Session::start(model, &[]);
        let result = start(&mut session, &Firmware::new("silent").model(model).elf()).verified();
        assert_eq!(result.says("/target_changes/2", "TRCENA")["target_changes"].as_array().unwrap().len(), 3);
        assert_eq!([DEMCR, 0xE000_E200].map(|register| session.word(register)), [TRCENA, 0]);
        assert!(session.launches().iter().all(|launch| !launch.contains("-w32 0xE000EDFC 0x00")));
    }
}

#[test]
fn a_profile_leaves_the_trace_unit_to_a_program_that_has_begun_to_count_cycles() {
    let (mut session, elf) =
        (Session::start("f407", &[]), habit("counts_cycles", "-Os").define("TRACE_AFTER_MS", "700").elf());
    session.call("flash_firmware", json!({"image_path": elf})).verified();
    let id = session.begin("profile", json!({"elf_path": elf, "seconds": 3}));
    eventually(|| (session.word(0xE000_1000) & 1 == 1).then_some(())).unwrap();
    session.client.finish(id).verified();
    assert_eq!(session.word(DEMCR), TRCENA);
}

#[test]
fn a_start_writes_no_priority_and_no_single_byte() {
    for quirks in [&["byte-writes-padded"][..], &["write-ends-chain"]] {
        let mut session = Session::start("f407", quirks);
        let kernel = Firmware::new("rtos").on_freertos("ARM_CM4F").elf();
        session.start_program(&kernel, false, json!({"expect": "tasks settled", "console_seconds": 20})).verified();
        assert_eq!([0xE000_ED20, 0xE000_E200].map(|register| session.word(register)), [0xF0F0_0000, 0]);
        assert!(session.launches().iter().all(|launch| !launch.contains("-w8")));
    }
}

#[test]
fn a_byte_write_that_is_padded_does_not_cost_its_neighbours() {
    about_st!();
    let mut board = Named::f407();
    let (g, elf) = (symbol(&board.elf, "g"), board.elf.clone());
    board.session.quirk("byte-writes-padded", true);
    for (before, member, value, after) in
        [([1, 2, 3, 4], "g.trim", 9, [1, 9, 3, 4]), ([0, 0, 1, 1], "g.speed", 0x0807, [0, 0, 7, 8])]
    {
        board.session.poke(g, &before);
        let result = board.session.call("write_memory", json!({"elf_path": elf, "symbol": member, "value": value}));
        result.unverified("padded").says("target_changes", "put back");
        assert_eq!(board.session.memory(g, 4), after);
    }
}

#[test]
fn the_bits_that_the_programmer_sets_as_it_connects_are_reported_and_taken_back() {
    about_st!();
    for quirk in ["low-power-debug", "low-power-debug-undone"] {
        let mut session = Session::start("f407", &[quirk]);
        let result = start(&mut session, &habit("blinks", "-Os").hex()).verified();
        result.says("target_changes", "DBGMCU 0xE0042004").says("target_changes", "0x00001800");
        // They are lost with the power, and no call can see that before it has set them again.
        session.rig.power_cycle();
        session.call("read_memory", json!({"address": FLASH})).verified().says("target_changes", "DBGMCU 0xE0042004");

        // Another process does it, with no memory of the calls before.
        let mut shell = Client::start(binary_on(&session.rig));
        session.client.close_stdin();
        session.client.wait();
        let released = shell.call("release_probe", json!({"probe_serial": session.rig.serial(0)})).verified();
        released.has(&format!("/dbgmcu_cleared/{}/0xE0042004", session.rig.serial(0)), "0x00000007");
        assert_eq!([DBGMCU_CR, DBGMCU_FREEZE].map(|register| session.word(register)), [0, 0]);
        shell.call("read_memory", json!({"address": FLASH})).verified().says("target_changes", "DBGMCU");
    }
}

#[test]
fn bits_that_may_be_the_programs_own_are_left_and_named() {
    about_st!();
    let mut session = Session::start("f407", &["low-power-debug"]);
    // Nothing is known of the program that the board came with.
    session.call("board_state", json!({})).verified().says("target_changes", "DBGMCU");
    session.call("release_probe", json!({})).verified().says("dbgmcu_left", "0xE0042004");
    start(&mut session, &habit("sets_its_own_sleep_bit", "-Os").elf()).verified();
    session
        .call("release_probe", json!({}))
        .verified()
        .says("dbgmcu_left", "0xE0042004")
        .has("dbgmcu_cleared", Value::Null);
    assert_eq!(session.word(DBGMCU_CR) & 1, 1);
}

#[test]
fn a_release_takes_back_the_bits_that_were_asked_for_and_no_others() {
    let (mut session, elf) = (Session::start("f407", &[]), habit("blinks", "-Os").elf());
    session.poke(DBGMCU_CR, &[2]);
    session.start_program(&elf, false, json!({"expect": BANNER, "debug_in_sleep": true})).verified();
    session.call("run_until", json!({"elf_path": elf, "location": "now", "freeze_watchdogs": true})).verified();
    assert_eq!([DBGMCU_CR, DBGMCU_FREEZE].map(|register| session.word(register)), [7, 0x1800]);
    session.call("release_probe", json!({})).verified().says("dbgmcu_cleared", "0x00000005");
    assert_eq!([DBGMCU_CR, DBGMCU_FREEZE].map(|register| session.word(register)), [2, 0]);
}

#[test]
fn a_false_zero_of_a_dozing_core_is_not_taken_for_what_dbgmcu_holds() {
    const OWNERS: u32 = 1 << 5;
    let mut session = Session::start("f407", &[]);
    start(&mut session, &habit("blinks", "-Os").elf()).verified();
    let arguments = json!({"expect": BANNER, "debug_in_sleep": true});
    for steps in 0..16 {
        session.poke(DBGMCU_CR, &OWNERS.to_le_bytes());
        session.quirk("nap", false);
        session.call("read_memory", json!({"address": FLASH})).verified();
        session.quirk("nap", true);
        trap(&session, steps, Mishap::Reset);
        session.client.call("reset_target", arguments.clone());
        assert_eq!(session.word(DBGMCU_CR) & OWNERS, OWNERS, "at step {steps}");
    }

    session.rig.control().mend(session.rig.serial(0)).unwrap();
    session.quirk("nap", false);
    session.call("reset_target", arguments).verified();
    session.call("read_memory", json!({"address": FLASH})).verified();
    session.quirk("nap", true);
    session.call("release_probe", json!({})).says("dbgmcu_in_doubt", "0xE0042004");
    session.call("release_probe", json!({})).verified().says("dbgmcu_cleared", "0x00000007");
    assert_eq!(session.word(DBGMCU_CR), OWNERS);
}

#[test]
fn a_core_that_leaves_a_held_halt_and_dozes_keeps_its_own_freeze_bits() {
    about_st!();
    const OWNERS: u32 = 1;
    let (mut session, elf) = (Session::start("f407", &[]), habit("blinks", "-Os").elf());
    start(&mut session, &elf).verified();
    for steps in 0..10 {
        session.quirk("nap", false);
        session.call("release_probe", json!({}));
        session.call("read_memory", json!({"address": FLASH})).verified();
        session.poke(DBGMCU_FREEZE, &OWNERS.to_le_bytes());
        session.call("run_until", json!({"elf_path": elf, "location": "now"})).verified();
        session.quirk("nap", true);
        trap(&session, steps, Mishap::Reset);
        session.client.call("run_until", json!({"elf_path": elf, "location": "now", "freeze_watchdogs": true}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        assert_eq!(session.word(DBGMCU_FREEZE) & OWNERS, OWNERS, "at step {steps}");
    }
}

#[test]
fn no_read_is_over_32_kb() {
    let mut session = Session::start("h743", &["reads-capped"]);
    // A halt uploads one memory, and has to print the other.
    let firmware = habit("blinks", "-Os").model("h743").define("FRAME_KB", "80");
    let elf = firmware.flag("-Wl,-u,frame,--section-start=.bss_d2=0x30000000").elf();
    start(&mut session, &elf).verified();
    session.poke(0x3001_3FFC, b"last");
    let dump = session.rig.dir().join("large.core");
    session
        .call("save_dump", json!({"dump_path": dump, "elf_path": elf}))
        .verified()
        .says("ram", "0x30000000-0x30013FFF");
    let read = json!({"dump_path": dump, "address": "0x30013FFC", "length_bytes": 4, "probe_serial": null});
    session.call("read_memory", read).verified().has("/words/0x30013FFC", "0x7473616C");
    let sizes = |launch: String| -> Vec<u32> {
        let words: Vec<&str> = launch.split(' ').collect();
        words.windows(3).filter(|words| words[0] == "-r32").map(|words| words[2].parse().unwrap()).collect()
    };
    assert!(session.launches().into_iter().flat_map(sizes).all(|size| size <= 32 << 10));
}

#[test]
fn short_chains_still_give_registers_a_faults_place_a_dump_and_a_dead_ends_caller() {
    let (mut session, elf) = (Session::start("f407", &["short-chains"]), Firmware::new("crash").elf());
    start(&mut session, &elf).failed("fault").has("/faulting_function/function", "read_unmapped");
    let named = || json!({"elf_path": elf});
    session.call("core_registers", named()).verified().has("/call_stack/0/function", "HardFault_Handler");
    session.call("locate_fault", named()).verified().has("/faulting_function/function", "read_unmapped");
    let dump = session.rig.dir().join("short.core");
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    let from_dump = session.call("locate_fault", json!({"dump_path": dump, "elf_path": elf, "probe_serial": null}));
    from_dump.verified().has("/faulting_function/function", "read_unmapped");

    start(&mut session, &habit("gives_up", "-O0").elf())
        .failed("dead_end")
        .has("/dead_end/caller/function", "gives_up");
    let healthy = Firmware::new("hello").elf();
    start(&mut session, &healthy).verified();
    session.call("core_registers", json!({"elf_path": healthy})).verified().says("call_stack", "main");
    assert_eq!(session.core().state, "running");
}

#[test]
fn a_release_leaves_the_bits_of_a_program_that_another_tool_has_written_over_ours() {
    about_st!();
    let mut session = Session::start("f407", &["low-power-debug"]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    let bytes = std::fs::read(habit("sets_its_own_sleep_bit", "-Os").bin()).unwrap();
    let reflash = stlink_witness_sim::Mishap::Reflash { address: FLASH, bytes };
    session.rig.control().strike(session.rig.serial(0), reflash).unwrap();
    session.call("release_probe", json!({})).verified().says("dbgmcu_left", "0xE0042004");
    assert_eq!(session.word(DBGMCU_CR) & 1, 1);
}
