//! A look at the core that cannot be had: a program that shuts the debug port is told from a tool that fails.

use stlink_witness_sim::Mishap;

use crate::installs::wrap_programmer;
use crate::mishaps::trap;
use crate::prelude::*;

/// A session in which a read error follows DHCSR in each launch that matches the shell pattern, if `condition` holds.
pub fn with_failing_reads(pattern: &str, condition: &str) -> Session {
    let rig = Rig::start(&["f407"], &[]);
    let filter = format!(
        r#"{{ cd '{}'; case "$*" in {pattern}) {condition} || exec cat;; *) exec cat;; esac
           sed '/^0xE000EDF0/{{n;s/.*/Error: failed to read the requested memory content/;q}}'; cat >/dev/null; }}"#,
        rig.dir().display()
    );
    let root = wrap_programmer(&rig, &filter);
    Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)])
}

#[test]
fn a_probe_that_is_pulled_out_during_the_last_look_is_not_taken_for_a_closed_port() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    // The first steps are the reset's, and the rest are looks.
    let mut lost_looks = 0;
    for steps in (8..48).step_by(5) {
        trap(&session, steps, Mishap::Unplug);
        let result = session.client.call("reset_target", json!({"expect": HELLO}));
        assert!(result["status"] != "verified", "at step {steps}: {result:#}");
        lost_looks += usize::from(result["unverified_because"].to_string().contains("last look"));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
    }
    assert!(lost_looks > 0);
}

#[test]
fn a_programmer_that_hangs_in_the_first_look_is_not_taken_for_a_closed_port() {
    about_st!();
    // A failure must be this slow for the call not to try again.
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_TOOL_TIMEOUT", "6")]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    trap(&session, 18, Mishap::Hang);
    session.client.call("reset_target", json!({"expect": HELLO})).unverified("last look");
}

#[test]
fn a_held_server_that_has_lost_its_probe_is_not_taken_for_a_closed_port() {
    about_st!();
    let mut session = Session::start("h743", &["no-stlink-server"]);
    let elf = Firmware::new("hello").model("h743").ram().elf();
    let arguments = json!({"elf_path": elf, "expect": HELLO, "keep_probe": true});
    let before = session.steps();
    session.call("run_firmware", arguments.clone()).verified();
    let all = (session.steps() - before) as u32;
    let mut lost_looks = 0;
    for steps in (all.saturating_sub(60)..all).step_by(12) {
        session.client.call("release_probe", json!({}));
        trap(&session, steps, Mishap::Unplug);
        let result = session.client.call("run_firmware", arguments.clone());
        assert!(!result.to_string().contains("allowed no last look"), "at step {steps}: {result:#}");
        lost_looks += usize::from(result["unverified_because"].to_string().contains("lost the probe or the target"));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
    }
    assert!(lost_looks > 0);
}

#[test]
fn a_failed_last_look_is_not_put_down_to_a_sleep_in_which_debug_lasts() {
    about_st!();
    let mut session = with_failing_reads("*0xE0042004*", "mkdir failed-once 2>/dev/null");
    let elf = Firmware::new("sleepy").define("DEBUG_IN_SLEEP", "1").elf();
    session.start_program(&elf, false, json!({"expect": "tick 1"})).unverified("could not be had");
}

#[test]
fn a_last_look_that_fails_once_is_not_taken_for_a_closed_port() {
    about_st!();
    // Only a last look reads DBGMCU_CR.
    let mut session = with_failing_reads("*0xE0042004*", "mkdir failed-once 2>/dev/null");
    let (elf, expect) = (Firmware::new("leaves").elf(), json!({"expect": "about to leave"}));
    session.start_program(&elf, false, expect.clone()).unverified("last look");
    session.start_program(&elf, false, expect).failed("not_started");
}

#[test]
fn a_later_reset_is_not_taken_for_our_own_when_the_first_look_is_lost() {
    about_st!();
    let mut session = with_failing_reads("*0xE000101C*", "mkdir first-look 2>/dev/null");
    session.call("flash_firmware", json!({"image_path": Firmware::new("silent").elf()})).verified();
    let reflash = Mishap::Reflash { address: FLASH, bytes: std::fs::read(Firmware::new("hello").bin()).unwrap() };
    let id = session.begin("reset_target", json!({"expect": HELLO, "console_seconds": 30}));
    // The lost look ends by writing the mark.
    session.rig.wait_for_event(|event| event["event"] == "write" && event["memory"] == "registers");
    session.rig.control().strike(session.rig.serial(0), reflash).unwrap();
    session.client.finish(id).unverified("came too late");
}
