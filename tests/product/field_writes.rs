//! Ways in which other tools have written the wrong bytes, or none, and called it done.

use crate::elf_builder::plain;
use crate::flash_files::{APP, flash, posing_as};
use crate::installs::wrap_programmer;
use crate::prelude::*;

/// `hello`, after `objcopy` with these options.
fn reshaped(session: &Session, options: &[&str]) -> std::path::PathBuf {
    let elf = session.file("reshaped.out", std::fs::read(Firmware::new("hello").elf()).unwrap());
    binutil("objcopy", options, &elf);
    elf
}

#[test]
fn a_success_line_after_an_error_line_cancels_nothing() {
    about_st!();
    let rig = Rig::start(&["f407"], &["write-ignored"]);
    let root = wrap_programmer(&rig, "sed 's/^File download complete/Error: failed to download the File\\n&/'");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    let file = plain(&[(".text", APP, &[1; 8])]);
    let result = flash(&mut session, "app.elf", &file).failed("download_failed").has("differing_bytes", 8);
    result.says("programmer_output", "File download complete");
    // Only the read-back outweighs the error, which is still told.
    session.quirk("write-ignored", false);
    flash(&mut session, "app.elf", &file).verified().says("verified_by", "read back").says("errors", "download");
}

#[test]
fn initial_data_is_written_to_flash_and_read_in_ram_whatever_the_sections_are_called() {
    let mut session = Session::start("f407", &[]);
    let names = [".vectors=A0", ".text=P1 ro", ".data=P3 rw", ".bss=P3 zi"];
    let elf = reshaped(&session, &names.map(|rename| ["--rename-section", rename]).concat());
    session.start_program(&elf, false, json!({"expect": HELLO})).verified().has("/runs/0/address", "0x08000000");
    let by_load_address = std::fs::read(Firmware::new("hello").bin()).unwrap();
    assert_eq!(session.memory(FLASH, by_load_address.len()), by_load_address);
    let result = session.call("read_memory", json!({"symbol": "period_ms", "elf_path": elf}));
    result.verified().has("value", 100).says("address", "0x2000");
}

#[test]
fn a_symbol_tells_the_vector_table_from_a_lookalike_below_it_and_from_the_entry_point() {
    let mut session = Session::start("f407", &[]);
    let lookalike = [0x2000_8000u32.to_le_bytes(), (APP + 0x11).to_le_bytes()].concat();
    let parts = [("header", APP, &lookalike[..]), ("code", APP + 0x10, &[0; 8]), ("table", APP + 0x200, &lookalike)];
    let elf = session.file("app.out", plain(&parts));
    binutil("objcopy", &["--add-symbol", "__vector_table=table:0", "--set-start", "0x08008011"], &elf);
    session.call("flash_firmware", json!({"image_path": elf})).verified().has("image_vector_table", "0x08008200");
}

#[test]
fn eeprom_in_a_file_or_at_an_address_is_refused_by_name() {
    let mut session = posing_as("STM32L0", &[]);
    let file = plain(&[(".text", APP, &[1; 8]), (".eeprom", 0x0808_0000, &[2; 8])]);
    flash(&mut session, "app.elf", file).failed("protected_area").says("error", ".eeprom").says("error", "EEPROM");
    let arguments = json!({"image_path": session.file("data.bin", [2; 8]), "address": "0x08080000"});
    session.call("flash_firmware", arguments).failed("protected_area").says("error", "EEPROM");
    assert!(session.events("erase").is_empty());
}

#[test]
fn a_file_for_both_flashes_erases_neither_and_unmapped_flash_is_no_mismatch() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    let erased = session.events("erase").len();
    let both = reshaped(&session, &["--change-section-address", ".trailer=0x90000000"]);
    for tool in ["flash_firmware", "verify_firmware"] {
        session.call(tool, json!({"image_path": both})).failed("image_misplaced").says("next_step", "external flash");
    }
    let result = session.call("read_memory", json!({"symbol": "period_ms", "elf_path": both}));
    result.unverified("not seen to hold").has("first_difference", Value::Null).has("decoded_with_this_elf", 100);
    assert_eq!(session.events("erase").len(), erased);

    let mut with_loader = Session::start("n657", &[]);
    let file = plain(&[(".text", FLASH, &[1; 8]), (".assets", 0x7000_0000, &[2; 8])]);
    flash(&mut with_loader, "app.elf", file).failed("unsupported").says("next_step", ".bin");
    assert!(with_loader.events("erase").is_empty());
}

#[test]
fn a_rebuild_during_a_write_changes_neither_what_is_written_nor_what_is_compared() {
    let mut session = Session::start("f407", &["write-waits"]);
    let path = session.file("app.elf", plain(&[(".text", APP, &[1; 8])]));
    let id = session.begin("flash_firmware", json!({"image_path": path}));
    session.rig.wait_for_event(|event| event["event"] == "erase");
    session.file("app.elf", plain(&[(".text", APP, &[2; 8])]));
    session.quirk("write-waits", false);
    session.client.finish(id).verified();
    assert_eq!(session.memory(APP, 8), [1; 8]);
    session.call("verify_firmware", json!({"image_path": path})).failed("verify_mismatch");
}
