//! Only the erase blocks that changed are written.

use crate::prelude::*;

/// No byte is blank, and no two blocks are alike.
fn pattern(len: u32) -> Vec<u8> {
    crate::neighbours::program(FLASH, len, 0)
}

/// The result, and the ranges of flash that were erased and that were written.
fn flash(session: &mut Session, image: &[u8], mut arguments: Value) -> (Value, [Vec<(u32, u32)>; 2]) {
    (arguments["image_path"], arguments["address"]) = (json!(session.file("image.bin", image)), json!(FLASH));
    let earlier = session.rig.events().len();
    let result = session.call("flash_firmware", arguments).verified();
    assert!(session.memory(FLASH, image.len()) == image && session.events("reprogram").is_empty());
    let events = session.rig.events().split_off(earlier);
    let ranges = |kind: &str| {
        let of_kind = events.iter().filter(|event| event["event"] == kind && event["memory"] == "flash");
        let number = |event: &Value, field: &str| event[field].as_u64().unwrap() as u32;
        of_kind.map(|event| (number(event, "address") - FLASH, number(event, "bytes"))).collect()
    };
    (result, [ranges("erase"), ranges("write")])
}

#[test]
fn one_changed_byte_costs_one_block_and_none_costs_none() {
    // Sectors of one size, of mixed sizes, and known only from ST's database.
    for (model, len, (start, size)) in [
        ("h743", 0x8_0000, (0x4_0000, 0x2_0000)),
        ("f407", 0x1_1000, (0x4000, 0x4000)),
        ("g071", 0x3000, (0x800, 0x800)),
    ] {
        let (mut session, mut image) = (Session::start(model, &[]), pattern(len));
        session.poke(FLASH, &image);
        image[(start + size - 1) as usize] ^= 0x40;
        let (result, touched) = flash(&mut session, &image, json!({}));
        assert_eq!(touched, [[(start, size)], [(start, size)]], "{model}");
        let result = result.has("unchanged_bytes", len - size).says("verified_by", &format!("all {len} bytes"));

        let (again, touched) = flash(&mut session, &image, json!({}));
        assert_eq!(touched, [[], []], "{model}");
        let again = again.says("write_note", "nothing was erased").says("verified_by", &format!("all {len} bytes"));
        again.has("core_after", session.core().state).has("target_changes", json!([])).says("backup", ".hex");

        let erases = session.events("erase").len();
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert!(session.memory(FLASH, len as usize) == pattern(len) && session.events("erase").len() == erases + 1);
    }
}

#[test]
fn neighbours_are_lost_only_with_their_own_sector_and_an_unchanged_image_still_starts() {
    let (mut session, mut image) = (Session::start("f407", &[]), pattern(0x5000));
    session.poke(FLASH, &image);
    session.poke(FLASH + 0x6000, b"kept");
    for (at, keep, lost) in [(0x1000, false, 0), (0x4800, true, 0), (0x4800, false, 4)] {
        image[at] ^= 1;
        flash(&mut session, &image, json!({"keep_neighbours": keep})).0.has("/erased_beyond_image/bytes", lost);
        assert_eq!(session.memory(FLASH + 0x6000, 4) == b"kept", lost == 0);
    }
    let mut start = || session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    start().has("write_note", Value::Null);
    start().says("write_note", "already");
}

#[test]
fn sectors_larger_than_the_database_says_lead_to_a_whole_write() {
    about_st!();
    let rig = Rig::start(&["g071"], &[]);
    rig.edit_installed(G071_DATABASE, "size=\"0x800\"", "size=\"0x400\"");
    let (mut session, mut image) = (Session::on(rig, &[]), pattern(0x1000));
    session.poke(FLASH, &image);
    image[0xC00] ^= 1;
    let (result, [_, written]) = flash(&mut session, &image, json!({}));
    assert_eq!(written, [(0xC00, 0x400), (0, 0x1000)]);
    result.has("unchanged_bytes", 0);
}
