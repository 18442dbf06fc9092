//! `test`: plans, their reports and their dumps.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use roxmltree::Document;
use tempfile::TempDir;

use crate::habits::habit;
use crate::prelude::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plan.toml");
const READ: &str = "tool = 'read_memory'\narguments = { address = 0x08000000, length_bytes = 4 }";

struct Run {
    code: i32,
    printed: String,
    xml: String,
}

impl Run {
    fn of(mut command: Command, folder: &Path, words: &[&str]) -> Run {
        let output = command.current_dir(folder).arg("test").args(words).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Run { code: output.status.code().unwrap(), printed, xml: std::fs::read_to_string(report(folder)).unwrap() }
    }

    fn on(rig: &Rig, plan: impl AsRef<[u8]>, words: &[&str]) -> Run {
        std::fs::write(rig.dir().join("plan.toml"), plan).unwrap();
        Run::of(binary_on(rig), rig.dir(), &[&["plan.toml"], words].concat())
    }
}

fn report(folder: &Path) -> PathBuf {
    folder.join("test-results/junit.xml")
}

/// Each case's name and, unless it held, its message. The report's totals must agree with them.
fn endings(xml: &str) -> Vec<(String, String)> {
    let document = Document::parse(xml).unwrap();
    for suite in document.descendants().filter(|node| node.tag_name().name().starts_with("testsuite")) {
        for (total, tag) in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")] {
            let count = suite.descendants().filter(|node| node.has_tag_name(tag)).count();
            assert_eq!(suite.attribute(total).unwrap(), count.to_string(), "{xml}");
        }
    }
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    cases
        .map(|case| {
            let message = case.children().find_map(|child| child.attribute("message")).unwrap_or_default();
            (case.attribute("name").unwrap().to_owned(), message.to_owned())
        })
        .collect()
}

fn case(name: &str, call: &str) -> String {
    format!("[[case]]\nname = '{name}'\n[[case.call]]\n{call}\n")
}

