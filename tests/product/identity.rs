//! Whether the ELF is the program in use, and when a comparison of a large image may be reused.

use crate::named::{DEMCR, Named, READY, address_in, build, sleeper};
use crate::prelude::*;

const WHOLE: &str = "read back all";
const REUSED: &str = "again now";

fn large() -> Firmware {
    build().define("PADDING_KB", "24")
}

fn record_of(board: &Named) -> std::path::PathBuf {
    board.session.rig.dir().join("state/run").join(board.session.rig.serial(0)).join("recall.json")
}

#[track_caller]
fn compares(board: &mut Named, how: &str) -> Value {
    board.read("g.level").verified().has("value", 200).says("verified_by", how)
}

#[test]
fn a_large_image_is_compared_whole_once_and_then_in_part_in_one_launch() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &large());
    let total = std::fs::read(large().bin()).unwrap().len();
    compares(&mut board, &format!("{WHOLE} {total} bytes"));
    let again = |board: &mut Named| compares(board, REUSED).says("verified_by", &format!("all {total} bytes"));
    assert_eq!(board.launches_of(|board| again(board).says("verified_by", " s ago")), 1);
    board.call("board_state", json!({"elf_path": board.elf})).verified().says("verified_by", REUSED);
}

#[test]
fn a_change_behind_our_back_is_found_at_once_at_the_ends_and_in_turn_in_between() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &large());
    let middle = address_in(&board.read("padding[12288]").verified());
    let last = address_in(&board.read("trailer[3]").verified());
    for (address, reads) in [(FLASH + 0x100, 1), (last, 1), (middle, 14)] {
        let original = board.session.memory(address, 1);
        board.session.poke(address, &[!original[0]]);
        let found = (0..reads).map(|_| board.read("g.level")).find(|result| result["ok"] == false);
        found.unwrap().unverified("differ").has("first_difference", format!("0x{address:08X}"));
        board.read("g.level").unverified("differ");
        board.session.poke(address, &original);
        compares(&mut board, WHOLE);
    }
}

#[test]
fn a_write_a_reset_a_changed_file_and_five_minutes_each_end_the_reuse() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &large());
    board.elf = board.session.file("app.elf", std::fs::read(&board.elf).unwrap());
    let record = record_of(&board);
    let endings: [&dyn Fn(&mut Named); 7] = [
        &|board| drop(board.write("idle", 5).verified()),
        &|board| board.press_reset(READY),
        // Here another tool's read takes the core's reset bit.
        &|board| {
            board.press_reset(READY);
            board.call("verify_firmware", json!({"image_path": board.elf})).verified();
        },
        // And here a second process of ours does the reset.
        &|board| {
            let call = |rig: &Rig| binary_on(rig).args(["call", "reset_target"]).output().unwrap();
            board.reset_by(READY, |rig| assert!(call(rig).status.success()));
        },
        &|board| _ = std::fs::copy(large().define("SPARE_TYPE", "float").elf(), &board.elf).unwrap(),
        &|_| {
            let mut stored: Value = serde_json::from_slice(&std::fs::read(&record).unwrap()).unwrap();
            let seconds = &mut stored["compared"]["at"]["secs_since_epoch"];
            *seconds = (seconds.as_u64().unwrap() - 301).into();
            std::fs::write(&record, stored.to_string()).unwrap();
        },
        &|_| std::fs::write(&record, "{").unwrap(),
    ];
    compares(&mut board, WHOLE);
    for end in endings {
        compares(&mut board, REUSED);
        end(&mut board);
        compares(&mut board, WHOLE);
    }
}

#[test]
fn a_rebuild_in_place_is_noticed() {
    let mut board = Named::f407();
    board.elf = board.session.file("app.elf", std::fs::read(&board.elf).unwrap());
    board.read("g.level").verified();
    std::fs::copy(build().define("LAST_BYTE", "2").elf(), &board.elf).unwrap();
    board.read("g.level").unverified("differ");
}

#[test]
fn a_flash_image_is_not_in_use_while_another_runs_from_ram() {
    let mut board = Named::f407();
    for other in [build().ram(), sleeper().ram()] {
        board.session.start_program(&other.elf(), true, json!({"expect": READY})).verified();
        board.read("g.level").unverified("another program in RAM").has("value", Value::Null);
    }
    board.press_reset(READY);
    board.read("g.level").verified();
}

