//! Other tools beside a GDB server that holds the probe, where there is no stlink-server to share it.

use crate::named::{Named, READY, build};
use crate::prelude::*;
use crate::stopping::Board;

const ABSENT: &str = "no-stlink-server";
const WRITES: (&str, &str) = ("STLINK_MCP_ALLOW", "write_memory");

fn stopped(model: &str, quirks: &[&str]) -> Board {
    let (firmware, from_ram) = (Firmware::new("stops").model(model), model == "n657");
    let elf = if from_ram { firmware.ram() } else { firmware }.elf();
    let mut session = Session::on(Rig::start(&[model], quirks), &[WRITES]);
    session.start_program(&elf, from_ram, json!({"expect": "ready to stop", "settle_seconds": 0})).verified();
    let mut board = Board { session, elf };
    board.until(json!({"location": "add"})).verified();
    board
}

fn running(quirks: &[&str]) -> Named {
    let (mut session, elf) = (Session::on(Rig::start(&["f407"], quirks), &[WRITES]), build().ram().elf());
    session.start_program(&elf, true, json!({"expect": READY, "keep_probe": true})).verified();
    Named { session, elf }
}

#[test]
fn a_stop_is_read_and_written_through_either_client_of_the_server_and_is_kept() {
    about_st!();
    for (model, quirks) in [("f407", &[ABSENT][..]), ("g071", &[ABSENT, "one-gdb-client"]), ("n657", &[ABSENT])] {
        let mut board = stopped(model, quirks);
        let (pc, rounds, elf) = (board.session.core().pc, board.word(board.address("rounds")), board.elf.clone());
        let (resumes, dump) = (board.session.events("resume").len(), board.session.rig.dir().join("stop.dump"));
        let mut call = |tool, arguments| board.session.call(tool, arguments).verified().has("stop_lost", Value::Null);
        call("read_memory", json!({"symbol": "rounds", "elf_path": elf})).has("value", rounds);
        call("core_registers", json!({"elf_path": elf})).has("/registers/PC", format!("{pc:#010X}"));
        call("board_state", json!({})).has("/core/state", "halted");
        call("read_fault_status", json!({}));
        call("disassemble", json!({"elf_path": elf, "location": "add"}));
        call("write_memory", json!({"symbol": "table[9]", "elf_path": elf, "value": 0x23}));
        call("save_dump", json!({"dump_path": dump}));
        if model != "n657" {
            call("verify_firmware", json!({"image_path": elf}));
        }
        assert_eq!(board.session.memory(board.address("table") + 8, 4), [0, 0x23, 0, 0]);
        assert_eq!((board.session.core().pc, board.session.events("resume").len()), (pc, resumes));
        board.until(json!({"step": "line"})).verified();
        board.session.call("release_probe", json!({})).verified();
        assert_eq!(board.session.core().state, "running");
    }
}

#[test]
fn a_running_core_is_read_with_no_halt_and_goes_on_after_its_registers_are() {
    about_st!();
    let Named { mut session, elf } = running(&[ABSENT]);
    let halts = session.events("halt").len();
    session.call("read_memory", json!({"register": "USART2.CR1"})).verified().has("halted_during_call", false);
    let ticking = json!({"what": ["milliseconds"], "elf_path": elf, "until": "milliseconds changes", "seconds": 20});
    session.call("sample_values", ticking.clone()).verified();
    session.call("read_memory", json!({"address": "0x08100000"})).failed("read_failed");
    assert_eq!(session.events("halt").len(), halts);

    session.call("core_registers", json!({"elf_path": elf})).verified().has("core_after", "running");
    assert!(session.events("halt").len() > halts && session.core().state == "running");
    // The live channel borrows the second client, and gives it back.
    let mut live = ticking;
    live["live"] = json!(true);
    session.call("sample_values", live).verified().has("live", true);
    session.call("board_state", json!({})).verified().has("/core/state", "running").has("gdb_server_held", true);
}

#[test]
fn a_reset_or_false_data_beside_the_hold_is_not_hidden() {
    about_st!();
    let mut board = stopped("f407", &[ABSENT]);
    board.session.rig.press_reset();
    let result = board.session.call("core_registers", json!({"elf_path": board.elf}));
    assert!(result["stop_lost"].is_string(), "{result:#}");
    board.session.quirk("same-word", true);
    let before = board.word(0x2001_0000);
    board.session.call("read_memory", json!({"address": "0x20010000"})).failed("false_data");
    board.session.call("write_memory", json!({"address": "0x20010000", "value": 77})).failed("false_data");
    assert_eq!(board.word(0x2001_0000), before);
}

#[test]
fn a_cancelled_read_leaves_the_next_one_its_own_answers() {
    about_st!();
    let Named { mut session, .. } = running(&[ABSENT]);
    session.poke(0x2001_0000, &0x1234_5678_u32.to_le_bytes());
    let launch = session.events("launch").into_iter().rfind(|it| it["program"] == "ST-LINK_gdbserver").unwrap();
    let (server, steps) = (&launch["pid"], session.rig.steps());
    let id = session.begin("sample_values", json!({"what": ["0x20010004"], "seconds": 60, "interval_ms": 1}));
    eventually(|| (session.rig.steps() > steps + 200).then_some(())).unwrap();
    assert!(signal("STOP", server));
    assert!(!session.client.replies_within(id, std::time::Duration::from_millis(100)));
    session.client.cut_short(id);
    assert!(signal("CONT", server));
    session.call("read_memory", json!({"address": "0x20010000"})).verified().says("words", "0x12345678");
}

#[test]
fn what_only_the_programmer_can_do_is_refused_and_the_hold_stays() {
    about_st!();
    let mut board = stopped("f407", &[ABSENT]);
    for (tool, arguments) in [
        ("read_option_bytes", json!({})),
        ("capture_swo", json!({"core_clock_hz": 16_000_000})),
        ("read_memory", json!({"address": "0x20000000", "access_port": 1})),
    ] {
        board.session.call(tool, arguments).failed("probe_held").says("next_step", "release_probe");
    }
    assert_eq!(board.session.core().state, "halted");
}
