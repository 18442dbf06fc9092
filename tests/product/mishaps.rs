//! Faults that the gauntlet found, each at the step where it matters.

use stlink_witness_sim::Mishap;

use crate::prelude::*;

fn trap(session: &Session, steps: u32, mishap: Mishap) {
    session.rig.control().set_trap(session.rig.serial(0), steps, mishap).unwrap();
}

#[test]
fn a_listing_that_breaks_off_is_not_taken_for_all_the_probes() {
    let mut session = Session::on(Rig::start(&["f407", "h743"], &[]), &[]);
    let cut_after_first_probe = |session: &Session| trap(session, 0, Mishap::CutOutput { after_bytes: 420 });
    cut_after_first_probe(&session);
    session.call("list_probes", json!({})).unverified("broke off");
    cut_after_first_probe(&session);
    session.client.call("reset_target", json!({})).failed("tool_failed").says("error", "broke off");
    assert_eq!(session.events("reset").len(), 0);
    session.call("list_probes", json!({})).verified().has("count", 2);
}

#[test]
fn a_start_is_not_verified_if_flash_changed_after_the_read_back() {
    let (ours, theirs) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let reflash = Mishap::Reflash { address: FLASH, bytes: std::fs::read(theirs.bin()).unwrap() };
    let mut session = Session::start("f407", &[]);
    // From one step to the next, the other write moves through the call.
    let between = (0..200).step_by(3).find_map(|steps| {
        trap(&session, steps, reflash.clone());
        let arguments =
            json!({"image_path": ours.elf(), "start": true, "expect": HELLO, "probe_serial": session.rig.serial(0)});
        session.poke(FLASH, &std::fs::read(ours.bin()).unwrap());
        let result = session.client.call("flash_firmware", arguments);
        let is_late = result["unverified_because"].is_string() || result["core"].is_object();
        (is_late && session.memory(FLASH, 4096).starts_with(&std::fs::read(theirs.bin()).unwrap())).then_some(result)
    });
    between.unwrap().unverified("by the start it differed");
}

#[test]
fn the_reset_of_a_locked_up_core_by_a_new_server_is_not_denied() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("lockup").elf(), false, json!({})).failed("lockup");
    // The server resets it 100 ms after it starts. GDB usually connects later than that, and `call` checks either case.
    let arguments = json!({"elf_path": Firmware::new("hello").elf(), "location": "main", "from_reset": true});
    session.call("run_until", arguments).failed("verify_mismatch");
}

#[test]
fn text_from_just_before_a_reset_of_the_n6_is_not_new() {
    let mut session = Session::on(Rig::start_with(&["n657"], &[], &["--timing", "measured"]), &[]);
    session.start_program(&Firmware::new("hello").model("n657").elf(), true, json!({"expect": HELLO})).verified();
    session.call("reset_target", json!({})).unverified("boot ROM");
    session.call("capture_console", json!({"seconds": 0.1})).unverified("no text").says("console_buffered", "tick");
}

#[test]
fn the_core_state_is_that_of_the_halt_that_gave_the_registers() {
    let reflash = |name| Mishap::Reflash { address: FLASH, bytes: std::fs::read(Firmware::new(name).bin()).unwrap() };
    let (lockup, hello) = (reflash("lockup"), reflash("hello"));
    let mut session = Session::start("f407", &[]);
    let arguments = json!({"probe_serial": session.rig.serial(0)});
    session.call("core_registers", arguments.clone()).verified();
    // The end of the lockup moves through the call, until it comes after the halt.
    let came_late = (0..200).step_by(7).any(|steps| {
        session.rig.control().strike(session.rig.serial(0), lockup.clone()).unwrap();
        eventually(|| (session.core().state == "locked up").then_some(())).unwrap();
        trap(&session, steps, hello.clone());
        let result = session.client.call("core_registers", arguments.clone());
        let in_handler = result["in_exception"] == "HardFault";
        if result["status"] == "verified" {
            assert_eq!(
                (result["core_state"] == "locked up", result["lockup_note"].is_string()),
                (in_handler, in_handler),
                "{result}"
            );
        }
        in_handler
    });
    assert!(came_late);
}
