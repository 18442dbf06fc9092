//! What shares a sector with an image is kept, but for the tail of a program that we wrote.

use stlink_witness_sim::Mishap;

use crate::prelude::*;

const SETTINGS: &[u8] = b"calibration: 42";
/// The F407's.
const UNIQUE_ID: u32 = 0x1FFF_7A10;

/// A vector table for `origin`, then bytes that are never blank and differ with `seed`.
pub fn program(origin: u32, len: u32, seed: u32) -> Vec<u8> {
    let table = [0x2000_1000, origin + 9].into_iter().flat_map(u32::to_le_bytes);
    table.chain([0xFE, 0xE7]).chain((10..len).map(|at| ((at + seed) % 251) as u8)).collect()
}

pub fn write(session: &mut Session, address: u32, bytes: &[u8], mut more: Value) -> Value {
    (more["image_path"], more["address"]) = (json!(session.file("image.bin", bytes)), json!(address));
    session.call("flash_firmware", more)
}

fn write_program(session: &mut Session, origin: u32, len: u32, seed: u32) -> Value {
    write(session, origin, &program(origin, len, seed), json!({})).verified()
}

fn is_blank(session: &Session, address: u32, len: usize) -> bool {
    session.memory(address, len).iter().all(|&byte| byte == 0xFF)
}

#[test]
fn settings_stay_and_our_own_tail_goes_also_across_processes() {
    for model in ["f407", "h743", "g071"] {
        let rig = Rig::start(&[model], &[]);
        rig.poke(FLASH + 0x17C0, SETTINGS);
        for (len, seed) in [(0x1600, 1), (0x1100, 2)] {
            let path = rig.file("image.bin", program(FLASH, len, seed));
            let arguments = [format!("image_path={}", path.display()), "address=0x08000000".into()];
            printed(binary_on(&rig).args(["call", "flash_firmware"]).args(arguments));
        }
        assert_eq!(rig.true_bytes(FLASH + 0x17C0, SETTINGS.len()), SETTINGS, "{model}");
        assert_eq!(rig.true_bytes(FLASH + 0x1100, 0x6C0), [0xFF; 0x6C0], "{model}");
    }
}

#[test]
fn a_tail_in_a_sector_that_was_left_alone_goes_when_that_sector_is_written() {
    let mut session = Session::start("g071", &[]);
    for (len, seed) in [(0x1800, 1), (0x700, 2), (0x1100, 3)] {
        write_program(&mut session, FLASH, len, seed).has("/erased_beyond_image/bytes", 0);
    }
    assert!(is_blank(&session, FLASH + 0x1100, 0x700));
}

#[test]
fn what_someone_has_since_written_over_our_tail_is_kept_whole() {
    let mut session = Session::start("f407", &[]);
    write_program(&mut session, FLASH, 0x3000, 1);
    // Most of this record equals what our program had there.
    let mut record = session.memory(FLASH + 0x2000, 0x100);
    record[0x80] ^= 1;
    session.poke(FLASH + 0x2000, &record);
    for seed in [2, 3] {
        write_program(&mut session, FLASH, 0x1000, seed);
        assert_eq!(session.memory(FLASH + 0x2000, 0x100), record);
    }
}

#[test]
fn data_and_other_programs_that_we_wrote_are_neighbours() {
    let mut session = Session::start("h743", &[]);
    let (application, patch) = (program(FLASH + 0x1000, 0x800, 7), FLASH + 0xE00);
    // A bootloader and an application with no gap, and settings behind a blank gap, all in one file.
    let merged = [&program(FLASH, 0x1000, 1), &application, &[0xFF; 0x800][..], SETTINGS].concat();
    write(&mut session, FLASH, &merged, json!({})).verified();
    write(&mut session, patch, b"serial 7", json!({})).verified();
    write_program(&mut session, FLASH + 0x8000, 0x400, 5);
    write_program(&mut session, FLASH, 0xC00, 2);
    assert!(is_blank(&session, FLASH + 0xC00, 0x200));
    assert_eq!(session.memory(patch, 8), b"serial 7");
    assert!(session.memory(FLASH + 0x1000, 0x100F) == merged[0x1000..]);
    assert!(session.memory(FLASH + 0x8000, 0x400) == program(FLASH + 0x8000, 0x400, 5));
}

#[test]
fn a_patch_to_the_vector_table_does_not_make_the_program_a_tail() {
    let mut session = Session::start("f407", &[]);
    write_program(&mut session, FLASH, 0x1000, 1);
    write(&mut session, FLASH, &0x2000_2000u32.to_le_bytes(), json!({"not_a_program": true})).verified();
    assert!(session.memory(FLASH + 4, 0xFFC) == program(FLASH, 0x1000, 1)[4..]);
}

