//! `run_tests` on real Unity, CppUTest, defmt-test and embedded-test.

use std::path::{Path, PathBuf};

use crate::prelude::*;
use crate::support::suites::{PROJECT, Wire, assert_counts, cpputest, line_in, run, unity, with_scenario};

/// Each suite has a test that passes, one that is skipped, `limit`, and another that passes.
fn six_endings(elf: Option<PathBuf>, source: &str, limit: &str) {
    let Some(elf) = elf else { return };
    let mut session = Session::start("f407", &[]);
    let mut run = |scenario: &str| {
        let elf = with_scenario(&session.rig, &elf, scenario);
        let result = session.call("run_tests", json!({"elf_path": elf, "seconds": (scenario == "hang").then_some(4)}));
        assert!(result.to_string().len() < 4096, "{result}");
        if result["dump_path"].is_string() {
            let arguments = json!({"elf_path": elf, "dump_path": result["dump_path"], "probe_serial": null});
            let tool = if scenario == "crash" { "locate_fault" } else { "core_registers" };
            session.call(tool, arguments).verified().has("/call_stack/0/function", "drive_motor");
        }
        result
    };
    let cut_short = |result: Value, place: Option<&str>| {
        assert_counts(&result, [1, 1, 1]);
        let result = result.has("/failures/0/name", limit).says("error", limit);
        let Some(place) = place else { return };
        let result = result.has("/failures/0/line", line_in("tests/suites/scenario.h", place));
        result
            .says("/failures/0/file", "scenario.h")
            .says("dump_path", "crash.core")
            .says("/backtrace/0", "drive_motor");
    };

    assert_counts(&run("pass").verified().has("failures", Value::Null), [3, 0, 1]);
    let failed =
        run("fail").failed("tests_failed").has("/failures/0/name", limit).says("/failures/0/message", "rpm: low");
    let failed = failed.has("/failures/0/line", line_in(source, "the check")).says("/failures/0/file", source);
    assert_counts(&failed.has("/failures/1", Value::Null), [2, 1, 1]);
    assert_counts(&run("empty").failed("no_tests"), [0, 0, 0]);
    cut_short(run("crash").failed("fault"), Some("the crash"));
    cut_short(run("hang").failed("timeout"), Some("the wait"));
    cut_short(run("reboot").failed("was_reset"), None);
}

#[test]
fn unity_over_the_uart() {
    six_endings(unity(false, Wire::Uart, "-Og"), "tests/suites/unity.c", "test_limit");
}

#[test]
fn unity_over_semihosting_and_optimised() {
    six_endings(unity(false, Wire::Semihosting, "-O2"), "tests/suites/unity.c", "test_limit");
}

#[test]
fn unitys_fixture_over_semihosting() {
    six_endings(unity(true, Wire::Semihosting, "-Og"), "tests/suites/unity.c", "TEST(motor, limit)");
}

#[test]
fn cpputest_over_the_uart() {
    six_endings(cpputest(Wire::Uart), "tests/suites/cpputest.cpp", "TEST(motor, limit)");
}

#[test]
fn cpputest_over_semihosting() {
    six_endings(cpputest(Wire::Semihosting), "tests/suites/cpputest.cpp", "TEST(motor, limit)");
}

#[test]
fn arguments_reach_the_framework_and_its_verbose_and_repeated_forms_are_read() {
    let mut session = Session::start("f407", &[]);
    for elf in [unity(true, Wire::Semihosting, "-Og"), cpputest(Wire::Semihosting)].into_iter().flatten() {
        let elf = with_scenario(&session.rig, &elf, "fail");
        let result = session.call("run_tests", json!({"elf_path": elf, "args": "-v"})).failed("tests_failed");
        assert_counts(
            &result.has("/failures/0/name", "TEST(motor, limit)").says("/failures/0/message", "rpm: low"),
            [2, 1, 1],
        );
        assert_counts(
            &session.call("run_tests", json!({"elf_path": elf, "args": "-v -n first -r 2"})).verified(),
            [2, 0, 0],
        );
    }
}

