//! Identifying parts, and the ones that are hard to reach.

use crate::prelude::*;

const EXTERNAL_FLASH: u32 = 0x7000_0000;

#[test]
fn every_address_comes_with_its_provenance() {
    for (model, name, ram, provenance) in
        [("h743", "STM32H7", "0x24000000", "measured"), ("g071", "STM32G0", "0x20000000", "vendor-db")]
    {
        let result = Session::start(model, &[]).call("board_state", json!({})).verified().has("/family/name", name);
        let result = result.has("/family/ram_load_base", ram).has("/family/provenance/ram_load_base", provenance);
        assert_eq!(result["access_port_warning"].is_string(), provenance != "measured");
    }
}

#[test]
fn a_part_in_no_table_identifies_itself_and_takes_a_binary_with_an_address() {
    let mut session = Session::on(Rig::start(&["g071"], &[]), &[("STLINK_MCP_NO_VENDOR_SEED", "1")]);
    let result =
        session.call("board_state", json!({})).verified().has("/device/id", "0x460").has("/family/name", "generic");
    result.has("access_port_provenance", "assumed").has("/family/flash_base", Value::Null);
    let hello = || Firmware::new("hello").model("g071");
    session
        .start_program(&hello().ram().elf(), true, json!({}))
        .failed("unknown_device")
        .says("next_step", "[\"0x460\"]");
    session.start_program(&hello().elf(), false, json!({})).failed("unsupported").says("next_step", ".bin");
    session.start_program(&hello().bin(), false, json!({"address": "0x08000000"})).verified();
}

#[test]
fn a_part_that_st_does_not_know_identifies_itself_and_its_false_write_is_caught() {
    let mut session = Session::start("f407", &["unknown-part"]);
    session.call("board_state", json!({})).verified().has("/device/id", "0x7A5");
    session.call("read_memory", json!({"address": "0x08000000"})).verified();
    session
        .call("flash_firmware", json!({"image_path": Firmware::new("hello").bin(), "address": "0x08000000"}))
        .has("status", "failed");
}

#[test]
fn the_n6_is_reached_on_port_1_and_runs_from_ram() {
    let mut session = Session::start("n657", &[]);
    let result = session
        .call("board_state", json!({}))
        .verified()
        .has("access_port", 1)
        .has("access_port_provenance", "measured");
    result.has("boot_mode", "development").has("target_was_reset", false);
    let result = session.start_program(&Firmware::new("hello").model("n657").elf(), true, json!({"expect": "tick 1"}));
    result.verified().has("load_address", "0x34180400");
    session.call("reset_target", json!({})).unverified("boot ROM").has("connect_mode", "HWRSTPULSE");
    assert!(session.launches().iter().all(|launch| !launch.contains("mode=UR") && !launch.contains(" -k ")));
}

#[test]
fn the_n6s_external_flash_is_written_through_its_loader_with_the_signing_hint() {
    about_st!();
    let mut session = Session::start("n657", &[]);
    session.poke(EXTERNAL_FLASH + 0x8000, b"weights");
    let path = Firmware::new("hello").model("n657").bin();
    let image = std::fs::read(&path).unwrap();
    let result = session.call("flash_firmware", json!({"image_path": path})).verified().has("signing_required", true);
    let result = result
        .has("boot_source", Value::Null)
        .says("next_step", "STM32_SigningTool_CLI")
        .says("target_changes", "RAM")
        .has("/erased_beyond_image/bytes", 0);
    assert_eq!(session.memory(EXTERNAL_FLASH, image.len()), image);
    let looked = session.call("verify_firmware", json!({"image_path": path})).failed("invalid_argument");
    looked.says("next_step", "allow_reset").has("target_changes", json!([]));
    let compared = session.call("verify_firmware", json!({"image_path": path, "allow_reset": true}));
    compared.verified().says("target_changes", "RAM");
    session.call("flash_firmware", json!({"image_path": path, "start": true})).failed("invalid_argument");
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").hex()})).failed("unsupported");

    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert_eq!(
        (session.memory(EXTERNAL_FLASH, 4), session.memory(EXTERNAL_FLASH + 0x8000, 7)),
        (vec![0xFF; 4], b"weights".to_vec())
    );
}

