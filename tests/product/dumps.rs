//! `save_dump`, and reading dumps on a machine that has no probe and none of ST's tools.

use std::path::{Path, PathBuf};
use std::process::Command;

use stlink_witness::internals::dump::Dump;

use crate::prelude::*;

/// Saved from a virtual board by the first release of the format. It is never to be made again.
const VERSION_1: &[u8] = include_bytes!("fixtures/version-1.core");

pub struct Offline {
    client: Client,
    home: tempfile::TempDir,
}

fn without_engines(home: &std::path::Path) -> std::process::Command {
    let mut command = binary(home);
    command.env("PATH", home);
    command
}

impl Offline {
    pub fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self { client: Client::start(without_engines(home.path())), home }
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.client.call(tool, arguments)
    }

    fn word_in(&mut self, file: &[u8], address: &str) -> Value {
        let path = self.home.path().join("given.core");
        std::fs::write(&path, file).unwrap();
        self.call("read_memory", json!({"dump_path": path, "address": address, "length_bytes": 4}))
    }
}

fn started(model: &str, quirks: &[&str], elf: &Path) -> (Session, PathBuf) {
    let mut session = Session::start(model, quirks);
    session.start_program(elf, false, json!({"expect": "\\w\\s"}));
    let dump = session.rig.dir().join("saved.core");
    (session, dump)
}

fn parsed(path: &Path) -> Dump {
    Dump::parse(&std::fs::read(path).unwrap(), "the dump").unwrap()
}

#[test]
fn a_running_program_is_saved_in_one_halt_and_read_without_a_board() {
    let elf = Firmware::new("hello").elf();
    let (mut session, dump) = started("f407", &[], &elf);
    session.poke(0x2001_0000, &0xC0FF_EE00u32.to_le_bytes());
    let halts = session.events("halt").len();
    let saved = session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    saved.has("ram", json!(["0x20000000-0x2001FFFF"])).has("core_after", "running").has("halted_during_call", true);
    assert_eq!(session.events("halt").len() - halts, 1);
    assert_eq!(session.core().state, "running");
    assert!(parsed(&dump).record.console.contains(HELLO));

    let mut offline = Offline::start();
    offline.call("list_probes", json!({})).failed("tool_missing");
    let mut read = |mut arguments: Value| {
        arguments["dump_path"] = json!(dump);
        offline.call("read_memory", arguments)
    };
    read(json!({"address": "0x20010000"}))
        .verified()
        .has("/words/0x20010000", "0xC0FFEE00")
        .has("simulated", true)
        .has("/from_dump/torn", false)
        .has("target_was_reset", false);
    assert!(read(json!({"symbol": "milliseconds", "elf_path": elf})).verified()["value"].as_u64() > Some(0));
    read(json!({"register": "SCB.VTOR"})).verified().says("value", "08000000");
    read(json!({"register": "SCB"})).verified().says("registers", "CFSR");
    read(json!({"address": "0x08000000", "elf_path": elf})).verified().has("/words/0x08000000", "0x20020000");
    for absent in ["0x08000000", "0x40004404", "0x2001FFFC"] {
        read(json!({"address": absent})).failed("not_in_dump").says("error", "0x20000000-0x2001FFFF");
    }
    let other = Firmware::new("hello").banner("another build").elf();
    read(json!({"symbol": "milliseconds", "elf_path": other})).unverified("another build").has("value", Value::Null);
    read(json!({"address": "0x08000000", "elf_path": other})).unverified("another build");
    read(json!({"address": "0x20000000", "probe_serial": session.rig.serial(0)})).failed("invalid_argument");

    // A dump remembers that its ELF was the wrong one, or that it had none.
    session.call("save_dump", json!({"dump_path": dump, "elf_path": other})).unverified("not seen to hold");
    read(json!({"symbol": "milliseconds", "elf_path": other})).unverified("when the dump was saved");
    session.rig.forget_elf();
    let bare = session.call("save_dump", json!({"dump_path": dump})).verified();
    bare.has("ram", json!(["0x20000000-0x2001FFFF"])).has("replaced_older_dump", true);
    read(json!({"symbol": "milliseconds", "elf_path": elf})).unverified("without an ELF");

    let launches = session.launches().len();
    for kept in [session.file("notes.txt", "mine"), session.file("copy.elf", std::fs::read(&elf).unwrap())] {
        let before = std::fs::read(&kept).unwrap();
        session.call("save_dump", json!({"dump_path": kept})).failed("file_unusable");
        assert_eq!(std::fs::read(&kept).unwrap(), before);
    }
    assert_eq!(session.launches().len(), launches);
}

