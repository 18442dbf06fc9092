//! The daemon: who is let in, who goes through it, and what happens when it ends.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::prelude::*;
use crate::support::daemon::{Background, Daemon, SERVE, hello};

/// The exit code, and both outputs.
fn run(command: &mut Command) -> (i32, String) {
    let mut process = Background::start(command);
    (process.wait().unwrap(), process.output() + &process.log())
}

pub fn call(rig: &Rig, words: &[&str]) -> Value {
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
    assert_eq!(Daemon::start(binary(), &[]).token, daemon.token);
    fs::set_permissions(&daemon.token_file, fs::Permissions::from_mode(0o644)).unwrap();
    let renewed = Daemon::start(binary(), &[]);
    assert!(renewed.token != daemon.token && mode(&renewed) == 0o600);
    drop(renewed);
    let second = Daemon::start(binary(), &["--allow-remote", "--allow-host", "bench.example"]);
    for (host, status) in [("bench.example:9", 200), ("192.0.2.1", 200), ("other.example", 403)] {
        assert_eq!(second.post("/mcp", &[("Host", host)], &hello("friend")).0, status, "{host}");
    }
    assert_eq!(run(binary().env("STLINK_MCP_BOARDS", home.path().join("gone.toml")).arg("stop")).0, 0);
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

/// Ends `daemon`, and returns what a listener on its port then gets from a client that has its token stored.
fn handed_over(mut daemon: Daemon, home: &std::path::Path) -> String {
    daemon.process.signal("KILL");
    daemon.process.wait();
    let listener = TcpListener::bind(&daemon.address).unwrap();
    // This program's own clients do not come at all.
    run(binary(home).args(["call", "list_probes"]));
    run(binary(home).arg("stop"));
    let _request = daemon.send("POST", "/mcp", &[], &hello("stored entry"));
    let mut head = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
    assert!(head.next().unwrap().starts_with("POST /mcp"));
    head.find_map(|line| Some(line.strip_prefix("Authorization: ")?.to_owned())).unwrap()
}

#[test]
fn a_token_that_the_next_owner_of_the_port_got_is_of_no_use() {
    let home = TempDir::new().unwrap();
    let start = |flags: &[&str]| Daemon::start(binary(home.path()), flags);
    let status = |daemon: &Daemon, bearer: &str| daemon.post("/mcp", &[("Authorization", bearer)], &hello("a")).0;

    // Where anyone may use a token, it ends with its daemon.
    for next in [&["--allow-remote"][..], &[]] {
        let bearer = handed_over(start(&["--allow-remote"]), home.path());
        assert_eq!(status(&start(next), &bearer), 401);
    }
    let bearer = handed_over(start(&[]), home.path());
    let daemon = start(&[]);
    assert_eq!(status(&daemon, &bearer), 200, "a stored entry goes on working");
    if std::os::unix::fs::MetadataExt::uid(&home.path().metadata().unwrap()) == 0 {
        let script = r#"exec 3<>/dev/tcp/${1/:/\/}; printf 'POST /stop HTTP/1.0\r\nHost: %s\r\nAuthorization: %s\r\n\r\n' "$1" "$2" >&3; cat <&3"#;
        let mut other_user = Command::new("bash");
        let (_, answer) =
            run(other_user.uid(65534).gid(65534).current_dir("/").args(["-c", script, "-", &daemon.address, &bearer]));
        assert!(answer.contains(" 403 ") && answer.contains("only for the user"), "{answer}");
    } else {
        println!("Skipped: a request from another user, which takes root to start.");
    }
    drop(daemon);
    assert_eq!(status(&start(&["--allow-remote"]), &bearer), 401);
}

#[test]
fn an_http_client_that_dies_is_cancelled_and_leaves_no_core_held() {
    let mut session = Session::start("f407", &[]);
    let daemon = Daemon::start(binary_on(&session.rig), &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": "tick 1"})).verified();
    let stop = json!({"elf_path": elf, "location": "put_count"});
    let is_free = |session: &Session| call(&session.rig, &["list_probes"])["probes"][0]["held_by"].is_null();

    // In a call that would wait for a minute, going on from a stop of its own.
    let id = daemon.session("doomed");
    daemon.client_in(id.clone())("run_until", stop.clone()).verified();
    let resumes = session.events("resume").len();
    let params = json!({"name": "run_until", "arguments": {"elf_path": elf, "location": "board_init", "seconds": 60}});
    let request = json!({"jsonrpc": "2.0", "id": 77, "method": "tools/call", "params": params});
    let connection = daemon.send("POST", "/mcp", &[("Mcp-Session-Id", &id)], &request);
    eventually(|| (session.events("resume").len() > resumes).then_some(())).unwrap();
    drop(connection);
    daemon.process.prints("seconds=60) -> failed");
    // Ending the hold halts the core for a moment, which is not the next call's doing.
    eventually(|| is_free(&session).then_some(())).unwrap();
    session.call("board_state", json!({})).verified().has("held_by", Value::Null).says("release_note", "doomed");

    // Between calls, with its stream of events open.
    let id = daemon.session("idle");
    let mut events = daemon.send("GET", "/mcp", &[("Mcp-Session-Id", &id)], &Value::Null);
    events.read_exact(&mut [0; 12]).unwrap();
    daemon.client_in(id)("run_until", stop).verified();
    drop(events);
    eventually(|| is_free(&session).then_some(())).unwrap();
    eventually(|| (session.core().state != "halted").then_some(())).unwrap();
}

#[test]
fn a_daemon_is_found_and_stopped_with_its_run_folder_deleted() {
    let mut session = Session::start("f407", &[]);
    let mut daemon = Daemon::start(binary_on(&session.rig), &[]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": "tick 1"})).verified();
    session.call("run_until", json!({"elf_path": elf, "location": "put_count"})).verified();
    fs::remove_dir_all(std::path::Path::new(&daemon.token_file).ancestors().nth(2).unwrap()).unwrap();

    let (code, said) = run(binary_on(&session.rig).args(SERVE));
    assert!(code == 2 && said.contains("already running"), "{said}");
    call(&session.rig, &["list_probes"]).has("through_daemon", true);
    let (code, said) = run(binary_on(&session.rig).arg("stop"));
    assert!(code == 0 && said.contains("has ended"), "{said}");
    assert_ne!(session.core().state, "halted");
    assert_eq!(daemon.process.wait(), Some(0));
}
