//! The next start after a server was killed, and a disk with no room.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};

use stlink_witness::internals::base::files;

use crate::endings::{hang_in, hanging_calls};
use crate::installs::replace_gdb;
use crate::limits::binary_after;
use crate::prelude::*;

fn kill(session: &mut Session) {
    session.client.signal("KILL");
    session.client.wait();
}

fn restart(session: &mut Session) {
    session.client = Client::start(binary_on(&session.rig));
}

fn in_state(session: &Session, folder: &str) -> PathBuf {
    session.rig.dir().join("state").join(folder).join(session.rig.serial(0))
}

fn hello() -> Value {
    json!({"image_path": Firmware::new("hello").elf()})
}

#[test]
fn the_probe_is_usable_after_a_kill_in_any_program_or_during_a_hold() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let next_start_works = |session: &mut Session| {
        let killed = format!("process {} ", session.client.pid());
        kill(session);
        session.quirk("hang", false);
        restart(session);
        session.call("board_state", json!({})).verified().says("takeover_note", &killed);
    };
    session.call("board_state", json!({})).verified();
    for (tool, arguments, program) in hanging_calls() {
        hang_in(&mut session, tool, arguments, program);
        next_start_works(&mut session);
    }

    let elf = Firmware::new("hello").ram().elf();
    let start = json!({"elf_path": elf, "expect": HELLO, "console_seconds": 20, "keep_probe": true});
    session.call("run_firmware", start.clone()).verified().has("takeover_note", Value::Null);
    session.call("run_until", json!({"elf_path": elf, "location": "now"})).verified();

    next_start_works(&mut session);

    // A server that ends in good order leaves nothing to take over.
    session.call("run_firmware", start).verified();
    session.client.close_stdin();
    session.client.wait();
    restart(&mut session);
    session.call("board_state", json!({})).verified().has("takeover_note", Value::Null);
}

#[test]
fn a_start_clears_away_what_a_killed_server_left_and_nothing_else() {
    let mut session = Session::start("f407", &[]);
    replace_gdb(&session.rig, "while read -r _; do :; done");
    session.client.begin("disassemble", json!({"elf_path": Firmware::new("hello").elf(), "location": "main"}));
    let run_folder = session.rig.dir().join("state/run");
    let copy = eventually(|| files::entries(&run_folder).into_iter().find(|path| path.join("code.elf").exists()));
    let copy = copy.unwrap();
    let cut_short = session.file("state/backups/0123ABCD/.stlink-witness-draft-a1", ":02");
    let others = [session.file("state/run/.tmpAbCdEf", "x"), session.file("state/backups/0123ABCD/mine.hex", "x")];

    drop(Client::start(binary_on(&session.rig)));
    assert!(copy.exists() && !cut_short.exists(), "only what a live server is using stays");
    kill(&mut session);
    restart(&mut session);
    assert!(!copy.exists() && others.iter().all(|path| path.exists()));
}

#[test]
fn an_interrupted_write_is_reported_with_its_backup_until_a_call_succeeds() {
    for how in ["KILL", "TERM", "cancel"] {
        let mut session = Session::start("f407", &["write-waits", "write-fails"]);
        let before = session.memory(FLASH, 1 << 17);
        let id = session.begin("flash_firmware", hello());
        session.rig.wait_for_event(|event| event["event"] == "erase");
        // A write in progress is no interrupted one.
        let mut beside = Client::start(binary_on(&session.rig));
        let probe = json!({"probe_serial": session.rig.serial(0)});
        beside.call("release_probe", probe.clone()).failed("probe_busy").has("interrupted_write", Value::Null);
        if how == "cancel" {
            session.client.cancel(id);
            session.client.tools();
        } else {
            session.client.signal(how);
            session.client.wait();
            beside.call("release_probe", probe).failed("probe_busy").says("/interrupted_write/backup", "000001-");
            restart(&mut session);
        }
        session.quirk("write-waits", false);

        let id = session.begin("verify_firmware", hello());
        let report = session.client.finish(id).failed("verify_mismatch")["interrupted_write"].take();
        assert!(Path::new(report["backup"].as_str().unwrap()).exists(), "{how}: {report}");
        session.quirk("write-fails", false);
        let restore = json!({"image_path": report["backup"]});
        session.call("flash_firmware", restore).verified().has("interrupted_write", report);
        assert!(session.memory(FLASH, 1 << 17) == before);
        session.call("board_state", json!({})).verified().has("interrupted_write", Value::Null);
    }
}

#[test]
fn a_full_disk_is_named_and_costs_neither_flash_nor_a_backup() {
    let mut session = Session::start("f407", &[]);
    let backup = session.call("flash_firmware", hello()).verified()["backup"].take();
    let erases = session.events("erase").len();
    let other = json!({"image_path": Firmware::new("hello").banner("another").elf()});
    // Room for the 128 KB that are read but not for their HEX file, and then for neither.
    for (blocks, kind) in
        [(280, "backup_failed"), (32, if engine() == "st" { "file_unusable" } else { "backup_failed" })]
    {
        session.client = Client::start(binary_after(&format!("trap '' XFSZ; ulimit -f {blocks}"), &session.rig));
        let result = session.call("flash_firmware", other.clone()).failed(kind).says("error", "nothing was erased");
        result.says("error", "cannot write").says("next_step", "STLINK_MCP_STATE_DIR");
        assert_eq!(files::entries(&in_state(&session, "backups")), [Path::new(backup.as_str().unwrap())]);
    }
    assert_eq!(session.events("erase").len(), erases);
}

#[test]
fn an_unwritable_cache_slows_a_read_and_an_unwritable_run_folder_is_named() {
    // Permissions would not stop root.
    let mut session = Session::start("f407", &[]);
    let obstacle = session.file("state/run", "a file where the folder should be");
    session.call("flash_firmware", hello()).failed("file_unusable").says("next_step", "STLINK_MCP_STATE_DIR");
    assert_eq!(session.launches(), Vec::<String>::new());
    std::fs::rename(&obstacle, obstacle.with_file_name("cache")).unwrap();
    session.call("read_memory", json!({"register": "USART2.BRR"})).verified();
}

#[test]
fn a_program_that_a_killed_server_had_started_is_not_taken_for_the_flash_loader() {
    about_st!();
    let (mut session, hello) = (Session::start("n657", &[]), Firmware::new("hello").model("n657"));
    session.call("flash_firmware", json!({"image_path": hello.bin()})).verified().says("core_after", "flash loader");
    session.begin("run_firmware", json!({"elf_path": hello.elf(), "console_seconds": 30}));
    session.rig.wait_for_event(|event| event["event"] == "console" && event["text"].to_string().contains("tick"));
    kill(&mut session);
    restart(&mut session);
    session.call("board_state", json!({})).verified().has("/core/state", "running");
}