#[test]
fn the_example_passes_then_fails_on_firmware_that_crashes_and_prints_markup() {
    let home = TempDir::new().unwrap();
    let simulated = |plan: &str| {
        let mut command = binary(home.path());
        command.env("PATH", "");
        Run::of(command, home.path(), &[plan, "--simulate"])
    };
    let run = simulated(EXAMPLE);
    assert!(run.code == 0 && run.printed.contains("3 of 3 cases held in simulation"), "{}", run.printed);
    assert_eq!(endings(&run.xml).iter().filter(|(_, message)| message.is_empty()).count(), 3);
    assert!(run.xml.contains(r#"<property name="simulated" value="true"/>"#));
    assert_eq!(std::fs::read_dir(home.path().join("test-results")).unwrap().count(), 1);
    let permissions = |path: &Path| path.metadata().unwrap().permissions();
    std::fs::write(home.path().join("ordinary"), "").unwrap();
    assert_eq!(permissions(&report(home.path())), permissions(&home.path().join("ordinary")));

    let crash =
        Firmware::new("crash").banner("the firmware says <&]]> and \"\x01\x0b\u{FFFF}\" before it crashes").elf();
    let plan = std::fs::read_to_string(EXAMPLE).unwrap().replace("seconds = 3", "seconds = 0.1");
    let plan = plan.replace("../sim/firmware/prebuilt/hello.hex", crash.to_str().unwrap());
    std::fs::write(home.path().join("crash.toml"), plan.replace("greets", "<&]]> \\u0000\\\"")).unwrap();
    let run = simulated("crash.toml");
    let found = endings(&run.xml);
    assert!(run.code == 1 && run.printed.contains("0 of 3 cases held"), "{}", run.printed);
    assert_eq!(found[0].0, "boots and <&]]> \\u0000\"");
    assert!(
        found[0].1.starts_with("call 2, flash_firmware, is failed") && found[0].1.contains("HardFault"),
        "{found:?}"
    );
    assert!(found[1].1.contains("is failed, not verified: the text did not come"), "{found:?}");

    let document = Document::parse(&run.xml).unwrap();
    let texts =
        |tag| document.descendants().filter(move |node| node.has_tag_name(tag)).map(|node| node.text().unwrap());
    let failure = texts("failure").next().unwrap();
    assert!(failure.contains("says <&]]> and") && failure.contains("\\uffff"), "{failure}");
    let mut reader = Client::start(binary(home.path()));
    for log in texts("system-out") {
        let dump = log.lines().last().unwrap().strip_prefix("[[ATTACHMENT|").unwrap().trim_end_matches("]]");
        let located = reader.call("locate_fault", json!({"dump_path": dump, "elf_path": crash})).verified();
        assert!(located.to_string().contains("read_unmapped"), "{located}");
    }
}

#[test]
fn a_case_holds_only_if_its_status_and_every_field_do() {
    let listen = "tool = 'capture_console'\narguments = { seconds = 0.05, expect = 'never' }";
    let word = |checks: &str| format!("{READ}\n{}", checks.replace("WORD", "words.0x08000000"));
    let cases = [
        (word("equals.WORD = 0x20020000\nat_least.WORD = 0x20020000\nat_most.WORD = '0x20020000'"), ""),
        (word("matches.WORD = '^0x2002'\nequals.target_changes = []"), ""),
        (word("equals.WORD = 1"), "`words.0x08000000` is not 1: it is \"0x20020000\""),
        (word("at_least.WORD = 0x20020001"), "is not at least"),
        (word("at_most.WORD = 1.5"), "is not at most 1.5"),
        (word("at_most.status = 1"), "is not at most 1"),
        (word("matches.WORD = 'z'"), "does not match 'z'"),
        (word("matches.WORD = '0x2.0'"), "read as plain text"),
        (word("equals.wrods = 1"), "has no field `wrods` (there is a `words`)"),
        (word("status = 'failed'\nequals.error_kind = 'fault'"), "is verified, not failed"),
        (listen.into(), "is unverified, not verified"),
        (format!("{listen}\nstatus = ['verified', 'Unverified']\nequals.seconds = 0.05"), ""),
        ("tool = 'read_memory'\nstatus = 'failed'\nequals.error_kind = 'invalid_argument'".into(), ""),
        ("tool = 'list_probes'\nequals.count = 1.0\nmatches.probes.0.serial = '^00BE'".into(), ""),
        (word("equals.ok = false\n[[case.call]]\ntool = 'reset_target'"), "call 1"),
    ];
    let rig = Rig::start(&["f407"], &[]);
    let plan: String = cases.iter().enumerate().map(|(number, (call, _))| case(&number.to_string(), call)).collect();
    let run = Run::on(&rig, format!("version = 1\n{plan}"), &["--board", rig.serial(0)]);
    let found = endings(&run.xml);
    assert_eq!((run.code, found.len()), (1, cases.len()), "{}", run.printed);
    for ((call, due), (_, message)) in cases.iter().zip(found) {
        assert!(message.contains(due) && message.is_empty() == due.is_empty(), "{call}\n{message}");
    }
    assert!(rig.events().iter().all(|event| event["event"] != "reset"));
}

#[test]
fn a_crash_or_a_dead_end_fails_its_case_unless_the_case_expects_it() {
    let then = |calls: &[&str]| calls.join("\n[[case.call]]\n");
    let expects_fault = "tool = 'read_fault_status'\nequals.any_fault_active = true";
    let expects_dead_end = "tool = 'capture_console'\narguments = { seconds = 0.05, expect = 'never' }\n\
                            status = 'failed'\nequals.error_kind = 'dead_end'";
    for level in LEVELS {
        // Nothing watches these starts. Each program prints its banner and stops at once.
        let boot = |firmware: Firmware| {
            let flash =
                format!("tool = 'flash_firmware'\narguments = {{ image_path = '{}' }}", firmware.elf().display());
            then(&[&flash, "tool = 'reset_target'", "tool = 'capture_console'\narguments = { expect = '\\w+' }"])
        };
        let (crash, gives_up) = (boot(Firmware::new("crash").flag(level)), boot(habit("gives_up", level)));
        let cases = [
            (crash.clone(), "HardFault"),
            (READ.into(), "HardFault"),
            (then(&[&crash, expects_fault]), ""),
            (READ.into(), ""),
            (then(&[&crash, "tool = 'reset_target'"]), "before call 4, reset_target, the program had stopped working"),
            (gives_up.clone(), "Error_Handler, called from gives_up"),
            (then(&[&gives_up, expects_dead_end]), ""),
            (boot(habit("exits_badly", level)), "with code 7"),
            (boot(habit("exits_well", level)), ""),
            (boot(habit("does_nothing", level)), ""),
        ];
        let plan: String =
            cases.iter().enumerate().map(|(number, (calls, _))| case(&number.to_string(), calls)).collect();
        let run = Run::on(&Rig::start(&["f407"], &[]), format!("version = 1\n{plan}"), &[]);
        assert_eq!((run.code, endings(&run.xml).len()), (1, cases.len()), "{}", run.printed);
        for ((calls, due), (_, message)) in cases.iter().zip(endings(&run.xml)) {
            assert!(message.contains(due) && message.is_empty() == due.is_empty(), "{calls}\n{message}");
        }
    }
}

#[test]
fn a_crash_from_before_the_plan_does_not_fail_a_case_ahead_of_its_first_start() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("crash").elf(), false, json!({"expect": "crash"})).failed("fault");
    session.call("release_probe", json!({}));
    let flash =
        format!("tool = 'flash_firmware'\narguments = {{ image_path = '{}' }}", Firmware::new("hello").elf().display());
    let run = Run::on(&session.rig, format!("version = 1\n{}{}", case("looks", READ), case("writes", &flash)), &[]);
    assert_eq!(run.code, 0, "{}", run.printed);
}

