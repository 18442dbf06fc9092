//! `keep_probe`, shared mode and `release_probe`.

use stlink_witness_sim::Mishap;

use crate::prelude::*;

fn holding(quirks: &[&str]) -> (Session, Value) {
    let mut session = Session::start("f407", quirks);
    let result = session.start_program(
        &Firmware::new("hello").ram().elf(),
        true,
        json!({"keep_probe": true, "expect": "tick 1"}),
    );
    (session, result.has("gdb_server_held", true).says("held_by", "tests 1.0"))
}

#[test]
fn reads_go_on_beside_a_held_server_and_stop_sharing_after_the_release() {
    let (mut session, result) = holding(&[]);
    result.verified();
    session
        .call("read_memory", json!({"address": "0x20000000"}))
        .verified()
        .has("halted_during_call", false)
        .says("held_by", "tests");
    let is_shared = |session: &Session| session.launches().last().is_some_and(|launch| launch.contains(" shared"));
    assert_eq!(is_shared(&session), engine() == "st");
    session.call("list_probes", json!({})).verified().has("/probes/0/gdb_server_held", true);
    session.call("read_memory", json!({"address": "0x20000000", "interface": "jtag"})).failed("probe_held");

    let serial = session.rig.serial(0).to_owned();
    let released = session.call("release_probe", json!({"probe_serial": null})).verified().has("released", true);
    released.has(&format!("/core_after/{serial}"), "running").says(&format!("/held_by/{serial}"), "tests");
    assert_eq!(session.core().pc >> 24, 0x20);
    session.call("board_state", json!({})).verified().has("gdb_server_held", Value::Null);
    assert!(!is_shared(&session));
    session.call("release_probe", json!({})).verified().has("released", false);
}

#[test]
fn a_reset_a_flash_write_and_another_run_stop_the_server_first_and_say_so() {
    let calls = [
        ("reset_target", json!({})),
        ("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})),
        ("run_firmware", json!({"elf_path": Firmware::new("silent").ram().elf(), "console_seconds": 0.1})),
    ];
    for (tool, arguments) in calls {
        let (mut session, _) = holding(&[]);
        session
            .call(tool, arguments)
            .verified()
            .says("released_probe_first", "tests")
            .has("gdb_server_held", Value::Null);
    }
}

#[test]
fn a_refused_write_leaves_the_hold_alone() {
    let (mut session, _) = holding(&[]);
    let path = session.file("data.bin", [1; 16]);
    session
        .call("flash_firmware", json!({"image_path": path, "address": "0x1FFF7800"}))
        .failed("protected_area")
        .has("gdb_server_held", true);
}

#[test]
fn without_stlink_server_or_a_second_client_a_kept_run_is_judged_through_gdb_and_other_tools_refuse() {
    about_st!();
    let quirks = ["no-stlink-server", "one-gdb-client"];
    let (mut session, result) = holding(&quirks);
    result.verified().says("console", HELLO);
    assert_eq!(session.core().state, "running");
    for program in ["crash", "lockup", "unhandled_irq", "breakpoint", "reset_loop"] {
        for quirks in [&quirks[..1], &quirks] {
            Session::start("f407", quirks)
                .start_program(&Firmware::new(program).ram().elf(), true, json!({"keep_probe": true}))
                .has("status", "failed");
        }
    }
    session
        .call("read_memory", json!({"address": "0x20000000"}))
        .failed("probe_held")
        .says("held_by", "tests")
        .says("next_step", "release_probe");
    session.call("list_probes", json!({})).verified().has("count", 1);
    session.call("release_probe", json!({})).verified();
    session.call("read_memory", json!({"address": "0x20000000"})).verified();
}

#[test]
fn the_servers_silent_reset_of_a_locked_up_core_is_reported() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let more = json!({"keep_probe": true, "console_seconds": 1});
    session
        .start_program(&Firmware::new("lockup").ram().elf(), true, more)
        .failed("lockup")
        .says("next_step", "without keep_probe");
    session.call("release_probe", json!({})).verified();
    assert_eq!(session.core().state, "running");
}