#[test]
fn neighbours_that_a_failed_write_erased_come_back_with_the_next() {
    let mut session = Session::start("f407", &["write-fails"]);
    session.poke(FLASH + 0x3000, SETTINGS);
    write(&mut session, FLASH, &program(FLASH, 0x1000, 1), json!({})).failed("download_failed");
    assert!(is_blank(&session, FLASH + 0x3000, SETTINGS.len()));
    session.quirk("write-fails", false);
    write_program(&mut session, FLASH, 0x1000, 1).says("neighbours_recovered", "0x08003000");
    assert_eq!(session.memory(FLASH + 0x3000, SETTINGS.len()), SETTINGS);

    session.poke(FLASH + 0x3000, &[0xFF; 16]);
    write_program(&mut session, FLASH, 0x1000, 2);
    assert!(is_blank(&session, FLASH + 0x3000, SETTINGS.len()));
}

/// A board whose settings an interrupted write has erased, under the unique ID `id`.
fn after_failed_write(id: &[u8; 12]) -> Session {
    let mut session = Session::start("f407", &["write-fails"]);
    session.poke(UNIQUE_ID, id);
    session.poke(FLASH + 0x3000, SETTINGS);
    write(&mut session, FLASH, &program(FLASH, 0x1000, 1), json!({})).failed("download_failed");
    session.quirk("write-fails", false);
    session
}

#[test]
fn erased_neighbours_go_back_only_into_the_chip_that_lost_them() {
    let mut session = after_failed_write(b"first board ");
    session.poke(UNIQUE_ID, b"second board");
    session.poke(FLASH, &[0xFF; 0x4000]);
    let result = write_program(&mut session, FLASH, 0x1000, 1);
    assert!(is_blank(&session, FLASH + 0x1000, 0x3000));
    result.has("neighbours_recovered", json!([])).says("neighbours_withheld", ".hex");

    session.poke(UNIQUE_ID, b"first board ");
    write_program(&mut session, FLASH, 0x1000, 1).has("neighbours_withheld", json!([]));
    assert_eq!(session.memory(FLASH + 0x3000, SETTINGS.len()), SETTINGS);
}

#[test]
fn a_chip_with_no_id_is_told_of_a_file_that_puts_its_neighbours_back() {
    let mut session = after_failed_write(&[0; 12]);
    let result = write_program(&mut session, FLASH, 0x1000, 1);
    assert!(is_blank(&session, FLASH + 0x3000, SETTINGS.len()));
    session.call("flash_firmware", json!({"image_path": result["neighbours_withheld"][0]})).verified();
    assert_eq!(session.memory(FLASH + 0x3000, SETTINGS.len()), SETTINGS);
    assert!(session.memory(FLASH, 0x1000) == program(FLASH, 0x1000, 1));
    write_program(&mut session, FLASH, 0x1000, 2).has("neighbours_withheld", json!([]));
}

#[test]
fn what_the_old_program_stores_between_the_backup_and_the_write_is_kept() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    write_program(&mut session, FLASH, 0x1000, 0);
    // The store moves through the call until it falls between the two launches.
    let fell_between = (1..30).any(|steps| {
        let address = FLASH + 0x2000 + 0x10 * steps;
        let store = Mishap::Reflash { address, bytes: SETTINGS.to_vec() };
        session.rig.control().set_trap(session.rig.serial(0), steps, store).unwrap();
        let (earlier, path) = (session.rig.events().len(), session.file("image.bin", program(FLASH, 0x1000, steps)));
        let result = session.client.call("flash_firmware", json!({"image_path": path}));
        assert_eq!(session.memory(address, SETTINGS.len()), SETTINGS, "at step {steps}: {result:#}");
        let events = session.rig.events().split_off(earlier);
        let before_store = events.iter().take_while(|event| event["event"] != "mishap");
        let is_between = before_store.filter(|event| event["argv"].to_string().contains("\"-w\"")).count() == 1;
        if is_between {
            session.poke(address, &[0xFF; 16]);
            session.call("flash_firmware", json!({"image_path": result.verified()["backup"]})).verified();
            assert_eq!(session.memory(address, SETTINGS.len()), SETTINGS);
        }
        is_between
    });
    assert!(fell_between);
}

#[test]
fn neighbours_survive_sectors_that_are_larger_than_the_database_says() {
    let rig = Rig::start(&["g071"], &[]);
    rig.edit_installed(G071_DATABASE, "size=\"0x800\"", "size=\"0x400\"");
    let mut session = Session::on(rig, &[]);
    session.poke(FLASH + 0x4600, SETTINGS);
    write(&mut session, FLASH + 0x4000, &[1; 64], json!({})).verified().has("/erased_beyond_image/bytes", 0);
    assert_eq!(session.memory(FLASH + 0x4600, SETTINGS.len()), SETTINGS);
}
