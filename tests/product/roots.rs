//! `STLINK_MCP_ROOTS`.

use std::os::unix::fs::symlink;

use stlink_witness::internals::tools::{Kind, TOOLS};
use tempfile::TempDir;

use crate::prelude::*;

#[test]
fn every_file_argument_of_every_tool_is_confined() {
    let (home, root) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut command = binary(home.path());
    command
        .env("STLINK_MCP_ROOTS", root.path())
        .env("STLINK_MCP_ALLOW", "erase_flash,power_cycle,write_memory,i2c_transfer");
    command.env("STLINK_MCP_POWER_METER", home.path().join("no-meter"));
    let mut client = Client::start(command);
    for tool in TOOLS {
        for param in tool.params() {
            let sounds_like_a_file =
                ["path", "file", "folder", "dir", "save"].iter().any(|word| param.name.contains(word));
            assert_eq!(param.kind == Kind::Path, sounds_like_a_file, "{} of {}", param.name, tool.name);
        }
        for param in tool.params().iter().filter(|param| param.kind == Kind::Path) {
            let mut arguments = json!({param.name: home.path().join("outside.png")});
            for other in tool.params().iter().filter(|other| other.required && other.name != param.name) {
                arguments[other.name] = match other.kind {
                    Kind::Path => json!(root.path().join("inside")),
                    _ => other.value_of("1"),
                };
            }
            client.call(tool.name, arguments).failed("not_allowed").says("error", param.name);
        }
    }
}

#[test]
fn links_are_resolved_and_backups_can_still_be_restored() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    for name in ["project", "project-2", "logs"] {
        std::fs::create_dir(at(name)).unwrap();
    }
    for name in ["project/app.elf", "project-2/app.elf"] {
        std::fs::copy(Firmware::new("hello").elf(), at(name)).unwrap();
    }
    let links = [
        ("project", "root"),
        ("project/app.elf", "into.elf"),
        ("../project-2/app.elf", "project/out.elf"),
        ("../project-2", "project/out"),
        ("../project-2/new.log", "project/dangling.log"),
        ("loop", "project/loop"),
    ];
    for (target, link) in links {
        symlink(target, at(link)).unwrap();
    }
    let roots = format!("{}:{}", at("root").display(), at("logs").display());
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_ROOTS", &roots)]);
    let log_to = |path: &std::path::Path| json!({"save_to": path, "seconds": 0.05});

    for name in ["project-2/app.elf", "project/../project-2/app.elf", "project/out.elf", "project/out/app.elf"] {
        session.call("flash_firmware", json!({"image_path": at(name)})).failed("not_allowed");
    }
    for name in ["dangling.log", "out/new.log", "out/../new.log", "missing/../../project-2/new.log", "loop"] {
        session.call("capture_console", log_to(&at("project").join(name))).failed("not_allowed");
    }
    assert!(session.launches().is_empty() && !at("project-2/new.log").exists());
    session.call("flash_firmware", json!({"image_path": at("project/none.elf")})).failed("file_missing");
    session.call("capture_console", log_to(&at("logs/new.log")));
    assert!(at("logs/new.log").is_file());

    let before = session.memory(FLASH, 1024);
    let flashed = session.call("flash_firmware", json!({"image_path": at("into.elf")})).verified();
    assert_ne!(session.memory(FLASH, 1024), before);
    let backup = std::path::Path::new(flashed["backup"].as_str().unwrap());
    session.call("capture_console", log_to(&backup.with_extension("log"))).failed("not_allowed");
    session.call("flash_firmware", json!({"image_path": backup})).verified();
    assert_eq!(session.memory(FLASH, 1024), before);
}

#[test]
fn the_paths_that_commands_take_are_confined_too() {
    let (home, root) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let plan = "version = 1\n[[case]]\nname = 'a'\n[[case.call]]\ntool = 'board_state'";
    for folder in [&home, &root] {
        std::fs::write(folder.path().join("plan.toml"), plan).unwrap();
    }
    symlink(home.path(), root.path().join("out")).unwrap();
    let run = |words: &str| {
        let mut command = binary(home.path());
        command.env("STLINK_MCP_ROOTS", root.path()).current_dir(root.path()).args(words.split(' ')).output().unwrap()
    };
    for words in [
        "test out/plan.toml --simulate",
        "test plan.toml --simulate --output out/made",
        "test missing.toml --output out/made",
        "selftest --simulate --output out/made",
        "skill install --dir out/made",
        "sim --dir out/made",
    ] {
        let output = run(words);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains("STLINK_MCP_ROOTS"), "{words}: {said}");
        assert!(!home.path().join("made").exists(), "{words}");
    }
    assert!(run("test plan.toml --simulate").status.success());
}
