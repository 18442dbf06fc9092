//! `--check`, `call`, `demo` and the settings.

use std::process::Command;

use tempfile::TempDir;

use crate::prelude::*;

pub fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn run_for_json(command: &mut Command, code: i32) -> Value {
    let (found, stdout, stderr) = run(command);
    assert_eq!(found, code, "{stdout}{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

#[test]
fn the_version_is_printed_as_stlink_mcp_prints_it() {
    let (code, stdout, _) = run(binary("/".as_ref()).arg("--version"));
    assert_eq!((code, stdout), (0, format!("stlink-mcp {}\n", stlink_witness::internals::base::VERSION)));
}

#[test]
fn check_covers_each_topic_and_leaves_the_board_alone() {
    let rig = Rig::start(&["f407"], &[]);
    let (code, stdout, _) = run(binary_on(&rig).arg("--check"));
    let topics: Vec<&str> =
        stdout.lines().filter(|line| !line.starts_with(' ')).filter_map(|line| line.split(':').next()).collect();
    assert_eq!((code, topics), (0, vec!["settings", "toolchain", "vendor database", "board file", "probes"]));
    assert!(stdout.contains(rig.serial(0)) && stdout.contains("can be opened"), "{stdout}");

    let report = run_for_json(binary_on(&rig).args(["--check", "--json"]).env("STLINK_MCP_CONSOLE", "/nonexistent"), 0);
    report.has("/toolchain/simulated", true).has("/probes/attached/0/console_opens", false);
    assert!(rig.events().iter().all(|event| event["event"] != "reset" && event["event"] != "halt"));

    let report =
        run_for_json(binary_on(&rig).args(["--check", "--json"]).env("STLINK_MCP_CLT_ROOT", "/nonexistent"), 1);
    report.has("ok", false).says("/toolchain/summary", "/nonexistent");
}

#[test]
fn a_bad_setting_stops_everything_with_one_line() {
    let home = TempDir::new().unwrap();
    let settings = [
        ("STLINK_MCP_CONSOLE_BAUD", "fast"),
        ("STLINK_MCP_GDB_PORT", "80"),
        ("STLINK_MCP_CONSOLE", "00112233=/a,00112233=/b"),
        ("STLINK_MCP_CONSOLE", "/a,/b"),
        ("STLINK_MCP_ALLOW", "everything"),
        ("STLINK_MCP_SWD_KHZ", "0"),
        ("STLINK_MCP_ROOTS", ""),
        ("STLINK_MCP_ROOTS", "."),
        ("STLINK_MCP_ROOTS", "/:/nonexistent"),
    ];
    for (name, value) in settings {
        for arguments in [&[][..], &["--check"], &["call", "list_probes"]] {
            let (code, _, stderr) = run(binary(home.path()).env(name, value).args(arguments));
            assert!(code == 2 && stderr.lines().count() == 1 && stderr.contains(name), "{code}: {stderr}");
        }
    }
    assert_eq!(run(binary(home.path()).env("STLINK_MCP_BOARDS", "/nonexistent.toml")).0, 2);
}

#[test]
fn call_exits_by_the_verdict() {
    let rig = Rig::start(&["f407"], &[]);
    let call = |words: &[&str]| {
        let mut command = binary_on(&rig);
        command.arg("call").args(words).current_dir(rig.dir());
        command
    };
    std::fs::copy(Firmware::new("hello").elf(), rig.dir().join("app.elf")).unwrap();
    let flash = ["flash_firmware", "image_path=app.elf", "start=true", "expect=tick 1|a=b"];
    run_for_json(&mut call(&flash), 0).verified().says("console", HELLO);
    run_for_json(&mut call(&["read_memory", "address=0x08000000", "length_bytes=4"]), 0)
        .has("/words/0x08000000", "0x20020000");
    run_for_json(&mut call(&["capture_console", "seconds=0.2", "expect=123456"]), 3).has("status", "unverified");
    run_for_json(&mut call(&["capture_console", "seconds=soon"]), 1).failed("invalid_argument");
    for misuse in [&["no_such_tool"][..], &["board_state", "jtag"], &["board_state", "a=1", "a=2"], &[]] {
        assert_eq!(run(&mut call(misuse)).0, 2, "{misuse:?}");
    }
}

#[test]
fn simulate_brings_a_board_of_its_own_and_leaves_no_files() {
    let home = TempDir::new().unwrap();
    let simulated = |arguments: &[&str]| {
        let mut command = binary(home.path());
        command.args(arguments).env("TMPDIR", home.path());
        command
    };
    for arguments in [["--simulate", "call", "board_state"], ["call", "board_state", "--simulate"]] {
        run_for_json(&mut simulated(&arguments), 0).has("simulated", true).has("/device/id", "0x413");
    }
    let run_hello = json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO, "keep_probe": true});
    Client::start(simulated(&["--simulate"])).call("run_firmware", run_hello).verified();
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn the_demo_tells_its_story_with_no_other_program_on_the_path() {
    let home = TempDir::new().unwrap();
    let (code, stdout, stderr) = run(binary(home.path()).arg("demo").env("PATH", ""));
    let verdicts: Vec<&str> =
        stdout.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.ends_with("ed:")).collect();
    assert_eq!((code, verdicts), (0, vec!["verified:", "failed:", "failed:", "failed:"]), "{stdout}{stderr}");
    assert_eq!(stdout.matches("File download complete").count(), 3);
    assert!(stdout.contains("about to crash") && stdout.contains("HardFault"));
    assert!(stdout.contains("Error_Handler") && stdout.contains("masked interrupts and loops for ever"), "{stdout}");
}

#[test]
fn a_newcomer_s_guess_at_a_command_gets_the_right_one() {
    let guesses = [
        ("board_state", "call board_state`"),
        ("check", "--check`"),
        ("flash app.elf", "call flash_firmware image_path"),
    ];
    for (typed, meant) in guesses {
        let (code, _, stderr) = run(binary("/".as_ref()).args(typed.split(' ')));
        assert!(code == 2 && stderr.contains(&format!("`stlink-witness {meant}")), "{stderr}");
    }
}
