//! Cancelled calls, and a server that is told to end in the middle of one.

#![cfg(target_os = "linux")]

use stlink_witness_sim::Mishap;

use crate::prelude::*;
use crate::stopping::Board;
use crate::support::process::signal;

/// The command lines of the processes that run from the bench's folder or in it: ST's programs, OpenOCD and GDB.
pub fn children(session: &Session) -> Vec<String> {
    processes(session).into_iter().map(|(_, line)| line).collect()
}

/// The same, each after its process ID.
fn processes(session: &Session) -> Vec<(String, String)> {
    let command_line = |entry: std::fs::DirEntry| {
        let line = String::from_utf8_lossy(&std::fs::read(entry.path().join("cmdline")).ok()?).replace('\0', " ");
        let is_inside = entry.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(session.rig.dir()));
        (is_inside || line.starts_with(session.rig.dir().to_str().unwrap()))
            .then_some((entry.file_name().into_string().ok()?, line))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(command_line).collect()
}

/// It is empty unless a call is at work on the probe.
fn lock_file(session: &Session) -> std::path::PathBuf {
    session.rig.dir().join("state/run").join(session.rig.serial(0)).join("lock")
}

fn end(session: &mut Session, how: &str) {
    match how {
        "EOF" => session.client.close_stdin(),
        signal => session.client.signal(signal),
    }
    assert_eq!(session.client.wait().success(), how != "KILL");
}

