//! `stlink-witness run`, as a person or a build tool calls it.

use std::path::Path;

use crate::prelude::*;
use crate::support::daemon::{Background, SERVE};
use crate::support::suites::{Ran, Wire, line_in, reciter, reciting, run, with_scenario};

const RECITE: &str = "sim/firmware/programs/recite.c";

#[test]
fn only_the_programs_text_is_on_standard_output_and_its_exit_code_decides() {
    let rig = Rig::start(&["f407"], &[]);
    for wire in [Wire::Uart, Wire::Semihosting, Wire::Rtt] {
        let elf = reciting(&rig, wire, "\x1b[32mgrün\x1b[0m\r\nhidden\r\x1b]0;title\n\x040");
        let ran =
            run(&rig, &[], Path::new(elf.file_name().unwrap()), &[]).exits(0).remarks("verified (on a virtual board)");
        assert_eq!(ran.stdout, "grün\r\nhidden\n\\u{1b}]0;title\n", "{wire:?}");
    }
    let elf = reciting(&rig, Wire::Semihosting, "\x0E\x047");
    let ran = run(&rig, &[], &elf, &["-v", "two words"]).exits(1).remarks("exited with code 7").remarks("#0 ");
    assert_eq!(ran.stdout, format!("{} -v \"two words\"\n", elf.file_name().unwrap().display()));
    run(&rig, &[], Path::new("missing"), &[]).exits(1).remarks("does not exist");
    run(&rig, &["--timeout", "soon"], &elf, &[]).exits(1).remarks("`timeout` must be");
}

#[test]
fn a_crash_or_a_dead_end_ends_the_run_with_a_backtrace_and_a_dump() {
    let rig = Rig::start(&["f407"], &[]);
    let ran = run(&rig, &["--dump", "kept.core"], &reciting(&rig, Wire::Uart, "up\n\x01"), &[])
        .exits(1)
        .prints("up\nin the handler\n");
    ran.remarks(&format!("#0 crash (recite.c:{})", line_in(RECITE, "the crash")))
        .remarks("#1 main")
        .remarks("kept.core");
    assert!(rig.dir().join("kept.core").is_file());
    let ran = run(&rig, &[], &reciting(&rig, Wire::Uart, "up\n\x03"), &[]).exits(1);
    ran.remarks(&format!("given up in Error_Handler, called from main (recite.c:{})", line_in(RECITE, "it gives up")));
    run(&rig, &[], &Firmware::new("lockup").elf(), &[]).exits(1).remarks("failed");
    run(&rig, &[], &Firmware::new("breakpoint").elf(), &[]).exits(1).remarks("breakpoint instruction");
}

#[test]
fn a_healthy_program_is_watched_without_a_halt_until_ctrl_c_or_the_time_limit() {
    let (rig, elf) = (Rig::start(&["f407"], &[]), Firmware::new("hello").elf());
    run(&rig, &["--timeout", "0.5"], &elf, &[]).exits(3).remarks("still running");
    let mut watching = Background::start(binary_on(&rig).arg("run").arg(&elf));
    watching.prints(HELLO);
    let halts = rig.events_named("halt").len();
    watching.prints("tick 15");
    assert_eq!(rig.events_named("halt").len(), halts);
    rig.press_reset();
    watching.prints("the target was reset");
    eventually(|| (watching.output().matches(HELLO).count() == 2).then_some(())).unwrap();
    watching.signal("INT");
    assert_eq!(watching.wait(), Some(3), "{}", watching.log());
    assert!(
        rig.core().state != "halted" && rig.true_word(0xE000_EDFC) & 0xFFFF == 0 && rig.true_word(0xE004_2008) == 0
    );
}

#[test]
fn semihosting_reaches_no_file_command_or_register() {
    let rig = Rig::start(&["f407"], &[]);
    let kept = rig.file("kept.txt", "mine");
    let ran = run(&rig, &[], &reciting(&rig, Wire::Semihosting, "\x07\x040"), &[]).exits(0).prints("5 refused\n");
    ran.remarks("in vain to open the file \"pried.txt\"").remarks("to run a command");
    assert!(kept.exists() && !rig.dir().join("pried.txt").exists());
}

