//! Each framework's text, constructed after its documented form, and what is needed before a run is `verified`.

use stlink_witness::internals::testing::{Channel, Counts, Transcript};

use crate::prelude::*;
use crate::support::suites::{PROJECT, Wire, assert_counts, line_in, reciter, reciting, with_scenario};

const ONE: &str = "u.c:6:test_ok:PASS\n";
const GOOD: &str = "u.c:6:test_ok:PASS\n\n-----------------------\n1 Tests 0 Failures 0 Ignored \nOK\n";

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{PROJECT}/fuzz/seeds/test_output/{name}")).unwrap()
}

#[test]
fn each_format_is_read_whatever_its_line_ends_colours_and_prefixes() {
    let table = [
        ("unity", "test_bad", r"C:\My Work\u.c", 4, "Expected 3 Was 4:rpm: low"),
        ("fixture", "TEST(pump, dry)", "../src/f.c", 3, "Expected 3 Was 4"),
        ("cpputest", "TEST(pump, dry)", "helper.cpp", 4, "expected <3>\nbut was  <4>"),
        ("googletest", "Each/Pump.Dry/0", "pump.cpp", 4, "Expected equality of these values:\n3\n4"),
        (
            "ztest",
            "pump.test_dry",
            "WEST_TOPDIR/app/src/main.c",
            4,
            "pump_test_dry: (level not equal to 3)\nthe tank is empty",
        ),
    ];
    let forms =
        [("", "\n"), ("", "\r\n"), ("", "\n\r"), ("", "\r\r\n"), ("\x1b[32m", "\x1b[0m\n"), ("[00:00:01.120] ", "\n")];
    for (format, name, file, line, message) in table {
        for (before, after) in forms {
            let mut transcript = Transcript::new(None);
            for text in format!("Booting 1.2\n{}", sample(format)).lines() {
                transcript.push(Channel::Uart, &format!("{before}{text}{after}"));
            }
            let (tally, about) = (transcript.tally(), format!("{format} with {before:?} and {after:?}"));
            assert_eq!(tally.counts, Counts { passed: 1, failed: 1, skipped: 1 }, "{about}");
            assert!(tally.has_ended && tally.disagreement.is_none() && tally.not_run == 0, "{about}: {tally:?}");
            let first = tally.first_failure.unwrap();
            assert_eq!(
                (&*first.name, first.file.as_deref(), first.line, &*first.message),
                (name, Some(file), Some(line), message),
                "{about}"
            );
        }
    }
}

#[test]
fn text_that_only_looks_like_a_result_is_none() {
    let mut transcript = Transcript::new(None);
    transcript.push(
        Channel::Uart,
        "....\nSTART - motor\n PASS - band\nall tests passed!\nnet.c:4: Failure\nself test: PASS\n",
    );
    transcript.push(Channel::Uart, "u.c:4:test_a:INFO: b:PASS\n");
    assert!(transcript.tally().framework.is_none(), "{:?}", transcript.tally());
    transcript.push(Channel::Uart, "u.c:4:test_a:FAIL: saw 1 Tests 0 Failures 0 Ignored\n");
    assert!(!transcript.tally().has_ended);
}

#[test]
fn a_suite_on_two_channels_counts_once_and_a_failure_on_either_stands() {
    let mut transcript = Transcript::new(None);
    transcript.push(Channel::Uart, GOOD);
    transcript.push(Channel::Rtt, GOOD);
    assert_eq!((transcript.tally().counts.passed, transcript.take_cases().len()), (1, 1));
    transcript.push(Channel::Semihosting, "u.c:9:test_other:FAIL\n");
    assert!(transcript.tally().first_failure.is_some());
}

fn run_tests(session: &mut Session, wire: Wire, script: &str) -> Value {
    let elf = reciting(&session.rig, wire, script);
    session.call("run_tests", json!({"elf_path": elf}))
}

#[test]
fn googletest_and_ztest_run_on_the_board() {
    let mut session = Session::start("f407", &[]);
    for (format, name) in [("googletest", "GoogleTest"), ("ztest", "ztest")] {
        assert_counts(
            &run_tests(&mut session, Wire::Uart, &sample(format)).failed("tests_failed").has("framework", name),
            [1, 1, 1],
        );
    }
    let none = "[==========] Running 0 tests from 0 test suites.\n[==========] 0 tests from 0 test suites ran.\n[  PASSED  ] 0 tests.\n";
    run_tests(&mut session, Wire::Uart, none).failed("no_tests");
    let one = "Running TESTSUITE pump\nSTART - test_a\n PASS - test_a in 0.001 seconds\n";
    run_tests(&mut session, Wire::Uart, &format!("{one}PROJECT EXECUTION FAILED\n"))
        .failed("tests_failed")
        .says("error", "no test was seen to fail");
    // A test may fault on purpose.
    let survived = format!("{one}START - test_b\n\x06 PASS - test_b in 0.001 seconds\nPROJECT EXECUTION SUCCESSFUL\n");
    assert_counts(&run_tests(&mut session, Wire::Uart, &survived).verified().has("faults_handled", 1), [2, 0, 0]);
    let result = run_tests(&mut session, Wire::Uart, &format!("{one}START - test_b\n\x08"))
        .failed("fault")
        .says("error", "then reset");
    let result = result.has("/failures/0/name", "pump.test_b").says("dump_path", "crash.core");
    assert_counts(&result.has("/failures/0/line", line_in("sim/firmware/programs/recite.c", "the crash")), [1, 1, 0]);
}

