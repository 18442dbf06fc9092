//! Which engine serves which probe, and what OpenOCD's open connection gains.

use std::path::Path;
use std::process::Command;

use crate::prelude::*;
use crate::support::cube::{Cube, Program};

const JLINK: &str = "000260012345";
/// "DAP-7" in hex.
const DAP: &str = "4441502D37";

/// A J-Link and a CMSIS-DAP probe in the bench's USB list. Nothing is behind them, so they are only listed.
fn plug_in_others(rig: &Rig) {
    let list = Path::new(rig.setting("STLINK_MCP_USB_DEVICES")).strip_prefix(rig.dir()).unwrap().display().to_string();
    for (path, text) in [
        ("2-1/idVendor", "1366"),
        ("2-1/idProduct", "0105"),
        ("2-1/serial", JLINK),
        ("2-1/2-1:1.0/tty/ttyACM7/dev", "166:7"),
        ("2-2/idVendor", "2e8a"),
        ("2-2/idProduct", "000c"),
        ("2-2/serial", "DAP-7"),
        ("2-2/2-2:1.0/interface", "CMSIS-DAP v2 Interface"),
        ("2-3/idVendor", "046d"),
        ("2-3/idProduct", "c52b"),
        // A device that is being pulled out must not hide the others.
        ("2-4/devnum", "9"),
    ] {
        rig.file(&format!("{list}/{path}"), format!("{text}\n"));
    }
}

fn engines(listed: &Value) -> Vec<(&str, &str)> {
    let probes = listed["probes"].as_array().unwrap().iter();
    probes.map(|probe| (probe["serial"].as_str().unwrap(), probe["engine"].as_str().unwrap())).collect()
}

/// The binary on a machine that has nothing of ST's.
fn without_st(rig: &Rig) -> Command {
    let mut command = binary_on(rig);
    command.env_remove("STLINK_MCP_CLT_ROOT").env_remove("STLINK_MCP_ENGINE");
    command
}

#[test]
fn auto_takes_st_s_tools_for_an_st_link_and_openocd_for_the_rest() {
    let rig = Rig::start_with(&["f407"], &[], &["--engine", "st"]);
    plug_in_others(&rig);
    let stlink = rig.serial(0).to_owned();
    let mut session = Session::on(rig, &[]);
    let listed = session.call("list_probes", json!({})).verified();
    assert_eq!(engines(&listed), [(&*stlink, "st"), (JLINK, "openocd"), (DAP, "openocd")]);
    listed
        .has("/probes/1/adapter", "J-Link")
        .has("/probes/1/console_port", "/dev/ttyACM7")
        .has("/probes/2/adapter", "CMSIS-DAP");
    assert_eq!(session.call("board_state", json!({})).verified().get("engine"), None);
    session.call("board_state", json!({"probe_serial": null})).failed("several_probes");
    let checked = binary_on(&session.rig).arg("--check").output().unwrap().stdout;
    assert!(String::from_utf8(checked).unwrap().contains(&format!("{JLINK} J-Link; engine openocd")));

    let mut only_st = Session::on(session.rig, &[("STLINK_MCP_ENGINE", "st")]);
    assert_eq!(engines(&only_st.call("list_probes", json!({}))), [(&*stlink, "st")]);
}

#[test]
fn the_board_file_chooses_for_one_probe() {
    let rig = Rig::for_openocd(&["f407", "g071"], &[]);
    let serials = [0, 1].map(|board| rig.serial(board).to_owned());
    let file = rig.file("mine.toml", format!("[[probe]]\nprobe_serial = \"{}\"\nengine = \"openocd\"\n", serials[1]));
    let mut session = Session::on(rig, &[("STLINK_MCP_ENGINE", "auto"), ("STLINK_MCP_BOARDS", file.to_str().unwrap())]);
    session.call("board_state", json!({"probe_serial": serials[1]})).verified().has("engine", "openocd");
    assert!(session.launches().is_empty());
    assert_eq!(engines(&session.call("list_probes", json!({}))), [(&*serials[0], "st"), (&*serials[1], "openocd")]);
}

