//! `send_console`, against scripted devices on pseudo-terminals and against firmware.

use std::io::{Read, Write};

use serialport::TTYPort;

use crate::prelude::*;
use crate::serial_ports::Desk;

const PROMPT: &str = "\x1b[1;32muart:~$ \x1b[m";

/// Plays a device until the server lets go of the port.
fn play(mut answer: impl FnMut(u8, &mut TTYPort) -> std::io::Result<()> + Send + 'static) -> Desk {
    let (desk, mut device) = Desk::new();
    std::thread::spawn(move || {
        let mut byte = [0];
        while device.read_exact(&mut byte).and_then(|()| answer(byte[0], &mut device)).is_ok() {}
    });
    desk
}

fn shell() -> Desk {
    let mut line = String::new();
    play(move |byte, device| match byte {
        0x03 => write!(device, "^C\r\ninterrupted\r\n{PROMPT}"),
        b'\r' => match std::mem::take(&mut line).as_str() {
            "show" => {
                write!(device, "\r\n")?;
                for page in 1..=2 {
                    write!(device, "\x1b[33mpage {page}\x1b[0m\r\n\x1b[7m--More--\x1b[m")?;
                    device.read_exact(&mut [0])?;
                    write!(device, "\r        \r")?;
                }
                write!(device, "end\r\n{PROMPT}")
            }
            "login" => write!(device, "\r\nPassword: "),
            _ => write!(device, "\r\n{PROMPT}"),
        },
        _ => {
            line.push(byte.into());
            device.write_all(&[byte])
        }
    })
}

#[test]
fn a_shell_with_a_pager_an_echo_and_a_coloured_prompt_gives_clean_output() {
    let mut desk = shell();
    let mut send = |arguments| desk.call("send_console", arguments);
    for pace in [0, 2] {
        let result = send(json!({"text": "show", "pace_ms": pace})).verified().has("reply", "page 1\npage 2\nend\n");
        result.has("prompt", "uart:~$").has("pages_answered", 2).has("sent", "show\r").has("echo_removed", true);
    }
    send(json!({"text": ""})).verified().has("reply", "").has("ended_by", "prompt");
    send(json!({"hex": "03", "expect": "interrupted"})).verified().has("sent", "\x03");
    send(json!({"text": "login", "prompt": "Password: "})).verified().has("prompt", "Password:");
    send(json!({"text": "quiet", "expect": "quiet", "seconds": 0.3})).has("status", "unverified");
    for wrong in [json!({}), json!({"hex": "0g"}), json!({"hex": "123"}), json!({"text": "", "line_ending": "none"})] {
        send(wrong).failed("invalid_argument");
    }
    desk.capture(json!({"expect": "page 2"})).verified();
}

#[test]
fn a_loop_back_is_unverified_whatever_is_sent() {
    let mut desk = play(|byte, device| device.write_all(&[byte]));
    for (mut arguments, sent) in [
        (json!({"text": "ping", "expect": "ping"}), "ping\r"),
        (json!({"text": "a\nb", "line_ending": "crlf"}), "a\r\nb\r\n"),
        (json!({"text": "nsh>", "line_ending": "none"}), "nsh>"),
        (json!({"hex": "41 0x03", "line_ending": "lf"}), "A\x03\n"),
    ] {
        arguments["seconds"] = json!(0.3);
        desk.call("send_console", arguments).unverified("only the echo").has("sent", sent);
    }
}

#[test]
fn text_from_before_the_send_or_that_comes_anyway_is_no_reply() {
    let (mut desk, mut device) = Desk::new();
    write!(device, "OK\r\ntick 1\r\n").unwrap();
    desk.capture(json!({"cursor": 0, "expect": "tick 1"})).verified();
    desk.call("send_console", json!({"text": "AT", "expect": "OK", "seconds": 0.1})).unverified("nothing came back");
    device.read_exact(&mut [0; 3]).unwrap();

    let mut answer_with = |text: &str| {
        let id = desk.begin("send_console", json!({"text": "AT"}));
        device.read_exact(&mut [0; 3]).unwrap();
        device.write_all(text.as_bytes()).unwrap();
        desk.client.finish(id)
    };
    answer_with(&format!("tick 2\r\n{PROMPT}")).unverified("unasked");
    answer_with("42\r\n").unverified("no prompt or match").has("reply", "42\n").has("ended_by", "silence");
}

/// Sends `arguments` to a device that answers with `answer` once it has read the command.
fn exchange(desk: &mut Desk, device: &mut TTYPort, mut arguments: Value, answer: &[u8]) -> Value {
    let length = arguments["text"].as_str().unwrap().len() + 1;
    let seconds = if answer.is_empty() { 0.01 } else { arguments["seconds"].as_f64().unwrap_or(0.7) };
    arguments["seconds"] = json!(seconds);
    let id = desk.begin("send_console", arguments);
    device.read_exact(&mut vec![0; length]).unwrap();
    device.write_all(answer).unwrap();
    desk.client.finish(id)
}

