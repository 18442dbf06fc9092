//! `selftest`: what it finds, what it writes, and what it leaves alone.

use std::path::PathBuf;
use std::process::Stdio;

use crate::installs::filter_programmer;
use crate::prelude::*;

const METER: [&str; 5] = ["meter", "meter-get", "meter-settings", "meter-text", "meter-binary"];
const G071_UNIQUE_ID: u32 = 0x1FFF_7590;
/// Of an F407.
const UNIQUE_ID: u32 = 0x1FFF_7A10;
const SIZE_REGISTER: u32 = 0x1FFF_7A22;

struct Selftest {
    rig: Rig,
    code: i32,
    result: Value,
}

impl Selftest {
    /// Every run is also held to never touching flash, a bus or a supply, and without `--run` to touching nothing.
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
            let command = event["command"].as_str().unwrap_or_default();
            let is_order = (command.starts_with("pwr ") || command.starts_with("volt ")) && !command.ends_with("get");
            assert!(!is_order && kind != "i2c" && (kind != "power" || event["on"] == false), "{event}");
            if matches!(kind, "meter" | "measured") {
                assert!(arguments.contains(&"--meter"), "{event}");
                continue;
            }
            assert!(arguments.contains(&"--run") || matches!(kind, "launch" | "console" | "exec" | "power"), "{event}");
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

