//! A next step fits its call. `Client::finish` checks the words of every one; these follow some.

use stlink_witness_sim::Mishap;

use crate::mishaps::trap;
use crate::prelude::*;
use crate::support::advice::{first_call, misfit};
use crate::support::daemon::Daemon;

#[test]
fn the_check_of_advice_catches_each_kind_of_misfit() {
    let is_misfit =
        |tool, arguments: Value, step: &str| misfit(tool, &arguments, &json!({"next_step": step})).is_some();
    let elf = || json!({"elf_path": "/a.elf"});
    assert!(is_misfit("capture_rtt", elf(), "Give `elf_path`, or wait for new text."));
    assert!(!is_misfit("capture_rtt", json!({}), "Give `elf_path`, or wait for new text."));
    assert!(is_misfit(
        "reset_target",
        json!({"debug_in_sleep": true}),
        "If it sleeps, call reset_target with debug_in_sleep: true."
    ));
    assert!(!is_misfit("flash_firmware", elf(), "Call locate_fault with elf_path, for the line."));
    assert!(is_misfit("run_tests", elf(), "To give up those bytes, call again with accept_unreadable: true."));
    assert!(is_misfit("board_state", json!({}), "Call board_state, which says why."));
}

#[test]
fn advice_about_a_sleeping_core_works_when_followed() {
    let mut session = Session::start("h743", &[]);
    let elf = Firmware::new("sleepy").model("h743").elf();
    session.start_program(&elf, false, json!({}));
    let arguments = json!({"address": "0x24000000"});
    let result =
        eventually(|| Some(session.call("read_memory", arguments.clone())).filter(|it| it["ok"] == false)).unwrap();
    let result = result.says("next_step", "reset_target with debug_in_sleep: true");
    let (tool, given) = first_call(&arguments, &result).unwrap();
    session.call(tool, given).verified();
    session.call("read_memory", json!({"address": FLASH})).verified();
}

#[test]
fn advice_that_was_taken_is_not_given_again() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    let mut arguments = json!({"location": "Default_Handler", "seconds": 0.1});
    session.call("run_until", arguments.clone()).says("next_step", "with from_reset");
    arguments["from_reset"] = true.into();
    session.call("run_until", arguments).says("next_step", "without from_reset");

    let dump = session.rig.dir().join("a.core");
    session.call("release_probe", json!({}));
    session.call("save_dump", json!({"dump_path": dump})).verified();
    let mut arguments = json!({"dump_path": dump, "address": "0x080F0000", "probe_serial": null});
    session.call("read_memory", arguments.clone()).failed("not_in_dump").says("next_step", "Give elf_path");
    arguments["elf_path"] = json!(elf);
    session
        .call("read_memory", arguments)
        .failed("not_in_dump")
        .has("next_step", "Peripherals can be read only on the board.");
}

#[test]
fn advice_about_a_held_probe_that_was_pulled_out_fits_each_tool_and_works() {
    for quirks in [&[][..], &["no-stlink-server"]] {
        let mut session = Session::start("f407", quirks);
        let elf = Firmware::new("hello").elf();
        session.start_program(&elf, false, json!({"expect": HELLO})).verified();
        let calls = [
            ("board_state", json!({})),
            // With a serial, the probe is not looked for first.
            ("board_state", json!({"probe_serial": session.rig.serial(0)})),
            ("diagnose", json!({})),
            ("locate_fault", json!({"elf_path": elf})),
            ("read_option_bytes", json!({})),
            ("verify_firmware", json!({"image_path": elf})),
            ("reset_target", json!({})),
        ];
        for (tool, arguments) in calls {
            session.call("run_until", json!({"location": "main", "from_reset": true})).verified();
            session.rig.control().strike(session.rig.serial(0), Mishap::Unplug).unwrap();
            let result = session.client.call(tool, arguments);
            assert!(result["ok"] == false && result["next_step"].is_string(), "{tool}: {result:#}");
            session.client.call("release_probe", json!({}));
            session.rig.control().mend(session.rig.serial(0)).unwrap();
            session.client.call("board_state", json!({})).verified();
        }
    }
}

#[test]
fn a_board_state_that_was_lost_with_the_daemon_is_to_be_called_again() {
    let mut session = Session::start("f407", &[]);
    let mut daemon = Daemon::start(binary_on(&session.rig), &[]);
    trap(&session, 3, Mishap::Stall);
    let id = session.begin("board_state", json!({}));
    eventually(|| session.rig.control().is_stalled(session.rig.serial(0)).unwrap().then_some(())).unwrap();
    daemon.process.signal("KILL");
    daemon.process.wait();
    session.rig.control().mend(session.rig.serial(0)).unwrap();
    session.client.finish(id).unverified("was lost during the call").says("next_step", "Call again.");
}
