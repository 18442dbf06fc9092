//! Whether the ELF is the program in use.

use crate::named::{DEMCR, Named, READY, address_in, build, sleeper};
use crate::prelude::*;

fn large() -> Firmware {
    build().define("PADDING_KB", "24")
}

/// A process that keeps the probe open has the record in memory.
fn lose_record(board: &mut Named) {
    board.session.call("release_probe", json!({})).verified();
    std::fs::remove_file(record_of(board)).unwrap();
}

fn record_of(board: &Named) -> std::path::PathBuf {
    board.session.rig.dir().join("state/run").join(board.session.rig.serial(0)).join("ledger.json")
}

#[test]
fn the_last_place_of_a_core_that_locked_up_does_not_vouch_for_a_program_written_since() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("lockup").elf(), false, json!({"expect": "lock up"})).failed("lockup");
    session.quirk("reset-ignored", true);
    let elf = Firmware::new("named").elf();
    session.start_program(&elf, false, json!({})).failed("reset_failed");
    assert_eq!(session.core().state, "locked up");
    session.call("read_memory", json!({"elf_path": elf, "symbol": "g.level"})).unverified("holds this ELF");
}

#[test]
fn a_large_image_is_compared_whole_in_the_launch_that_reads_the_value() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &large());
    let whole = format!("all {} bytes", std::fs::read(large().bin()).unwrap().len());
    for _ in 0..2 {
        assert_eq!(
            board.launches_of(|board| board.read("g.level").verified().has("value", 200).says("verified_by", &whole)),
            if_st(1)
        );
    }
}

#[test]
fn a_change_behind_our_back_is_found_at_once_wherever_it_is() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &large());
    let middle = address_in(&board.read("padding[12288]").verified());
    let last = address_in(&board.read("trailer[3]").verified());
    for address in [FLASH + 0x100, last, middle] {
        let original = board.session.memory(address, 1);
        board.session.poke(address, &[!original[0]]);
        board.read("g.level").unverified("differ").has("first_difference", format!("0x{address:08X}"));
        board.call("verify_firmware", json!({"image_path": board.elf})).failed("verify_mismatch");
        board.read("g.level").unverified("differ");
        board.session.poke(address, &original);
        board.read("g.level").verified();
    }
}

#[test]
fn a_damaged_record_loses_no_read() {
    let mut board = Named::f407();
    std::fs::write(record_of(&board), "{").unwrap();
    board.read("g.level").verified().has("value", 200);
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
    lose_record(&mut board);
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
    // With the trace unit off, there are no PC samples to go by.
    board.session.poke(0xE000_EDFC, &[0; 4]);
    board.read("g.level").verified().says("verified_by", "has its reset vector");
}

#[test]
fn another_program_where_its_ram_functions_would_be_does_not_pass_for_it() {
    let firmware = build().define("RAM_FUNCTION", "1").flag("-Wl,-u,ram_code");
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &firmware);
    board.session.start_program(&build().ram().elf(), true, json!({"expect": READY})).verified();
    lose_record(&mut board);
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
        // OpenOCD leaves no loader running, so the old program runs on into the new code and is truly sampled there.
        if engine() == "st" {
            board.call("board_state", json!({"elf_path": board.elf})).unverified("holds this ELF, but");
        }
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
