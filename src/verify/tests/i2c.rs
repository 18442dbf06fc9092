use std::time::Duration;

use super::*;
use crate::session::i2c::{ADDRESSES, Job, Place, Traffic, Trouble};
use crate::streams::Exchange;

struct Bus {
    traffic: Traffic,
    job: Job,
    pins: Option<Vec<(String, bool)>>,
}

fn transfer() -> Bus {
    let mut traffic = Traffic::specimen();
    (traffic.last.address, traffic.last.acknowledged, traffic.last.read) = (0x76, 2, vec![0x58]);
    let job = Job::Transfer { address: 0x76, write: vec![0xD0, 0xD1], read: 1 };
    Bus { traffic, job, pins: pins(&[true, true]) }
}

fn pins(levels: &[bool]) -> Option<Vec<(String, bool)>> {
    Some(["PB6", "PB7"].map(String::from).into_iter().zip(levels.iter().copied()).collect())
}

fn done(bus: Bus) -> Verdict {
    i2c_done(&bus.traffic, &bus.job, bus.pins.as_deref())
}

#[test]
fn a_transfer_needs_each_acknowledgement_and_the_block_put_back() {
    fn slow(bus: &mut Bus, read: &[u8], ms: u64) {
        (bus.traffic.last.read, bus.traffic.last.longest_pause) = (read.into(), Duration::from_millis(ms));
    }
    let rows: &[Row<Bus>] = &[
        (|_| {}, "verified: *2 byte(s) were acknowledged, 1 read*as they were found"),
        (|it| it.traffic.is_put_back = false, "unverified: *did not read back"),
        (|it| it.traffic.is_let_go = false, "unverified: *not seen to go on"),
        (|it| slow(it, &[1, 0xFF], 25), "unverified: *end in ff*25 ms"),
        (|it| slow(it, &[1, 0xFF], 24), "verified"),
        (|it| slow(it, &[0xFF, 1], 25), "verified"),
    ];
    check(transfer, done, rows);
    lapses_with_a_reset(|| done(transfer()));
}

#[test]
fn an_empty_scan_counts_if_the_calls_left_the_chip() {
    let rows: &[Row<Bus>] = &[
        (|_| {}, "verified: 0 of 112"),
        (|it| it.pins = None, "verified: 0 of 112"),
        (|it| it.pins = pins(&[true]), "unverified: no device answered"),
        (|it| it.traffic.found = vec![0x76], "verified: 1 of 112"),
        (|it| it.traffic.found = ADDRESSES.collect(), "failed BusStuck: every address"),
    ];
    check(|| Bus { job: Job::Scan, ..transfer() }, done, rows);
}

#[test]
fn a_failure_names_its_place_and_blames_the_pins_first() {
    let rows: &[Row<Bus>] = &[
        (|_| {}, "failed Nak: NAK on I2C1 at the address 0x76 (write) > Call with scan"),
        (|it| it.traffic.last.place = Place::Sending(1), "failed Nak: *byte 2 of 2 (0xd1) written*device is there"),
        (|it| it.traffic.last.place = Place::Receiving(0), "failed Nak: *byte 1 read from 0x76"),
        (|it| it.traffic.last.place = Place::AddressToRead, "failed Nak: *(read), after the repeated start"),
        (|it| (it.traffic.last.place, it.job) = (Place::AddressToRead, Job::Scan), "failed Nak: *(read) >"),
        (|it| it.pins = pins(&[true, false]), "failed BusStuck: *pin PB7 reads 0; NAK"),
        (|it| it.pins = pins(&[]), "failed BusNotSetUp"),
        (|it| it.traffic.trouble = Some(Trouble::InTransfer("BUSY")), "failed BusInUse"),
        (|it| it.traffic.trouble = Some(Trouble::Unhandled("RXNE")), "failed BusInUse"),
        (|it| it.traffic.trouble = Some(Trouble::Busy), "failed BusStuck"),
        (|it| it.traffic.trouble = Some(Trouble::Stalled), "failed BusStuck"),
        (|it| it.traffic.trouble = Some(Trouble::Flag("ARLO")), "failed BusError: *ARLO"),
        (|it| it.traffic.trouble = Some(Trouble::Other(trouble())), "failed ToolFailed"),
    ];
    let refused = || {
        let mut bus = transfer();
        (bus.traffic.trouble, bus.traffic.last.place) = (Some(Trouble::Nak), Place::AddressToWrite);
        bus
    };
    check(refused, done, rows);
}

const NO_DEVICE: &str = "I2C: Device driver none not found.\n";

fn shell(reply: &str) -> ShellReply {
    ShellReply { request: super::reply::request(), exchange: Exchange::specimen(reply) }
}

#[test]
fn a_write_through_the_shell_is_silent_on_a_shell_that_reports_errors() {
    let rows: &[Row<(ShellReply, Option<ShellReply>)>] = &[
        (|_| {}, "verified: *it does report errors"),
        (|it| it.0 = shell("\n[00:00:01.000,000] <inf> app: tick\n"), "verified"),
        (|it| it.1 = Some(shell("")), "unverified: *as silent about a command that must fail"),
        (|it| it.1 = None, "unverified"),
        (|it| it.0 = shell("what?\n"), "unverified"),
        (|it| it.0.exchange.may_be_late = true, "unverified: *late reply"),
        (|it| it.0.exchange.echoed = false, "unverified: *echo the command"),
        (|it| it.0.exchange.lost_bytes = 1, "unverified: *echo the command"),
        (|it| it.0 = shell(NO_DEVICE), "failed InvalidArgument"),
        (|it| it.0 = shell("i2c: command not found\n"), "failed Unsupported"),
        (|it| it.0 = shell("Failed to write to device: 0x76\n"), "failed Nak"),
    ];
    check(|| (shell(""), Some(shell(NO_DEVICE))), |(reply, check)| shell_wrote(&reply, check.as_ref()), rows);
}

#[test]
fn the_shells_grid_and_dump_count_only_if_they_add_up() {
    let scan = |text: &str| shell_scanned(&shell(text));
    let read = |text: &str, count| shell_read(&shell(text), count);
    let cases: [(_, _, Option<&[u8]>); 8] = [
        (scan("50: 50 -- --\n70: -- 76\n2 devices found on i2c1\n"), "verified", Some(&[0x50, 0x76])),
        (scan("70: -- 76\n2 devices found on i2c1\n"), "unverified: *not a grid", None),
        (scan("70: -- 76\n"), "unverified: *not a grid", None),
        (scan("70: -- --\n0 devices found on i2c1\n"), "unverified: *held low", Some(&[])),
        (scan(NO_DEVICE), "failed", None),
        (read("00000000: 58 0a |X. |\n", 2), "verified", Some(&[0x58, 0x0A])),
        (read("00000000: 58 0a |X. |\n", 3), "unverified: *a dump of 3", None),
        (read("Failed to read from device: 0x76\n", 1), "failed Nak", None),
    ];
    for ((verdict, bytes), due, due_bytes) in cases {
        says(verdict, due);
        assert_eq!(bytes.as_deref(), due_bytes, "{due}");
    }
}
