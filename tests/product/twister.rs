//! Twister's flash command and console, called by a stand-in for Twister.

use std::path::PathBuf;
use std::process::Command;

use stlink_witness::internals::testing::{Counts, twister};

use crate::prelude::*;
use crate::support::suites::{PROJECT, Ran, Wire, assert_counts, reciting};

const GOOD: &str =
    "Running TESTSUITE pump\nSTART - test_a\n PASS - test_a in 0.001 seconds\nPROJECT EXECUTION SUCCESSFUL\n";
const BAD: &str = "Running TESTSUITE fan\nSTART - test_b\n    Assertion failed at main.c:7: too slow\n FAIL - test_b in 0.1 seconds\n\
                   START - test_c\n SKIP - test_c in 0.1 seconds\nPROJECT EXECUTION FAILED\n";

fn add_suite(rig: &Rig, folder: &str, script: &str) -> PathBuf {
    rig.file(&format!("{folder}/zephyr.elf"), std::fs::read(reciting(rig, Wire::Uart, script)).unwrap());
    rig.dir().join(folder.split('/').next().unwrap())
}

fn with_twister(script: Option<&str>) -> Session {
    let rig = Rig::start(&["f407"], &[]);
    let standin = std::fs::read_to_string(format!("{PROJECT}/tests/python/twister.py")).unwrap();
    printed(Command::new("chmod").arg("+x").arg(rig.file("zephyr/scripts/twister", script.unwrap_or(&standin))));
    let base = rig.dir().join("zephyr");
    Session::on(rig, &[("STLINK_MCP_ALLOW", "twister"), ("ZEPHYR_BASE", base.to_str().unwrap())])
}

#[test]
fn run_tests_runs_twister_and_each_suite_hears_only_its_own_start() {
    let mut session = with_twister(None);
    let mut arguments = json!({"test_path": add_suite(&session.rig, "tests/a", GOOD), "platform": "stm32f4_disco"});
    let result = session.client.call("run_tests", arguments.clone()).verified().has("target_was_reset", Value::Null);
    assert_counts(&result.has("framework", "Twister").says("/target_changes/0", "flash"), [1, 0, 0]);

    add_suite(&session.rig, "tests/b", BAD);
    session.file("tests/c/main.c", "");
    let id = session.begin("run_tests", arguments.clone());
    let result =
        session.client.finish(id).failed("tests_failed").has("/failures/0/name", "b.test_b").has("/failures/0/line", 7);
    let result = result.says("/failures/0/message", "too slow").says("/failures/1/message", "error: Build failure");
    assert_counts(&result, [1, 2, 1]);
    let log = std::fs::read_to_string(result["output_file"].as_str().unwrap()).unwrap().replace("\\r", "");
    for (suite, text) in [("a", GOOD), ("b", BAD)] {
        assert!(log.contains(&format!("{suite} printed {}\n", json!(text))), "{log}");
    }
    arguments["platform"] = Value::Null;
    session.call("run_tests", arguments).failed("invalid_argument").says("error", "platform");
}

#[test]
fn twister_is_off_until_allowed_and_its_word_alone_is_no_evidence() {
    let mut session = Session::start("f407", &[]);
    let arguments = |session: &Session| json!({"test_path": session.rig.dir(), "platform": "native_sim"});
    session.call("run_tests", arguments(&session)).failed("not_allowed").says("next_step", "STLINK_MCP_ALLOW=twister");

    let report = json!({"testsuites": [{"name": "a", "status": "passed", "testcases": [{"identifier": "a.b", "status": "passed"}]}]});
    let script = format!(
        "#!/bin/sh\nfor word; do out=${{word#--outdir=}}; done\nmkdir $out\necho '{report}' >$out/twister.json\n"
    );
    let mut session = with_twister(Some(&script));
    session.call("run_tests", arguments(&session)).unverified("only 0 were flashed through us");
    let mut session = with_twister(Some("#!/bin/sh\necho no such board >&2\nexit 2\n"));
    session.call("run_tests", arguments(&session)).failed("tool_failed").has("last_output", "no such board");
}

#[test]
fn an_error_or_a_strange_status_is_never_counted_as_skipped() {
    let suite = |status: &str, runnable: bool, case: &str| json!({"name": "s", "status": status, "runnable": runnable, "testcases": [{"identifier": "s.t", "status": case}]});
    let suites = [
        suite("error", true, "skipped"),
        suite("failed", true, "started"),
        suite("passed", true, "unheard of"),
        suite("passed", false, "passed"),
        suite("filtered", false, "filtered"),
    ];
    let results = twister::summarise(&json!({"testsuites": suites}).to_string()).unwrap();
    assert_eq!((results.counts, results.not_run), (Counts { passed: 0, failed: 3, skipped: 2 }, 1));
}

#[test]
fn the_flash_command_finds_each_image_of_a_build_and_leaves_the_port_to_twister() {
    use std::io::{BufRead, BufReader};
    let rig = Rig::start(&["f407"], &[]);
    let (loader, application) = (Firmware::new("hello"), Firmware::new("hello").origin(0x0802_0000));
    rig.file("build/domains.yaml", "default: app\ndomains:\n- name: app\n  build_dir: /gone/app\n- name: mcuboot\n  build_dir: /gone/mcuboot\nflash_order: [mcuboot, app]\n");
    rig.file("build/mcuboot/zephyr/zephyr.elf", std::fs::read(loader.elf()).unwrap());
    rig.file("build/app/zephyr/zephyr.hex", "the unsigned file");
    rig.file("build/app/zephyr/runners.yaml", "config:\n  hex_file: /gone/app/zephyr/zephyr.signed.hex\n");
    let flash = |last: &[&str]| {
        Ran::of(
            binary_on(&rig)
                .current_dir(rig.dir())
                .args(["--build-dir", "build", "--board-id", rig.serial(0)])
                .args(last),
        )
    };
    flash(&["flash"]).exits(2).remarks("zephyr.signed.hex, which runners.yaml names, is not in");
    assert_eq!(rig.steps(), 0);

    rig.file("build/app/zephyr/zephyr.signed.hex", std::fs::read(application.hex()).unwrap());
    let port = serialport::new(rig.console(0).to_str().unwrap(), 115_200)
        .timeout(std::time::Duration::from_secs(60))
        .open()
        .unwrap();
    assert_eq!(flash(&[]).exits(0).stdout, "");
    assert!(BufReader::new(port).lines().any(|line| line.unwrap().contains(HELLO)));
    let written = std::fs::read(application.bin()).unwrap();
    assert_eq!(rig.true_bytes(0x0802_0000, written.len()), written);
    for emptied in ["app/zephyr/runners.yaml", "domains.yaml"] {
        let path = rig.file(&format!("build/{emptied}"), "");
        flash(&["flash"]).exits(2).remarks(&format!("{} has no settings", path.display()));
    }
}

#[test]
fn the_hardware_map_has_each_probe() {
    let rig = Rig::start(&["f407", "g071"], &[]);
    let map = yaml_rust2::YamlLoader::load_from_str(&printed(binary_on(&rig).args(["config", "twister"]))).unwrap();
    let entries = map[0].as_vec().unwrap();
    assert_eq!(entries.len(), 2);
    for serial in [rig.serial(0), rig.serial(1)] {
        let entry = entries.iter().find(|entry| entry["id"].as_str() == Some(serial)).unwrap();
        assert!(entry["serial_pty"].as_str().unwrap().ends_with(&format!("twister-console --probe {serial}")));
    }
}
