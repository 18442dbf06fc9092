//! Faults that the gauntlet found, each at the step where it matters.

use stlink_witness_sim::Mishap;

use crate::named::DEMCR;
use crate::prelude::*;

pub fn trap(session: &Session, steps: u32, mishap: Mishap) {
    session.rig.control().set_trap(session.rig.serial(0), steps, mishap).unwrap();
}

#[test]
fn a_listing_that_breaks_off_is_not_taken_for_all_the_probes() {
    about_st!();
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
fn the_reset_of_a_locked_up_core_by_a_new_server_is_not_denied() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("lockup").elf(), false, json!({})).failed("lockup");
    // The server resets it 100 ms after it starts. GDB usually connects later than that, and `call` checks either case.
    let arguments = json!({"elf_path": Firmware::new("hello").elf(), "location": "main", "from_reset": true});
    session.call("run_until", arguments).failed("verify_mismatch");
}

#[test]
fn that_reset_is_not_denied_where_another_follows_it_at_once() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("lockup").elf(), false, json!({})).failed("lockup");
    let bytes = std::fs::read(Firmware::new("silent").bin()).unwrap();
    trap(&session, 5, Mishap::Reflash { address: FLASH, bytes });
    let arguments = json!({"elf_path": Firmware::new("hello").elf(), "location": "main", "from_reset": true});
    session.client.call("run_until", arguments).has("status", "failed").has("target_was_reset", Value::Null);
}

#[test]
fn text_from_just_before_a_reset_of_the_n6_is_not_new() {
    // The text comes while the programmer connects.
    about_st!();
    let mut session = Session::on(Rig::start_with(&["n657"], &[], &["--timing", "measured"]), &[]);
    session.start_program(&Firmware::new("hello").model("n657").elf(), true, json!({"expect": HELLO})).verified();
    session.call("reset_target", json!({})).unverified("boot ROM");
    session.call("capture_console", json!({"seconds": 0.1})).unverified("no text").says("console_buffered", "tick");
}

#[test]
fn a_core_that_is_told_to_run_and_stays_halted_is_not_taken_for_resumed() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    session.call("run_until", json!({"elf_path": elf, "location": "now"})).verified();
    session.quirk("resume-ignored", true);
    for _ in 0..2 {
        session.call("release_probe", json!({})).failed("halted");
    }
    session.call("reset_target", json!({})).failed("halted");
    // With the output cut or the link lost just after `Core run`, only another look can tell.
    for mishap in [Mishap::CutOutput { after_bytes: 20 }, Mishap::Unplug] {
        for steps in 0.. {
            trap(&session, steps, mishap.clone());
            let struck = session.events("mishap").len();
            let result = session.client.call("reset_target", json!({}));
            session.rig.control().mend(session.rig.serial(0)).unwrap();
            assert!(result["status"] != "verified", "at step {steps}: {result:#}");
            if session.events("mishap").len() == struck {
                break;
            }
        }
    }
    session.quirk("resume-ignored", false);
    session.call("reset_target", json!({})).verified();
    session.quirk("resume-ignored", true);
    session.call("core_registers", json!({})).failed("halted");
}

#[test]
fn a_programmer_that_is_killed_is_not_taken_for_one_with_short_chains() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    session.call("read_memory", json!({"address": FLASH})).verified();
    trap(&session, 10, Mishap::Kill);
    session.call("read_memory", json!({"address": FLASH})).failed("tool_failed").says("error", "killed");
    let before = session.launches().len();
    session.call("read_memory", json!({"address": FLASH})).verified().has("chain_note", Value::Null);
    assert_eq!(session.launches().len(), before + 1);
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

#[test]
fn text_from_before_a_reset_is_old_even_if_the_call_that_made_it_broke_off() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let (elf, in_ram) = (Firmware::new("silent").elf(), Firmware::new("hello").ram().elf());
    session.call("flash_firmware", json!({"image_path": elf})).verified();
    session.start_program(&in_ram, true, json!({"expect": HELLO})).verified();
    let lines = session.events("console").len();
    eventually(|| (session.events("console").len() > lines + 1).then_some(())).unwrap();
    // The server dies just after its connect, which is a reset.
    trap(&session, 2, Mishap::Kill);
    session
        .client
        .call("run_firmware", json!({"elf_path": in_ram, "probe_serial": session.rig.serial(0)}))
        .failed("tool_failed");
    session.call("capture_console", json!({"seconds": 0.1})).unverified("no text").says("console_buffered", "tick");
}

