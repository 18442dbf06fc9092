//! Board files, plans, backups and dumps of earlier releases open whole.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::dumps::Offline;
use crate::prelude::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/product/fixtures/0.1.0").join(name)
}

fn with_board_file(model: &str) -> Session {
    let path = fixture("boards.toml");
    let settings = [("STLINK_MCP_BOARDS", path.to_str().unwrap()), ("STLINK_MCP_ALLOW", "power_cycle")];
    Session::on(Rig::start(&[model], &[]), &settings)
}

#[test]
fn a_board_file_describes_its_part_and_places_its_programs() {
    let mut session = with_board_file("f407");
    let state = session.call("board_state", json!({})).verified().has("access_port_provenance", "user-stated");
    let state = state.has("/family/name", "Motor controller, rev C").says("/family/note", "the bootloader's");
    let state = state.has("/family/ram_load_base", "0x20001000").has("/family/vector_table_addr", "0x20001000");
    state.has("/family/requires_signing", true).has("/family/debug_closes_on_run", true);

    let in_ram = Firmware::new("hello").ram().origin(0x2000_1000).elf();
    session.start_program(&in_ram, true, json!({"expect": HELLO})).verified();
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})).failed("image_misplaced");
    let above = json!({"image_path": Firmware::new("hello").origin(FLASH + 0x8000).elf()});
    session.call("flash_firmware", above).verified().says("next_step", "STM32_SigningTool_CLI");
}

#[test]
fn a_board_file_names_the_access_port_and_the_loader() {
    let mut session = with_board_file("n657");
    let state = session.call("board_state", json!({})).verified();
    state.has("access_port", 1).has("access_port_provenance", "user-stated").has("/family/flash_base", "0x70100000");
    let write = json!({"image_path": session.file("data.bin", [7; 16]), "address": "0x70100000"});
    session.call("flash_firmware", write).has("status", "failed").says("error", "MyBoard.stldr");
}

#[test]
fn a_board_file_guards_its_registers_and_switches_its_power() {
    let mut session = with_board_file("f407");
    for register in ["GPIOA.ODR", "GPIOA.IDR"] {
        session.call("read_memory", json!({"register": register})).failed("read_refused").says("error", "rings a bell");
    }
    session.call("read_memory", json!({"register": "GPIOA.MODER"})).verified();
    session.call("power_cycle", json!({})).verified().has("target_was_reset", true);
}

/// The ending of each case, in the order of boards and cases.
fn endings_of_plan(rig: &Rig, plan: &str, option: &str) -> Vec<Value> {
    for (board, model) in [("left", "f407"), ("right", "h743")] {
        let image = std::fs::read(Firmware::new("hello").model(model).hex()).unwrap();
        rig.file(&format!("plans/build/{board}.hex"), image);
    }
    let path = rig.file("plans/plan.toml", plan);
    let output = binary_on(rig).current_dir(rig.dir()).args(["test", "--json", option]).arg(path).output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    println!("{summary:#}");
    summary["cases"].as_array().unwrap().iter().map(|case| case["ending"].clone()).collect()
}

#[test]
fn a_plan_with_every_construct_holds_on_its_probes_and_on_its_models() {
    // It chooses a board by the name that ST's listing gives.
    about_st!();
    let (rig, plan) = (Rig::start(&["h743", "f407"], &[]), std::fs::read_to_string(fixture("plan.toml")).unwrap());
    // The serial in the plan is that of a bench's first board.
    let on_probes = plan.replace("00BE041353494D0000000001", rig.serial(1));
    assert_eq!(endings_of_plan(&rig, &on_probes, &format!("--board=right={}", rig.serial(0))), ["held"; 8]);
    assert_eq!(endings_of_plan(&rig, &plan, "--simulate"), ["held"; 8]);
}

