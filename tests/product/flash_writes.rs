//! The claim "flash holds this file".

use crate::prelude::*;

#[test]
fn each_format_ends_up_in_flash_and_verify_firmware_agrees() {
    let mut session = Session::start("f407", &[]);
    let version = |number: u8| Firmware::new("hello").define("LAST_BYTE", &number.to_string());
    for (number, path) in [(1, version(1).elf()), (2, version(2).hex()), (3, version(3).bin())] {
        let image = std::fs::read(version(number).bin()).unwrap();
        session
            .call("verify_firmware", json!({"image_path": path}))
            .failed("verify_mismatch")
            .has("target_was_reset", false);
        session.call("flash_firmware", json!({"image_path": path})).verified().has("image_size_bytes", image.len());
        assert_eq!(session.memory(FLASH, image.len()), image);
        session.call("verify_firmware", json!({"image_path": path})).verified().has("target_changes", json!([]));

        let last = format!("0x{:08X}", FLASH as usize + image.len() - 1);
        let result = session.call("verify_firmware", json!({"image_path": version(9).elf()})).failed("verify_mismatch");
        result.has("first_difference", last).has("differing_bytes", 1);
    }
}

#[test]
fn a_write_that_is_called_complete_is_failed_if_flash_differs() {
    let arguments = json!({"image_path": Firmware::new("hello").elf(), "start": true});
    let ignored = Session::start("f407", &["write-ignored"]).call("flash_firmware", arguments.clone());
    ignored
        .failed("verify_mismatch")
        .says("programmer_output", if engine() == "st" { "complete" } else { "wrote" })
        .says("flash_state", "as it was")
        .has("console", Value::Null);
    let corrupt = Session::start("f407", &["write-corrupts"]).call("flash_firmware", arguments);
    corrupt.failed("verify_mismatch").has("differing_bytes", 1).says("flash_state", "backups");
}

#[test]
fn a_write_that_fails_partway_names_the_backup_that_undoes_it() {
    let mut session = Session::start("h743", &["write-fails"]);
    let before = session.memory(FLASH, 1 << 17);
    let result = session.call("flash_firmware", json!({"image_path": Firmware::new("hello").model("h743").elf()}));
    let backup = result["backup"].clone();
    result
        .failed("download_failed")
        .says("flash_state", "partly changed")
        .says("flash_state", backup.as_str().unwrap());
    session.quirk("write-fails", false);
    session
        .call("flash_firmware", json!({"image_path": backup, "start": true, "expect": "factory firmware"}))
        .verified();
    assert!(session.memory(FLASH, 1 << 17) == before);
}

#[test]
fn a_plain_write_tells_the_state_that_the_core_is_left_in() {
    for (quirks, state) in [(&[][..], "running"), (&["halt-outlasts-programmer"], "halted")] {
        if !quirks.is_empty() {
            about_st!();
        }
        let mut session = Session::start("f407", quirks);
        session
            .call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}))
            .verified()
            .has("core_after", state);
        assert_eq!(session.core().state, state);
    }
}

#[test]
fn a_large_image_across_sectors_of_mixed_sizes_is_written_with_progress() {
    let mut session = Session::start("f407", &[]);
    let large = Firmware::new("hello").define("PADDING_KB", "300");
    session
        .call("flash_firmware", json!({"image_path": large.elf()}))
        .verified()
        .has("programmer_erase", "sectors 0-6");
    let image = std::fs::read(large.bin()).unwrap();
    assert!(session.memory(FLASH, image.len()) == image);

    let reports: Vec<&Value> = session.client.notifications.iter().map(|note| &note["params"]).collect();
    assert!(reports.iter().any(|report| report["message"] == "writing"), "{reports:?}");
    assert!(reports.windows(2).all(|pair| pair[0]["progress"].as_f64() < pair[1]["progress"].as_f64()));
}

#[test]
fn a_binary_needs_an_address_unless_the_base_is_measured() {
    let mut session = Session::start("g071", &[]);
    let path = Firmware::new("hello").model("g071").bin();
    session.call("flash_firmware", json!({"image_path": path})).failed("address_missing").says("error", "vendor-db");
    session.call("flash_firmware", json!({"image_path": path, "address": "0x08000000"})).verified();
    session
        .call("flash_firmware", json!({"image_path": Firmware::new("hello").hex(), "address": "0x08000000"}))
        .failed("invalid_argument");
}

#[test]
fn a_binary_linked_for_elsewhere_is_refused_without_an_address_and_warned_about_with_one() {
    let mut session = Session::start("f407", &[]);
    let path = Firmware::new("hello").origin(0x0800_8000).bin();
    session.call("flash_firmware", json!({"image_path": path})).failed("image_misplaced").says("error", "0x08008");
    session.start_program(&path, false, json!({"address": "0x08020000"})).failed("invalid_argument");
    assert!(session.events("erase").is_empty());
    session
        .call("flash_firmware", json!({"image_path": path, "address": "0x08008000"}))
        .verified()
        .has("vector_warning", Value::Null);
    session
        .call("flash_firmware", json!({"image_path": path, "address": "0x08020000"}))
        .verified()
        .says("vector_warning", "another address");
}

#[test]
fn ranges_that_are_not_main_flash_are_refused_by_name_before_any_reset() {
    let mut session = Session::start("f407", &[]);
    let path = session.file("data.bin", [0xAA; 16]);
    let refusals = [
        ("0x1FFFC000", "protected_area", "option bytes"),
        ("0x1FFF7800", "protected_area", "OTP"),
        ("0x40023C14", "protected_area", "option bytes"),
        ("0x080FFFF8", "image_misplaced", "outside"),
        ("0x20000000", "image_misplaced", "outside"),
        ("0xFFFFFFF8", "image_misplaced", "address space"),
    ];
    for (address, kind, text) in refusals {
        session
            .call("flash_firmware", json!({"image_path": path, "address": address}))
            .failed(kind)
            .says("error", text)
            .has("target_was_reset", false);
    }
    session
        .call("flash_firmware", json!({"image_path": path, "address": "0x08040000", "start": true}))
        .failed("invalid_argument");
    session
        .call("flash_firmware", json!({"image_path": path, "expect": "x"}))
        .failed("invalid_argument")
        .says("error", "start");
    assert!(session.events("erase").is_empty());
}

#[test]
fn bytes_at_odd_addresses_are_written_to_ecc_flash() {
    for model in ["h743", "g071"] {
        let mut session = Session::start(model, &[]);
        let path = session.file("data.bin", [1, 2, 3, 4, 5]);
        session.call("flash_firmware", json!({"image_path": path, "address": "0x0801001D"})).verified();
        assert_eq!(session.memory(0x0801_001C, 7), [0xFF, 1, 2, 3, 4, 5, 0xFF]);
        assert!(session.events("reprogram").is_empty());
    }
}

#[test]
fn a_sleeping_board_is_compared_only_if_a_reset_is_allowed() {
    let mut session = Session::start("f407", &["halt-outlasts-programmer"]);
    let path = Firmware::new("sleepy").elf();
    session.start_program(&path, false, json!({"expect": "tick 1"})).verified();
    session.call("verify_firmware", json!({"image_path": path})).failed("no_target").says("next_step", "allow_reset");
    session
        .call("verify_firmware", json!({"image_path": path, "allow_reset": true}))
        .verified()
        .has("target_was_reset", true);
    assert_ne!(session.core().state, "halted");
    session.call("board_state", json!({"elf_path": path, "allow_reset": true})).unverified("this ELF");
}
