//! `watch`, and what its page rests on: keys, the pause and the record of calls. tests/node has the page in a browser.

use std::fs;

use stlink_witness::internals::base::files;
use stlink_witness::internals::tools::TOOLS;

use crate::prelude::*;
use crate::support::daemon::{Daemon, hello};

/// A daemon, and the key that a browser would have.
struct Page {
    daemon: Daemon,
    key: String,
    serial: String,
}

fn code_of_link(rig: &Rig) -> String {
    let link = printed(binary_on(rig).arg("watch"));
    link.split_once("/watch/#").unwrap().1.trim().to_owned()
}

fn post(daemon: &Daemon, path: &str, secret: &str, body: &Value) -> (u16, String) {
    let (status, answer) = daemon.post(path, &[("Authorization", &format!("Bearer {secret}"))], body);
    (status, answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

impl Page {
    fn open(rig: &Rig, settings: &[(&str, &str)]) -> Self {
        let mut command = binary_on(rig);
        command.envs(settings.iter().copied());
        let daemon = Daemon::start(command, &[]);
        let entered: Value = post(&daemon, "/watch/enter", &code_of_link(rig), &json!({})).1.parse().unwrap();
        let page = Self { daemon, key: entered["key"].as_str().unwrap().into(), serial: rig.serial(0).into() };
        page.ask(json!({"for": "boards"}));
        page
    }

    #[track_caller]
    fn ask(&self, what: Value) -> Value {
        let (status, answer) = post(&self.daemon, "/watch/ask", &self.key, &what);
        assert_eq!(status, 200, "{answer}");
        answer.parse().unwrap()
    }

    #[track_caller]
    fn press(&self, action: &str) -> Value {
        self.ask(json!({"for": "board", "probe": self.serial, "action": {"do": action}}))
    }

    /// The first call of `tool` that the page shows as `wanted`.
    #[track_caller]
    fn call(&self, tool: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let calls = || self.ask(json!({"for": "news"}))["calls"].as_array().unwrap().clone();
        let found = eventually(|| calls().into_iter().find(|call| call["tool"] == tool && wanted(call)));
        found.unwrap_or_else(|| panic!("no such {tool} in {:#?}", calls()))
    }
}

/// With a setting of its own, it works outside the daemon.
fn agent() -> Session {
    Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_ALLOW", "erase_flash,i2c_transfer,write_memory")])
}

#[test]
fn a_key_needs_the_token_and_opens_only_the_page() {
    let rig = Rig::start(&["f407"], &[]);
    let Page { daemon, key, serial } = Page::open(&rig, &[]);
    let (news, code) = (json!({"for": "news"}), code_of_link(&rig));
    for (path, secret) in [("/watch/ask", ""), ("/watch/ask", &code), ("/watch/enter", &key), ("/page-code", "")] {
        assert_eq!(post(&daemon, path, secret, &news).0, 401, "{path}");
    }
    for path in ["/mcp", "/call", "/stop", "/page-code"] {
        assert_eq!(post(&daemon, path, &key, &hello("browser")).0, 401, "{path}");
    }
    for header in [("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("Host", "site.example")] {
        assert_eq!(daemon.post("/watch/ask", &[header, ("Authorization", &format!("Bearer {key}"))], &news).0, 403);
    }
    assert_eq!([0, 1].map(|_| post(&daemon, "/watch/enter", &code, &json!({})).0), [200, 401]);

    let on = |probe: &str, action: &str| json!({"for": "board", "probe": probe, "action": {"do": action}});
    let source = json!({"for": "source", "call": "none", "frame": 0});
    for (request, status) in [(on(&serial, "erase_flash"), 400), (on("../x", "pause"), 409), (source, 409)] {
        assert_eq!(post(&daemon, "/watch/ask", &key, &request).0, status, "{request}");
    }
    let remote = binary_on(&rig).args(["watch", "--listen", "0.0.0.0:0"]).output().unwrap();
    assert!(remote.status.code() == Some(2) && String::from_utf8_lossy(&remote.stderr).contains("SSH tunnel"));
}

#[test]
fn a_pause_keeps_every_tool_off_the_board_and_outlasts_the_daemon() {
    let (mut session, elf) = (agent(), Firmware::new("stops").elf());
    session.start_program(&elf, false, json!({})).verified();
    session.call("run_until", json!({"location": "main", "from_reset": true})).verified();
    let page = Page::open(&session.rig, &[]);
    page.press("pause");
    let is_a_touch = |event: &&Value| event["event"] != "launch" || event["argv"].to_string().contains("mode=");
    let touches = |rig: &Rig| rig.events().iter().filter(is_a_touch).count();
    let before = touches(&session.rig);

    let needed = json!({
        "run_firmware": {"elf_path": Firmware::new("hello").ram().elf()},
        "flash_firmware": {"image_path": elf},
        "verify_firmware": {"image_path": elf},
        "run_tests": {"elf_path": elf},
        "i2c_transfer": {"scan": true},
        "capture_swo": {"core_clock_hz": 16_000_000},
        "send_console": {"text": "go"},
        "read_memory": {"address": "0x20000000"},
        "sample_values": {"what": "0x20000000"},
        "run_until": {"location": "main"},
        "disassemble": {"location": "main"},
        "save_dump": {"dump_path": session.rig.dir().join("a.core")},
        "write_memory": {"address": "0x20000000", "value": "1"},
        "erase_flash": {"address": "0x08000000", "length_bytes": 16384},
    });
    let offered = session.client.tools();
    for tool in TOOLS.iter().filter(|tool| tool.param("probe_serial").is_some()) {
        if offered.iter().any(|it| it["name"] == tool.name) {
            let arguments = needed.get(tool.name).cloned().unwrap_or(json!({}));
            session.call(tool.name, arguments).failed("paused").says("next_step", "stlink-witness watch");
        }
    }
    let by_path = json!({"port": session.rig.console(0), "text": "go"});
    session.client.call("send_console", by_path).failed("paused");
    let command = |words: &[&str]| -> Value {
        serde_json::from_slice(&binary_on(&session.rig).arg("call").args(words).output().unwrap().stdout).unwrap()
    };
    command(&["reset_target"]).failed("paused").has("through_daemon", true);
    drop(page);
    command(&["release_probe"]).failed("paused");
    assert_eq!(touches(&session.rig), before);

    let page = Page::open(&session.rig, &[]);
    page.press("resume");
    session.call("core_registers", json!({})).verified().has("core_state", "halted");
}

#[test]
fn a_pause_ends_a_call_that_is_running_and_one_whose_process_died_has_no_result() {
    let mut session = agent();
    let (page, long) = (Page::open(&session.rig, &[]), json!({"what": "0x20000000", "seconds": 60}));
    let id = session.begin("sample_values", long.clone());
    session.wait_for_batches(2);
    page.call("sample_values", |call| call["ended"].is_null());
    page.press("pause");
    session.client.finish(id).failed("paused");
    page.call("sample_values", |call| call["result"]["error_kind"] == "paused");

    page.press("resume");
    session.begin("sample_values", long);
    page.call("sample_values", |call| call["ended"].is_null());
    session.client.signal("KILL");
    session.client.wait();
    page.call("sample_values", |call| call["is_lost"] == true);
}

#[test]
fn watching_touches_no_board_and_leaves_the_port_s_speed_and_release_to_the_agent() {
    let rig = Rig::start(&["f407"], &[]);
    let page = Page::open(&rig, &[("STLINK_MCP_CONSOLE_BAUD", "9600")]);
    let console = || page.ask(json!({"for": "news"}))["boards"][0]["console"].clone();
    assert!(eventually(|| console().as_str()?.starts_with("9600").then_some(())).is_some());
    // The listing is a step of ST's programmer.
    assert_eq!(rig.steps(), if_st(1) as u64);

    let mut session = Session::on(rig, &[]);
    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({"expect": HELLO})).verified();
    let pieces = || page.ask(json!({"for": "news"}))["texts"][0]["pieces"].as_array().cloned().unwrap_or_default();
    let shown = || pieces().iter().filter_map(|piece| piece["text"].as_str()).collect::<String>();
    assert!(eventually(|| shown().contains(&format!("{HELLO}\r\ntick 1\r\ntick 2\r\n")).then_some(())).is_some());
    assert_eq!(shown().matches(HELLO).count(), 1);
    session.call("release_probe", json!({})).verified();
    assert!(eventually(|| console().is_null().then_some(())).is_some());
}

#[test]
fn the_record_is_private_and_has_nothing_that_was_typed() {
    let mut session = agent();
    session.start_program(&Firmware::new("shell").ram().elf(), true, json!({"expect": "bench> "})).verified();
    session.call(
        "send_console",
        json!({"text": "hunter2-pass", "line_ending": "none", "expect": "hunter2-pass", "seconds": 0.2}),
    );
    session.call("send_console", json!({"command": "hunter2-pass"})).failed("unknown_arguments");
    session.call("capture_console", json!({"cursor": 0, "expect": "-pa"})).verified().says("console", "hunter2");
    session.call("capture_console", json!({"cursor": 0, "fail_on": "-pa"})).failed("fail_on_matched");
    session.call("capture_console", json!({"cursor": 0, "expect": r"h\w+\d"})).verified();

    let [file] = &files::entries(&session.rig.dir().join("state/run/activity"))[..] else { panic!("not one file") };
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains("[12 typed bytes]") && !text.contains("hunter2"), "{text}");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0);
}

