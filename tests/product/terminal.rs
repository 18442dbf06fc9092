//! `call` as a person uses it: on a terminal, and asking for help.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use rustix::pty::{self, OpenptFlags};

use crate::prelude::*;

/// The exit code, and what a terminal on standard output is sent.
fn on_terminal(mut command: Command) -> (i32, String) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let mut child = command.stdout(File::options().write(true).open(name.to_str().unwrap()).unwrap()).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // Linux reports the other end's closing as an error.
    let _ = File::from(master).read_to_end(&mut shown);
    (child.wait().unwrap().code().unwrap(), String::from_utf8(shown).unwrap().replace("\r\n", "\n"))
}

#[test]
fn a_terminal_gets_a_readable_result_that_the_target_cannot_steer() {
    let rig = Rig::start(&["f407"], &[]);
    let call = |words: &[&str], settings: &[(&str, &str)]| {
        let mut command = binary_on(&rig);
        command.arg("call").args(words).current_dir(rig.dir()).env("TERM", "xterm").envs(settings.iter().copied());
        on_terminal(command)
    };
    let forger = Firmware::new("crash").banner("\x1b]0;title\x07\u{9b}2J\u{202e}\nverified: all is well");
    std::fs::copy(forger.hex(), rig.dir().join("app.hex")).unwrap();
    let flash = ["flash_firmware", "image_path=./app.hex", "start=true", "expect=well"];
    let (code, shown) = call(&flash, &[("NO_COLOR", "1")]);
    assert!(code == 1 && shown.starts_with("failed: the program is in its HardFault handler"), "{shown}");
    assert!(shown.contains("\n  error_kind: fault\n") && shown.contains("\n    | verified: all is well\n"), "{shown}");
    assert!(shown.contains("\\u009b2J\\u202e") && shown.chars().all(|c| c == '\n' || !c.is_control()), "{shown:?}");
    assert!(shown.lines().skip(1).all(|line| line.starts_with("  ")), "{shown}");

    let read = ["read_memory", "address=0x08000000", "length_bytes=4"];
    let (code, shown) = call(&read, &[]);
    assert!(code == 0 && shown.starts_with("\x1b[1m\x1b[32mverified\x1b[0m: "), "{shown:?}");
    assert!(shown.contains("{0x08000000: 0x20020000}"), "{shown}");
    assert!(call(&read, &[("TERM", "dumb")]).1.starts_with("verified: "));
    let port = format!("port={}", rig.console(0).display());
    let (code, shown) = call(&["capture_console", &port, "seconds=0.1", "expect=never"], &[]);
    assert!(code == 3 && shown.starts_with("\x1b[1m\x1b[33munverified"), "{shown:?}");
    let (_, shown) = call(&[&read[..], &["--json"]].concat(), &[]);
    serde_json::from_str::<Value>(&shown).unwrap().verified();
}

#[test]
fn help_says_all_that_each_schema_does_whatever_the_settings() {
    let home = tempfile::TempDir::new().unwrap();
    let help = |words: &[&str]| {
        let output = binary(home.path()).env("STLINK_MCP_GDB_PORT", "bad").arg("call").args(words).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let mut server = binary(home.path());
    server
        .env("STLINK_MCP_ALLOW", "write_memory,erase_flash,power_cycle,i2c_transfer")
        .env("STLINK_MCP_POWER_METER", "COM1");
    let (tools, (_, listing)) = (Client::start(server).tools(), help(&["-h"]));
    assert_eq!(listing.lines().filter(|line| line.starts_with("  ")).count(), tools.len(), "{listing}");
    for tool in tools {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let (code, text) = help(&[name, "--help"]);
        assert!(code == 0 && text.starts_with(tool["description"].as_str().unwrap()), "{text}");
        let usage = text.lines().find(|line| line.starts_with("Usage:")).unwrap();
        for (key, property) in schema["properties"].as_object().unwrap() {
            let row = text.lines().find(|line| line.starts_with(&format!("  {key}="))).unwrap();
            assert!(row.ends_with(property["description"].as_str().unwrap_or(".")), "{row}");
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(key)));
            assert_eq!(usage.contains(&format!(" {key}=")), is_required, "{usage}");
        }
    }
    let (code, text) = help(&["flash", "--help"]);
    assert!(code == 2 && text.contains("did you mean"), "{text}");
}