#[test]
fn without_our_record_the_pc_or_vtor_shows_the_other_program() {
    let mut board = Named::f407();
    board.session.start_program(&build().ram().elf(), true, json!({"expect": READY})).verified();
    std::fs::remove_file(record_of(&board)).unwrap();
    board.read("g.level").unverified("runs outside it");
    board.session.poke(DEMCR, &[0; 4]);
    board.read("g.level").unverified("VTOR is 0x20000000");
    board.elf = build().ram().elf();
    board.read("g.level").verified().says("verified_by", "VTOR points at its vector table");
}

#[test]
fn our_own_start_vouches_for_a_ram_image_until_a_sign_of_a_reset() {
    let mut board = Named::high_in_ram(&["reset-bit-consumed"], sleeper().define("NO_VTOR", "1"));
    // It wakes for each SysTick, and a PC sample can fall there.
    let by_record = |result: &Value| result["verified_by"].to_string().contains("run_firmware started it");
    assert!(eventually(|| Some(board.read("g.level")).filter(by_record)).is_some());
    board.press_reset("factory firmware");
    board.read("g.level").unverified("nothing shows it running");
}

#[test]
fn a_program_that_moves_its_vector_table_to_ram_is_still_in_use() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &build().define("MOVE_VECTORS", "1"));
    board.read("g.level").verified().says("verified_by", "has its reset vector");
}

#[test]
fn another_program_where_its_ram_functions_would_be_does_not_pass_for_it() {
    let firmware = build().define("RAM_FUNCTION", "1").flag("-Wl,-u,ram_code");
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &firmware);
    board.session.start_program(&build().ram().elf(), true, json!({"expect": READY})).verified();
    std::fs::remove_file(record_of(&board)).unwrap();
    board.read("g.level").unverified("VTOR is 0x20000000");
}

#[test]
fn a_start_that_was_seen_to_fail_is_remembered_until_a_reset_is_seen_to_work() {
    for (quirk, start) in [("reset-ignored", false), ("reset-ignored", true), ("start-ignored", true)] {
        let session = Session::on(Rig::start(&["f407"], &[quirk]), &[("STLINK_MCP_ALLOW", "write_memory")]);
        let mut board = Named { session, elf: build().elf() };
        let flashed = board.session.call("flash_firmware", json!({"image_path": board.elf, "start": start}));
        assert_eq!(flashed["ok"], !start, "{flashed:#}");
        board.read("g.level").unverified("holds this ELF, but");
        board.write("g.level", 1).failed("write_refused");
        board.call("board_state", json!({"elf_path": board.elf})).unverified("holds this ELF, but");
        board.session.quirk(quirk, false);
        // With BOOT0 high, say, the button would lead to the same wrong place.
        board.press_reset(READY);
        board.read("g.level").unverified("reset stopped outside it");
        board.session.call("reset_target", json!({"expect": READY})).verified();
        board.read("g.level").verified().has("value", 200);
    }
}

#[test]
fn a_part_that_booted_into_its_bootloader_does_not_run_what_flash_holds() {
    for model in ["f407", "g071"] {
        let mut session = Session::start(model, &[]);
        let elf = Firmware::new("hello").model(model).elf();
        session.start_program(&elf, false, json!({"expect": HELLO})).verified();
        session.quirk("boot0-high", true);
        session.rig.power_cycle();
        let read = json!({"symbol": "period_ms", "elf_path": elf});
        session.call("read_memory", read).unverified("system bootloader's").says("next_step", "BOOT0");
    }
}

#[test]
fn a_halt_outside_the_program_shows_that_it_is_not_in_use() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("leaves").elf();
    session.poke(FLASH, &std::fs::read(Firmware::new("leaves").bin()).unwrap());
    session.rig.press_reset();
    eventually(|| (session.core().pc >> 24 == 0x20).then_some(())).unwrap();
    session.call("core_registers", json!({"elf_path": elf})).unverified("halted outside it");
    session.call("read_memory", json!({"elf_path": elf, "symbol": "milliseconds"})).unverified("last seen outside it");
    session.rig.press_reset();
    eventually(|| (session.core().pc >> 24 == 0x20).then_some(())).unwrap();
    let dump = session.rig.dir().join("left.core");
    session.call("save_dump", json!({"elf_path": elf, "dump_path": dump})).unverified("halted outside it");
}