#[test]
fn the_n6_in_flash_boot_is_refused_before_its_loader_runs() {
    let mut session = Session::start("n657", &["flash-boot"]);
    session.call("board_state", json!({})).has("boot_mode", "flash");
    let path = Firmware::new("hello").model("n657").bin();
    let calls = [
        ("flash_firmware", json!({"image_path": path})),
        ("verify_firmware", json!({"image_path": path, "allow_reset": true})),
    ];
    for (tool, arguments) in calls {
        session.call(tool, arguments).failed("flash_boot").says("next_step", "BOOT1");
    }
    assert!(session.events("erase").is_empty());
    assert!(session.launches().iter().all(|launch| !launch.contains(" -el ")));
}

#[test]
fn an_n6_that_closes_its_port_is_verified_by_its_text_and_then_needs_a_power_cycle() {
    let mut session = Session::start("n657", &[]);
    session
        .start_program(&Firmware::new("close_port").model("n657").elf(), true, json!({}))
        .verified()
        .says("verified_by", "not seen");
    for (tool, arguments) in [("board_state", json!({})), ("read_memory", json!({"address": "0x34180400"}))] {
        session
            .call(tool, arguments)
            .failed("ap_closed")
            .says("next_step", "Power-cycle")
            .has("target_was_reset", false);
    }
}

#[test]
fn board_state_gets_past_taken_pins_and_sleep_by_reset_if_allowed() {
    for (model, program, kind) in
        [("h743", "swd_pins", "no_target"), ("h743", "sleepy", "false_data"), ("f407", "sleepy", "no_target")]
    {
        let mut session = Session::start(model, &[]);
        session
            .start_program(&Firmware::new(program).model(model).elf(), false, json!({"expect": "tick 1"}))
            .verified();
        let refused = session.call("board_state", json!({})).failed(kind).has("target_was_reset", false);
        assert!(
            !format!("{} {}", refused["hint"], refused["next_step"]).to_lowercase().contains("power"),
            "{refused:#}"
        );
        session.call("read_memory", json!({"address": "0x08000000"})).failed(kind);
        session
            .call("board_state", json!({"allow_reset": true}))
            .verified()
            .has("target_was_reset", true)
            .has("connect_mode", "UR")
            .says("recovery_note", "reset");
        session
            .start_program(&Firmware::new("hello").model(model).ram().elf(), true, json!({"expect": "tick 1"}))
            .verified();
        session
            .start_program(&Firmware::new("hello").model(model).elf(), false, json!({"expect": "tick 1"}))
            .verified();
    }
}

#[test]
fn an_unpowered_board_is_told_from_a_closed_port() {
    let mut session = Session::start("f407", &[]);
    session.rig.set_powered(false);
    session
        .call("board_state", json!({}))
        .failed("no_target")
        .says("next_step", "Power the board")
        .has("target_was_reset", false);
}

#[test]
fn jtag_is_used_when_asked_for_and_never_swapped_for_swd() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.call("board_state", json!({"interface": "jtag"})).verified().has("interface_clock_khz", 9000);
    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({"interface": "jtag"})).verified();
    assert!(session.launches().iter().all(|launch| !launch.contains("port=SWD") && !launch.contains(" -d ")));

    let mut session = Session::start("h743", &[]);
    session.call("board_state", json!({"interface": "jtag"})).failed("no_target").says("hint", "JTAG");
    assert!(session.launches().iter().all(|launch| !launch.contains("port=SWD")));
}

