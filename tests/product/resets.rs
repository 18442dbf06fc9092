//! `reset_target`.

use crate::prelude::*;

#[test]
fn a_reset_is_verified_at_the_reset_vector_and_the_core_goes_on() {
    for quirks in [&[][..], &["halt-outlasts-programmer"]] {
        let mut session = Session::start("g071", quirks);
        let vector = session.word(FLASH + 4) & !1;
        let result = session.call("reset_target", json!({})).verified().has("target_was_reset", true);
        result.has("program_counter", format!("0x{vector:08X}")).has("core_after", "running");
        assert_eq!(session.core().state, "running");
    }
}

#[test]
fn a_reset_that_was_ignored_is_failed() {
    let mut session = Session::start("f407", &["reset-ignored"]);
    session.rig.wait_for_event(|event| event["event"] == "console");
    session
        .call("reset_target", json!({"expect": "factory"}))
        .failed("reset_failed")
        .has("target_was_reset", Value::Null);
    assert_eq!(session.core().state, "running");
}

#[test]
fn a_core_that_loops_at_its_reset_vector_is_no_proof_of_a_reset() {
    about_openocd!();
    let mut session = Session::start("f407", &[]);
    let hello = Firmware::new("hello");
    let (mut elf, bin) = (std::fs::read(hello.elf()).unwrap(), std::fs::read(hello.bin()).unwrap());
    let entry = u32::from_le_bytes(bin[4..8].try_into().unwrap()) & !1;
    let at = elf.windows(64).position(|it| bin.starts_with(it)).unwrap() + (entry & 0xFFFF) as usize;
    let branch_to_self = 0xE7FEu16.to_le_bytes();
    elf[at..at + 2].copy_from_slice(&branch_to_self);
    let parked = session.rig.dir().join("parked.elf");
    std::fs::write(&parked, elf).unwrap();
    session.call("flash_firmware", json!({"image_path": parked})).verified();
    let to_entry = json!({"location": format!("{entry:#x}"), "from_reset": true});
    let calls = [("reset_target", json!({})), ("run_until", to_entry)];
    for (tool, arguments) in calls.clone() {
        session.call(tool, arguments).verified().has("target_was_reset", true);
    }

    session.quirk("reset-ignored", true);
    for (tool, arguments) in calls {
        session.call(tool, arguments).unverified("no reset stopped it").has("target_was_reset", Value::Null);
    }
}

#[test]
fn a_reset_into_the_system_bootloader_is_not_verified() {
    let mut session = Session::start("f407", &["start-ignored"]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})).verified();
    session.call("reset_target", json!({})).unverified("system bootloader").says("next_step", "BOOT0");
    let result = session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": "tick"}));
    result.failed("not_started").says("error", "system bootloader").says("next_step", "powered up blank");
}

#[test]
fn a_watched_reset_returns_the_boot_text_and_notices_a_crash() {
    let mut session = Session::start("f407", &[]);
    session.call("reset_target", json!({"expect": "factory tick 1"})).verified().says("console", "factory firmware");
    session.call("reset_target", json!({"expect": "never", "console_seconds": 0.3})).unverified("did not match");
    for (program, kind) in [("crash", "fault"), ("unhandled_irq", "unhandled_interrupt"), ("reset_loop", "reset_loop")]
    {
        session.call("flash_firmware", json!({"image_path": Firmware::new(program).elf()})).verified();
        session.call("reset_target", json!({"console_seconds": 0.4})).failed(kind);
    }
}

#[test]
fn a_sleeping_program_can_be_reset_by_a_server_that_has_never_seen_the_board() {
    for model in ["f407", "h743"] {
        let mut session = Session::start(model, &[]);
        session
            .start_program(&Firmware::new("sleepy").model(model).elf(), false, json!({"expect": "sleep"}))
            .verified();
        let Session { client, rig } = session;
        drop(client);
        Session::on(rig, &[]).call("reset_target", json!({"expect": "about to sleep"})).verified();
    }
}

#[test]
fn a_watch_that_neither_sees_nor_hears_the_program_verifies_nothing() {
    for (program, quirks) in [("sleepy_silent", &[][..]), ("swd_pins", &["console-unwired"])] {
        let mut session = Session::start("f407", quirks);
        session.call("flash_firmware", json!({"image_path": Firmware::new(program).elf()})).verified();
        let result = session.client.call("reset_target", json!({"console_seconds": 0.3}));
        result.unverified("printed nothing readable").has("target_was_reset", true);
    }
}

#[test]
fn a_reset_of_blank_flash_says_that_it_is_blank() {
    let mut session = Session::start("f407", &[]);
    session.poke(FLASH, &[0xFF; 8]);
    session.call("reset_target", json!({})).unverified("blank");
}

#[test]
fn an_h7_that_dozes_off_at_the_end_of_a_look_shows_no_second_reset() {
    let rig = Rig::start(&["h743"], &[]);
    let root = crate::installs::wrap_programmer(&rig, "sed '/Hot Plug/,$s/^0x580244D0 : .*/0x580244D0 : 01010001/'");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    session.call("reset_target", json!({"expect": "factory"})).verified();
}