    /// The checks that were not made, though they come before `flash`, the first that never is.
    fn passed_over(&self) -> Vec<&str> {
        self.that_are("not checked").into_iter().take_while(|&name| name != "flash").collect()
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
    assert_eq!(test.passed_over(), not_checked, "{:#}", test.result);
    test.check("failed-read").says("seen", "no:");
    test.check("failed-write").says("seen", "yes:");
    assert!(test.check("server-start")["ms"].as_u64().unwrap() > 0);
    test.rig.wait_for_event(|event| event["event"] == "reset");
    test.rig.wait_for_event(|event| event["event"] == "write" && event["memory"] == "ram" && event["address"] == ram);
    runs_its_own_program(&test.rig);

    let transcripts: Vec<_> = std::fs::read_dir(test.path("transcripts")).unwrap().map(|e| e.unwrap().path()).collect();
    let is_recorded = |event: &&Value| event["event"] == "launch" && event["program"] != "stlink-server";
    let private = ["long-read", "unique-id"].iter().filter(|name| !not_checked.contains(name)).count();
    assert!(transcripts.len() + private <= test.rig.events().iter().filter(is_recorded).count());
    for check in test.checks().filter(|check| check["outcome"] == "held") {
        let (name, kept) = (check["name"].as_str().unwrap(), check["transcripts"].as_array().unwrap());
        assert!(kept.iter().all(|file| test.path("transcripts").join(file.as_str().unwrap()).exists()));
        assert!(
            !["connect", "reset", "long-read", "unique-id"].contains(&name) || kept.is_empty() == name.contains('-')
        );
    }
    for path in transcripts.iter().chain(&[test.path("report.md"), test.path("board.toml")]) {
        let text = std::fs::read_to_string(path).unwrap();
        assert!(!text.contains(test.rig.serial(0)) && !text.contains(test.rig.dir().to_str().unwrap()), "{text}");
        assert!(text.contains("virtual"), "{text}");
    }

    let mut command = binary_on(&test.rig);
    command.env("STLINK_MCP_BOARDS", test.path("board.toml")).args(["call", "board_state"]);
    let state: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let state = state.verified().has("/family/vector_table_addr", format!("0x{ram:08X}"));
    state.has("/family/provenance/vector_table_addr", "user-stated");
}

#[test]
fn it_passes_on_an_f407() {
    about_st!();
    passes_on("f407", "16000000", 0x2000_0000, &["secure-area"]);
}

#[test]
fn it_passes_on_an_h743() {
    about_st!();
    passes_on("h743", "64000000", 0x2400_0000, &["address-0", "secure-area"]);
}

#[test]
fn it_passes_on_an_n657() {
    about_st!();
    let lacking = "long-read address-0 option-bytes secure-area flash-size dbgmcu reset upload-in-reset reset-bit reset-flags \
                   unique-id reset-catch";
    passes_on("n657", "64000000", 0x3418_0400, &Vec::from_iter(lacking.split(' ')));
}

#[test]
fn it_passes_on_a_g071() {
    about_st!();
    passes_on("g071", "16000000", 0x2000_0000, &["secure-area", "swo"]);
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
    for (model, quirks, broken) in [
        ("h743", &["stale-dcache"][..], &["live-read"][..]),
        ("f407", &["one-gdb-client", "dbgmcu-unclocked"], &["second-client", "dbgmcu-write"]),
        ("f407", &["pending-write-ignored"], &["reset-mark"]),
        ("g071", &["byte-writes-padded", "halt-outlasts-programmer"], &["live-write", "halt-ends"]),
    ] {
        runs_its_own_program(&Selftest::under(model, quirks, &["--run"]).breaks(broken).rig);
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
    assert_eq!(test.passed_over(), ["secure-area", "shared-read", "server-end", "swo"]);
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
    assert!(output.status.success() && printed.contains("device 0x460") && printed.contains("10 held, 0 broken"));
    let ending: Vec<&str> = printed.lines().rev().take(2).collect();
    assert!(ending[1].ends_with("second/report.md") && ending[0].contains("into a new issue"), "{printed}");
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

/// A bench for each engine.
fn rigs(model: &str, quirks: &[&str]) -> [Rig; 2] {
    ["st", "openocd"].map(|engine| Rig::start_with(&[model], quirks, &["--engine", engine]))
}

#[test]
fn on_openocd_it_makes_every_check_that_the_part_allows() {
    for (model, clock, lacking) in
        [("f407", "16000000", &[][..]), ("h743", "64000000", &["address-0"]), ("g071", "16000000", &["swo"])]
    {
        let test = Selftest::on(Rig::for_openocd(&[model], &[]), &["--run", "--swo-clock-hz", clock], &[]).breaks(&[]);
        assert_eq!((test.passed_over().as_slice(), test.that_are("answered").len()), (lacking, 2), "{:#}", test.result);
        runs_its_own_program(&test.rig);
    }
}

#[test]
fn on_openocd_it_names_the_broken_assumption() {
    for (quirk, broken) in [
        ("same-word", "connect"),
        ("reset-ignored", "reset"),
        ("load-ignored", "ram-load"),
        ("start-ignored", "ram-start"),
        ("resume-ignored", "reset"),
    ] {
        let test = Selftest::on(Rig::for_openocd(&["f407"], &[quirk]), &["--run"], &[]);
        assert_eq!((test.that_are("broken").first(), test.code), (Some(&broken), 1), "{quirk}: {:#}", test.result);
    }
}

#[test]
fn what_the_table_says_of_a_chip_is_held_against_it() {
    for rig in rigs("f407", &["size-hidden"]) {
        Selftest::on(rig, &[], &[]).check("flash-size").has("outcome", "inconclusive");
    }
    let rig = Rig::for_openocd(&["f407"], &["dbgmcu-unclocked"]);
    rig.poke(SIZE_REGISTER, &8192_u16.to_le_bytes());
    rig.poke(UNIQUE_ID, &[0xFF; 12]);
    let test = Selftest::on(rig, &["--run"], &[]);
    assert_eq!(test.that_are("broken"), ["flash-size", "unique-id", "dbgmcu-write"], "{:#}", test.result);
    test.check("sectors").has("outcome", "inconclusive");
}

#[test]
fn a_programmer_that_says_less_than_assumed_is_found_out() {
    about_st!();
    let quirks = ["low-power-debug", "secure-area"];
    let honest = Selftest::under("g071", &quirks, &["--run"]).breaks(&[]);
    honest.check("connect-bits").has("outcome", "held").says("seen", "0x00000007 of 0x40015804");
    honest.check("secure-area").has("outcome", "held").says("seen", "0x801C000");

    let rig = Rig::start(&["g071"], &quirks);
    filter_programmer(&rig, "sed -u -e '/Debug in Low Power/d' -e '/SFSA/s/(.*//' -e '/^0x08007FF0/d'");
    rig.poke(G071_UNIQUE_ID, &[0xFF; 12]);
    // The filter also drains the pipe.
    let silent = Selftest::on(rig, &["--run"], &[]);
    assert_eq!(
        silent.that_are("broken"),
        ["long-read", "secure-area", "unique-id", "connect-bits", "full-pipe"],
        "{:#}",
        silent.result
    );
}

#[test]
fn a_meter_is_questioned_only_when_asked_and_its_supply_is_left_alone() {
    let on = |meter, quirks: &[&str]| Rig::start_with(&["f407"], quirks, &["--power-meter", meter]);
    Selftest::on(on("lpm01a", &[]), &[], &[]).breaks(&[]).check("meter").says("seen", "--meter");
    for meter in ["lpm01a", "v3pwr"] {
        let test = Selftest::on(on(meter, &[]), &["--meter"], &[]).breaks(&[]);
        assert!(test.that_are("held").ends_with(&METER), "{:#}", test.result);
        assert!(test.text("report.md").contains("firmware 1.0.6") && !test.text("report.md").contains("4780003"));
    }
    for (quirk, check, outcome) in [
        ("meter-no-get", "meter-get", "broken"),
        ("meter-refuses-rate", "meter-settings", "broken"),
        ("meter-drops-sample", "meter-binary", "broken"),
        ("meter-overflow", "meter-text", "inconclusive"),
        ("meter-nameless", "meter", "inconclusive"),
    ] {
        let test = Selftest::on(on("v3pwr", &[quirk]), &["--meter"], &[]);
        test.check(check).has("outcome", outcome);
        // A measurement switches on a supply that may be off.
        assert!(quirk != "meter-no-get" || test.rig.events_named("measured").is_empty());
    }
    let output = binary_on(&Rig::start(&["f407"], &[])).args(["selftest", "--meter"]).output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("no power meter"));
}

#[test]
fn the_report_stands_alone_and_has_nothing_private() {
    let mut names = std::collections::BTreeSet::new();
    for (rig, program) in rigs("f407", &[]).into_iter().zip(["ST-LINK GDB server 7.14.0", "Open On-Chip Debugger 0."]) {
        rig.poke(UNIQUE_ID, b"\x78\x56\x34\x12-one chip");
        // The meter's failure quotes its port.
        let settings = [("STLINK_MCP_POWER_METER", "/srv/ada lovelace/tty"), ("USER", "ada")];
        let test = Selftest::on(rig, &["--run", "--meter"], &settings);
        test.check("meter").has("outcome", "inconclusive").says("seen", "lovelace");
        let report = std::fs::read_to_string(test.result["report"].as_str().unwrap()).unwrap();
        let entry = format!("```toml\n{}```\n", test.text("board.toml"));
        for wanted in [env!("CARGO_PKG_VERSION"), "- System: Linux", program, "GNU gdb", "firmware V", "0x413", &entry]
        {
            assert!(report.contains(wanted), "no {wanted} in {report}");
        }
        for private in [test.rig.serial(0), test.rig.dir().to_str().unwrap(), "lovelace", "12345678", "]("] {
            assert!(!report.contains(private), "{private} is in {report}");
        }
        let mut transcripts = std::fs::read_dir(test.path("transcripts")).unwrap();
        assert!(transcripts.all(|file| !std::fs::read_to_string(file.unwrap().path()).unwrap().contains("12345678")));
        for check in test.checks() {
            let [name, claim, outcome] = ["name", "claim", "outcome"].map(|key| check[key].as_str().unwrap());
            assert!(report.contains(&format!("\n| {name} | {claim} | {outcome} | ")) && check["seen"] != "");
            names.insert(name.to_owned());
        }
    }
    // The manual gives the check of each assumption, in the last column of these tables.
    let pages =
        [(include_str!("../../docs/findings.md"), "## Assumed"), (include_str!("../../docs/selftest.md"), "## Checks")];
    for (page, heading) in pages {
        let section = page.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
        for row in section.lines().filter(|line| line.starts_with("| ")).skip(1) {
            let mut listed = row.rsplit('|').nth(1).unwrap().split(',').map(|name| name.trim().trim_matches('`'));
            assert!(listed.all(|name| names.contains(name)), "{row}");
        }
    }
}