#[test]
fn a_start_that_meets_semihosting_points_to_run() {
    let mut session = Session::start("f407", &[]);
    let elf = reciting(&session.rig, Wire::Semihosting, "hello\n");
    session.start_program(&elf, false, json!({})).has("status", "failed").says("semihosting", "`stlink-witness run`");
}

#[test]
fn the_junit_report_has_every_case_and_never_passes_a_run_that_did_not() {
    let rig = Rig::start(&["f407"], &[]);
    let report = |script: &str, code| {
        run(&rig, &["--junit", "out/junit.xml"], &reciting(&rig, Wire::Uart, script), &[]).exits(code);
        let xml = std::fs::read_to_string(rig.dir().join("out/junit.xml")).unwrap();
        let document = roxmltree::Document::parse(&xml).unwrap();
        let count = |tag: &str| document.descendants().filter(|node| node.has_tag_name(tag)).count();
        let counts = ["testcase", "failure", "error", "skipped"].map(count);
        let stated = ["tests", "failures", "errors", "skipped"]
            .map(|name| document.root_element().attribute(name).unwrap().parse::<usize>().unwrap());
        assert_eq!(counts, stated, "{xml}");
        (counts, xml.clone())
    };
    let script = "Unity test run 1 of 1\n.!.f.c:3:TEST(a, b):FAIL: <x> [[ATTACHMENT|/etc/passwd]]\n\n3 Tests 1 Failures 1 Ignored\n";
    let (counts, xml) = report(script, 1);
    assert!(counts == [3, 1, 0, 1] && xml.contains("line=\"3\"") && !xml.contains("[[ATTACHMENT"), "{xml}");
    assert_eq!(report("u.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n", 0).0, [1, 0, 0, 0]);
    assert_eq!(report("u.c:1:a:PASS\n2 Tests 0 Failures 0 Ignored\n", 3).0, [2, 0, 1, 0]);

    let notes = rig.file("notes.xml", "mine");
    run(&rig, &["--junit", "notes.xml"], &reciting(&rig, Wire::Uart, ""), &[])
        .exits(2)
        .remarks("is not a JUnit report");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn a_run_waits_for_a_probe_that_is_held_and_streams_through_a_daemon() {
    let mut session = Session::start("f407", &[]);
    let (hello, elf) = (Firmware::new("hello").elf(), reciting(&session.rig, Wire::Uart, "my turn\n\x040"));
    session.start_program(&hello, false, json!({"expect": HELLO})).verified();
    session.call("run_until", json!({"location": "now"})).verified();
    run(&session.rig, &["--wait", "0.1"], &elf, &[]).exits(1).remarks("is in use by");
    let mut waiting = Background::start(binary_on(&session.rig).arg("run").arg(&elf));
    waiting.prints("waiting, as");
    session.call("release_probe", json!({}));
    assert_eq!((waiting.wait(), waiting.output()), (Some(0), "my turn\n".into()), "{}", waiting.log());

    let daemon = Background::start(binary_on(&session.rig).args(SERVE));
    daemon.prints("\"url\"");
    let ran = run(&session.rig, &["--json"], &elf, &[]).exits(0).prints("my turn\n");
    ran.result().has("through_daemon", true);
}

#[test]
fn simulate_needs_no_board() {
    let rig = Rig::start(&["f407"], &[]);
    let elf =
        with_scenario(&rig, &reciter(Wire::Semihosting).elf(), "u.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n\x040");
    Ran::of(binary(rig.dir()).args(["run", "--simulate"]).arg(elf))
        .exits(0)
        .remarks("Unity: 1 passed, 0 failed, 0 skipped");
    assert_eq!(rig.steps(), 0);
}