#[test]
fn source_is_marked_once_edited_and_is_not_read_outside_the_roots() {
    let mut session = agent();
    let code = "int __wrap_main(void)\n{\n    return *(volatile int *)0x2F000000;\n}\nvoid HardFault_Handler(void) { for (;;) {} }\n";
    let own = session.file("own.c", code);
    let elf = session.rig.dir().join("own.elf");
    let mut build = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/sim/firmware/build.sh"));
    printed(build.arg("hello").args([&elf, &own]).args(["--ram", "-Wl,--wrap=main"]));
    session.start_program(&elf, true, json!({})).failed("fault");

    let asking = |page: &Page| json!({"for": "source", "call": page.call("run_firmware", |call| !call["ended"].is_null())["id"], "frame": 0});
    let page = Page::open(&session.rig, &[]);
    page.ask(asking(&page)).has("first", 1).says("/lines/2", "0x2F000000").has("is_edited", false);
    fs::write(&own, format!("/* new */\n{code}")).unwrap();
    page.ask(asking(&page)).has("is_edited", true);
    drop(page);

    let elsewhere = tempfile::tempdir().unwrap();
    let page = Page::open(&session.rig, &[("STLINK_MCP_ROOTS", elsewhere.path().to_str().unwrap())]);
    let (status, why) = post(&page.daemon, "/watch/ask", &page.key, &asking(&page));
    assert!(status == 409 && why.contains("outside STLINK_MCP_ROOTS"), "{why}");
}
