//! Tools that only look leave a core exactly as it is, with OpenOCD too, which by itself would not.

use std::collections::BTreeMap;

use crate::prelude::*;

const DHCSR: u32 = 0xE000_EDF0;
const C_DEBUGEN: u32 = 1;
/// CFSR, HFSR, DFSR, MMFAR and BFAR; DEMCR; the first breakpoint and the first watch.
const KEPT: [u32; 8] =
    [0xE000_ED28, 0xE000_ED2C, 0xE000_ED30, 0xE000_ED34, 0xE000_ED38, 0xE000_EDFC, 0xE000_2008, 0xE000_1028];

/// The registers that `events` wrote and left with another value.
fn lasting_writes(events: &[Value]) -> Vec<u64> {
    let mut written = BTreeMap::new();
    for event in events.iter().filter(|event| event["event"] == "write") {
        let (was, value) = (event["was"].as_u64().unwrap(), event["value"].as_u64().unwrap());
        written.entry(event["address"].as_u64().unwrap()).or_insert((was, value)).1 = value;
    }
    written.into_iter().filter(|(_, (was, value))| was != value).map(|(address, _)| address).collect()
}

fn looks_leave_it(model: &str, firmware: Firmware, state: &str) {
    let (rig, firmware) = (Rig::for_openocd(&[model], &[]), firmware.model(model));
    // What a debugger of the user's has left: a breakpoint and a watch that are never met.
    rig.poke(0xE000_2008, &0x4807_F001u32.to_le_bytes());
    rig.poke(0xE000_1020, &0x2000_7F00u32.to_le_bytes());
    rig.poke(0xE000_1028, &6u32.to_le_bytes());
    rig.preload(&std::fs::read(firmware.bin()).unwrap());
    if state == "halted" {
        rig.wait_for_event(|event| event["text"].as_str().is_some_and(|text| text.contains(HELLO)));
        rig.poke(DHCSR, &0xA05F_0003u32.to_le_bytes());
    }
    eventually(|| (rig.core().state == state).then_some(())).unwrap();
    let (mut session, elf) = (Session::on(rig, &[]), firmware.elf());
    let kept = |session: &Session| (KEPT.map(|at| session.word(at)), session.word(DHCSR) & C_DEBUGEN);
    let (before, earlier) = (kept(&session), session.rig.events().len());

    for (tool, arguments, must_verify) in [
        ("list_probes", json!({}), true),
        ("board_state", json!({"elf_path": elf}), true),
        ("read_fault_status", json!({}), true),
        ("read_option_bytes", json!({}), true),
        ("read_memory", json!({"address": FLASH}), true),
        ("read_memory", json!({"symbol": "milliseconds", "elf_path": elf}), false),
        ("read_memory", json!({"register": "SCB"}), true),
        ("verify_firmware", json!({"image_path": elf}), true),
        ("disassemble", json!({"elf_path": elf, "location": "main"}), true),
        ("sample_values", json!({"what": ["0x08000000"], "seconds": 0.05}), true),
        ("profile", json!({"elf_path": elf, "seconds": 0.05}), false),
        ("list_tasks", json!({"elf_path": elf}), false),
        ("capture_console", json!({"seconds": 0.05}), false),
    ] {
        let result = session.call(tool, arguments).has("target_was_reset", false).has("halted_during_call", false);
        assert!(!must_verify || result["ok"] == true, "{tool} on a core that is {state}: {result:#}");
    }
    session.call("release_probe", json!({})).verified();

    let events = session.rig.events().split_off(earlier);
    let is_upset = |event: &&Value| matches!(event["event"].as_str().unwrap(), "halt" | "resume" | "reset" | "erase");
    assert_eq!(events.iter().find(is_upset), None, "{model}, {state}");
    assert_eq!((lasting_writes(&events), kept(&session)), (Vec::new(), before), "{model}, {state}");
    eventually(|| (session.core().state == state).then_some(())).unwrap();
}

#[test]
fn a_running_core_is_left_as_it_is() {
    for model in ["f407", "h743", "g071"] {
        looks_leave_it(model, Firmware::new("hello"), "running");
    }
}

#[test]
fn a_sleeping_core_is_left_as_it_is() {
    looks_leave_it("f407", Firmware::new("sleepy").define("DEBUG_IN_SLEEP", "1"), "sleeping");
}

#[test]
fn a_halted_core_is_left_as_it_is() {
    looks_leave_it("f407", Firmware::new("hello"), "halted");
}

#[test]
fn a_locked_up_core_is_left_as_it_is() {
    for model in ["f407", "h743"] {
        looks_leave_it(model, Firmware::new("lockup"), "locked up");
    }
}

#[test]
fn a_halt_or_a_start_puts_the_debug_registers_back() {
    let (mut session, elf) = (Session::on(Rig::for_openocd(&["f407"], &[]), &[]), Firmware::new("hello").elf());
    let set = |session: &Session| [DHCSR, 0xE000_2000].map(|register| session.word(register) & 1);
    session.call("core_registers", json!({})).verified().has("target_changes", json!([]));
    assert_eq!((set(&session), session.word(0xE000_EDFC)), ([0, 0], 0));
    session.call("flash_firmware", json!({"image_path": elf})).verified().says("target_changes", "RAM");
    assert_eq!((set(&session), session.word(0xE000_EDFC), session.word(0xE004_2004)), ([0, 0], 0, 0));
    session.call("run_until", json!({"elf_path": elf, "location": "main", "from_reset": true})).verified();
    session.call("release_probe", json!({})).verified();
    assert_eq!((set(&session), session.word(0xE000_EDFC) & 0xFFF), ([0, 0], 0));
}
