//! Ways in which other debug tools have said that a program runs when it does not, or not alone.

use crate::named::DEMCR;
use crate::prelude::*;
use crate::stopping::Board;

#[test]
fn written_running_and_booting_are_told_apart() {
    let (mut session, hello) = (Session::start("f407", &[]), Firmware::new("hello"));
    let written = session.call("flash_firmware", json!({"image_path": hello.elf()})).verified();
    assert!(!written["verified_by"].to_string().contains("PC"), "{written:#}");
    written.says("next_step", "not seen running").has("boot_source", Value::Null);

    session
        .start_program(&hello.elf(), false, json!({"expect": HELLO}))
        .verified()
        .says("verified_by", "PC samples inside it")
        .says("start_note", "cold boot was not observed");
    session
        .start_program(&hello.ram().elf(), true, json!({"expect": HELLO}))
        .verified()
        .says("start_note", "A reset does not start it again; a cold boot was not observed");
}

#[test]
fn a_pc_that_never_moves_is_pointed_out() {
    let mut session = Session::start("f407", &[]);
    let stuck = Firmware::new("breakpoint").define("SPIN", "1").elf();
    let result = session.start_program(&stuck, false, json!({"expect": "about to"}));
    result.verified().says("verified_by", "rests in an empty loop in main");
}

#[test]
fn a_start_reports_what_debuggers_have_left_switched_on() {
    const VECTOR_CATCH: u32 = 1 << 10;
    for (model, dbgmcu, from_ram) in
        [("f407", 0xE004_2004, false), ("g071", 0x4001_5804, false), ("h743", 0x5C00_1004, true)]
    {
        let (mut session, hello) = (Session::start(model, &[]), Firmware::new("hello").model(model));
        session.poke(dbgmcu, &[6]);
        session.poke(DEMCR, &VECTOR_CATCH.to_le_bytes());
        let (elf, more) = match from_ram {
            true => (hello.ram().elf(), json!({"expect": HELLO, "keep_probe": true})),
            false => (hello.elf(), json!({"expect": HELLO})),
        };
        let result = session.start_program(&elf, from_ram, more).verified();
        let demcr = session.word(DEMCR);
        let state = json!({"C_DEBUGEN": from_ram, "DEMCR": format!("{demcr:#010X}"), "DBGMCU_CR": "0x00000006"});
        result.has("debug_state", state);
    }
}

#[test]
fn semihosting_is_named_whether_it_faults_or_halts() {
    let (mut session, plain) = (Session::start("f407", &[]), Firmware::new("breakpoint"));
    let watch = || json!({"expect": "about to", "settle_seconds": 0.3});
    session.start_program(&plain.elf(), false, watch()).has("status", "failed").has("semihosting", Value::Null);

    let hosted = plain.define("SEMIHOSTING", "1");
    let elf = hosted.elf();
    session.start_program(&elf, false, watch()).has("status", "failed").says("semihosting", "bkpt 0xAB");
    session.call("locate_fault", json!({"elf_path": elf})).verified().says("semihosting", "bkpt 0xAB");
    let result = session.call("run_until", json!({"elf_path": elf, "location": "fault", "from_reset": true}));
    result.failed("halted").says("semihosting", "bkpt 0xAB");
    let result = session.start_program(&hosted.ram().elf(), true, json!({"expect": "about to", "keep_probe": true}));
    result.failed("halted").says("semihosting", "bkpt 0xAB");
}

#[test]
fn watchdog_freeze_bits_that_do_not_stick_are_failed() {
    let mut board = Board::running("g071", Firmware::new("stops"), false, &["dbgmcu-unclocked"]);
    let result = board.until(json!({"location": "add", "freeze_watchdogs": true})).failed("write_failed");
    let result = result.says("error", "not frozen").says("next_step", "clock");
    assert!(!result["target_changes"].to_string().contains("DBGMCU"), "{result:#}");
    board.session.quirk("dbgmcu-unclocked", false);
    board.until(json!({"location": "add", "freeze_watchdogs": true})).verified().says("target_changes", "DBGMCU");
}
