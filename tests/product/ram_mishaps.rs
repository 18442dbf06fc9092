//! Faults around the start of a RAM image, which outlasts the reset that ends it.

use stlink_witness_sim::Mishap;

use crate::habits::habit;
use crate::mishaps::trap;
use crate::named::DEMCR;
use crate::prelude::*;

#[test]
fn a_core_that_is_left_at_the_entry_of_a_ram_image_is_not_in_the_program_in_flash() {
    let (in_flash, in_ram) = (Firmware::new("hello").elf(), Firmware::new("silent").ram().elf());
    let mut session = Session::start("f407", &[]);
    session.start_program(&in_flash, false, json!({"expect": HELLO})).verified();
    let is_left_there = (0..200).any(|steps| {
        trap(&session, steps, Mishap::Unplug);
        session.client.call("run_firmware", json!({"elf_path": in_ram, "console_seconds": 0.05}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        session.core().state == "halted" && session.core().pc >> 28 == 2
    });
    assert!(is_left_there);
    session.call("read_memory", json!({"symbol": "period_ms", "elf_path": in_flash})).unverified("outside it");
}

#[test]
fn a_ram_image_does_not_inherit_masked_interrupts_from_a_reset_that_did_not_take() {
    let mut session = Session::start("n657", &["reset-ignored"]);
    let masks = habit("gives_up", "-O1").model("n657").elf();
    session.client.call("run_firmware", json!({"elf_path": masks, "console_seconds": 0.2})).failed("dead_end");
    let hello = Firmware::new("hello").model("n657").elf();
    session.client.call("run_firmware", json!({"elf_path": hello, "expect": "tick 2"})).verified();
}

#[test]
fn a_ram_program_that_a_held_server_reset_is_not_remembered_as_started() {
    let mut session = Session::start("n657", &[]);
    let elf = Firmware::new("lockup").model("n657").elf();
    session.start_program(&elf, true, json!({"keep_probe": true, "console_seconds": 1})).failed("lockup");
    // The server consumes the sign of this reset, which lets the boot ROM run.
    session.quirk("reset-bit-consumed", true);
    session.rig.control().reset(session.rig.serial(0)).unwrap();
    session.call("board_state", json!({"elf_path": elf})).has("status", "unverified");
}

#[test]
fn the_trace_unit_that_a_held_server_turns_on_after_a_lockup_is_told_of() {
    about_st!();
    for tool in ["read_fault_status", "release_probe"] {
        let mut session = Session::start("f407", &[]);
        session.call("flash_firmware", json!({"image_path": Firmware::new("lockup").elf()})).verified();
        let start = json!({"expect": HELLO, "keep_probe": true});
        session.start_program(&Firmware::new("hello").ram().elf(), true, start).verified();
        session.rig.press_reset();
        eventually(|| (session.word(DEMCR) >> 24 == 1).then_some(())).unwrap();
        session.call(tool, json!({})).says("target_changes", "TRCENA");
    }
}

#[test]
fn a_ram_program_that_was_not_seen_running_is_not_remembered_as_started() {
    about_st!();
    let elf = Firmware::new("reset_loop_silent").model("n657").elf();
    // No sign of the program's reset is left, and the look that would have found the boot ROM is cut.
    let cut = (0..90).rev().step_by(12).find_map(|steps| {
        let mut session = Session::start("n657", &["reset-bit-consumed"]);
        session.rig.press_reset();
        trap(&session, steps, Mishap::CutOutput { after_bytes: 20 });
        let result = session.client.call("run_firmware", json!({"elf_path": elf, "console_seconds": 0.5}));
        result["unverified_because"].to_string().contains("last look").then_some(session)
    });
    let mut session = cut.unwrap();
    // This turns off the PC samples that the cut look left on.
    session.rig.press_reset();
    session
        .call("read_memory", json!({"elf_path": elf, "symbol": "milliseconds"}))
        .unverified("nothing shows it running");
}

#[test]
fn a_ram_program_that_did_not_start_is_not_remembered_as_started() {
    // The image lies above the RAM that the program in flash uses, and that one gives no PC samples.
    let (in_flash, in_ram) =
        (Firmware::new("sleepy_silent").elf(), Firmware::new("hello").ram().origin(0x2000_8000).elf());
    let rig = Rig::start(&["f407"], &[]);
    let entry = "[\"0x413\"]\naccess_port = 0\nram_load_base = 0x20008000\nvector_table_addr = 0x20008000\n";
    let boards = rig.file("boards.toml", entry);
    let mut session = Session::on(rig, &[("STLINK_MCP_BOARDS", boards.to_str().unwrap())]);
    session.start_program(&in_flash, false, json!({"debug_in_sleep": true, "console_seconds": 0.2})).verified();
    session.quirk("start-ignored", true);
    let result = session.client.call("run_firmware", json!({"elf_path": in_ram, "console_seconds": 0.2}));
    assert_ne!(result["status"], "verified");
    session.call("read_memory", json!({"elf_path": in_ram, "symbol": "period_ms"})).unverified("holds this ELF, but");
}

#[test]
fn a_sleeping_program_that_a_hidden_reset_booted_is_not_taken_for_the_ram_image() {
    about_st!();
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("sleepy_silent").elf()})).verified();
    let elf = Firmware::new("hello").ram().elf();
    let arguments = json!({"elf_path": elf, "expect": HELLO, "debug_in_sleep": true, "keep_probe": true});
    // The reset has to fall late in the start's first look. At other steps, a halt shows where the core is.
    let is_doubted = (62..90).step_by(2).any(|steps| {
        session.call("release_probe", json!({}));
        trap(&session, steps, Mishap::Reset);
        let result = session.client.call("run_firmware", arguments.clone());
        result["unverified_because"].to_string().contains("TRCENA was cleared")
    });
    assert!(is_doubted);
}