#[test]
fn what_only_looks_like_a_reply_is_unverified() {
    let ping = || json!({"text": "ping"});
    let slow = Some((json!({"text": "erase", "seconds": 0.3}), "erase\r\n"));
    let unheard = Some((json!({"text": "erase"}), ""));
    let cases: [(_, _, &[u8], _); 11] = [
        (unheard.clone(), ping(), b"erase\r", "only the echo"),
        (unheard.clone(), ping(), b"erase\rping\r", "too early"),
        (unheard, json!({"text": "ping", "expect": "OK"}), b"OK\r\n", "late reply"),
        (slow.clone(), ping(), b"uart:~$ ", "late reply"),
        (slow, json!({"text": "ping", "expect": "OK"}), b"OK\r\nuart:~$ ping\r\n", "too early"),
        (None, ping(), b"uptime 1 s\r\n", "no prompt or long silence"),
        (None, ping(), b"PINF\r", "only the echo"),
        (None, json!({"text": "one\ntwo"}), b"one\rto\r", "only the echo"),
        (None, ping(), b"pitick 2\r\nng\r\n", "unasked"),
        (None, ping(), b"\xF8x~\x80f", "unreadable"),
        (None, ping(), b"\xF8\n>", "unreadable"),
    ];
    std::thread::scope(|scope| {
        for (before, arguments, answer, because) in cases {
            scope.spawn(move || {
                let (mut desk, mut device) = Desk::new();
                device.write_all(b"tick 1\r\n").unwrap();
                desk.capture(json!({"expect": "tick 1\r\n"})).verified();
                if let Some((arguments, answer)) = before {
                    exchange(&mut desk, &mut device, arguments, answer.as_bytes()).has("status", "unverified");
                }
                exchange(&mut desk, &mut device, arguments, answer).unverified(because);

                let again = json!({"text": "ping", "seconds": 20});
                let result = exchange(&mut desk, &mut device, again, b"old\r\nping\r\npong\r\nuart:~$ ");
                result.verified().has("reply", "pong\n").has("before_echo", "old\n");
            });
        }
    });
}

#[test]
fn a_cancelled_send_stops_and_frees_the_port() {
    let (mut desk, mut device) = Desk::new();
    let slow = desk.begin("send_console", json!({"text": "x".repeat(50), "pace_ms": 1000, "seconds": 60}));
    device.read_exact(&mut [0]).unwrap();
    desk.client.cancel(slow);
    desk.call("send_console", json!({"text": "y", "seconds": 0.01})).has("sent", "y\r");
    let mut rest = [0; 64];
    let count = device.read(&mut rest).unwrap();
    assert!(count < 20 && rest[..count].ends_with(b"y\r"), "{rest:?}");
}

#[test]
fn firmware_answers_a_command() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("shell").ram().elf(), true, json!({"expect": "bench>"})).verified();
    for count in 1..=2 {
        let result = session.call("send_console", json!({"text": "count", "pace_ms": 2, "prompt": "bench> "}));
        result.verified().has("reply", format!("count is {count}\n")).has("echo_removed", true);
    }
    session.call("capture_console", json!({"cursor": 0, "expect": "count is 2"})).verified().says("marks", "load");
    session.quirk("console-unwired", true);
    session.call("send_console", json!({"text": "count", "seconds": 0.2})).unverified("nothing came back");
}

#[test]
fn a_log_line_from_firmware_that_does_not_answer_is_no_reply() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let elf = Firmware::new("deaf").flag(level).ram().elf();
        // The second is how the log line begins, as its echo would.
        for (text, ending) in [("status", "cr"), ("temperature", "none")] {
            session.start_program(&elf, true, json!({"expect": "logger ready"})).verified();
            let result = session.call("send_console", json!({"text": text, "line_ending": ending, "seconds": 20}));
            result.unverified("no prompt or match").says("reply", "is stable");
        }

        let elf = Firmware::new("rtt").on_segger().flag(level).flag("-DUNMOVED").elf();
        session.start_program(&elf, false, json!({"console": "rtt", "expect": "hello"})).verified();
        let result = session.call("send_console", json!({"via": "rtt", "text": "status", "seconds": 20}));
        result.unverified("no prompt or match").has("reply", "battery low\n");
    }
}

#[test]
fn a_send_takes_plain_text_for_its_patterns_and_fails_on_the_reply_and_not_on_the_echo() {
    let (mut desk, mut device) = Desk::new();
    let mut send = |mut arguments: Value, answer: &str| {
        arguments["text"] = json!("clear error");
        exchange(&mut desk, &mut device, arguments, format!("clear error\r\n{answer}").as_bytes())
    };
    send(json!({"expect": "[OK]"}), "NOT DONE\r\n> ").unverified("did not match").says("next_step", "(?:[OK])");
    send(json!({"prompt": "[app]$ "}), "done\r\n[app]$ ").verified().has("prompt", "[app]$");
    send(json!({"expect": "(ok)", "fail_on": "error"}), "(ok)\r\n> ").verified().has("expect_matched", true);
    let both = send(json!({"expect": "done", "fail_on": "error", "seconds": 20}), "done\r\nerror 5: busy\r\n> ");
    both.failed("fail_on_matched").has("fail_on_line", "error 5: busy").has("ended_by", "fail_on");
}

#[test]
fn a_new_log_line_after_the_echo_is_no_reply() {
    let (mut desk, mut device) = Desk::new();
    let result = exchange(&mut desk, &mut device, json!({"text": "save", "seconds": 20}), b"save\r\nbattery low\r\n");
    result.unverified("no prompt or match").has("reply", "battery low\n").has("ended_by", "silence");
}