#[test]
fn no_kind_of_check_in_that_plan_is_passed_over() {
    let wrong = [
        ("^hello from", "^goodbye from"),
        ("= 0x413", "= 0x414"),
        ("0x450", "0x451"),
        ("'^00BE'", "'^11BE'"),
        ("= 0x20020000", "= 0x20020004"),
        (".value = 0", ".value = 1"),
        ("unknown_register", "read_refused"),
    ];
    let plan = std::fs::read_to_string(fixture("plan.toml")).unwrap();
    let plan = wrong.iter().fold(plan, |plan, (right, wrong)| plan.replace(right, wrong));
    assert_eq!(endings_of_plan(&Rig::start(&["f407"], &[]), &plan, "--simulate"), ["failed"; 8]);
}

#[test]
fn a_backup_is_listed_and_restores_exactly_its_bytes() {
    const NAME: &str = "000002-2026-12-31T232859Z.hex";
    const BLOCK: usize = 128 << 10;
    let mut session = Session::start("f407", &[]);
    let (packed, mut text) = (std::fs::File::open(fixture(&format!("{NAME}.gz"))).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(packed).read_to_end(&mut text).unwrap();
    let path = session.file(&format!("state/backups/{}/{NAME}", session.rig.serial(0)), text);

    let list: Value = serde_json::from_str(&printed(binary_on(&session.rig).args(["backups", "--json"]))).unwrap();
    let listed = list["backups"][0].clone().has("path", json!(path)).has("date", "2026-12-31T23:28:59Z");
    let listed = listed.has("device_id", "0x413").has("probe_serial", session.rig.serial(0));
    listed.has("ranges", json!([{"address": "0x08000000", "bytes": BLOCK}])).has("kept_for_good", true);

    // What the board held when the backup was taken. The word after its block is not in it.
    let mut due: Vec<u8> = (0..0x800).map(|at| (at % 251) as u8).collect();
    due.resize(BLOCK - 16, 0xFF);
    due.extend(b"calibration 1234next");
    session.poke(FLASH + 0x9000, b"written since");
    session.poke(FLASH + BLOCK as u32, b"next");
    session.call("flash_firmware", json!({"image_path": path})).verified();
    assert!(session.memory(FLASH, BLOCK + 4) == due);
}

#[test]
fn a_dump_gives_its_registers_memory_fault_and_record() {
    let mut offline = Offline::start();
    let mut call = |tool: &str, mut arguments: Value| {
        arguments["dump_path"] = json!(fixture("crash.core"));
        offline.call(tool, arguments)
    };
    let core = call("core_registers", json!({})).verified().has("cpu", "Cortex-M4").has("simulated", true);
    let registers = [("R0", 20), ("R3", 0x2F00_0000), ("R12", 0x30), ("SP", 0x2000_03E0), ("MSP", 0x2000_03E0)];
    for (name, value) in
        registers.into_iter().chain([("LR", 0xFFFF_FFF9), ("PC", FLASH + 0x320), ("XPSR", 0x6100_0003)])
    {
        assert_eq!(hex_number(&core["registers"][name]), value, "{name}");
    }
    let core = core.has("/from_dump/saved_at", "2026-12-31T23:28:59Z").says("/from_dump/device", "F407");
    core.has("/from_dump/elf", "crash.elf").says("/from_dump/console_end", "about to crash");

    let elf = fixture("crash.elf");
    call("read_memory", json!({"symbol": "milliseconds", "elf_path": elf})).verified().has("value", 20);
    let word = |address: &str| json!({"address": address, "length_bytes": 4});
    call("read_memory", word("0x200003F8")).verified().has("/words/0x200003F8", "0x08000326");
    call("read_memory", word("0x2000040C")).verified();
    call("read_memory", word("0x20000410")).failed("not_in_dump");

    let fault = call("read_fault_status", json!({})).verified().has("in_exception", "HardFault");
    fault.has("bus_fault_address", "0x2F000000").says("diagnosis", "PRECISERR").says("reset_causes", "power-on");
    let place = call("locate_fault", json!({"elf_path": elf})).verified().has("faulting_pc", "0x08000326");
    let place = place.has("/faulting_function/function", "read_unmapped").has("/faulting_function/line", 15);
    place.has("/call_stack/1/function", "main");
    let other_build = call("locate_fault", json!({"elf_path": Firmware::new("hello").elf()}));
    assert_ne!(other_build["status"], "verified");
}
