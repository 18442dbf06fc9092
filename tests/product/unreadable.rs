//! Flash that cannot be read: ECC errors, and a secure area.

use stlink_witness_sim::Mishap;

use crate::gated_tools::erasing;
use crate::neighbours::{program, write};
use crate::prelude::*;

/// Of the `g071` under `secure-area`.
const SECURE: u32 = FLASH + 0x1_C000;

fn spoil(session: &Session, address: u32) {
    session.rig.control().strike(session.rig.serial(0), Mishap::EccError { address }).unwrap();
}

#[test]
fn an_ecc_error_is_named_and_erased_only_when_accepted_and_all_around_it_is_kept() {
    for quirks in [&[][..], &["chain-continues"]] {
        let mut session = Session::start("h743", quirks);
        let (at, log) = (FLASH + 0x1_0000, [0x5A; 0xA0]);
        session.poke(at, &log);
        [0, 0x1_0020, 0x1_0060].into_iter().for_each(|offset| spoil(&session, FLASH + offset));
        let image = program(FLASH, 0x800, 1);
        let refused = write(&mut session, FLASH, &image, json!({})).failed("flash_unreadable");
        refused.says("error", "0x08000000-0x0800001F, 0x08010020-0x0801003F, 0x08010060-0x0801007F");
        assert!(session.events("erase").is_empty());

        let result = write(&mut session, FLASH, &image, json!({"accept_unreadable": true})).verified();
        let result = result.says("unreadable_given_up", "0x08010060").has("interrupted_write", Value::Null);
        let kept = [[0x5A; 32], [0xFF; 32], [0x5A; 32], [0xFF; 32], [0x5A; 32]].concat();
        assert_eq!(session.memory(at, 0xA0), kept);
        session.poke(at, &[0; 4]);
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert_eq!(session.memory(at, 0xA0), kept);
    }
}

#[test]
fn an_erase_takes_an_ecc_error_only_when_accepted() {
    for mut arguments in [json!({"all": true}), json!({"address": FLASH})] {
        let mut session = erasing("h743g", &[]);
        let factory = session.memory(FLASH, 0x2000);
        spoil(&session, FLASH + 0x1_FFE0);
        session.call("erase_flash", arguments.clone()).failed("flash_unreadable").says("error", "0x0801FFE0");
        assert!(session.events("erase").is_empty());
        arguments["accept_unreadable"] = json!(true);
        let result = session.call("erase_flash", arguments).verified();
        assert_eq!(session.memory(FLASH + 0x1_FFE0, 32), [0xFF; 32]);
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert!(session.memory(FLASH, 0x2000) == factory);
    }
}

#[test]
fn an_ecc_error_in_a_sector_that_is_not_written_is_left_alone() {
    let mut session = Session::start("g071", &[]);
    session.poke(FLASH + 0x9000, b"beyond");
    spoil(&session, FLASH + 0x8000);
    let result = write(&mut session, FLASH, &program(FLASH, 0x700, 1), json!({"accept_unreadable": true})).verified();
    result.has("unreadable", json!([{"address": "0x08008000", "bytes": 8}])).has("unreadable_given_up", Value::Null);
    assert!(session.events("erase").iter().all(|erase| erase["address"] == FLASH));
}

#[test]
fn a_blank_image_mends_an_ecc_error() {
    let mut session = Session::start("g071", &[]);
    spoil(&session, FLASH + 0x8000);
    write(&mut session, FLASH + 0x8000, &[0xFF; 0x800], json!({"accept_unreadable": true})).verified();
    assert_eq!(session.memory(FLASH + 0x8000, 8), [0xFF; 8]);
}

#[test]
fn a_secure_area_stops_no_write_or_erase_below_it_and_is_never_touched() {
    about_st!();
    let mut session = erasing("g071", &["secure-area"]);
    session.poke(SECURE - 4, b"lastradio");
    let result = write(&mut session, FLASH, &program(FLASH, 0x700, 1), json!({})).verified();
    result.has("unreadable", json!([{"address": "0x0801C000", "bytes": 0x4000}]));
    write(&mut session, SECURE - 8, &[1; 16], json!({"accept_unreadable": true})).failed("protected_area");

    let result = session.call("erase_flash", json!({"all": true})).verified().has("length_bytes", 0x1_C000);
    assert_eq!(session.memory(SECURE - 4, 9), b"\xFF\xFF\xFF\xFFradio");
    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert_eq!(session.memory(SECURE - 4, 9), b"lastradio");
}
