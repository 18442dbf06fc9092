//! Backups, and the flash beside an image.

use stlink_witness_sim::Mishap;

use crate::prelude::*;

const SETTINGS: &[u8] = b"calibration: 42";

/// A place that shares a sector with the end of `hello`, and the part's write unit.
fn settings_page(model: &str) -> (u32, u64) {
    match model {
        "f407" => (FLASH + 0x3000, 4),
        "h743" => (FLASH + 0x1_0000, 32),
        _ => (FLASH + 0x7C0, 8),
    }
}

fn flash_writes(session: &Session, skip: usize) -> Vec<(u64, u64)> {
    let writes = session.events("write").into_iter().skip(skip).filter(|event| event["memory"] == "flash");
    writes.map(|event| (event["address"].as_u64().unwrap(), event["bytes"].as_u64().unwrap())).collect()
}

#[track_caller]
fn assert_no_blank_unit_was_programmed(session: &Session, skip: usize, unit: u64) {
    for (address, bytes) in flash_writes(session, skip) {
        let written = session.memory(address as u32, bytes as usize);
        assert!(
            written.chunks(unit as usize).all(|unit| unit.iter().any(|&byte| byte != 0xFF)),
            "a blank unit near {address:#X}"
        );
    }
}

#[test]
fn a_settings_page_is_named_when_erased_and_comes_back_from_the_backup() {
    for model in ["f407", "h743", "g071"] {
        let (mut session, (page, unit)) = (Session::start(model, &[]), settings_page(model));
        session.poke(page, SETTINGS);
        let before = session.memory(FLASH, 1 << 17);
        let result = session
            .call(
                "flash_firmware",
                json!({"image_path": Firmware::new("hello").model(model).elf(), "keep_neighbours": false}),
            )
            .verified();
        let result = result
            .has("/erased_beyond_image/to", format!("0x{:08X}", page + 14))
            .says("/erased_beyond_image/ranges", &format!("0x{page:08X}"));
        assert_eq!(session.memory(page, 4), [0xFF; 4]);

        let writes = session.events("write").len();
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert!(session.memory(FLASH, 1 << 17) == before);
        assert_no_blank_unit_was_programmed(&session, writes, unit);
    }
}

#[test]
fn by_default_it_is_kept_and_no_blank_unit_is_programmed() {
    for model in ["f407", "h743", "g071"] {
        let (mut session, (page, unit)) = (Session::start(model, &[]), settings_page(model));
        session.poke(page, SETTINGS);
        let more = json!({"expect": HELLO});
        session
            .start_program(&Firmware::new("hello").model(model).elf(), false, more)
            .verified()
            .has("/erased_beyond_image/bytes", 0);
        assert_eq!(session.memory(page, SETTINGS.len()), SETTINGS);
        assert_no_blank_unit_was_programmed(&session, 0, unit);
        assert!(session.events("erase").iter().all(|erase| erase["address"] == FLASH), "{model}");
    }
}

#[test]
fn data_in_another_sector_of_the_block_is_neither_erased_nor_reported() {
    let mut session = Session::start("f407", &[]);
    session.poke(FLASH + 0x4000, SETTINGS);
    session
        .call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}))
        .verified()
        .has("/erased_beyond_image/bytes", 0);
    assert_eq!(session.memory(FLASH + 0x4000, SETTINGS.len()), SETTINGS);
}

#[test]
fn a_restore_also_blanks_the_sectors_that_were_blank() {
    for model in ["f407", "h743", "g071"] {
        let mut session = Session::start(model, &[]);
        let (kib, unit) = (if model == "g071" { "40" } else { "140" }, settings_page(model).1);
        let size = if model == "g071" { 1 << 17 } else { 1 << 18 };
        let before = session.memory(FLASH, size);
        let large = Firmware::new("hello").model(model).define("PADDING_KB", kib).elf();
        let result = session.call("flash_firmware", json!({"image_path": large})).verified();
        let writes = session.events("write").len();
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert!(session.memory(FLASH, size) == before, "{model}");
        if model != "g071" {
            assert_no_blank_unit_was_programmed(&session, writes, unit);
        }
    }
}