#[test]
fn the_clock_setting_reaches_both_tools() {
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_SWD_KHZ", "1000")]);
    session
        .start_program(&Firmware::new("hello").ram().elf(), true, json!({}))
        .verified()
        .has("interface_clock_khz", 950);
    assert!(
        session.launches().iter().all(|launch| launch.contains("freq=1000") || launch.contains("--frequency 1000"))
    );
}

#[test]
fn a_given_access_port_is_the_only_one_tried() {
    let mut session = Session::start("n657", &[]);
    session.call("board_state", json!({"access_port": 1})).verified().has("access_port_provenance", "user-stated");
    session.call("read_memory", json!({"address": "0x34180400", "access_port": 3})).has("status", "failed");
    assert!(session.launches().iter().all(|launch| !launch.contains("ap=0")));
}

#[test]
fn trouble_with_the_probe_has_its_own_kind_and_step() {
    let mut stuck = Session::start("h743", &["stuck-probe"]);
    stuck
        .call("board_state", json!({}))
        .failed("tcp_cmd")
        .says("next_step", "USB power")
        .has("target_was_reset", false);

    let mut session = Session::start("f407", &[]);
    session
        .call("reset_target", json!({"probe_serial": "00112233"}))
        .failed("serial_not_found")
        .has("target_was_reset", false);
    session.call("board_state", json!({})).verified();
    about_st!();
    session.quirk("old-firmware", true);
    session.call("board_state", json!({})).failed("serial_not_found").says("next_step", "STLinkUpgrade");
    let result = session.start_program(&Firmware::new("hello").ram().elf(), true, json!({}));
    result.failed("old_firmware").says("next_step", "STLinkUpgrade").says("gdb_server_output", "upgrade");
}

#[test]
fn a_serial_that_is_not_hex_works_only_alone() {
    about_st!();
    let mut session = Session::start("f407", &["odd-serial"]);
    let result = session.start_program(&Firmware::new("silent").elf(), false, json!({"probe_serial": null}));
    result.verified().says("serial_note", "only one");
    assert!(session.launches().iter().all(|launch| !launch.contains("sn=")));
    session.call("board_state", json!({"probe_serial": "Unexpected_SN_Format"})).failed("invalid_argument");

    let mut two = Session::on(Rig::start(&["f407", "f407"], &["odd-serial"]), &[]);
    two.call("board_state", json!({"probe_serial": null})).failed("several_probes").says("next_step", "sole probe");
}

#[test]
fn a_loader_is_not_taken_for_the_ram_image_that_a_stale_cache_still_shows() {
    about_st!();
    let (mut session, hello) = (Session::start("n657", &["stale-dcache"]), Firmware::new("hello").model("n657"));
    session.start_program(&hello.elf(), true, json!({"expect": HELLO})).verified();
    session.call("flash_firmware", json!({"image_path": hello.bin()})).verified();
    session.call("core_registers", json!({"elf_path": hello.elf()})).unverified("outside it");
    let listing = json!({"elf_path": hello.elf(), "location": "main", "probe_serial": session.rig.serial(0)});
    session.client.call("disassemble", listing).unverified("data cache").has("target_matches", Value::Null);
}

#[test]
fn a_ram_program_is_not_taken_for_a_loader_that_was_killed_before_it_ran() {
    about_st!();
    let (mut session, hello) = (Session::start("n657", &[]), Firmware::new("hello").model("n657"));
    let arguments = json!({"image_path": hello.bin(), "allow_reset": true, "probe_serial": session.rig.serial(0)});
    let is_spared = (0..16).any(|steps| {
        session.start_program(&hello.elf(), true, json!({"expect": HELLO})).verified();
        crate::mishaps::trap(&session, steps, stlink_witness_sim::Mishap::Kill);
        let halts = session.events("halt").len();
        let result = session.client.call("verify_firmware", arguments.clone());
        session.events("halt").len() == halts && result["target_changes"].to_string().contains("flash loader")
    });
    assert!(is_spared);
    session.rig.forget_elf();
    session.call("board_state", json!({})).verified().has("/core/state", "running");
}
