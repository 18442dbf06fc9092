//! `selftest`: what it finds, what it writes, and what it leaves alone.

use std::path::PathBuf;
use std::process::Stdio;

use crate::prelude::*;

const NEVER: [&str; 5] = ["flash", "access-width", "sleep", "lockup", "console"];

struct Selftest {
    rig: Rig,
    code: i32,
    result: Value,
}

impl Selftest {
    /// Every run is also held to never touching flash, and without `--run` to touching nothing.
    fn on(rig: Rig, arguments: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut command = binary_on(&rig);
        command.current_dir(rig.dir()).envs(settings.iter().copied()).args(["selftest", "--json"]).args(arguments);
        let output = command.output().unwrap();
        let result = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        for event in rig.events() {
            let kind = event["event"].as_str().unwrap();
            let in_flash = event["memory"].as_str().is_some_and(|memory| memory.ends_with("flash"));
            let words = event["argv"].as_array().cloned().unwrap_or_default();
            assert!(!in_flash || kind == "exec", "{event}");
            assert!(!words.iter().any(|word| word == "-w" || word == "-e" || word == "-el"), "{event}");
            assert!(arguments.contains(&"--run") || matches!(kind, "launch" | "console" | "exec"), "{event}");
        }
        Self { rig, code: output.status.code().unwrap(), result }
    }

    fn under(model: &str, quirks: &[&str], arguments: &[&str]) -> Self {
        Self::on(Rig::start(&[model], quirks), arguments, &[])
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.result["checks"].as_array().unwrap().iter()
    }

    fn that_are(&self, outcome: &str) -> Vec<&str> {
        self.checks().filter(|check| check["outcome"] == outcome).map(|check| check["name"].as_str().unwrap()).collect()
    }

    fn check(&self, name: &str) -> Value {
        self.checks().find(|check| check["name"] == name).unwrap().clone()
    }