#[test]
fn a_summary_alone_is_no_pass() {
    let mut session = Session::start("f407", &[]);
    let mut run = |script: &str| run_tests(&mut session, Wire::Uart, script);
    run(GOOD).verified().says("verified_by", "read back equal");
    run(&GOOD.replace("1 Tests", "2 Tests")).unverified("the summary has 2 passed");
    run("Unity test run 1 of 1\n..\n5 Tests 0 Failures 0 Ignored\n").unverified("the summary has 5 passed");
    run("u.c:6:test_a:IGNORE\n1 Tests 0 Failures 1 Ignored\n").failed("no_tests");
    run(&format!("{GOOD}{GOOD}")).unverified("a second time");
    run(&format!("{GOOD}\x02")).unverified("was reset after its tests");
    run(&format!("{GOOD}\x01")).failed("fault");
    run(&format!("{GOOD}\x043")).failed("exit_code").has("exit_code", 3);
    run(&format!("{ONE}\x040")).unverified("no test summary came");
    run(&format!("{GOOD}\x03")).failed("dead_end").says("error", "Error_Handler");
    run("hello\n\x040").failed("no_tests").has("last_output", "hello");
    run(&format!("\x0F{ONE}\x02")).failed("was_reset");
}

#[test]
fn another_programs_pass_is_not_this_images() {
    let mut session = Session::start("f407", &[]);
    run_tests(&mut session, Wire::Uart, GOOD).verified();
    let beside = with_scenario(&session.rig, &reciter(Wire::Uart).origin(0x0802_0000).elf(), GOOD);
    session.call("run_tests", json!({"elf_path": beside})).unverified("outside this image");

    about_st!();
    session.quirk("write-corrupts", true);
    run_tests(&mut session, Wire::Semihosting, GOOD).failed("verify_mismatch").has("passed", Value::Null);
}

#[test]
fn tests_run_from_ram_and_on_every_part_and_leave_the_debug_unit_as_it_was() {
    for (model, in_ram) in [("f407", true), ("g071", false), ("h743", false)] {
        let mut session = Session::start(model, &[]);
        let firmware = reciter(Wire::Semihosting).model(model);
        let elf = with_scenario(&session.rig, &if in_ram { firmware.ram() } else { firmware }.elf(), GOOD);
        let result = session.call("run_tests", json!({"elf_path": elf})).verified();
        assert_eq!(result["backup"].is_null(), in_ram);
        assert_eq!(session.word(0xE000_EDFC) & 0xFFFF, 0, "vector catches on the {model}");
        assert!(model != "f407" || session.word(0xE004_2008) == 0, "watchdog freeze bits");
    }
}

#[test]
fn rtt_loses_nothing_of_a_burst_and_gets_its_mode_back() {
    let mut session = Session::start("f407", &[]);
    let lines: String = (0..100).map(|number| format!("tests/unit/motor.c:{number}:test_{number}:PASS\n")).collect();
    let elf = reciting(&session.rig, Wire::Rtt, &format!("{lines}100 Tests 0 Failures 0 Ignored\n"));
    assert_counts(
        &session.call("run_tests", json!({"elf_path": elf})).verified().has("buffer_full", Value::Null),
        [100, 0, 0],
    );
    assert_eq!(session.word(symbol(&elf, "_SEGGER_RTT") + 44), 0);
}

/// The test is the board's UART here, as no emulated core prints so much in the time.
#[cfg(target_os = "linux")]
#[test]
fn ten_thousand_tests_with_fifty_megabytes_take_no_memory_and_give_a_short_result() {
    use std::io::Write;
    let (mut device, path) = crate::serial_ports::pty();
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_CONSOLE", &path)]);
    let elf = reciting(&session.rig, Wire::Semihosting, "go\n");
    let id = session.begin("run_tests", json!({"elf_path": elf}));
    let results = session.rig.dir().join("state/run/results");
    let logged = |least: usize| {
        let files = std::fs::read_dir(&results).into_iter().flatten().flatten();
        let mut logs = files.filter(|file| file.path().to_string_lossy().ends_with("output.txt"));
        logs.next().is_some_and(|log| log.metadata().unwrap().len() >= least as u64).then_some(())
    };
    let peak_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", session.client.pid())).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
            .unwrap()
    };
    eventually(|| logged(1)).unwrap();
    let (chatter, mut sent, mut early) = (format!("{}\n", "x".repeat(998)).repeat(5), 0, 0);
    for number in 0..10_000 {
        let outcome = if number % 10 == 0 { "FAIL: Expected 1 Was 2" } else { "PASS" };
        let text = format!("{chatter}motor.c:{number}:test_{number}:{outcome}\n");
        device.write_all(text.as_bytes()).unwrap();
        sent += text.len();
        if number % 100 == 0 {
            eventually(|| logged(sent.saturating_sub(300_000))).unwrap();
        }
        if number == 1000 {
            early = peak_kib();
        }
    }
    device.write_all(b"10000 Tests 1000 Failures 0 Ignored\n").unwrap();
    eventually(|| logged(sent)).unwrap();
    let late = peak_kib();
    println!("{sent} bytes; peak memory {early} KiB after a tenth, and {late} KiB at the end");
    assert!(sent > 50_000_000 && late < early + 4096, "{early} KiB, then {late} KiB");

    let result = session.client.finish(id).failed("tests_failed");
    assert_counts(&result, [9000, 1000, 0]);
    println!("the result has {} bytes", result.to_string().len());
    assert!(result.to_string().len() < 4096);
    assert_eq!(
        result["failures"].as_array().unwrap().len() as u64 + result["failures_not_shown"].as_u64().unwrap(),
        1000
    );
    assert_eq!(std::fs::read_to_string(result["cases_file"].as_str().unwrap()).unwrap().lines().count(), 10_000);
}
