//! An agent and a person on one board, with no daemon.

use std::process::{Command, Stdio};

use crate::prelude::*;
use crate::sharing::call;
use crate::support::daemon::{Background, Daemon};

fn listening_agent() -> Session {
    let mut agent = Session::start("f407", &[]);
    agent.call("capture_console", json!({"expect": "factory tick"})).verified();
    agent
}

#[test]
fn a_shell_starts_a_program_beside_an_idle_agent_which_misses_nothing() {
    let mut agent = listening_agent();
    let checked = binary_on(&agent.rig).arg("--check").output().unwrap().stdout;
    assert!(String::from_utf8(checked).unwrap().contains("can be opened"));
    let image = |program| format!("image_path={}", Firmware::new(program).elf().display());
    call(&agent.rig, &["flash_firmware", &image("hello"), "start=true", "expect=tick 1"])
        .verified()
        .says("console", HELLO);
    let heard = agent.call("capture_console", json!({"expect": "tick"})).verified().says("console", HELLO);
    assert!(!heard["console"].as_str().unwrap().contains("factory"), "{heard}");

    // This call opens no console, and the agent's unread ticks are still no longer evidence.
    agent.client.call("capture_console", json!({"cursor": heard["cursor"], "expect": "tick"})).verified();
    call(&agent.rig, &["flash_firmware", &image("silent")]).verified();
    agent.call("capture_console", json!({"expect": "tick", "seconds": 0.1})).has("expect_matched", false);
}

#[test]
fn a_monitor_and_an_agent_both_hear_and_type_whichever_came_first() {
    for monitor_is_first in [true, false] {
        let mut agent = if monitor_is_first { Session::start("f407", &[]) } else { listening_agent() };
        let mut monitor = Background::start(binary_on(&agent.rig).arg("monitor"));
        monitor.prints("following");
        agent.start_program(&Firmware::new("shell").ram().elf(), true, json!({"expect": "bench> "})).verified();
        agent.call("send_console", json!({"text": "count", "prompt": "bench> "})).verified().says("reply", "is 1");
        monitor.prints("count is 1");
        monitor.prints("load");
        monitor.type_line("count");
        agent.call("capture_console", json!({"cursor": 0, "expect": "count is 2"})).verified();

        agent.call("release_probe", json!({})).failed("port_unavailable").says("error", "monitor");
        monitor.type_line("count");
        monitor.prints("count is 3");
        agent.call("capture_console", json!({"seconds": 0.01})).says("console_gap_note", "missed");
        monitor.signal("KILL");
        monitor.wait();
        agent.call("capture_console", json!({"cursor": 0, "seconds": 0.2})).says("marks", "stopped sharing");
        agent.call("send_console", json!({"text": "count", "prompt": "bench> "})).verified().says("reply", "is 4");
        agent.call("release_probe", json!({})).verified();
    }
}

#[test]
fn release_from_a_shell_frees_what_an_agent_has_and_the_agent_is_told() {
    let mut agent = listening_agent();
    let (elf, serial) = (Firmware::new("hello").elf(), agent.rig.serial(0).to_owned());
    agent.start_program(&elf, false, json!({"expect": "tick"})).verified();
    for words in [vec!["release_probe"], vec!["release_probe", &format!("probe_serial={serial}")]] {
        agent.call("run_until", json!({"elf_path": elf, "location": "put_count"})).verified();
        call(&agent.rig, &words).verified().has("probes", json!([serial])).has("consoles_closed", json!([serial]));
        assert_ne!(agent.core().state, "halted");
        drop(serialport::new(agent.rig.console(0).to_str().unwrap(), 115_200).open().unwrap());
        let next = agent.call("capture_console", json!({"expect": "tick"})).verified();
        next.says("console_gap_note", "by release_probe").says("release_note", "The hold");
    }
}

#[test]
fn release_is_not_verified_while_another_program_or_a_follower_has_the_port() {
    let rig = Rig::start(&["f407"], &[]);
    let port = std::fs::File::open(rig.console(0)).unwrap();
    let mut terminal = Command::new("sleep").arg("60").stdin(port).stdout(Stdio::null()).spawn().unwrap();
    let refused = call(&rig, &["release_probe"]);
    terminal.kill().and_then(|()| terminal.wait()).unwrap();
    refused.failed("port_unavailable").says("error", "(sleep)");
    call(&rig, &["release_probe"]).verified();

    let _daemon = Daemon::start(binary_on(&rig), &[]);
    let monitor = Background::start(binary_on(&rig).arg("monitor"));
    monitor.prints("following");
    call(&rig, &["release_probe"]).failed("port_unavailable").says("error", "monitor");
    drop(monitor);
    call(&rig, &["release_probe"]).verified();
}

#[test]
fn an_agents_release_leaves_a_board_that_it_never_used() {
    let mut agent = Session::on(Rig::start(&["f407", "f407"], &[]), &[]);
    let mut other = Client::start(binary_on(&agent.rig));
    let listen = json!({"probe_serial": agent.rig.serial(1), "expect": "tick"});
    other.call("capture_console", listen.clone()).verified();
    agent.call("board_state", json!({})).verified();
    agent.client.call("release_probe", json!({})).verified();
    other.call("capture_console", listen.clone()).verified().has("console_gap_note", Value::Null);

    // Other settings are for all who share the port.
    let port = format!("port={}", agent.rig.console(1).display());
    call(&agent.rig, &["capture_console", &port, "baud=9600", "seconds=0.01"]).has("port_settings", "9600 8N1");
    other
        .call("capture_console", json!({"port": agent.rig.console(1), "seconds": 0.01}))
        .has("port_settings", "9600 8N1");
}