#[test]
fn a_backup_of_another_part_or_a_later_format_is_refused() {
    let mut f407 = Session::start("f407", &[]);
    let backup = f407.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}))["backup"].clone();
    Session::start("h743", &[])
        .call("flash_firmware", json!({"image_path": backup}))
        .failed("image_misplaced")
        .says("error", "0x413");

    let text = std::fs::read_to_string(backup.as_str().unwrap()).unwrap();
    assert!(text.ends_with(":04000005B50104132A\n:00000001FF\n"));
    let later = f407.file("later.hex", text.replace(":04000005B50104132A", ":04000005B502041329"));
    f407.call("flash_firmware", json!({"image_path": later})).failed("image_invalid").says("error", "version 2");
}

#[test]
fn nothing_is_erased_if_the_backup_cannot_be_saved() {
    let mut session = Session::start("f407", &["halt-outlasts-programmer"]);
    session.file("state/backups", "a file where the folder should be");
    let result = session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}));
    result.failed("backup_failed").says("error", "nothing was erased").has("core_after", "running");
    assert!(session.events("erase").is_empty());
    assert_eq!(session.core().state, "running");
}

#[test]
fn where_the_size_is_unknown_the_block_shrinks_until_it_reads() {
    about_st!();
    // With no size in the banner and sectors said to be 256 KB, the block reaches past this 128 KB part.
    let rig = Rig::start(&["g071"], &[]);
    rig.edit_installed(G071_DATABASE, "size=\"0x800\"", "size=\"0x40000\"");
    let root = crate::installs::wrap_programmer(&rig, "sed 's/KBytes/KBytes (default)/'");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    session.poke(FLASH + 0x1_FFF0, SETTINGS);

    let result =
        session.call("flash_firmware", json!({"image_path": Firmware::new("hello").model("g071").elf()})).verified();
    let saved = std::fs::read_to_string(result["backup"].as_str().unwrap()).unwrap();
    assert!(saved.contains(":020000040801") && !saved.contains(":020000040802"));
    let past_the_end = json!({"image_path": session.file("data.bin", [1; 32]), "address": "0x0801FFF0"});
    session.call("flash_firmware", past_the_end).failed("read_failed").says("error", "nothing was erased");
    assert_eq!(session.memory(FLASH + 0x1_FFF0, SETTINGS.len()), SETTINGS);
}

#[test]
fn zeros_from_a_core_that_left_its_halt_and_slept_are_not_taken_for_a_backup() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let (old, elf) = (session.memory(FLASH, 1 << 14), Firmware::new("hello").elf());
    session.call("board_state", json!({})).verified();
    session.quirk("nap", true);
    // A reset, as by a watchdog, moves through the call until it falls between the halt and the backup's read.
    let was_read_again = (1..20).any(|steps| {
        session.poke(FLASH, &old);
        session.rig.control().set_trap(session.rig.serial(0), steps, Mishap::Reset).unwrap();
        let launches = session.launches().len();
        let result = session.client.call("flash_firmware", json!({"image_path": elf}));
        if let Some(backup) = result["backup"].as_str() {
            session.client.call("flash_firmware", json!({"image_path": backup})).verified();
        }
        assert!(session.memory(FLASH, old.len()) == old, "at step {steps}: {result:#}");
        let reads = session.launches().into_iter().skip(launches).take_while(|launch| !launch.contains(" -w "));
        reads.filter(|launch| launch.contains(" -u ")).count() > 1
    });
    assert!(was_read_again);
}

#[test]
fn a_read_in_which_the_core_left_its_halt_is_a_backup_only_if_the_next_agrees() {
    let (mut session, (page, _)) = (Session::start("f407", &["read-resets", "read-flickers"]), settings_page("f407"));
    session.poke(page, SETTINGS);
    let (old, image) = (session.memory(FLASH, 1 << 14), json!({"image_path": Firmware::new("hello").elf()}));
    let refused = session.call("flash_firmware", image.clone()).failed("backup_failed");
    refused.says("error", "nothing was erased").says("error", "did not stay halted");
    assert!(session.events("erase").is_empty() && session.memory(FLASH, old.len()) == old);

    session.quirk("read-flickers", false);
    // The resets can also spoil the write, but it is begun with a true backup.
    let result = session.call("flash_firmware", image);
    session.quirk("read-resets", false);
    session.poke(FLASH, &vec![0; old.len()]);
    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert!(session.memory(FLASH, old.len()) == old);
}