    #[track_caller]
    fn breaks(self, broken: &[&str]) -> Self {
        let found = (self.that_are("broken"), self.that_are("inconclusive"), self.code);
        assert_eq!(found, (broken.to_vec(), Vec::new(), i32::from(!broken.is_empty())), "{:#}", self.result);
        assert_eq!(self.result["ok"], broken.is_empty());
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        PathBuf::from(self.result["folder"].as_str().unwrap()).join(name)
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}

#[track_caller]
fn runs_its_own_program(rig: &Rig) {
    let core = rig.core();
    assert!(core.state == "running" && core.pc < 0x2000_0000, "{core:?}");
}

fn passes_on(model: &str, clock: &str, ram: u32, not_checked: &[&str]) {
    let test = Selftest::under(model, &[], &["--run", "--swo-clock-hz", clock]).breaks(&[]);
    assert_eq!(test.that_are("not checked"), [not_checked, &NEVER].concat(), "{:#}", test.result);
    test.check("failed-read").says("seen", "no:");
    test.check("failed-write").says("seen", "yes:");
    assert!(test.check("server-start")["ms"].as_u64().unwrap() > 0);
    test.rig.wait_for_event(|event| event["event"] == "reset");
    test.rig.wait_for_event(|event| event["event"] == "write" && event["memory"] == "ram" && event["address"] == ram);
    runs_its_own_program(&test.rig);

    let transcripts: Vec<_> = std::fs::read_dir(test.path("transcripts")).unwrap().map(|e| e.unwrap().path()).collect();
    let is_recorded = |event: &&Value| event["event"] == "launch" && event["program"] != "stlink-server";
    assert_eq!(transcripts.len(), test.rig.events().iter().filter(is_recorded).count());
    for path in transcripts.iter().chain(&[test.path("report.md"), test.path("board.toml")]) {
        let text = std::fs::read_to_string(path).unwrap();
        assert!(!text.contains(test.rig.serial(0)) && !text.contains(test.rig.dir().to_str().unwrap()), "{text}");
        assert!(text.contains("virtual"), "{text}");
    }
    let first = test.check("connect")["transcripts"][0].as_str().unwrap().to_owned();
    assert!(test.text("report.md").contains(&format!("[1](transcripts/{first})")));

    let mut command = binary_on(&test.rig);
    command.env("STLINK_MCP_BOARDS", test.path("board.toml")).args(["call", "board_state"]);
    let state: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let state = state.verified().has("/family/vector_table_addr", format!("0x{ram:08X}"));
    state.has("/family/provenance/vector_table_addr", "user-stated");
}

#[test]
fn it_passes_on_an_f407() {
    about_st!();
    passes_on("f407", "16000000", 0x2000_0000, &[]);
}

#[test]
fn it_passes_on_an_h743() {
    about_st!();
    passes_on("h743", "64000000", 0x2400_0000, &["address-0"]);
}

#[test]
fn it_passes_on_an_n657() {
    about_st!();
    passes_on("n657", "64000000", 0x3418_0400, &["address-0", "option-bytes", "reset", "upload-in-reset", "reset-bit"]);
}

#[test]
fn it_passes_on_a_g071() {
    about_st!();
    passes_on("g071", "16000000", 0x2000_0000, &["swo"]);
}

#[test]
fn without_run_it_only_reads_and_proposes_only_what_it_saw() {
    about_st!();
    for model in ["f407", "h743", "n657", "g071"] {
        let test = Selftest::under(model, &[], &[]).breaks(&[]);
        assert!(test.that_are("held").starts_with(&["listing", "connect", "usb-serial", "hot-plug", "long-chain"]));
        test.check("reset").has("outcome", "not checked").says("seen", "--run");
        let entry = test.text("board.toml");
        assert!(entry.contains("access_port") && !entry.contains("_base") && !entry.contains("_addr"), "{entry}");
    }
}

#[test]
fn reading_names_the_broken_assumption() {
    about_st!();
    Selftest::under("f407", &["short-chains"], &[]).breaks(&["long-chain"]).check("long-chain").says("seen", "8 of");
    Selftest::under("f407", &["odd-serial"], &[]).breaks(&["usb-serial"]);
    let test = Selftest::under("h743", &["same-word"], &[]).breaks(&["connect"]);
    test.check("upload").has("outcome", "not checked");
    assert!(!test.path("board.toml").exists());
}

#[test]
fn address_0_is_seen_to_show_the_memory_that_was_booted_from() {
    Selftest::under("g071", &[], &[]).check("address-0").has("outcome", "held").says("seen", "shows flash");
    let rig = Rig::start(&["g071"], &["boot0-high"]);
    rig.press_reset();
    Selftest::on(rig, &["--run"], &[]).check("address-0").has("outcome", "held").says("seen", "0x1FFF0401");
}

#[test]
fn running_names_the_broken_assumption() {
    about_st!();
    for (model, quirk, broken) in [
        ("h743", "stale-dcache", "live-read"),
        ("f407", "one-gdb-client", "second-client"),
        ("g071", "halt-outlasts-programmer", "halt-ends"),
    ] {
        runs_its_own_program(&Selftest::under(model, &[quirk], &["--run"]).breaks(&[broken]).rig);
    }
}

#[test]
fn an_address_that_did_not_work_is_not_proposed() {
    for (quirk, broken, key) in [
        ("reset-ignored", "reset", "flash_base"),
        ("load-ignored", "ram-load", "vector_table_addr"),
        ("start-ignored", "ram-start", "vector_table_addr"),
    ] {
        let test = Selftest::under("f407", &[quirk], &["--run"]).breaks(&[broken]);
        assert!(!test.text("board.toml").contains(key));
        assert_eq!(test.text("report.md").contains("power-cycle the board"), quirk == "reset-ignored");
    }
}

#[test]
fn what_cannot_be_judged_on_blank_flash_is_no_pass() {
    let rig = Rig::start(&["f407"], &[]);
    rig.control().write_memory(rig.serial(0), FLASH, &[0xFF; 64]).unwrap();
    rig.control().reset(rig.serial(0)).unwrap();
    rig.wait_for_event(|event| event["event"] == "lockup");
    let test = Selftest::on(rig, &["--run"], &[]);
    test.check("hot-plug").has("outcome", "inconclusive").says("seen", "locked up");
    test.check("reset").has("outcome", "inconclusive").says("seen", "blank");
    assert_eq!(test.code, 3, "{:#}", test.result);
}

#[test]
fn the_other_side_of_an_open_question_is_an_answer_and_no_fault() {
    about_st!();
    let quirks = ["chain-continues", "write-ends-chain", "reset-bit-consumed", "no-stlink-server", "windows-text"];
    let test = Selftest::under("f407", &quirks, &["--run"]).breaks(&[]);
    for (name, answer) in [("failed-read", "yes:"), ("failed-write", "no:"), ("reset-bit", "no:")] {
        test.check(name).has("outcome", "answered").says("seen", answer);
    }
    assert_eq!(test.that_are("not checked"), [["shared-read", "server-end", "swo"].as_slice(), &NEVER].concat());
}

#[test]
fn a_board_file_cannot_steer_the_program_into_flash() {
    let rig = Rig::start(&["f407"], &[]);
    let boards = rig.dir().join("boards.toml");
    std::fs::write(&boards, "[\"0x413\"]\naccess_port = 0\nvector_table_addr = 0x08000000\n").unwrap();
    let test = Selftest::on(rig, &["--run"], &[("STLINK_MCP_BOARDS", boards.to_str().unwrap())]).breaks(&[]);
    test.check("ram-load").has("outcome", "not checked").says("seen", "0x08000000");
    runs_its_own_program(&test.rig);
}

#[test]
fn a_probe_that_cannot_be_used_is_no_pass() {
    about_st!();
    let stuck = Selftest::under("f407", &["stuck-probe"], &["--run"]);
    assert_eq!((stuck.code, stuck.that_are("inconclusive")), (3, vec!["connect"]), "{:#}", stuck.result);
    let several = Selftest::on(Rig::start(&["f407", "g071"], &[]), &[], &[]);
    assert_eq!((several.code, several.that_are("held").len()), (3, 0));
    several.check("listing").says("seen", "none was named");
    assert!(!several.text("report.md").contains(several.rig.serial(1)));

    let chosen = |folder: PathBuf| {
        let arguments = ["selftest", "--probe-serial", several.rig.serial(1), "--output"];
        binary_on(&several.rig).args(arguments).arg(folder).output().unwrap()
    };
    assert_eq!(chosen(several.path("")).status.code(), Some(2), "an earlier report is never written over");
    let output = chosen(several.rig.dir().join("second"));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && printed.contains("device 0x460") && printed.contains("7 held, 0 broken"));
}

#[test]
fn ctrl_c_gives_the_board_back() {
    let rig = Rig::start(&["f407"], &[]);
    let mut command = binary_on(&rig);
    // At half the true clock no letter arrives, so the SWO check waits.
    command.current_dir(rig.dir()).args(["selftest", "--run", "--swo-clock-hz", "8000000"]);
    let selftest = command.stdout(Stdio::piped()).spawn().unwrap();
    rig.wait_for_event(|event| event["event"] == "write" && event["memory"] == "ram");
    assert!(signal("INT", selftest.id()));
    let output = selftest.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(3) && printed.contains("reset at the end, to start"), "{printed}");
    assert!(printed.contains("interrupted") || printed.contains("cancelled"), "{printed}");
    runs_its_own_program(&rig);
}