#[test]
fn a_mistake_anywhere_is_named_before_any_call_and_replaces_the_report() {
    let rig = Rig::start(&["f407"], &[]);
    let sound = format!("version = 1\n{}", case("first", "tool = 'reset_target'"));
    let then = |call: &str| format!("{sound}{}", case("second", call));
    let reading = |more: &str| then(&format!("{READ}\n{more}"));
    let two =
        |plan: String, more: &str| format!("{plan}[[board]]\nname = 'a'\n{more}\n[[board]]\nname = 'b'\n{more}\n");
    let mistakes = [
        (String::new(), "must begin with `version = 1`"),
        ("version = 2\nnovelty = 1".into(), "newer stlink-witness"),
        ("version = 1".into(), "`case`: is missing"),
        ("version = 1\ncase = []".into(), "must not be empty"),
        (format!("{sound}[[case]]\nname = 'idle'"), "`call`: is missing"),
        (format!("{sound}{}", case("first", READ)), "two cases are named"),
        (then("Tool = 'board_state'"), "line 9, `Tool`: unknown key; did you mean `tool`?"),
        (then("tool = 'bord_state'"), "did you mean board_state?"),
        (then("tool = 'reset_target'\narguments.expct = 'a'"), "Did you mean `expect`?"),
        (then("tool = 'capture_console'\narguments.seconds = 61"), "at most 60"),
        (then("tool = 'flash_firmware'"), "`image_path` is required"),
        (then("tool = 'flash_firmware'\narguments.image_path = 'gone.elf'"), "there is no file"),
        (then("tool = 'board_state'\narguments.probe_serial = '00112233'"), "belongs in a [[board]]"),
        (then("tool = 'power_cycle'"), "STLINK_MCP_ALLOW"),
        (then("tool = 'list_probes'"), "no board attached"),
        (then("tool = 'disassemble'\narguments = { elf_path = 'plan.toml', location = 'main' }"), "no board attached"),
        (reading("status = 'failed'"), "needs equals.error_kind"),
        (reading("status = 'unverified'"), "shows nothing alone"),
        (reading("status = []"), "must not be empty"),
        (reading("equals.words = {}"), "checks nothing"),
        (reading("equals = 1"), "needs the name of a field"),
        (reading("matches.words = '.*'"), "needs some text"),
        (reading("at_most.words = nan"), "finite number"),
        (reading("equals.name = 'caf\u{FFFD}'"), "save the file as UTF-8"),
        (two(sound.clone(), ""), "--board a=SERIAL"),
        (two(sound.clone(), "probe_serial = '00112233'"), "the same probe"),
        (two(sound.replace("'first'", "'first'\nboards = ['a']"), ""), "no case runs on b"),
        (two(sound.replace("'first'", "'first'\nboards = ['c']"), ""), "there is no board \"c\""),
        (two(then("tool = 'save_dump'\narguments.dump_path = 'one.core'"), ""), "put {board} in it"),
        (two(then("tool = 'core_registers'\narguments.dump_path = 'one.core'"), ""), "put {board} in it"),
        (two(then("tool = 'capture_console'\narguments.port = '/no/such/port'"), ""), "one port for several boards"),
    ];
    for (plan, due) in mistakes {
        let run = Run::on(&rig, &plan, &[]);
        assert!(run.code == 2 && run.printed.contains(due), "{plan}\n{}", run.printed);
        assert!(matches!(&endings(&run.xml)[..], [(_, message)] if message.contains(due)), "{}", run.xml);
    }
    assert!(rig.events().iter().all(|event| event["event"] != "reset"));
}