#[test]
fn a_test_that_spins_is_not_waited_for_and_a_slow_second_group_is() {
    let Some(elf) = unity(false, Wire::Uart, "-Og") else { return };
    let mut session = Session::start("f407", &[]);
    let result = session.call("run_tests", json!({"elf_path": with_scenario(&session.rig, &elf, "spin")}));
    result
        .failed("dead_end")
        .has("/failures/0/name", "test_limit")
        .has("/failures/0/line", line_in("tests/suites/scenario.h", "the spin"));
    let result = session.call("run_tests", json!({"elf_path": with_scenario(&session.rig, &elf, "groups")}));
    assert_counts(&result.failed("tests_failed").has("/failures/0/name", "test_slow"), [3, 1, 1]);
}

fn rust_suite(name: &str) -> PathBuf {
    Path::new(PROJECT).join("tests/suites/rust").join(name).with_extension("elf")
}

#[test]
fn defmt_test_is_read_over_rtt_and_a_panic_has_its_own_line() {
    let mut session = Session::start("f407", &[]);
    let mut run = |scenario| {
        let elf = with_scenario(&session.rig, &rust_suite("defmt_test"), scenario);
        session.call("run_tests", json!({"elf_path": elf})).has("framework", "defmt-test")
    };
    assert_counts(&run("pass").verified().has("exit_code", 0), [3, 0, 1]);
    for (scenario, message) in [("f", "too fast"), ("c", "by core")] {
        let result =
            run(scenario).failed("tests_failed").has("/failures/0/name", "limit").says("/failures/0/message", message);
        let result = result.has("/failures/0/line", line_in("tests/suites/rust/defmt_test.rs", message));
        assert_counts(&result.says("/failures/0/file", "defmt_test.rs").has("not_run", 1), [1, 1, 1]);
    }
}

#[test]
fn embedded_test_gets_a_start_for_each_test_and_speaks_libtest() {
    let (rig, elf) = (Rig::start(&["f407"], &[]), rust_suite("embedded_test"));
    let listed = run(&rig, &[], &elf, &["--list", "--format", "terse", "good"]).exits(0);
    assert_eq!(listed.stdout, "tests::good_adds: test\ntests::good_later: test\ntests::good_refuses: test\n");
    run(&rig, &[], &elf, &["--bogus"]).exits(1).remarks("--bogus is no option");
    assert_eq!(rig.steps(), 0);

    let good = run(&rig, &[], &elf, &["good", "--nocapture", "--quiet"]).exits(0).prints("INFO adding");
    good.prints("test tests::good_refuses ... ok\n")
        .prints("test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 4 filtered out");
    run(&rig, &[], &elf, &["--exact", "tests::good_later", "--ignored"])
        .exits(0)
        .prints("test tests::good_later ... ok");

    let result = run(&rig, &["--json"], &elf, &["--skip", "good"]).exits(1).prints("test result: FAILED").result();
    assert_counts(&result, [0, 4, 0]);
    let line = |text| line_in("tests/suites/rust/embedded_test.rs", text);
    let result = result.has("/failures/0/name", "tests::bad_calm").says("/failures/0/message", "should have panicked");
    let result = result.says("/failures/1/message", "panicked").has("/failures/1/line", line("too fast"));
    let result = result.says("/failures/2/message", "HardFault").has("/failures/2/line", line("0x7000_0000"));
    result.has("/failures/3/name", "tests::bad_wait").says("/failures/3/message", "time ran out");
}

#[test]
fn an_older_embedded_test_is_asked_for_its_list() {
    let mut session = Session::start("f407", &[]);
    let result = session.call("run_tests", json!({"elf_path": Firmware::new("hosted_tests").elf()}));
    assert_counts(&result.failed("tests_failed").has("/failures/0/name", "tests::bad"), [1, 1, 0]);
}
