//! Serial ports as streams, on pseudo-terminals, with no probe and none of ST's tools.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serialport::{SerialPort, TTYPort};

use crate::prelude::*;

/// The device's end of a pseudo-terminal, and the path of the other.
pub fn pty() -> (TTYPort, String) {
    let (mut device, port) = TTYPort::pair().unwrap();
    device.set_timeout(Duration::from_secs(30)).unwrap();
    (device, port.name().unwrap())
}

/// A server that has a port open.
pub struct Desk {
    pub client: Client,
    pub port: String,
    folder: tempfile::TempDir,
}

impl Desk {
    pub fn new() -> (Desk, TTYPort) {
        let folder = tempfile::tempdir().unwrap();
        let port = folder.path().join("uart").to_str().unwrap().to_owned();
        let mut desk = Desk { client: Client::start(binary(folder.path())), port, folder };
        let device = desk.plug_in();
        desk.capture(json!({"seconds": 0.01})).unverified("no text");
        (desk, device)
    }

    fn plug_in(&self) -> TTYPort {
        let (device, path) = pty();
        std::os::unix::fs::symlink(path, &self.port).unwrap();
        device
    }

    pub fn begin(&mut self, tool: &str, mut arguments: Value) -> u64 {
        arguments["port"] = self.port.as_str().into();
        self.client.begin(tool, arguments)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.client.finish(id)
    }

    pub fn capture(&mut self, arguments: Value) -> Value {
        self.call("capture_console", arguments)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn listed(&mut self) -> Value {
        self.client.call("list_probes", json!({}))["serial_ports"][0].take()
    }
}

fn number(result: &Value, field: &str) -> usize {
    result[field].as_u64().unwrap_or(0) as usize
}

#[test]
fn ten_megabytes_reach_two_readers_in_order_or_counted_as_lost() {
    let (mut desk, mut device) = Desk::new();
    let log = desk.file("flood.log");
    desk.capture(json!({"seconds": 0.01, "save_to": log})).has("saved_to", log.to_str().unwrap());
    let status = format!("/proc/{}/status", desk.client.pid());
    let peak_kib = || -> Option<usize> {
        let status = std::fs::read_to_string(&status).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
    };
    let peak_before = peak_kib();
    let text: String = (0..100_000).map(|line| format!("{line:099}\n")).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| device.write_all(text.as_bytes()).unwrap());
        let mut cursors = [0, 0];
        while cursors != [text.len(); 2] {
            let calls = [(0, 16384), (1, 65536)].map(|(reader, limit)| {
                let arguments = json!({"cursor": cursors[reader], "seconds": 0.05, "max_bytes": limit});
                (reader, limit, desk.begin("capture_console", arguments))
            });
            for (reader, limit, id) in calls {
                let result = desk.client.finish(id);
                let (from, to) = (cursors[reader] + number(&result, "console_lost_bytes"), number(&result, "cursor"));
                assert!(
                    result["console"].as_str().unwrap_or_default() == &text[from..to] && to - from <= limit,
                    "{from}..{to}"
                );
                cursors[reader] = to;
            }
        }
    });
    let late = desk.capture(json!({"cursor": 0})).verified().has("console_lost_bytes", text.len() - (1 << 20));
    assert_eq!(number(&late, "cursor") + number(&late, "console_more_bytes"), text.len());
    if let Some((before, after)) = peak_before.zip(peak_kib()) {
        assert!(after - before < 9 << 10, "from {before} to {after} KiB");
    }
    let read = |name| std::fs::read_to_string(desk.file(name)).unwrap().split_once('\n').unwrap().1.to_owned();
    assert!(["flood.log.2", "flood.log.1", "flood.log"].map(read).concat() == text);
}

#[test]
fn readers_neither_steal_from_nor_wait_for_each_other() {
    let (mut desk, mut device) = Desk::new();
    let patient = desk.begin("capture_console", json!({"cursor": 0, "expect": "last\n", "seconds": 60}));
    device.write_all(b"20 \xC2").unwrap();
    let half = desk.capture(json!({"cursor": 0, "expect": "20"})).has("console", "20 ").has("cursor", 3);
    half.has("console_unfinished_bytes", 1);
    device.write_all(b"\xB0C\n").unwrap();
    desk.capture(json!({"cursor": 3, "expect": "C\n"})).verified().has("console", "°C\n");
    desk.capture(json!({"expect": "C\n"})).verified().has("console", "20 °C\n");
    desk.capture(json!({"seconds": 0.01})).unverified("no text");
    desk.capture(json!({"cursor": 3, "format": "hex", "expect": "C"})).has("console", "c2 b0 43 0a");
    device.write_all(b"last\n").unwrap();
    desk.client.finish(patient).verified().has("console", "20 °C\nlast\n");

    let timed = desk.capture(json!({"cursor": 0, "format": "timed", "expect": "last"}));
    let time_of = |line: &str| line[1..line.find(']').unwrap()].parse().unwrap();
    let times: Vec<f64> = timed["console"].as_str().unwrap().lines().map(time_of).collect();
    assert!(times.len() == 2 && times[0] < times[1], "{timed}");
    desk.capture(json!({"cursor": 999})).failed("invalid_argument").says("error", "past the end");
}