#[test]
fn a_disassembly_is_enough_for_a_board_whose_serial_the_plan_gives() {
    let rig = Rig::start(&["f407"], &[]);
    let elf = Firmware::new("hello").elf();
    let call = format!("tool = 'disassemble'\narguments = {{ elf_path = {elf:?}, location = 'main' }}");
    let board = format!("board = [{{ name = 'a', probe_serial = '{}' }}]", rig.serial(0));
    let run = Run::on(&rig, format!("version = 1\n{board}\n{}", case("holds it", &call)), &[]);
    assert!(run.code == 1 && endings(&run.xml)[0].1.contains("differ on the target"), "{}", run.printed);
}

#[test]
fn every_way_of_saving_a_plan_means_the_same() {
    let rig = Rig::start(&["f407"], &[]);
    let plan = format!("version = 1\n{}", case("café", &format!("{READ}\nequals.words.0x08000000 = 0x20020000")));
    let spellings = [
        format!("\u{FEFF}\r\n{}", plan.replace('\n', "  \r\n\r\n")).into_bytes(),
        utf16(&plan),
        plan.replace("read_memory", "Read_Memory").replace("0x2002", "0X2002").replace(" =", "\u{A0}=").into_bytes(),
    ];
    for contents in spellings {
        let run = Run::on(&rig, contents, &[]);
        assert_eq!((run.code, endings(&run.xml)), (0, vec![("café".into(), String::new())]), "{}", run.printed);
    }
}

#[test]
fn boards_run_side_by_side_each_with_its_own_image_and_verdict() {
    let home = TempDir::new().unwrap();
    std::fs::copy(Firmware::new("crash").hex(), home.path().join("left.hex")).unwrap();
    std::fs::copy(Firmware::new("hello").model("h743").hex(), home.path().join("right.hex")).unwrap();
    let flash = "tool = 'flash_firmware'\narguments = { image_path = '{board}.hex', start = true, expect = 'tick 1' }";
    let plan = format!(
        "version = 1\nboard = [{{ name = 'left' }}, {{ name = 'right', model = 'H743' }}]\n{}{}",
        case("boots", flash),
        case("is an H7", "tool = 'board_state'\nequals.device.id = 0x450").replace("H7'", "H7'\nboards = ['right']"),
    );
    std::fs::write(home.path().join("plan.toml"), plan).unwrap();
    let run = Run::of(binary(home.path()), home.path(), &["plan.toml", "--simulate", "--json"]);
    let summary = serde_json::from_str::<Value>(&run.printed).unwrap().has("ok", false);
    let summary = summary.has("/cases/0/ending", "failed").says("/cases/0/dump_path", "left.1.boots.core");
    let summary = summary.has("/cases/1/ending", "held").says("/cases/1/calls/0/result/console", HELLO);
    summary.has("/cases/2/board", "right").has("/cases/2/ending", "held");
    assert_eq!((run.code, endings(&run.xml).len(), run.xml.matches("<testsuite ").count()), (1, 3, 2));
}

#[test]
fn a_waiting_board_holds_up_no_other_and_a_stopped_run_does_not_pass() {
    let rig = Rig::start(&["f407", "f407"], &[]);
    let only = |board: &str, call: &str| case(board, call).replacen('\n', &format!("\nboards = ['{board}']\n"), 1);
    let wait = only("slow", "tool = 'capture_console'\narguments = { seconds = 60, expect = 'never' }");
    let plan =
        format!("version = 1\nboard = [{{ name = 'slow' }}, {{ name = 'quick' }}]\n{wait}{}", only("quick", READ));
    std::fs::write(rig.dir().join("plan.toml"), plan).unwrap();
    let boards = [format!("--board=slow={}", rig.serial(0)), format!("--board=quick={}", rig.serial(1))];
    let mut command = binary_on(&rig);
    let mut job =
        command.current_dir(rig.dir()).args(["test", "plan.toml"]).args(boards).stdout(Stdio::null()).spawn().unwrap();

    let due =
        [("slow", "the run ended before this case did"), ("quick", "")].map(|(a, b)| (a.to_owned(), b.to_owned()));
    let is_due = || std::fs::read_to_string(report(rig.dir())).is_ok_and(|xml| endings(&xml) == due);
    let was_due = eventually(|| is_due().then_some(())).is_some();
    signal("TERM", job.id());
    assert_eq!((was_due, job.wait().unwrap().code(), is_due()), (true, Some(1), true));
}
