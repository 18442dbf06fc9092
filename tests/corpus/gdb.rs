use stlink_witness::base::ErrorKind;
use stlink_witness::clt::gdb::Startup;
use stlink_witness::clt::gdb::mi::Record;

use crate::captures;

#[test]
fn every_server_start_is_ready_or_has_its_reason() {
    let Some(logs) = captures("gdbserver", "log") else { return };
    let starts: Vec<_> = logs.iter().filter(|(entry, _)| entry.get("ready").is_some()).collect();
    assert!(starts.len() >= 20);
    for (entry, text) in starts {
        let (startup, file) = (Startup::parse(text), &entry["file"]);
        assert_eq!(startup.ready, entry["ready"], "{file}");
        match entry["error"].as_str() {
            Some(error) => {
                assert!(startup.reason.as_ref().is_some_and(|reason| reason.starts_with(error)), "{file}: {startup:?}");
                assert_ne!(Startup::failure(text).kind, ErrorKind::ToolFailed, "{file}");
            }
            None => assert_eq!(startup.reason, None, "{file}"),
        }
    }
    for (entry, text) in
        captures("measured", "capture").unwrap().iter().filter(|(entry, _)| entry["kind"] == "gdbserver_stdout")
    {
        assert_eq!(
            Startup::parse(text),
            Startup { ready: false, reason: entry["expect"]["reason"].as_str().map(str::to_owned) }
        );
    }
}

#[test]
fn a_reason_that_blames_the_cables_is_given_its_real_cause() {
    let (Some(logs), Some(measured)) = (captures("gdbserver", "log"), captures("measured", "capture")) else { return };
    let causes = [
        ("7.14.0-probe-held-by-another-server.txt", ErrorKind::ProbeBusy),
        ("gdbserver_n657_access_port_closed.txt", ErrorKind::ApClosed),
        ("gdbserver_old_probe_firmware.txt", ErrorKind::OldFirmware),
        ("7.10.0-shared-without-stlink-server.txt", ErrorKind::NoStlinkServer),
        ("7.12.0-port-unavailable.txt", ErrorKind::PortUnavailable),
        ("7.14.0-unknown-serial.txt", ErrorKind::SerialNotFound),
        ("7.14.0-no-probe.txt", ErrorKind::NoProbe),
    ];
    for (file, kind) in causes {
        let (_, text) = logs.iter().chain(&measured).find(|(entry, _)| entry["file"] == file).unwrap();
        assert_eq!(Startup::failure(text).kind, kind, "{file}");
    }
}

#[test]
fn every_record_that_gdb_printed_is_parsed() {
    let Some(all) = captures("measured", "capture") else { return };
    let texts = all.iter().filter(|(entry, _)| entry["kind"] == "gdb_mi").map(|(_, text)| text);
    let records: Vec<&str> =
        texts.flat_map(|text| text.lines()).filter(|line| !line.is_empty() && !line.starts_with(['>', '('])).collect();
    assert!(records.len() > 100);
    for line in records {
        assert!(Record::parse(line.as_bytes()).is_some(), "{line}");
    }
}
