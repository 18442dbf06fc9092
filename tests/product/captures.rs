//! No capture is lost to the next one of the same name.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::prelude::*;
use crate::serial_ports::Desk;

fn kept(result: &Value) -> Vec<u8> {
    fs::read(result["older_file_kept_as"].as_str().unwrap_or_else(|| panic!("nothing was kept: {result:#}"))).unwrap()
}

#[test]
fn an_older_dump_table_or_plot_is_kept_under_another_name() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": "tick"})).verified();
    let at = |name: &str| session.rig.dir().join(name);
    let sample = |name| json!({"what": ["milliseconds"], "seconds": 0.01, "save_to": at(name)});
    for (tool, mut arguments) in [
        ("save_dump", json!({"dump_path": at("crash.core")})),
        ("save_dump", json!({"dump_path": at("crash")})),
        ("sample_values", sample("run.csv")),
        ("sample_values", sample("run.png")),
        ("profile", json!({"save_to": at("profile.png")})),
    ] {
        let path = arguments.get("dump_path").unwrap_or(&arguments["save_to"]).as_str().unwrap().to_owned();
        arguments["elf_path"] = json!(elf);
        session.call(tool, arguments.clone()).has("older_file_kept_as", Value::Null);
        // Files of the same age must not take each other's place either.
        let mut older = Vec::new();
        for _ in 0..2 {
            fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            older.push((fs::read(&path).unwrap(), session.call(tool, arguments.clone())));
        }
        assert!(older.iter().all(|(bytes, result)| kept(result) == *bytes), "{path}");
        assert_ne!(older[0].1["older_file_kept_as"], older[1].1["older_file_kept_as"]);
    }
}

#[test]
fn a_plan_that_holds_keeps_the_dump_of_the_run_that_crashed() {
    let rig = Rig::start(&["f407"], &[]);
    let run = |program: &str| {
        let call = format!("elf_path = {:?}, expect = 'tick', console_seconds = 1", Firmware::new(program).ram().elf());
        let plan = format!(
            "version = 1\n[[case]]\nname = 'boots'\n[[case.call]]\ntool = 'run_firmware'\narguments = {{ {call} }}"
        );
        let words = ["test", "--json", rig.file("plan.toml", plan).to_str().unwrap()].map(str::to_owned);
        let output = binary_on(&rig).current_dir(rig.dir()).args(words).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["cases"][0].take()
    };
    let path = run("crash")["dump_path"].as_str().unwrap().to_owned();
    let crash = fs::read(&path).unwrap();
    assert_eq!(kept(&run("hello").has("ending", "held")), crash);
    assert!(!Path::new(&path).exists());
}

#[test]
fn a_full_log_pushes_no_older_one_out() {
    let ((mut desk, mut device), folder) = (Desk::new(), tempfile::tempdir().unwrap());
    let log = |ending: &str| folder.path().join(format!("uart.log{ending}"));
    for ending in ["", ".1", ".2", ".3"] {
        fs::write(log(ending), format!("# stlink-witness log\nrun{ending}")).unwrap();
    }
    fs::File::options().write(true).open(log("")).unwrap().set_len(4 << 20).unwrap();
    device.write_all(b"new text\n").unwrap();
    let result = desk.capture(json!({"save_to": log(""), "expect": "text\n"})).verified();
    assert!(fs::read_to_string(log(".4")).unwrap().ends_with("run.3"));
    result.has("appended_to_older_log", true).has("older_log_files", 4);
}

#[test]
fn a_plan_replaces_its_own_report_and_keeps_another_plans() {
    let home = tempfile::tempdir().unwrap();
    for plan in ["a&b.toml", "a&b.toml", "second.toml"] {
        binary(home.path()).current_dir(home.path()).args(["test", plan]).output().unwrap();
    }
    let reports = stlink_witness::internals::base::files::entries(&home.path().join("test-results"));
    let names_first = |path| fs::read_to_string(path).unwrap().contains("a&amp;b");
    assert_eq!(reports.iter().map(names_first).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn the_file_of_a_long_result_lasts_until_newer_ones_fill_the_room() {
    let mut session = Session::start("f407", &[]);
    let mut read = || {
        let result = session.call("read_memory", json!({"address": FLASH, "length_bytes": 2048})).verified();
        std::path::PathBuf::from(result["bytes_file"].as_str().unwrap())
    };
    let paths: Vec<_> = (0..25).map(|_| read()).collect();
    assert!(paths.iter().all(|path| path.exists()));
    std::fs::File::options().write(true).open(&paths[1]).unwrap().set_len(256 << 20).unwrap();
    read();
    assert!(!paths[0].exists() && paths[2..].iter().all(|path| path.exists()));
}
