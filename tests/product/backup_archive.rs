//! Which backups are kept, and their list.

use std::path::Path;

use crate::neighbours::{program, write};
use crate::prelude::*;

/// As releases wrote it that kept no card beside a backup: eight bytes at 0x08010000 of device 0x460.
const WITHOUT_CARD: &str = ":020000040801F1\n:080000000102030405060708D4\n:04000005B5010460DD\n:00000001FF\n";

fn with_limit(mebibytes: &str) -> Session {
    Session::on(Rig::start(&["g071"], &[]), &[("STLINK_MCP_BACKUP_MIB", mebibytes)])
}

fn backup_of_write(session: &mut Session, seed: u32) -> String {
    write(session, FLASH, &program(FLASH, 0x600, seed), json!({})).verified()["backup"].as_str().unwrap().into()
}

fn listed(session: &Session) -> Vec<Value> {
    let list: Value = serde_json::from_str(&printed(binary_on(&session.rig).args(["backups", "--json"]))).unwrap();
    list["backups"].as_array().unwrap().clone()
}

#[test]
fn sole_copies_outlast_any_number_of_writes_and_the_rest_are_bounded_by_size() {
    let mut session = with_limit("1");
    session.poke(FLASH + 0x9000, b"first calibration");
    let factory = session.memory(FLASH, 1 << 17);
    let mut backups = Vec::new();
    for seed in 0..22 {
        if seed == 5 {
            session.poke(FLASH + 0x9000, b"later calibration");
        }
        backups.push(backup_of_write(&mut session, seed));
    }
    // Each takes 352 KiB.
    let kept: Vec<usize> = (0..22).filter(|&at| Path::new(&backups[at]).exists()).collect();
    assert_eq!(kept, [0, 5, 20, 21]);
    session.call("flash_firmware", json!({"image_path": backups[0]})).verified();
    assert!(session.memory(FLASH, 1 << 17) == factory);
}

#[test]
fn a_backup_becomes_the_sole_copy_when_the_other_is_removed_or_damaged() {
    for damage in [|path: &str| std::fs::remove_file(path), |path: &str| std::fs::write(path, WITHOUT_CARD)] {
        let mut session = with_limit("0");
        session.poke(FLASH + 0x9000, b"calibration");
        let [first, second] = [0, 1].map(|seed| backup_of_write(&mut session, seed));
        damage(&first).unwrap();
        backup_of_write(&mut session, 2);
        assert!(Path::new(&second).exists());
    }
}

#[test]
fn equal_contents_are_stored_once_and_the_backup_being_restored_is_spared() {
    let mut session = with_limit("0");
    let backups = [0, 1, 1, 1].map(|seed| backup_of_write(&mut session, seed));
    assert_eq!(backups[2], backups[3]);
    assert_eq!(listed(&session).len(), 2);

    let own = backup_of_write(&mut session, 2);
    let renamed = Path::new(&own).with_file_name("000000-golden.hex");
    std::fs::copy(&own, &renamed).unwrap();
    session.call("flash_firmware", json!({"image_path": own})).verified();
    assert!(Path::new(&own).exists() && renamed.exists());
}

#[test]
fn backups_of_earlier_releases_are_kept_listed_and_restored() {
    let mut session = with_limit("0");
    let old =
        session.file(&format!("state/backups/{}/000007-2026-03-04T050607Z.hex", session.rig.serial(0)), WITHOUT_CARD);
    let new = [0, 1, 2].map(|seed| backup_of_write(&mut session, seed));
    let list = listed(&session);
    assert_eq!(list.iter().map(|backup| backup["kept_for_good"] == true).collect::<Vec<_>>(), [true, true, false]);
    let first = list[0].clone().has("date", "2026-03-04T05:06:07Z").has("device_id", "0x460");
    first.has("ranges", json!([{"address": "0x08010000", "bytes": 8}])).has("probe_serial", session.rig.serial(0));
    list[1].clone().has("path", &*new[0]).has("part", "STM32G0");
    let text = printed(binary_on(&session.rig).arg("backups"));
    assert!(text.contains("STM32G0 (0x460)  0x08000000-0x0801FFFF"), "{text}");

    session.call("flash_firmware", json!({"image_path": old})).verified();
    assert_eq!(session.memory(FLASH + 0x1_0000, 8), [1, 2, 3, 4, 5, 6, 7, 8]);
}