/// Each call that can hang, and the program that it hangs in.
pub fn hanging_calls() -> [(&'static str, Value, &'static str); 5] {
    [
        ("board_state", json!({}), "STM32_Programmer_CLI"),
        ("read_memory", json!({"address": "0x20000000"}), "STM32_Programmer_CLI"),
        ("reset_target", json!({}), "STM32_Programmer_CLI"),
        ("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}), "STM32_Programmer_CLI"),
        (
            "run_firmware",
            json!({"elf_path": Firmware::new("hello").ram().elf(), "keep_probe": true}),
            "ST-LINK_gdbserver",
        ),
    ]
}

fn hung_in(tool: &str, arguments: Value, program: &str) -> (Session, u64) {
    let mut session = Session::start("f407", &[]);
    session.call("board_state", json!({})).verified();
    let id = hang_in(&mut session, tool, arguments, program);
    (session, id)
}

pub fn hang_in(session: &mut Session, tool: &str, arguments: Value, program: &str) -> u64 {
    session.quirk("hang", true);
    let launches = session.launches().len();
    let id = session.begin(tool, arguments);
    let program = if engine() == "st" { program } else { "openocd" };
    let has_begun = || match engine() {
        "st" => session.launches()[launches..].iter().any(|launch| launch.starts_with(program)),
        _ => lock_file(session).metadata().is_ok_and(|lock| lock.len() > 0),
    };
    eventually(|| has_begun().then_some(())).unwrap();
    assert!(children(session).iter().any(|child| child.contains(program)));
    id
}

#[test]
fn no_child_outlives_an_ending_in_the_middle_of_a_call() {
    for how in ["EOF", "TERM"] {
        for (tool, arguments, program) in hanging_calls() {
            let (mut session, _) = hung_in(tool, arguments, program);
            end(&mut session, how);
            assert_eq!(children(&session), Vec::<String>::new(), "{tool} and {how}");
        }
    }
}

#[test]
fn an_ending_lets_go_of_a_held_probe_and_the_program_runs_on() {
    for how in ["EOF", "TERM", "HUP"] {
        let mut session = Session::start("f407", &[]);
        let arguments =
            json!({"elf_path": Firmware::new("hello").ram().elf(), "keep_probe": true, "console_seconds": 60});
        session.begin("run_firmware", arguments);
        session.rig.wait_for_event(|event| event["text"] == "tick 1\r\n");
        assert_eq!(children(&session).len(), 1 + if_st(2));
        end(&mut session, how);
        assert_eq!(
            eventually(|| children(&session).is_empty().then_some(())),
            Some(()),
            "{how}: {:?}",
            children(&session)
        );
        assert_eq!((session.core().state.as_str(), session.core().pc >> 24), ("running", 0x20));
    }
}

#[test]
fn even_sigkill_takes_the_programmer_and_the_gdb_server_along() {
    about_st!();
    for (tool, arguments, program) in hanging_calls().into_iter().skip(3) {
        let (mut session, _) = hung_in(tool, arguments, program);
        end(&mut session, "KILL");
        eventually(|| children(&session).iter().all(|child| child.contains("stlink-server")).then_some(())).unwrap();
    }
}

#[test]
fn a_flash_write_outlives_the_server_and_keeps_the_probe_until_it_is_done() {
    for how in ["EOF", "TERM", "KILL"] {
        let mut session = Session::start("f407", &["write-waits"]);
        session.begin("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}));
        session.rig.wait_for_event(|event| event["event"] == "erase");
        end(&mut session, how);
        assert_eq!(children(&session).len(), 1);
        let lock = std::fs::File::open(lock_file(&session)).unwrap();
        assert!(lock.try_lock().is_err());

        session.quirk("write-waits", false);
        eventually(|| children(&session).is_empty().then_some(())).unwrap();
        let image = std::fs::read(Firmware::new("hello").bin()).unwrap();
        assert_eq!(session.memory(FLASH, image.len()), image);
        eventually(|| lock.try_lock().ok()).unwrap();
    }
}

#[test]
fn a_server_that_is_killed_just_before_an_erase_does_not_leave_flash_blank() {
    let (elf, image) = (Firmware::new("hello").elf(), std::fs::read(Firmware::new("hello").bin()).unwrap());
    let mut session = Session::start("f407", &["write-waits"]);
    session.begin("flash_firmware", json!({"image_path": elf}));
    session.rig.wait_for_event(|event| event["event"] == "erase");
    let steps_to_erase = session.steps() as u32;
    session.quirk("write-waits", false);

    for steps in (0..steps_to_erase).rev().step_by(8) {
        let mut session = Session::start("f407", &[]);
        let (control, serial) = (session.rig.control(), session.rig.serial(0).to_owned());
        let old = session.memory(FLASH, image.len());
        control.set_trap(&serial, steps, Mishap::Stall).unwrap();
        session.begin("flash_firmware", json!({"image_path": elf}));
        eventually(|| control.is_stalled(&serial).unwrap().then_some(())).unwrap();
        let has_erased = !session.events("erase").is_empty();
        end(&mut session, "KILL");
        control.mend(&serial).unwrap();
        eventually(|| children(&session).is_empty().then_some(())).unwrap();
        assert!([&old, &image].contains(&&session.memory(FLASH, image.len())), "killed at step {steps}");
        if !has_erased {
            break;
        }
    }
}

#[test]
fn a_cancelled_call_frees_the_probe_for_the_next() {
    for (tool, arguments, program) in hanging_calls() {
        let (mut session, id) = hung_in(tool, arguments, program);
        session.client.cancel(id);
        eventually(|| children(&session).is_empty().then_some(())).unwrap();
        session.quirk("hang", false);
        // The probe may carry out the hung command only now, and its reset is not this call's.
        let id = session.begin("board_state", json!({}));
        session.client.finish(id).verified().has("/core/state", "running");
    }
    let mut session = Session::start("f407", &[]);
    let id = session.begin("capture_console", json!({"seconds": 60}));
    session.client.cut_short(id);
}

#[test]
fn a_cancelled_flash_write_is_finished() {
    let mut session = Session::start("f407", &["write-waits"]);
    let path = Firmware::new("hello").elf();
    let id = session.begin("flash_firmware", json!({"image_path": path}));
    session.rig.wait_for_event(|event| event["event"] == "erase");
    session.client.cancel(id);
    session.client.tools();
    session.quirk("write-waits", false);
    let check = session.begin("verify_firmware", json!({"image_path": path}));
    session.client.finish(check).verified();
}

#[test]
fn a_hold_whose_gdb_dies_during_a_read_is_not_said_to_last() {
    about_st!();
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    board.until(json!({"location": "now"})).verified();
    let (control, serial) = (board.session.rig.control(), board.session.rig.serial(0).to_owned());
    control.set_trap(&serial, 3, Mishap::Stall).unwrap();
    let id = board.session.begin("read_fault_status", json!({}));
    eventually(|| control.is_stalled(&serial).unwrap().then_some(())).unwrap();
    let gdb = processes(&board.session).into_iter().find(|(_, line)| line.contains("--interpreter"));
    let (pid, _) = gdb.unwrap();
    assert!(signal("KILL", &pid));
    let is_dead = |status: &String| status.contains("(zombie)") && status.contains("Threads:\t1\n");
    eventually(|| std::fs::read_to_string(format!("/proc/{pid}/status")).iter().all(is_dead).then_some(())).unwrap();
    control.mend(&serial).unwrap();
    let result = board.session.client.finish(id).has("gdb_server_held", Value::Null);
    result.says("hold_note", "ended by itself").has("core_after", "running");
    assert_eq!(board.session.core().state, "running");
}
