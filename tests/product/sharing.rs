//! The daemon: who is let in, who goes through it, and what happens when it ends.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use crate::prelude::*;
use crate::support::daemon::{Background, Daemon, SERVE, hello};

/// The exit code, and both outputs.
fn run(command: &mut Command) -> (i32, String) {
    let mut process = Background::start(command);
    (process.wait().unwrap(), process.output() + &process.log())
}

fn call(rig: &Rig, words: &[&str]) -> Value {
    serde_json::from_slice(&binary_on(rig).arg("call").args(words).output().unwrap().stdout).unwrap()
}

#[test]
fn only_a_request_with_the_token_from_this_machine_is_let_in() {
    let home = TempDir::new().unwrap();
    let binary = || binary(home.path());
    let (code, said) = run(binary().args(["serve", "--http", "--listen", "0.0.0.0:0"]));
    assert!(code == 2 && said.contains("--allow-remote"), "{said}");

    let mut daemon = Daemon::start(binary(), &[]);
    let mode = |daemon: &Daemon| fs::metadata(&daemon.token_file).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&daemon), 0o600);
    let (longer, basic) = (format!("Bearer {}x", daemon.token), format!("Basic {}", daemon.token));
    for (header, status) in [
        (("Authorization", ""), 401),
        (("Authorization", "Bearer "), 401),
        (("Authorization", "Bearer wrong"), 401),
        (("Authorization", &longer), 401),
        (("Authorization", &basic), 401),
        (("Origin", "http://site.example"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
        (("Host", "localhost.example"), 403),
        (("Host", "192.0.2.1"), 403),
        (("Host", ""), 403),
    ] {
        for path in ["/mcp", "/call", "/stop"] {
            assert_eq!(daemon.post(path, &[header], &hello("stranger")).0, status, "{path} with {header:?}");
        }
    }
    for header in [("Host", "localhost:9"), ("Host", "[::1]:9"), ("Origin", &format!("http://{}", daemon.address))] {
        assert_eq!(daemon.post("/mcp", &[header], &hello("friend")).0, 200, "{header:?}");
    }
    let (code, said) = run(binary().args(SERVE));
    assert!(code == 2 && said.contains("already running"), "{said}");
    assert!(!(daemon.process.output() + &daemon.process.log()).contains(&daemon.token));

    // The token outlasts its daemon, unless others could read it.
    daemon.process.signal("KILL");
    daemon.process.wait();
    assert_eq!(run(binary().arg("stop")), (0, "No daemon is running.\n".into()));
    let second = Daemon::start(binary(), &["--allow-remote", "--allow-host", "bench.example"]);
    assert_eq!(second.token, daemon.token);
    for (host, status) in [("bench.example:9", 200), ("192.0.2.1", 200), ("other.example", 403)] {
        assert_eq!(second.post("/mcp", &[("Host", host)], &hello("friend")).0, status, "{host}");
    }
    assert_eq!(run(binary().env("STLINK_MCP_BOARDS", home.path().join("gone.toml")).arg("stop")).0, 0);
    fs::set_permissions(&daemon.token_file, fs::Permissions::from_mode(0o644)).unwrap();
    let third = Daemon::start(binary(), &[]);
    assert!(third.token != daemon.token && mode(&third) == 0o600);
}

#[test]
fn a_held_stop_outlasts_its_command_and_stop_lets_the_core_go() {
    let mut session = Session::start("f407", &[]);
    let mut daemon = Daemon::start(binary_on(&session.rig), &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": "tick 1"})).verified().has("through_daemon", true);
    assert!(session.client.notifications.iter().any(|note| note["method"] == "notifications/progress"));
    daemon.process.prints("[tests 1.0, connection 1");

    let (rig, elf) = (&session.rig, format!("elf_path={}", elf.display()));
    call(rig, &["run_until", &elf, "location=put_count"]).verified().says("hold_note", "held until");
    let resumes = session.events("resume").len();
    call(rig, &["core_registers", &elf]).verified().says("held_by", "the command line (process");
    daemon.client("agent")("list_probes", json!({})).says("/probes/0/held_by", "the command line");
    daemon.process.prints("[agent 1.0, connection");
    assert_eq!(session.events("resume").len(), resumes);

    // Other settings could allow more or less, so they are kept apart.
    let (code, said) = run(binary_on(rig).env("STLINK_MCP_ALLOW", "erase_flash").args(["call", "board_state"]));
    assert!(code == 1 && said.contains("probe_busy") && said.contains("differs in STLINK_MCP_ALLOW"), "{said}");

    assert_eq!(run(binary_on(rig).env("STLINK_MCP_ALLOW", "erase_flash").arg("stop")).0, 0);
    assert!(session.events("resume").len() > resumes);
    assert_eq!(daemon.process.wait(), Some(0));
    session.call("board_state", json!({})).verified().has("through_daemon", Value::Null);
}

#[test]
fn a_cancellation_reaches_the_daemon_and_its_death_is_no_verdict() {
    let mut session = Session::start("f407", &[]);
    let brief = json!({"seconds": 0.01});
    session.call("capture_console", brief.clone());
    let mut daemon = Daemon::start(binary_on(&session.rig), &[]);
    session.call("capture_console", brief.clone()).has("through_daemon", Value::Null);
    session.call("release_probe", json!({})).has("consoles_closed", json!([session.rig.serial(0)]));
    session.call("capture_console", brief).has("through_daemon", true);

    // The log file shows that a capture has begun.
    let folder = session.rig.dir().to_owned();
    let begun = |name: &str| eventually(|| folder.join(name).exists().then_some(())).unwrap();
    let id = session.begin("capture_console", json!({"seconds": 60, "save_to": folder.join("a.log")}));
    begun("a.log");
    session.client.cancel(id);
    daemon.process.prints(") -> failed");

    let capture = |name: &str| {
        let words = ["call", "capture_console", "seconds=60", &format!("save_to={}", folder.join(name).display())];
        let command = Background::start(binary_on(&session.rig).args(words));
        begun(name);
        command
    };
    let mut interrupted = capture("b.log");
    interrupted.signal("INT");
    assert_eq!(interrupted.wait(), Some(1));
    serde_json::from_str::<Value>(&interrupted.output()).unwrap().failed("cancelled").has("through_daemon", true);
    capture("c.log").signal("KILL");
    daemon.process.prints("c.log) -> failed");

    let mut orphan = capture("d.log");
    let (_device, port) = crate::serial_ports::pty();
    let plan = format!(
        "version = 1\n[[case]]\nname = 'quiet'\n[[case.call]]\ntool = 'capture_console'\n\
         arguments = {{ port = '{port}', seconds = 60, save_to = 'e.log' }}\nstatus = 'unverified'\nequals.ok = false"
    );
    fs::write(folder.join("plan.toml"), plan).unwrap();
    let mut job = Background::start(binary_on(&session.rig).current_dir(&folder).args(["test", "plan.toml"]));
    begun("e.log");
    daemon.process.signal("KILL");
    assert!(job.wait() == Some(1) && job.output().contains("has no result"), "{}", job.output());
    assert_eq!((orphan.wait(), daemon.process.wait()), (Some(3), None));
    serde_json::from_str::<Value>(&orphan.output()).unwrap().unverified("was lost during the call");
    call(&session.rig, &["board_state"]).verified().has("through_daemon", Value::Null);
}
