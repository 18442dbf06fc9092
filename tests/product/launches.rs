//! How often each tool launches ST's programs, which is where a call's time goes.

use std::collections::BTreeSet;
use std::path::Path;

use crate::gated_tools::cycling;
use crate::named::{Named, READY};
use crate::prelude::*;
use crate::support::suites;

#[test]
fn each_tool_takes_a_known_number_of_launches() {
    about_st!();
    let mut session = Session::on(
        Rig::start_with(&["f407"], &[], &["--power-meter"]),
        &[("STLINK_MCP_ALLOW", "write_memory,erase_flash,i2c_transfer")],
    );
    let built = |program: &str| Firmware::new(program).elf();
    let (elf, dump) = (built("named"), session.rig.dir().join("board.dump"));
    let tasks = Firmware::new("rtos").on_freertos("ARM_CM4F").flag("-O2").elf();
    let rtt = Firmware::new("rtt").on_segger().elf();
    let suite = suites::reciting(&session.rig, suites::Wire::Uart, "u.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n");
    // In order: only the first call has to identify the board.
    let table = [
        ("list_probes", json!({}), 1),
        // To identify it, to look, to take PC samples, and to read the code that they fall in.
        ("board_state", json!({}), 4),
        ("flash_firmware", json!({"image_path": elf}), 4),
        ("flash_firmware", json!({"image_path": elf}), 2),
        ("reset_target", json!({"expect": READY}), 4),
        ("verify_firmware", json!({"image_path": elf}), 1),
        ("read_memory", json!({"address": FLASH}), 1),
        ("read_memory", json!({"symbol": "milliseconds", "elf_path": elf}), 1),
        ("read_memory", json!({"register": "GPIOA.ODR"}), 1),
        ("list_symbols", json!({"elf_path": elf}), 1),
        ("write_memory", json!({"address": "0x20010000", "value": 1}), 2),
        ("sample_values", json!({"what": ["0x20010000"], "until": "0x20010000 == 1"}), 1),
        ("profile", json!({"elf_path": elf}), 12),
        ("measure_power", json!({"seconds": 0.01}), 1),
        ("disassemble", json!({"elf_path": elf, "location": "main"}), 1),
        ("read_option_bytes", json!({}), 1),
        ("read_fault_status", json!({}), 1),
        ("core_registers", json!({}), 4),
        // Four of them freeze the watchdogs and let them go.
        ("save_dump", json!({"dump_path": dump}), 8),
        ("core_registers", json!({"dump_path": dump, "probe_serial": null}), 0),
        ("run_until", json!({"elf_path": elf, "location": "main", "from_reset": true}), 2),
        // Two of them take back the freeze bits.
        ("release_probe", json!({}), 3),
        ("flash_firmware", json!({"image_path": built("shell"), "start": true, "expect": "\\S"}), 7),
        ("send_console", json!({"text": "help"}), 0),
        ("run_firmware", json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO}), 2),
        ("capture_console", json!({"expect": "tick"}), 0),
        ("flash_firmware", json!({"image_path": built("itm")}), 4),
        ("reset_target", json!({}), 1),
        ("capture_swo", json!({"core_clock_hz": 16_000_000, "expect": "itm tick", "seconds": 20}), 1),
        ("flash_firmware", json!({"image_path": built("crash")}), 4),
        ("reset_target", json!({}), 1),
        ("run_until", json!({"elf_path": built("crash"), "location": "HardFault_Handler", "from_reset": true}), 2),
        ("locate_fault", json!({"elf_path": built("crash")}), 5),
        ("diagnose", json!({"elf_path": built("crash")}), 6),
        ("flash_firmware", json!({"image_path": tasks}), 4),
        ("reset_target", json!({}), 1),
        ("capture_console", json!({"expect": "tasks settled", "seconds": 20}), 0),
        ("list_tasks", json!({"elf_path": tasks}), 3),
        ("flash_firmware", json!({"image_path": rtt}), 4),
        ("reset_target", json!({}), 1),
        ("run_until", json!({"elf_path": rtt, "location": "SEGGER_RTT_Read"}), 3),
        // Three of them take back the pin that the SWO capture took.
        ("release_probe", json!({}), 4),
        // The image, the block's length, the block and its names, and then one poll that finds text.
        ("capture_rtt", json!({"elf_path": rtt, "expect": "hello"}), 4 + 3),
        ("capture_rtt", json!({"expect": "hello", "cursor": 0}), 1 + 1),
        ("run_tests", json!({"elf_path": suite}), 6),
        ("flash_firmware", json!({"image_path": built("i2c")}), 4),
        ("reset_target", json!({}), 1),
        ("capture_console", json!({"expect": "i2c ready", "seconds": 20}), 0),
        // Four of them freeze the watchdogs and let them go.
        ("i2c_transfer", json!({"address": "0x76"}), 8),
        ("erase_flash", json!({"address": "0x08004000", "length_bytes": 0x4000}), 4),
    ];
    let mut wrong = Vec::new();
    for (tool, arguments, expected) in &table {
        let before = session.launches().len();
        let result = session.call(tool, arguments.clone());
        let launches = session.launches().len() - before;
        session.rig.forget_elf();
        let stopped_at_crash = *tool == "run_until" && result["error"].to_string().contains("held in its HardFault");
        // Where its PC samples fall decides whether a start reads the code there, and the tick count again.
        let leeway = if arguments["expect"].is_string() && !tool.starts_with("capture") { 2 } else { 0 };
        if !(*expected..=expected + leeway).contains(&launches) || !(result["status"] == "verified" || stopped_at_crash)
        {
            wrong.push(format!("{tool} {arguments}: {launches} launches, {} {}", result["status"], result["error"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let covered: Vec<&str> = table.iter().map(|row| row.0).chain(["power_cycle"]).collect();
    assert!(stlink_witness::internals::tools::TOOLS.iter().all(|tool| covered.contains(&tool.name)));
}

/// It polls for as long as the power is off, so the count is pinned on either side of that.
#[test]
fn a_power_cycle_takes_one_launch_before_its_command_and_ends_with_the_first_that_is_answered() {
    about_st!();
    let mut session = cycling("f407", |_, _| json!(["/no/such/switch"]));
    session.call("power_cycle", json!({})).failed("tool_failed");
    assert_eq!(session.launches().len(), 1);

    let mut session = cycling("f407", |switch, serial| json!([switch, serial, "off"]));
    let id = session.begin("power_cycle", json!({}));
    let switch = session.rig.wait_for_event(|event| event["program"] == "bench-power");
    eventually(|| (!Path::new(&format!("/proc/{}", switch["pid"])).exists()).then_some(())).unwrap();
    let seen_off = session.launches().len() + 2;
    eventually(|| (session.launches().len() >= seen_off).then_some(())).unwrap();
    session.rig.control().set_powered(session.rig.serial(0), true).unwrap();
    session.client.finish(id).verified();
    let events = session.rig.events();
    let since_power = events.iter().rev().take_while(|event| event["event"] != "power");
    // None, if the one that was answered had just begun.
    assert!(since_power.filter(|event| event["event"] == "launch").count() <= 1);
    let polls: BTreeSet<String> = session.launches().into_iter().filter(|it| !it.starts_with("bench-power")).collect();
    assert_eq!(polls.len(), 1, "{polls:?}");
}

#[test]
fn reads_go_on_in_short_chains_that_each_check_cpuid() {
    about_st!();
    let mut board = Named::f407();
    board.session.quirk("short-chains", true);
    // The first launch finds the limit.
    let before = board.session.launches().len() + 1;
    board.read("milliseconds").verified().says("chain_note", "only 8 commands");
    board.register("GPIOA.ODR").verified();
    board.call("read_memory", json!({"address": FLASH, "length_bytes": 4096})).verified();
    board.call("read_fault_status", json!({})).verified();
    for launch in &board.session.launches()[before..] {
        let commands: Vec<&str> = launch.split(" -").skip_while(|word| !word.starts_with("r32")).collect();
        assert!(commands.len() <= 8, "the limit was forgotten: {launch}");
        assert_eq!([commands[0], commands[commands.len() - 1]], ["r32 0xE000ED00 4"; 2]);
    }
    board.call("read_memory", json!({"address": "0x60000000"})).failed("read_failed");
    board.session.quirk("same-word", true);
    board.read("milliseconds").failed("false_data");
}
