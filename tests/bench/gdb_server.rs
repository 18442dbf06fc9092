//! The stand-ins for ST-LINK_gdbserver and stlink-server.

use std::net::{Ipv4Addr, TcpListener};

use crate::support::firmware::{Firmware, symbol};
use crate::support::process::signal;
use crate::support::rig::{Rig, eventually};
use crate::tools::{CPUID, HELLO, HOTPLUG, RAM, UNDER_RESET};

fn logged_dfsr(rig: &Rig) -> Vec<String> {
    let log = std::fs::read_to_string(rig.dir().join("server.log")).unwrap();
    log.lines().filter_map(|line| Some(line.split_once("NVIC_DFSR_REG = ")?.1.trim().to_owned())).collect()
}

#[test]
fn gdb_stops_at_breakpoints_and_watchpoints() {
    let rig = Rig::running("f407", Firmware::new("hello"));
    let server = rig.gdb_server("-d --halt");
    let commands =
        ["break put_count", "continue", "delete", "watch next_tick", "continue", "print next_tick", "delete", "detach"];
    let text = rig.gdb(&server, &Firmware::new("hello").elf(), &commands);
    assert!(text.contains("Breakpoint 1, put_count") && text.contains("$1 = 3"), "{text}");
    // The first stop still has the bits of the reset before it.
    assert_eq!(logged_dfsr(&rig), ["0x0000000B", "0x00000005"]);
}

#[test]
fn a_hardware_breakpoint_in_f407_ram_is_accepted_and_never_fires() {
    let (rig, firmware) = (Rig::start(&["f407"], &[]), Firmware::new("hello"));
    rig.run_from_ram("", firmware.clone());
    let server = rig.gdb_server("-d -g");
    let mut remote = server.connect();
    assert_eq!(remote.ask(&format!("Z1,{:x},2", symbol(&firmware.ram().elf(), "put_count"))), "OK");
    remote.send("c");
    rig.wait_for_more_lines(3);
    remote.interrupt();
    assert_eq!(remote.reply().unwrap(), "S02");
}

#[test]
fn a_flash_load_programs_flash() {
    let rig = Rig::start(&["f407"], &[]);
    rig.gdb(&rig.gdb_server("-d"), &Firmware::new("hello").elf(), &["load", "detach"]);
    rig.wait_for_text(HELLO);
    assert_eq!(rig.events_named("erase").len(), 1);
}

#[test]
fn connecting_halts_and_the_last_client_leaving_resumes() {
    let rig = Rig::start(&["f407"], &[]);
    let mut server = rig.gdb_server("-d -g");
    assert_eq!(rig.core().state, "running");
    let (mut first, mut second) = (server.connect(), server.connect());
    assert_eq!(first.ask("?"), "S05");
    assert_eq!(rig.core().state, "halted");
    drop(first);
    assert_eq!(second.ask(&format!("m{CPUID:x},4")), "41c20f41");
    assert_eq!(second.ask("m2f000000,4"), "E31");
    drop(second);
    assert_eq!(server.exit_code(), Some(0));
    assert_eq!(rig.core().state, "running");
}

#[test]
fn sigterm_resumes_the_core_and_sigkill_does_not() {
    let rig = Rig::start(&["f407"], &[]);
    let mut server = rig.gdb_server("-d --halt");
    assert!(signal("TERM", server.process.id()));
    assert_eq!(server.exit_code(), Some(0));
    assert_eq!(rig.core().state, "running");
    drop(rig.gdb_server("-d --halt"));
    assert_eq!(rig.core().state, "halted");
}

#[test]
fn a_locked_up_core_is_silently_reset() {
    let rig = Rig::running("f407", Firmware::new("lockup"));
    let server = rig.gdb_server("-d -k -t");
    let mut remote = server.connect();
    assert_eq!(remote.ask("c"), "T05");
    assert_eq!(rig.read_words(&format!("{HOTPLUG} shared"), &[0xE000_ED28, 0xE000_ED30]), [0, 9]);
}

#[test]
fn a_held_probe_is_busy_unless_both_share_it() {
    let rig = Rig::start(&["f407"], &[]);
    let exclusive = rig.gdb_server("-d -g");
    rig.programmer(HOTPLUG).fails_with("DEV_CONNECT_ERR");
    rig.programmer("-l").succeeds_with("ST-LINK FW  : \n");
    drop(exclusive);

    let server = rig.gdb_server("-d -g -t");
    let mut remote = server.connect();
    assert_eq!(remote.ask("?"), "S05");
    rig.programmer("-l shared").succeeds_with("V2J48S7");
    rig.programmer(&format!("{HOTPLUG} shared -r32 {RAM} 4")).succeeds_with("0x20000000 :");
    rig.programmer(&format!("{UNDER_RESET} shared")).succeeds_with("Under Reset");
    assert_eq!(remote.reply(), None, "a reset breaks GDB's connection");
}

#[test]
fn the_daemon_keeps_the_probe_until_it_is_ended() {
    let rig = Rig::start(&["f407"], &[]);
    let port: u16 = rig.setting("STLINK_MCP_SERVER_PORT").parse().unwrap();
    let listening = || TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err();
    let mut server = rig.gdb_server("-d -g -t");
    drop(server.connect());
    server.exit_code();
    assert!(listening());
    rig.programmer(HOTPLUG).fails_with("DEV_CONNECT_ERR");
    assert!(signal("TERM", &rig.wait_for_event(|event| event["program"] == "stlink-server")["pid"]));
    eventually(|| (!listening()).then_some(())).unwrap();
    rig.programmer(HOTPLUG).succeeds_with("0x413");
}

#[test]
fn bad_starts_have_the_real_exit_codes() {
    let rig = Rig::start(&["n657", "h743"], &[]);
    let second = format!("-i {}", rig.serial(1));
    for (args, text, code) in [
        ("-d --no-such-flag", "PARSE ERROR", 1),
        ("-d -cp nowhere", "Couldn't locate STM32CubeProgrammer", 253),
        ("-d -i 1234", "ST-LINK: 1234 not found.", 17),
        ("-d --apid 0", "Target not halted.", 9),
        (&second, "Unknown MCU found on target.", 5),
    ] {
        let mut server = rig.gdb_server(args);
        assert_eq!(server.exit_code(), Some(code), "{args}");
        assert!(server.text.contains(text), "{}", server.text);
    }
}
