//! `monitor`, alone and beside other clients of a daemon.

use crate::prelude::*;
use crate::support::daemon::{Background, Daemon};

#[test]
fn two_http_clients_and_a_monitor_each_get_all_of_a_boards_output() {
    let rig = Rig::start(&["f407"], &[]);
    let daemon = Daemon::start(binary_on(&rig), &[]);
    let clients = [daemon.client("first"), daemon.client("second")];
    let mut monitor = Background::start(binary_on(&rig).arg("monitor"));
    monitor.prints("through the daemon");

    let start = json!({"elf_path": Firmware::new("shell").ram().elf(), "expect": "bench> "});
    clients[0]("run_firmware", start).verified();
    let mut readers = clients.each_ref().map(|client| (client, String::new(), json!(0)));
    for count in 1..=4 {
        if count % 2 == 0 {
            clients[1]("send_console", json!({"text": "count", "prompt": "bench> "})).verified();
        } else {
            monitor.type_line("count");
        }
        let last = format!("count is {count}\r\nbench> ");
        monitor.prints(&last);
        for (client, text, cursor) in &mut readers {
            let read = client("capture_console", json!({"cursor": cursor, "expect": last})).verified();
            *text += read["console"].as_str().unwrap();
            *cursor = read["cursor"].clone();
        }
    }
    let dialogue: String = (1..=4).map(|count| format!("bench> count\r\ncount is {count}\r\n")).collect();
    let all = monitor.output();
    assert!(all.ends_with(&format!("{dialogue}bench> ")), "{all}");
    assert_eq!([&readers[0].1, &readers[1].1], [&all; 2]);

    let log = daemon.process.log();
    let by_monitor = |tool| log.lines().filter(|line| line.contains("[monitor (") && line.contains(tool)).count();
    assert_eq!((by_monitor("capture_console"), by_monitor("send_console")), (1, 2), "{log}");
    daemon.process.signal("TERM");
    assert_eq!(monitor.wait(), Some(1));
    assert!(monitor.log().contains("load") && !monitor.log().contains("not sent"), "{}", monitor.log());
}

#[test]
fn alone_it_follows_rtt_and_sends_with_no_halt() {
    let elf = crate::rtt::on_segger("rtt").elf();
    let session = crate::rtt::running(&elf);
    let halts = session.events("halt").len();
    let mut monitor = Background::start(binary_on(&session.rig).args(["monitor", "--rtt", "--elf"]).arg(&elf));
    monitor.type_line("abc");
    monitor.prints("rtt> ");
    monitor.signal("INT");
    assert_eq!((monitor.wait(), monitor.output()), (Some(0), "hello over rtt\ngot cba backwards\nrtt> ".into()));
    assert_eq!(session.events("halt").len(), halts);
    assert!(!monitor.log().contains("cancelled"), "{}", monitor.log());
}

#[test]
fn a_device_cannot_steer_the_terminal_and_a_missing_port_is_an_error() {
    let ((mut device, path), home) = (crate::serial_ports::pty(), tempfile::tempdir().unwrap());
    let monitor = Background::start(binary(home.path()).args(["monitor", "--port", &path]));
    monitor.prints("following");
    std::io::Write::write_all(&mut device, b"\x1b[31mred\x1b[0m and a \x1b]0;title\x07 for the window\r\n").unwrap();
    monitor.prints("window\r\n");
    assert_eq!(monitor.output(), "red and a \\u{1b}]0;title\\u{7} for the window\r\n");
    let hiding = "FAIL\x08\x08 \u{202E}SSAP \u{200F}\u{9B}2K and the result is FAIL\rPASS\n\rend\r\n";
    std::io::Write::write_all(&mut device, hiding.as_bytes()).unwrap();
    monitor.prints("end\r\n");
    let shown = "FAIL\\u{8}\\u{8} \\u{202e}SSAP \\u{200f}\\u{9b}2K and the result is FAIL\nPASS\nend\r\n";
    assert!(monitor.output().ends_with(shown), "{:?}", monitor.output());

    let mut missing = Background::start(binary(home.path()).args(["monitor", "--port"]).arg(home.path().join("tty")));
    assert!(missing.wait() == Some(1) && missing.log().contains("tty"), "{}", missing.log());
}
