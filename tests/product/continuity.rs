//! What the ledger is for: other clients and other programs, between a call's steps and between calls.

use stlink_witness_sim::Mishap;

use crate::mishaps::trap;
use crate::prelude::*;
use crate::sampling::Gauges;
use crate::support::daemon::Daemon;

#[test]
fn a_client_whose_stop_another_has_ended_is_told_and_gets_nothing_verified_about_it() {
    let (rig, elf) = (Rig::start(&["f407"], &[]), Firmware::new("stops").elf());
    let daemon = Daemon::start(binary_on(&rig), &[]);
    let first = daemon.client("first");
    first("flash_firmware", json!({"image_path": elf, "start": true, "expect": "ready to stop"})).verified();
    let endings = [
        ("reset_target", json!({}), "was reset"),
        ("run_until", json!({"elf_path": elf, "location": "main", "from_reset": true}), "was reset"),
        ("run_until", json!({"elf_path": elf, "step": "instruction"}), "another client"),
        ("release_probe", json!({}), "another client"),
    ];
    let uses = [("core_registers", json!({"elf_path": elf})), ("run_until", json!({"elf_path": elf, "step": "line"}))];
    for ((ending, how, told), (tool, arguments)) in
        endings.iter().flat_map(|ending| uses.iter().map(move |it| (ending, it)))
    {
        first("run_until", json!({"elf_path": elf, "location": "add", "from_reset": true})).verified();
        first("core_registers", json!({})).verified().has("stop_lost", Value::Null);
        daemon.client("second")(ending, how.clone());
        first(tool, arguments.clone()).has("ok", false).says("stop_lost", told);
    }

    // Telling one client of an old reset takes nothing from another's newer stop.
    let (second, to_add) = (daemon.client("second"), json!({"elf_path": elf, "location": "add", "from_reset": true}));
    first("run_until", to_add.clone()).verified();
    second("run_until", to_add).verified();
    first("run_until", json!({"elf_path": elf, "step": "line"})).failed("was_reset").says("error", "another client");
    second("core_registers", json!({})).verified().has("stop_lost", Value::Null);
}

#[test]
fn a_reflash_at_any_step_of_opening_the_live_channel_gives_no_verified_samples() {
    let mut board = Gauges::start();
    let ours = std::fs::read(Firmware::new("gauges").bin()).unwrap();
    let theirs = std::fs::read(Firmware::new("hello").bin()).unwrap();
    let mut arguments = board.arguments(&["depth"], 0.1, json!({"live": true}));
    arguments["probe_serial"] = board.session.rig.serial(0).into();
    for steps in (0..120).step_by(4) {
        board.session.poke(FLASH, &ours);
        board.session.client.call("reset_target", json!({"expect": "gauges"}));
        trap(&board.session, steps, Mishap::Reflash { address: FLASH, bytes: theirs.clone() });
        let result = board.session.client.call("sample_values", arguments.clone());
        if board.session.memory(FLASH, theirs.len()) != theirs {
            // A busy machine takes fewer samples, and the call is over before this step.
            return assert!(steps > 60, "no reflash at step {steps}");
        }
        assert_ne!(result["status"], "verified", "at step {steps}: {result:#}");
    }
}

#[test]
fn a_reset_by_a_held_server_is_never_denied() {
    about_st!();
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("gauges").ram().elf());
    let calls = [
        ("board_state", json!({})),
        ("read_memory", json!({"address": "0x20000000"})),
        ("read_option_bytes", json!({})),
        ("capture_console", json!({"seconds": 0.05})),
        ("list_probes", json!({})),
    ];
    for (tool, arguments) in calls {
        session.start_program(&elf, true, json!({"expect": "gauges", "keep_probe": true})).verified();
        let resets = session.events("reset").len();
        session.poke(symbol(&elf, "order"), &[crate::sampling::LOCKUP]);
        eventually(|| (session.events("reset").len() > resets).then_some(())).unwrap();
        let result = session.client.call(tool, arguments);
        assert_ne!(result["target_was_reset"], false, "{tool}: {result:#}");
    }
}

#[test]
fn each_reader_of_a_console_gets_the_boot_text_once() {
    let rig = Rig::start(&["f407"], &[]);
    let daemon = Daemon::start(binary_on(&rig), &[]);
    let (first, second) = (daemon.client("first"), daemon.client("second"));
    first("flash_firmware", json!({"image_path": Firmware::new("hello").elf(), "start": true, "expect": HELLO}))
        .verified();
    second("capture_console", json!({"expect": HELLO})).verified();
    for reader in [first, second] {
        reader("capture_console", json!({"expect": HELLO, "seconds": 0.1})).has("expect_matched", false);
    }
}

#[test]
fn zeros_from_a_part_with_no_known_word_are_not_verified() {
    let mut session = Session::start("n657", &[]);
    let read = json!({"address": "0x34187400", "length_bytes": 8});
    session.poke(0x3418_7400, &[0; 8]);
    session.call("read_memory", read.clone()).unverified("no known word");
    session.poke(0x3418_7404, &[1]);
    session.call("read_memory", read).verified();
}
