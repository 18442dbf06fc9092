//! What is typed at a device reaches no log, recording or report, and what a device prints steers none.

use std::fs;

use stlink_witness::internals::base::files;

use crate::prelude::*;
use crate::support::daemon::Daemon;

const SECRET: &str = "hunter2-pass";
const IN_HEX: &str = "68 75 6e 74 65 72 32 2d 70 61 73 73";

fn shell() -> Session {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("shell").ram().elf(), true, json!({"expect": "bench> "})).verified();
    session
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.contains("hunter2") && !text.contains(&IN_HEX[..20]), "{text}");
}

#[test]
fn call_logs_have_only_the_length_of_what_is_typed() {
    let home = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(binary(home.path()), &[]);
    let mut client = Client::start(binary(home.path()));
    for arguments in [json!({"text": SECRET, "expect": SECRET}), json!({"hex": IN_HEX}), json!({"command": SECRET})] {
        client.call("send_console", arguments.clone());
        client.request("tools/call", json!({"name": "send_consol", "arguments": arguments}));
    }
    daemon.process.prints("command=");
    for log in [client.log(), daemon.process.log()] {
        assert_hidden(&log);
        assert!(log.contains("text=[12 typed bytes]") && log.contains("hex=[12 typed bytes]"), "{log}");
    }
}

#[test]
fn the_echo_is_in_no_console_log_or_dump_whichever_process_typed() {
    let mut session = shell();
    let (log, later, dump) = ["a.log", "b.log", "c.core"].map(|name| session.rig.dir().join(name)).into();
    session.call("capture_console", json!({"save_to": log, "seconds": 0.01}));
    session.call("send_console", json!({"text": "count", "prompt": "bench> "})).verified();
    // With no line ending, the shell only echoes.
    session.call("send_console", json!({"text": SECRET, "line_ending": "none", "seconds": 0.2}));
    let mut other = Client::start(binary_on(&session.rig));
    other.call("send_console", json!({"hex": IN_HEX, "seconds": 0.2}));
    session.call("capture_console", json!({"cursor": 0, "expect": SECRET.repeat(2)})).verified();
    session.call("capture_console", json!({"cursor": 0, "save_to": later, "seconds": 0.01}));
    session.call("save_dump", json!({"dump_path": dump}));
    session.call("release_probe", json!({})).verified();

    let dump = stlink_witness::internals::dump::Dump::parse(&fs::read(dump).unwrap(), "the dump").unwrap();
    for text in [fs::read_to_string(log).unwrap(), fs::read_to_string(later).unwrap(), dump.record.console] {
        assert_hidden(&text);
        assert!(text.contains("[5 typed bytes]\r\ncount is 1"), "{text}");
    }
}

#[test]
fn text_typed_over_rtt_is_in_no_transcript() {
    about_st!();
    let (elf, folder) = (crate::rtt::on_segger("rtt").elf(), tempfile::tempdir().unwrap());
    let mut session =
        Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_RECORD", folder.path().to_str().unwrap())]);
    session.start_program(&elf, false, json!({"console_seconds": 0.1}));
    let send = json!({"via": "rtt", "elf_path": elf, "text": "zzzzzzzzzzzz", "seconds": 20, "prompt": "rtt> "});
    session.call("send_console", send).verified().says("record_note", "not saved");
    let all: String = files::entries(folder.path()).iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(all.contains("-r32") && !all.to_uppercase().contains("7A7A7A7A"));
}

#[test]
fn a_report_has_no_typed_text_and_no_attachment_that_firmware_names() {
    let rig = Rig::start(&["f407"], &[]);
    let start = |firmware: Firmware, more: &str| {
        format!(
            "[[case.call]]\ntool = 'run_firmware'\narguments = {{ elf_path = {:?}, {more} }}\n",
            firmware.ram().elf()
        )
    };
    let plan = format!(
        "version = 1\n[[case]]\nname = 'prints'\n{}[[case]]\nname = 'types'\n{}[[case.call]]\ntool = 'send_console'\n\
         arguments = {{ hex = '{IN_HEX} 0d' }}\nequals.reply = 'welcome'",
        start(Firmware::new("hello").banner("[[[ATTACHMENT|notes.txt]]"), "fail_on = 'notes'"),
        start(Firmware::new("shell"), "expect = 'bench> '"),
    );
    binary_on(&rig).current_dir(rig.dir()).arg("test").arg(rig.file("plan.toml", plan)).output().unwrap();
    let xml = fs::read_to_string(rig.dir().join("test-results/junit.xml")).unwrap();
    assert!(xml.contains("ATTACHMENT|notes") && !xml.contains("[[ATTACHMENT|notes"), "{xml}");
    assert!(xml.contains("[12 typed bytes]"), "{xml}");
    assert_hidden(&xml);
}