#[test]
fn gdb_opens_the_dump_of_a_crash() {
    let elf = Firmware::new("crash").elf();
    let (mut session, dump) = started("f407", &[], &elf);
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    let run = |gdb| Command::new(gdb).args(["-nx", "-batch", "-ex", "bt"]).arg(&elf).arg(&dump).output();
    let output = run("gdb-multiarch").or_else(|_| run("arm-none-eabi-gdb")).unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let frames = ["HardFault_Handler", "signal handler called", "read_unmapped", " main "].map(|name| text.rfind(name));
    assert!(frames[0].is_some() && frames.is_sorted(), "{text}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_locked_up_core_keeps_its_fault_registers() {
    let elf = Firmware::new("lockup").elf();
    let (mut session, dump) = started("f407", &[], &elf);
    let cfsr = json!({"address": "0xE000ED28", "length_bytes": 4});
    let before = session.call("read_memory", cfsr.clone()).verified()["words"].clone();
    assert_ne!(before["0xE000ED28"], "0x00000000");
    let saved = session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    saved.has("core_state", "locked up").has("core_after", "locked up");
    session.call("read_memory", cfsr).has("words", before.clone());
    Offline::start().word_in(&std::fs::read(&dump).unwrap(), "0xE000ED28").verified().has("words", before);
}

#[test]
fn a_dump_for_which_no_ram_can_be_found_says_so() {
    let elf = Firmware::new("hello").elf();
    let (session, dump) = started("f407", &[], &elf);
    let blank = stlink_witness_sim::Mishap::Reflash { address: FLASH, bytes: vec![0xFF; 8] };
    session.rig.control().strike(session.rig.serial(0), blank).unwrap();
    session.rig.forget_elf();
    let mut session = Session::on(session.rig, &[]);
    session.call("save_dump", json!({"dump_path": dump})).unverified("no RAM");
    assert!(dump.exists());
}

#[test]
fn where_a_halt_lasts_a_running_core_is_resumed_and_a_halted_one_is_not() {
    about_st!();
    let (mut session, dump) = started("f407", &["halt-outlasts-programmer"], &Firmware::new("hello").elf());
    session.call("save_dump", json!({"dump_path": dump})).verified().has("core_after", "running");
    assert_eq!(session.core().state, "running");

    session.start_program(&Firmware::new("breakpoint").elf(), false, json!({"console_seconds": 0.2})).failed("halted");
    let halts = session.events("halt").len();
    let saved = session.call("save_dump", json!({"dump_path": dump})).verified();
    saved.has("core_state", "halted").has("halted_during_call", false);
    assert_eq!((session.core().state.as_str(), session.events("halt").len()), ("halted", halts));
}

#[test]
fn a_held_core_is_saved_where_it_stopped_and_stays_held() {
    let elf = Firmware::new("hello").elf();
    let (mut session, dump) = started("f407", &[], &elf);
    session.call("run_until", json!({"elf_path": elf, "location": "put_count"})).verified();
    let pc = session.core().pc;
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified().has("gdb_server_held", true);
    assert_eq!((session.core().state.as_str(), session.core().pc, parsed(&dump).registers.pc()), ("halted", pc, pc));
}

#[test]
fn a_baseline_core_is_saved_and_ram_that_ends_early_is_left_out() {
    let good = Firmware::new("hello").model("g071");
    let (mut session, dump) = started("g071", &[], &good.elf());
    let saved = session.call("save_dump", json!({"dump_path": dump, "elf_path": good.elf()})).verified();
    saved.has("ram", json!(["0x20000000-0x20007FFF"]));

    // This stack pointer starts past the end of RAM.
    let mut image = std::fs::read(good.bin()).unwrap();
    image[..4].copy_from_slice(&0x2002_0000u32.to_le_bytes());
    let path = session.file("too-high.bin", image);
    session.start_program(&path, false, json!({"address": "0x08000000", "console_seconds": 0.1}));
    let saved = session.call("save_dump", json!({"dump_path": dump, "elf_path": good.elf()}));
    saved.says("ram_left_out", "0x20000000-0x2001FFFF").says("ram", "0x20000000-");
}

#[test]
fn version_1_stays_readable_and_other_files_are_refused() {
    let mut offline = Offline::start();
    let read = offline.word_in(VERSION_1, "0xE000ED28").verified().has("simulated", true);
    read.has("/words/0xE000ED28", "0x00008200").says("/from_dump/console_end", "about to crash");
    let dump = Dump::parse(VERSION_1, "version 1").unwrap();
    assert_eq!((dump.cpu.name, dump.registers.xpsr & 0x1FF), ("Cortex-M4", 3));

    let mut torn = dump.clone();
    (torn.record.torn, torn.record.simulated) = (Some("the core did not stay halted".into()), false);
    let read = offline.word_in(&torn.to_file().unwrap(), "0x20000000").unverified("torn");
    read.has("/from_dump/torn", true).has("simulated", false);

    let mut later = VERSION_1.to_vec();
    later[VERSION_1.windows(14).position(|name| name == b"STLINK-WITNESS").unwrap() + 16] = 2;
    offline.word_in(&later, "0x20000000").failed("dump_invalid").says("error", "format version 2");
    offline.word_in(&VERSION_1[..VERSION_1.len() - 1], "0x20000000").failed("dump_invalid").says("error", "checksum");
    offline.word_in(b"plain text", "0x20000000").failed("dump_invalid").says("error", "not a dump");
    for at in 0..VERSION_1.len() {
        let mut damaged = VERSION_1.to_vec();
        damaged[at] ^= 0xFF;
        assert!(Dump::parse(&damaged, "").is_err() && Dump::parse(&VERSION_1[..at], "").is_err(), "byte {at}");
    }
}