#[test]
fn a_ram_image_is_not_started_on_top_of_a_program_that_booted_while_its_registers_were_set() {
    about_st!();
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    let arguments = json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO});
    session.call("run_firmware", arguments.clone()).verified();
    for steps in 17..21 {
        trap(&session, steps, Mishap::Reset);
        session.client.call("run_firmware", arguments.clone()).failed("not_halted");
    }
}

#[test]
fn a_ram_image_is_not_left_running_on_top_of_a_program_that_crashed_while_its_registers_were_set() {
    about_st!();
    let (in_flash, in_ram) = (Firmware::new("crash_silent").elf(), Firmware::new("hello").ram().elf());
    let mut session = Session::on(Rig::start_with(&["f407"], &[], &["--seed", "1"]), &[]);
    session.start_program(&in_flash, false, json!({})).failed("fault");
    let mut refused = 0;
    for steps in 14..28 {
        trap(&session, steps, Mishap::Reset);
        let start = session.client.call("run_firmware", json!({"elf_path": in_ram, "console_seconds": 0.05}));
        if start["error_kind"] == "not_halted" {
            refused += 1;
            let core = session.core();
            assert_eq!((core.state.as_str(), core.pc >> 28), ("running", 0), "at step {steps}: {start:#}");
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_ram_image_is_not_started_if_a_reset_ended_the_halt_during_its_load() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("silent").elf()})).verified();
    let arguments = json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO});
    let refusal = (8..40).step_by(3).find_map(|steps| {
        trap(&session, steps, Mishap::Reset);
        let result = session.client.call("run_firmware", arguments.clone());
        (result["error_kind"] == "not_halted").then_some(result)
    });
    refusal.unwrap().says("error", "during the load");
}

#[test]
fn the_trace_unit_is_reported_although_a_reset_had_it_off_during_the_load() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("silent").elf()})).verified();
    for steps in (9..18).step_by(2) {
        trap(&session, steps, Mishap::Reset);
        let result = session.client.call("run_firmware", json!({"elf_path": Firmware::new("hello").ram().elf()}));
        result.says("target_changes", "TRCENA");
    }
}

#[test]
fn a_start_from_ram_leaves_no_trace_of_its_reset_that_could_pass_for_a_lockup() {
    const DFSR: u32 = 0xE000_ED30;
    let mut session = Session::start("f407", &[]);
    let start = json!({"expect": HELLO, "keep_probe": true});
    session.start_program(&Firmware::new("hello").ram().elf(), true, start).verified();
    assert_eq!(session.word(DFSR), 0);
}

#[test]
fn a_ram_image_is_not_started_within_the_last_program_s_fault_handler() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("crash").elf(), false, json!({})).failed("fault");
    session.quirk("reset-ignored", true);
    let arguments = json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO});
    let result =
        session.client.call("run_firmware", arguments).failed("reset_failed").says("error", "HardFault handler");
    assert!(!result.to_string().contains("PRECISERR"), "{result:#}");
}