#[test]
fn a_halted_core_that_a_reset_lets_go_is_not_halted_again_for_its_registers() {
    about_openocd!();
    let (mut session, hello) = (Session::start("f407", &[]), Firmware::new("hello"));
    session.start_program(&hello.elf(), false, json!({"expect": HELLO})).verified();
    session.quirk("resume-ignored", true);
    // The reset has to come between the look that finds the core halted and the reading of its registers.
    let mut is_left_running = false;
    for steps in (10..70).step_by(2) {
        session.client.call("core_registers", json!({}));
        let halts = session.events("halt").len();
        trap(&session, steps, Mishap::Reflash { address: FLASH, bytes: std::fs::read(hello.bin()).unwrap() });
        let result = session.client.call("core_registers", json!({}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        assert!(session.events("halt").len() == halts || result["halted_during_call"] == true, "{steps}: {result:#}");
        is_left_running |= result["error_kind"] == "not_halted" && session.core().state == "running";
    }
    assert!(is_left_running);
}

#[test]
fn a_gdb_server_that_dies_as_it_attaches_may_have_reset_a_locked_up_core() {
    about_st!();
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("lockup").elf());
    session.start_program(&elf, false, json!({})).failed("lockup");
    let is_told = (0..12).any(|steps| {
        session.client.call("release_probe", json!({}));
        session.rig.power_cycle();
        eventually(|| (session.core().state == "locked up").then_some(())).unwrap();
        trap(&session, steps, Mishap::Unplug);
        let result = session.client.call("run_until", json!({"elf_path": elf, "location": "main", "from_reset": true}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        // Whether it has reset the core by then depends on its own timer.
        let has_attached = result["error_kind"] == "no_probe" && result["halted_during_call"] != false;
        has_attached && result["target_was_reset"].is_null()
    });
    assert!(is_told);
}

/// With the bit of a vector catch left in DFSR from the start.
fn halted_by_another_debugger() -> Session {
    let mut session = Session::start("f407", &["halt-outlasts-programmer"]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    session.poke(0xE000_EDF0, &0xA05F_0003u32.to_le_bytes());
    session
}

#[test]
fn a_core_that_was_halted_in_its_program_is_not_said_to_be_at_its_reset_vector() {
    let result = halted_by_another_debugger().call("diagnose", json!({})).has("condition", "halted");
    result.has("findings", json!(["The core is halted."]));
}

#[test]
fn reading_the_registers_of_a_halted_core_may_halt_it_anew_after_a_reset() {
    about_st!();
    let mut session = halted_by_another_debugger();
    session.rig.forget_elf();
    let is_told = (0..80).any(|steps| {
        session.poke(0xE000_EDF0, &0xA05F_0003u32.to_le_bytes());
        trap(&session, steps, Mishap::Reset);
        let (halts, result) = (session.events("halt").len(), session.client.call("core_registers", json!({})));
        assert!(session.events("halt").len() == halts || result["halted_during_call"] != false, "{result:#}");
        result["halted_during_call"].is_null()
    });
    assert!(is_told);
}

#[test]
fn option_bytes_are_not_taken_from_a_nap() {
    about_st!();
    let mut session = Session::start("h743", &[]);
    session.call("read_option_bytes", json!({})).verified();
    session.quirk("nap", true);
    let before = session.launches().len();
    session.call("read_option_bytes", json!({})).unverified("sleeping core");
    assert_eq!(session.launches().iter().skip(before).filter(|launch| launch.contains(" -ob ")).count(), 2);
    session.call("read_option_bytes", json!({})).verified().has("/read_protection/value", "0xAA");
}

#[test]
fn a_reset_between_ours_and_the_first_look_is_not_passed_over() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("silent").elf(), false, json!({"console_seconds": 0.1})).verified();
    let was_doubted = (8..30).any(|steps| {
        trap(&session, steps, Mishap::Reset);
        let result = session.client.call("reset_target", json!({"console_seconds": 0.1}));
        result["unverified_because"].to_string().contains("reset again just after")
    });
    assert!(was_doubted);
}

#[test]
fn the_reset_that_began_a_write_does_not_count_as_a_start_after_it() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let (elf, image) = (Firmware::new("hello").elf(), std::fs::read(Firmware::new("hello").bin()).unwrap());
    let was_left_in_loader = (10..40).any(|steps| {
        session.poke(FLASH + 0x100, &[0; 4]);
        trap(&session, steps, Mishap::Unplug);
        session.client.call("flash_firmware", json!({"image_path": elf}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        let core = session.core();
        (core.pc, &*core.state) == (0x2000_0000, "running") && session.memory(FLASH, image.len()) == image
    });
    assert!(was_left_in_loader);
    session.call("read_memory", json!({"symbol": "period_ms", "elf_path": elf})).unverified("since flash was written");
}

#[test]
fn sleep_bits_are_reported_although_the_output_ends_before_the_programmer_tells_of_them() {
    about_st!();
    let mut session = Session::start("f407", &["low-power-debug"]);
    trap(&session, 0, Mishap::CutOutput { after_bytes: 60 });
    session.call("read_fault_status", json!({})).failed("tool_failed").says("target_changes", "DBGMCU");
    assert_eq!(session.word(0xE004_2004) & 7, 7);
}

#[test]
fn sleep_bits_are_reported_although_the_launch_that_set_them_is_killed() {
    about_st!();
    const DBGMCU_CR: u32 = 0xE004_2004;
    let mut session = Session::start("f407", &[]);
    let struck_after_the_write = (8..40).any(|steps| {
        session.poke(DBGMCU_CR, &[0; 4]);
        trap(&session, steps, Mishap::Kill);
        let result = session.client.call("reset_target", json!({"debug_in_sleep": true}));
        let is_told = result["target_changes"].to_string().contains("DBGMCU");
        assert!(is_told || session.word(DBGMCU_CR) == 0, "at step {steps}: {result:#}");
        let is_write_then_kill = |pair: &[Value]| pair[0]["address"] == DBGMCU_CR && pair[1]["event"] == "mishap";
        let mut events = session.rig.events();
        events.retain(|event| event["event"] != "console");
        events.windows(2).any(is_write_then_kill)
    });
    assert!(struck_after_the_write);
}

#[test]
fn one_press_of_reset_during_a_diagnosis_is_no_reset_loop() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    for steps in (20..80).step_by(12) {
        trap(&session, steps, Mishap::Reset);
        let result = session.client.call("diagnose", json!({"elf_path": elf}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        assert_ne!(result["condition"], "reset_loop", "at step {steps}: {result:#}");
    }
    assert!(!session.events("mishap").is_empty());
}

#[test]
fn a_reset_loop_is_not_healthy_with_no_elf_where_the_reset_bit_never_shows() {
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    let reflash = |name| Mishap::Reflash { address: FLASH, bytes: std::fs::read(Firmware::new(name).bin()).unwrap() };
    session.rig.control().strike(session.rig.serial(0), reflash("reset_loop_silent")).unwrap();
    session.rig.wait_for_event(|event| event["cause"] == "software");
    session.call("diagnose", json!({})).unverified("ruled out").says("findings", "likely reset");
    // The flag of the software reset stays, so this watch needs the mark too, and has to take it away.
    session.rig.control().strike(session.rig.serial(0), reflash("hello")).unwrap();
    session.rig.wait_for_event(|event| event["text"].to_string().contains("tick"));
    let result = session.call("diagnose", json!({})).verified().has("condition", "healthy");
    assert!(!result["target_changes"].to_string().contains("pending"), "{result:#}");
    assert_eq!(session.memory(0xE000_E200, 4), [0; 4]);
}

#[test]
fn reset_flags_that_come_back_after_a_nap_are_not_counted_as_a_reset() {
    let mut session = Session::start("f407", &[]);
    let bytes = std::fs::read(Firmware::new("silent").bin()).unwrap();
    session.rig.control().strike(session.rig.serial(0), Mishap::Reflash { address: FLASH, bytes }).unwrap();
    session.call("board_state", json!({})).verified();
    session.quirk("nap", true);
    let result = session.call("diagnose", json!({})).has("condition", "unknown");
    assert_eq!(result.get("findings"), None, "{result:#}");
}

#[test]
fn a_tool_with_no_address_is_not_told_to_give_one_for_rtt() {
    let arguments = json!({"via": "rtt", "text": "a", "elf_path": Firmware::new("hello").elf()});
    Session::start("f407", &[]).call("send_console", arguments).failed("no_rtt").says("next_step", "leave out");
}

#[test]
fn the_trace_unit_is_reported_although_the_look_that_turned_it_on_is_cut() {
    about_st!();
    let silent = std::fs::read(Firmware::new("silent").bin()).unwrap();
    let was_cut_after_the_write = (60..120).step_by(6).any(|steps| {
        // A cut between two reads passes for a short chain, which a server remembers.
        let mut session = Session::start("f407", &[]);
        session.rig.preload(&silent);
        trap(&session, steps, Mishap::CutOutput { after_bytes: 0 });
        let result = session.client.call("reset_target", json!({"console_seconds": 0.05}));
        let is_told = result["target_changes"].to_string().contains("TRCENA");
        assert!(is_told || session.word(DEMCR) == 0, "at step {steps}: {result:#}");
        let events = session.rig.events();
        events.iter().skip_while(|event| event["address"] != DEMCR).any(|event| event["event"] == "mishap")
    });
    assert!(was_cut_after_the_write);
}

#[test]
fn a_probe_that_is_too_old_does_not_leave_the_target_in_reset() {
    let mut session = Session::start("f407", &[]);
    // A chip that is known is reset with no look at it first.
    session.call("board_state", json!({})).verified();
    session.call("release_probe", json!({}));
    session.quirk("old-firmware", true);
    session.call("reset_target", json!({})).has("status", "failed").has("target_was_reset", false);
    assert_eq!((session.events("reset").len(), &*session.core().state), (0, "running"));

    // Nor if the program has shut the debug port, which OpenOCD finds first.
    session.quirk("old-firmware", false);
    session.start_program(&Firmware::new("swd_pins").elf(), false, json!({"console_seconds": 0.2}));
    session.call("release_probe", json!({}));
    session.rig.wait_for_event(|event| event["text"].to_string().contains("tick"));
    let resets = session.events("reset").len();
    session.quirk("old-firmware", true);
    session.call("reset_target", json!({})).has("status", "failed").has("target_was_reset", false);
    assert_eq!(session.events("reset").len(), resets);
}

#[test]
fn the_word_of_a_core_that_falls_asleep_during_a_run_is_not_written_to_demcr() {
    const MON_REQ: u32 = 1 << 19;
    let (mut session, elf) = (Session::start("h743", &[]), Firmware::new("sleepy").model("h743").elf());
    session.start_program(&elf, false, json!({}));
    session.poke(DEMCR, &MON_REQ.to_le_bytes());
    let result =
        session.call("run_until", json!({"elf_path": elf, "location": "fault", "from_reset": true, "seconds": 0.5}));
    let demcr = session.word(DEMCR);
    assert_eq!(demcr & 0xFF_F000, MON_REQ, "{result}");
    assert!(demcr & 0xFFF == 0 || result["target_changes"].to_string().contains("DEMCR"), "{result}");
}

#[test]
fn a_crash_that_is_seen_only_as_the_image_is_compared_is_not_passed_over() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let (elf, arguments) = (Firmware::new("crash").define("ON_DEMAND", "1").elf(), json!({"expect": "about to crash"}));
    session.start_program(&elf, false, arguments.clone()).verified();
    let (control, serial) = (session.rig.control(), session.rig.serial(0).to_owned());
    let before = session.steps();
    session.call("reset_target", arguments.clone()).verified();
    let all = (session.steps() - before) as u32;

    // From the end backwards, until the crash comes within the watch.
    let mut seen_late = 0;
    for steps in (0..all).rev().step_by(6).skip(1) {
        trap(&session, steps, Mishap::Stall);
        let id = session.begin("reset_target", arguments.clone());
        eventually(|| control.is_stalled(&serial).unwrap().then_some(())).unwrap();
        session.rig.poke(symbol(&elf, "crash_now"), &[1]);
        eventually(|| (session.rig.core().exception == 3).then_some(())).unwrap();
        control.mend(&serial).unwrap();
        let result = session.client.finish(id);
        seen_late += usize::from(result["unverified_because"].to_string().contains("seen just afterwards"));
        if result["status"] == "failed" {
            break;
        }
    }
    assert!(seen_late > 0);
}