#[test]
fn filters_keep_whole_lines_and_count_the_rest() {
    let (mut desk, mut device) = Desk::new();
    let lines = [
        "*** Booting ***\r\n",
        "[00:00:00.001,000] <inf> net: up\r\n",
        "[00:00:00.002,000] <err> net: bad frame\r\n",
        "                   de ad be ef\r\n",
        "[00:00:00.003,000] <wrn> network: slow\r\n",
        "[00:00:00.004,000] <dbg> app: main: done\r\n",
    ];
    device.write_all(lines.map(|line| format!("\x1b[0m{line}")).concat().as_bytes()).unwrap();
    for (mut filter, kept) in [
        (json!({"level": "wrn"}), vec![2, 3, 4]),
        (json!({"module": "net"}), vec![1, 2, 3]),
        (json!({"level": "inf", "match": "(up|done)$"}), vec![1]),
    ] {
        (filter["cursor"], filter["expect"]) = (json!(0), json!("done"));
        let result = desk.capture(filter).verified().has("lines_left_out", lines.len() - kept.len());
        result.has("console", kept.into_iter().map(|index| lines[index]).collect::<String>());
    }
    desk.capture(json!({"match": "absent", "seconds": 0.01})).unverified("none of its 6 lines");
}

#[test]
fn a_port_that_vanishes_is_reopened_and_the_gap_is_marked() {
    let (mut desk, mut device) = Desk::new();
    device.write_all(b"before\n").unwrap();
    desk.capture(json!({"expect": "before\n"})).verified();
    std::fs::remove_file(&desk.port).unwrap();
    drop(device);
    eventually(|| (desk.listed()["open"] != true).then_some(())).unwrap();
    desk.capture(json!({"seconds": 0.01})).unverified("stopped working");
    desk.call("send_console", json!({"text": "hello"})).failed("port_unavailable").has("sent_bytes", 0);

    let mut device = desk.plug_in();
    eventually(|| (desk.listed()["open"] == true).then_some(())).unwrap();
    device.write_all(b"after\n").unwrap();
    let result = desk.capture(json!({"expect": "after\n"})).verified().has("console", "after\n");
    result.says("/marks/0/what", "gap").has("/marks/0/cursor", 7).says("/marks/1/what", "back");
}

#[test]
fn text_from_before_the_last_start_can_be_read_but_is_no_evidence() {
    let (mut desk, mut device) = Desk::new();
    device.write_all(b"PASS\n").unwrap();
    desk.capture(json!({"expect": "PASS\n"})).verified();
    desk.capture(json!({"baud": 9600, "cursor": 0, "seconds": 0.01}))
        .unverified("from before")
        .has("console", "PASS\n");
    device.write_all(b"FAIL\n").unwrap();
    desk.capture(json!({"cursor": 0, "expect": "FAIL\n"})).verified().has("console", "PASS\nFAIL\n");
    desk.capture(json!({"cursor": 0, "expect": "PASS", "seconds": 0.01})).unverified("since the last reset");
}

#[test]
fn a_port_is_tuned_listed_and_released() {
    let (mut desk, mut device) = Desk::new();
    device.write_all(&[0xF8, 0x80, 0x00, 0xFE, 0x80, b'x']).unwrap();
    desk.capture(json!({"expect": "x"})).unverified("unreadable").says("next_step", "baud");
    desk.capture(json!({"framing": "7E1", "seconds": 0.01})).has("port_settings", "115200 7E1");
    desk.capture(json!({"baud": 9600, "framing": "8n2", "seconds": 0.01})).has("port_settings", "9600 8N2");
    assert_eq!((device.baud_rate().unwrap(), device.stop_bits().unwrap()), (9600, serialport::StopBits::Two));
    assert_eq!(desk.listed(), json!({"port": desk.port, "open": true, "settings": "9600 8N2"}));
    desk.capture(json!({"framing": "9Z1"})).failed("invalid_argument");

    let port = desk.port.clone();
    desk.call("release_probe", json!({})).verified().has("ports_closed", json!([port]));
    assert_ne!(desk.listed()["port"], port);
    serialport::new(&port, 9600).open().unwrap();
}

#[test]
fn files_that_are_no_port_or_no_log_of_ours_are_left_alone() {
    let (mut desk, _device) = Desk::new();
    let (notes, older) = (desk.file("notes.txt"), desk.file("boot.log.1"));
    for file in [&notes, &older] {
        std::fs::write(file, "mine").unwrap();
    }
    for path in [&notes, desk.folder.path()] {
        let result = desk.client.call("send_console", json!({"port": path, "text": "x"}));
        result.failed("port_unavailable").says("error", "not a serial device");
    }
    for path in [notes.clone(), desk.file("boot.log")] {
        desk.capture(json!({"save_to": path})).failed("file_unusable").says("error", "not a log of ours");
    }
    assert!([notes, older].iter().all(|file| std::fs::read(file).unwrap() == b"mine"));
}

#[test]
fn a_probes_console_by_another_name_is_the_same_stream_with_a_mark_at_each_reset() {
    let mut session = Session::start("f407", &[]);
    let first = session.call("capture_console", json!({"expect": "tick"})).verified();
    let link = session.rig.dir().join("alias");
    std::os::unix::fs::symlink(first["console_port"].as_str().unwrap(), &link).unwrap();
    let boot = session.call("reset_target", json!({"expect": "tick 1"})).verified();

    let arguments = json!({"port": link, "cursor": first["cursor"], "expect": "tick 1\\b"});
    let again = session.client.call("capture_console", arguments).verified().says("marks", "reset");
    again.says("console", boot["console"].as_str().unwrap());
}

#[test]
fn a_call_that_opens_a_port_does_not_deny_the_reset_that_dtr_may_cause() {
    let (mut desk, _device) = Desk::new();
    desk.capture(json!({"seconds": 0.01})).has("target_was_reset", false);
    desk.call("release_probe", json!({})).verified();
    desk.capture(json!({"seconds": 0.01})).has("target_was_reset", Value::Null);
}
