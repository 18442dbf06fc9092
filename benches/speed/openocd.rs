//! The OpenOCD engine, beside the ST engine and beside OpenOCD alone.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bare_openocd::{self, Script};
use crate::flash::{IMAGE_LEN, old_and_new};
use crate::live::{SECONDS, endless_rtt, rate};
use crate::measure::{self, medians, timed};
use crate::row::{Row, time};
use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::{Rig, eventually};
use crate::support::session::Session;

const OWN_TIME_LIMIT: Duration = Duration::from_millis(2);

fn running(firmware: &Firmware) -> Rig {
    let rig = measure::openocd_rig();
    rig.preload(&std::fs::read(firmware.bin()).unwrap());
    rig
}

pub fn by_name() -> Vec<Row> {
    let firmware = measure::firmware("hello");
    let arguments = json!({"symbol": "next_tick", "elf_path": firmware.elf()});
    let (mut ours, mut st) = (Session::on(running(&firmware), &[]), measure::session(1));
    st.rig.preload(&std::fs::read(firmware.bin()).unwrap());
    let (accesses, rig) = (accesses_of(running(&firmware), &arguments), running(&firmware));
    let (mut script, request) = (Script::on(&rig), accesses.join(";"));
    let [product, with_st, bare] = medians(21, || {
        let [product, with_st] =
            [&mut ours, &mut st].map(|session| measure::call(session, "read_memory", &arguments).0);
        [product, with_st, timed(|| assert!(script.ask(&request).starts_with("0x"))).0]
    });
    let own = product.saturating_sub(bare);
    vec![
        Row::faster("OpenOCD: a variable by name, repeated, against the ST engine", with_st, product, Some(15.0)),
        Row {
            result: format!("{} of our own", time(own)),
            target: format!("{} ms", OWN_TIME_LIMIT.as_millis()),
            met: own <= OWN_TIME_LIMIT,
            ..Row::faster(&format!("The same, against a script's {} accesses", accesses.len()), bare, product, None)
        },
    ]
}

/// The reads of a repeated call, as OpenOCD's commands. They are taken from a copy of its input.
fn accesses_of(rig: Rig, arguments: &Value) -> Vec<String> {
    let copy = rig.dir().join("requests");
    let wrapper = rig.file("openocd", format!("#!/bin/sh\ntee -a '{}' | openocd \"$@\"\n", copy.display()));
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut session = Session::on(rig, &[("STLINK_MCP_OPENOCD", wrapper.to_str().unwrap())]);
    measure::call(&mut session, "read_memory", arguments);
    std::fs::write(&copy, "").unwrap();
    measure::call(&mut session, "read_memory", arguments);
    let (requests, read) = (std::fs::read_to_string(copy).unwrap(), regex::Regex::new(r"w_read (\d+) (\d+)").unwrap());
    read.captures_iter(&requests).map(|found| format!("memory read_memory {} 32 {}", &found[1], &found[2])).collect()
}

pub fn sampling() -> Vec<Row> {
    let firmware = measure::firmware("hello");
    let session = Session::on(running(&firmware), &[]);
    let product = rate(session, &firmware, "sample_values", json!({"what": ["next_tick"]}), "samples");
    let rig = running(&firmware);
    let (mut script, request) =
        (Script::on(&rig), format!("memory read_memory {} 32 1", symbol(&firmware.elf(), "next_tick")));
    let (time, ()) = timed(|| (0..1000).for_each(|_| assert!(script.ask(&request).starts_with("0x"))));
    let bare = 1000.0 / time.as_secs_f64();
    vec![Row {
        work: "OpenOCD: `sample_values`, one word, with no halt".to_owned(),
        baseline: format!("{bare:.0} a second by a script"),
        product: format!("{product:.0} a second"),
        result: format!("{:.0}% of that", 100.0 * product / bare),
        target: "80%".to_owned(),
        met: product >= 0.8 * bare,
    }]
}

pub fn rtt() -> Vec<Row> {
    let firmware = endless_rtt();
    let product =
        rate(Session::on(running(&firmware), &[]), &firmware, "capture_rtt", json!({"keep_reading": false}), "cursor")
            / 1000.0;
    let (rig, block) = (running(&firmware), symbol(&firmware.elf(), "_SEGGER_RTT"));
    eventually(|| (rig.true_bytes(block, 6) == b"SEGGER").then_some(())).unwrap();
    let (mut script, port) =
        (Script::on(&rig), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port());
    script.ask(&format!("rtt setup {block} 32 {{SEGGER RTT}}; rtt start; rtt server start {port} 0"));
    let (mut stream, started, mut bytes) =
        (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), Instant::now(), 0);
    while started.elapsed().as_secs() < SECONDS.into() {
        bytes += stream.read(&mut [0; 4096]).unwrap();
    }
    let server = bytes as f64 / 1000.0 / started.elapsed().as_secs_f64();
    vec![Row {
        work: "OpenOCD: `capture_rtt`, 1 KiB buffer".to_owned(),
        baseline: format!("{server:.1} KB/s by its `rtt server`"),
        product: format!("{product:.1} KB/s"),
        result: format!("{:.1} times that", product / server),
        target: "At least as much".to_owned(),
        met: product >= server,
    }]
}

pub fn flash() -> Vec<Row> {
    let (old, new) = old_and_new();
    let (changed, whole) = against_program(&old, &new, json!({}));
    let mut small = std::fs::read(measure::firmware("hello").define("PADDING_KB", "32").bin()).unwrap();
    small.truncate(32 << 10);
    let factory = std::fs::read(measure::firmware("factory").bin()).unwrap();
    let (started, blind) = against_program(&factory, &small, json!({"start": true, "expect": "hello from the bench"}));
    let ratio = started.div_duration_f64(blind);
    vec![
        Row::faster(
            &format!("OpenOCD: {} KB with one sector changed, against `program`", IMAGE_LEN >> 10),
            whole,
            changed,
            Some(2.5),
        ),
        Row {
            result: format!("{ratio:.2} times as long"),
            target: "1.3 times at most".to_owned(),
            met: ratio <= 1.3,
            ..Row::faster("OpenOCD: 32 KB to a `verified` start, against `program`", blind, started, None)
        },
    ]
}

/// Our time and that of `program ... verify reset`, each with the start of its OpenOCD.
fn against_program(old: &[u8], new: &[u8], mut arguments: Value) -> (Duration, Duration) {
    let [product, theirs] = medians(3, || {
        let (mut session, rig) = (Session::on(measure::openocd_rig(), &[]), measure::openocd_rig());
        session.rig.preload(old);
        rig.preload(old);
        let path = session.file("image.bin", new);
        arguments["image_path"] = json!(path);
        let times = [
            measure::call(&mut session, "flash_firmware", &arguments).0,
            timed(|| bare_openocd::program(&rig, &path)).0,
        ];
        assert!(session.memory(0x0800_0000, new.len()) == new);
        times
    });
    (product, theirs)
}