#[test]
fn an_stlink_server_that_is_not_ours_is_used_and_left_running() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let port = session.rig.setting("STLINK_MCP_SERVER_PORT").parse().unwrap();
    let mut daemon = std::process::Command::new(session.rig.dir().join("bin/stlink-server"))
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| stlink_witness::internals::engine::stlink_server::is_listening(port).then_some(())).unwrap();

    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({"keep_probe": true})).verified();
    session.start_program(&Firmware::new("hello").elf(), false, json!({})).verified();
    assert!(
        session.launches().iter().filter(|launch| launch.contains("port=SWD")).all(|launch| launch.contains(" shared"))
    );
    session.client.close_stdin();
    session.client.wait();
    assert!(daemon.try_wait().unwrap().is_none());
    daemon.kill().unwrap();
    daemon.wait().unwrap();
}

#[test]
fn a_taken_gdb_port_is_passed_over() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_GDB_PORT", &port)]);
    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({})).verified();
    assert!(session.launches().iter().all(|launch| !launch.contains(&format!("-p {port}"))));
}

#[test]
fn a_call_that_finds_a_held_core_locked_up_or_caught_at_a_reset_does_not_deny_a_reset() {
    about_st!();
    let (running, _) = holding(&[]);
    let (mut stopped, elf) = (Session::start("f407", &[]), Firmware::new("hello").elf());
    stopped.start_program(&elf, false, json!({"expect": HELLO})).verified();
    stopped.call("run_until", json!({"elf_path": elf, "location": "now"})).verified();
    for mut session in [running, stopped] {
        session.call("board_state", json!({})).has("target_was_reset", false);
        let bytes = std::fs::read(Firmware::new("lockup").bin()).unwrap();
        session.rig.control().strike(session.rig.serial(0), Mishap::Reflash { address: FLASH, bytes }).unwrap();
        session.rig.wait_for_event(|event| event["event"] == "lockup");
        let result = session.call("board_state", json!({}));
        assert_eq!([result.get("target_was_reset"), result.get("halted_during_call")], [Some(&Value::Null); 2]);
    }
}

#[test]
fn a_call_that_cannot_tell_why_a_held_core_is_halted_does_not_deny_a_reset() {
    about_st!();
    let (mut session, _) = holding(&[]);
    let lockup = Firmware::new("lockup");
    let bytes = std::fs::read(lockup.bin()).unwrap();
    session.rig.control().strike(session.rig.serial(0), Mishap::Reflash { address: FLASH, bytes }).unwrap();
    eventually(|| (session.core().state == "halted").then_some(())).unwrap();
    let result = session.call("verify_firmware", json!({"image_path": lockup.elf()})).verified();
    assert_eq!(result.get("target_was_reset"), Some(&Value::Null));
}

#[test]
fn a_call_that_cannot_see_what_a_kept_server_does_denies_neither_a_reset_nor_a_halt() {
    about_st!();
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("hello").ram().elf());
    session.start_program(&elf, true, json!({"keep_probe": true, "expect": HELLO})).verified();
    let heard = session.call("capture_console", json!({"expect": "tick"})).verified();
    heard.has("target_was_reset", Value::Null).has("halted_during_call", Value::Null);

    // Someone else's reset can end a stop, and the program then lock up.
    session.call("run_until", json!({"elf_path": elf, "location": "now"})).verified().has("target_was_reset", false);
    let bytes = std::fs::read(Firmware::new("lockup").bin()).unwrap();
    session.rig.control().strike(session.rig.serial(0), Mishap::Reflash { address: FLASH, bytes }).unwrap();
    let heard = session.call("capture_console", json!({"expect": "lock up"})).verified();
    heard.has("target_was_reset", Value::Null).has("halted_during_call", Value::Null);
}
