//! `erase_flash` and `power_cycle`, which only the server's owner can turn on.

use crate::prelude::*;

pub fn erasing(model: &str, quirks: &[&str]) -> Session {
    Session::on(Rig::start(&[model], quirks), &[("STLINK_MCP_ALLOW", "erase_flash")])
}

/// `argv` is the rest of a command that starts with the bench's power switch, unless it has its own.
pub fn cycling(model: &str, argv: impl Fn(&str, &str) -> Value) -> Session {
    let rig = Rig::start(&[model], &[]);
    let (switch, path) = (rig.dir().join("bin/bench-power"), rig.dir().join("boards.toml"));
    let argv = argv(switch.to_str().unwrap(), rig.serial(0));
    std::fs::write(&path, format!("[[power_cycle]]\nprobe_serial = \"{}\"\nargv = {argv}\n", rig.serial(0))).unwrap();
    Session::on(rig, &[("STLINK_MCP_ALLOW", "power_cycle"), ("STLINK_MCP_BOARDS", path.to_str().unwrap())])
}

#[test]
fn they_are_neither_listed_nor_run_without_consent() {
    let mut session = erasing("f407", &[]);
    let listed = |session: &mut Session, name: &str| session.client.tools().iter().any(|tool| tool["name"] == name);
    assert!(listed(&mut session, "erase_flash") && !listed(&mut session, "power_cycle"));
    session.call("power_cycle", json!({})).failed("not_allowed").says("next_step", "STLINK_MCP_ALLOW");

    let mut session = Session::start("f407", &[]);
    assert!(!listed(&mut session, "erase_flash"));
    session.call("erase_flash", json!({"all": true})).failed("not_allowed");
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn all_of_flash_is_erased_and_comes_back_from_the_backup() {
    let mut session = erasing("g071", &[]);
    session.poke(FLASH + 0x1_FF00, b"far end");
    let before = session.memory(FLASH, 1 << 17);
    session.call("erase_flash", json!({})).failed("invalid_argument");
    let result = session.call("erase_flash", json!({"all": true})).verified().has("length_bytes", 1 << 17);
    assert!(session.memory(FLASH, 1 << 17).iter().all(|&byte| byte == 0xFF));
    session
        .call("flash_firmware", json!({"image_path": result["backup"], "start": true, "expect": "factory"}))
        .verified();
    assert!(session.memory(FLASH, 1 << 17) == before);
}

#[test]
fn only_whole_sectors_of_a_measured_part_are_erased() {
    let mut session = erasing("f407", &[]);
    for offset in [0x4000, 0x8000, 0xC000, 0x1_0000] {
        session.poke(FLASH + offset, b"data");
    }
    session
        .call("erase_flash", json!({"address": "0x08008000", "length_bytes": 4096}))
        .failed("invalid_argument")
        .says("next_step", "16384");
    session.call("erase_flash", json!({"address": "0x1FFF7800"})).failed("protected_area");
    assert!(session.events("erase").is_empty());
    session.call("erase_flash", json!({"address": "0x08008000", "length_bytes": 0x8000})).verified();
    let left = [0x4000, 0x8000, 0xC000, 0x1_0000].map(|offset| session.memory(FLASH + offset, 4) == b"data");
    assert_eq!(left, [true, false, false, true]);

    erasing("g071", &[]).call("erase_flash", json!({"address": "0x08000800"})).verified().has("length_bytes", 2048);
    erasing("n657", &[]).call("erase_flash", json!({"all": true})).failed("unsupported");
}

#[test]
fn an_erase_that_did_nothing_is_failed() {
    erasing("f407", &["write-ignored"]).call("erase_flash", json!({"address": "0x08000000"})).failed("verify_mismatch");
}

#[test]
fn a_power_cycle_is_seen_and_reopens_a_closed_port() {
    let mut session = cycling("n657", |switch, serial| json!([switch, serial, "cycle"]));
    session.start_program(&Firmware::new("close_port").model("n657").elf(), true, json!({})).verified();
    session.call("board_state", json!({})).failed("ap_closed");
    session.call("power_cycle", json!({})).verified().has("target_was_reset", true);
    session.call("board_state", json!({})).verified();
}

#[test]
fn a_command_that_switches_nothing_is_not_verified() {
    cycling("f407", |_, _| json!(["true"])).call("power_cycle", json!({})).unverified("never seen without power");
    let mut failing = cycling("f407", |_, _| json!(["sh", "-c", "echo no such hub; exit 1"]));
    failing.call("power_cycle", json!({})).failed("tool_failed").has("command_output", "no such hub");
    failing
        .call("power_cycle", json!({"probe_serial": "00112233"}))
        .failed("not_allowed")
        .says("next_step", "[[power_cycle]]");
}

#[test]
fn a_flash_base_that_a_board_file_moves_up_moves_no_sector_and_spoils_no_backup() {
    let loader = "external_loader = \"MX25UM51245G_STM32N6570-NUCLEO.stldr\"";
    for (model, entry, origin, base) in [
        ("n657", format!("[0x486]\naccess_port = 1\n{loader}"), 0x7000_0000, 0x7010_0000),
        ("f407", "[0x413]\naccess_port = 0".into(), FLASH, FLASH + 0x8000),
    ] {
        if model == "n657" && engine() != "st" {
            continue;
        }
        let rig = Rig::start(&[model], &[]);
        let path = rig.dir().join("boards.toml");
        std::fs::write(&path, format!("{entry}\nflash_base = {base:#x}")).unwrap();
        let mut session =
            Session::on(rig, &[("STLINK_MCP_ALLOW", "erase_flash"), ("STLINK_MCP_BOARDS", path.to_str().unwrap())]);
        session.poke(origin + 0x2000, b"boot");
        session.poke(base, b"data");
        session.call("erase_flash", json!({"address": origin})).failed("image_misplaced");
        let result = session.call("erase_flash", json!({"address": base})).verified();
        assert_eq!((session.memory(origin + 0x2000, 4), session.memory(base, 4)), (b"boot".to_vec(), vec![0xFF; 4]));
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert_eq!((session.memory(origin + 0x2000, 4), session.memory(base, 4)), (b"boot".to_vec(), b"data".to_vec()));
        assert_eq!(session.call("reset_target", json!({}))["ok"], model == "f407");
    }
}

#[test]
fn a_power_cycle_does_not_clear_the_doubt_left_by_a_reset_that_went_astray() {
    let mut session = cycling("f407", |switch, serial| json!([switch, serial, "cycle"]));
    let elf = Firmware::new("hello").elf();
    session.quirk("start-ignored", true);
    session.start_program(&elf, false, json!({})).failed("not_started");
    session.call("power_cycle", json!({})).verified();
    session.call("read_memory", json!({"symbol": "period_ms", "elf_path": elf})).unverified("stopped outside it");
}