#[test]
fn a_wrong_setting_or_entry_is_named() {
    let rig = Rig::for_openocd(&["f407"], &[]);
    let entry = |rest: &str| {
        rig.file("mine.toml", format!("[[probe]]\nprobe_serial = \"{JLINK}\"\n{rest}")).display().to_string()
    };
    rig.file("board.cfg", "");
    let complaint = |name: &str, value: &str| {
        let output = binary_on(&rig).env(name, value).arg("--check").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(complaint("STLINK_MCP_ENGINE", "pyocd").contains("not st, openocd or auto"));
    assert!(complaint("STLINK_MCP_OPENOCD", "/nonexistent").contains("/nonexistent, which is not a file"));
    for (rest, words) in [
        ("", "engine"),
        ("engine = \"jlink\"", "must be \"st\" or \"openocd\""),
        ("openocd_config = \"absent.cfg\"", "absent.cfg is not a file"),
        ("engine = \"st\"\nopenocd_config = \"board.cfg\"", "beside openocd_config"),
    ] {
        assert!(complaint("STLINK_MCP_BOARDS", &entry(rest)).contains(words), "{rest}");
    }
}

#[test]
fn with_nothing_of_st_s_a_part_is_known_by_its_series() {
    let rig = Rig::for_openocd(&["g071"], &[]);
    let svd_files = rig.installed("STMicroelectronics_CMSIS_SVD");
    let mut command = without_st(&rig);
    command.env("STLINK_MCP_ALLOW", "erase_flash").env("STLINK_MCP_SVD_DIR", svd_files);
    let (mut client, hello) = (Client::start(command), Firmware::new("hello").model("g071"));
    client
        .call("board_state", json!({}))
        .verified()
        .has("/family/provenance/flash_base", "series")
        .has("/device/flash_kib", 128);
    rig.poke(FLASH + 0x7F0, b"settings");
    rig.poke(FLASH + 0x1800, b"far");
    client.call("flash_firmware", json!({"image_path": hello.elf(), "start": true, "expect": HELLO})).verified();
    client.call("read_memory", json!({"register": "USART2.CR1.TE"})).verified();
    client.call("erase_flash", json!({"address": FLASH + 0x1800})).verified().has("length_bytes", 2048);
    assert_eq!((rig.true_bytes(FLASH + 0x7F0, 8), rig.true_word(FLASH + 0x1800)), (b"settings".to_vec(), u32::MAX));
    client.call("run_firmware", json!({"elf_path": hello.ram().elf(), "expect": HELLO})).verified();
    assert!(rig.events_named("launch").is_empty());
}

/// The steps of the README, each a command of its own.
#[test]
fn openocd_and_gdb_alone_take_a_cube_project_from_flash_to_a_breakpoint() {
    let elf = Cube::new(Program::Full).map_or_else(|| Firmware::new("hello").banner("ready").elf(), |cube| cube.elf());
    let rig = Rig::for_openocd(&["f407"], &[]);
    let call = |words: &[&str]| -> Value {
        serde_json::from_slice(&without_st(&rig).arg("call").args(words).output().unwrap().stdout).unwrap()
    };
    assert!(without_st(&rig).arg("--check").output().unwrap().status.success());
    let [image, program] = ["image_path", "elf_path"].map(|name| format!("{name}={}", elf.display()));
    call(&["flash_firmware", &image, "start=true", "expect=ready", "console_seconds=20"])
        .verified()
        .has("engine", "openocd");
    let stop = call(&["run_until", &program, "location=main", "from_reset=true"]).verified();
    assert!(stop.has("/stopped_at/function", "main")["stopped_at"]["instruction"].is_string());
    assert_eq!(rig.core().state, "running");
}

#[test]
fn rtt_is_read_between_calls_unless_that_is_declined() {
    let elf = crate::rtt::on_segger("rtt").define("TICKS", "1").define("BUFFER_SIZE_UP", "64").elf();
    let mut session = Session::on(Rig::for_openocd(&["f407"], &[]), &[]);
    session.start_program(&elf, false, json!({"console": "rtt", "expect": "tick"})).verified();
    let first =
        session.call("capture_rtt", json!({"elf_path": elf, "expect": "tick"})).verified().has("keep_reading", true);
    // Several times what the buffer holds.
    let end = session.word(symbol(&elf, "milliseconds")) + 1000;
    eventually(|| (session.word(symbol(&elf, "milliseconds")) > end).then_some(())).unwrap();
    let later = json!({"elf_path": elf, "cursor": first["cursor"], "seconds": 0.01, "keep_reading": false});
    let later =
        session.call("capture_rtt", later).verified().has("halted_during_call", false).has("keep_reading", false);
    assert!(later["cursor"].as_u64().unwrap() - first["cursor"].as_u64().unwrap() > 2 * 64, "{later:#}");
    session.call("capture_rtt", json!({"elf_path": elf, "expect": "tick"})).verified().has("keep_reading", false);
}

#[test]
fn a_fault_that_a_reset_wipes_out_is_seen_on_the_way() {
    let (mut session, elf) =
        (Session::on(Rig::for_openocd(&["f407"], &[]), &[]), Firmware::new("crash").define("AFTER_MS", "100").elf());
    let id = session
        .begin("flash_firmware", json!({"image_path": elf, "start": true, "expect": "again", "console_seconds": 30}));
    session.rig.wait_for_event(|event| event["event"] == "fault");
    session.wait_for_batches(2);
    let bytes = std::fs::read(Firmware::new("hello").banner("again").bin()).unwrap();
    session
        .rig
        .control()
        .strike(session.rig.serial(0), stlink_witness_sim::Mishap::Reflash { address: FLASH, bytes })
        .unwrap();
    session
        .client
        .finish(id)
        .failed("reset_loop")
        .says("error", "before that, the program is in its HardFault handler");
}
