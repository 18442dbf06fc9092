//! `i2c_transfer` by the firmware's shell, on a stand-in for Zephyr's.

use crate::i2c::Bus;
use crate::prelude::*;

fn shell(flags: &[&str]) -> Bus {
    Bus::on(Rig::start(&["g071"], &[]), "i2c_shell", "g071", flags)
}

#[track_caller]
fn typed(bus: &mut Bus, mut arguments: Value) -> Value {
    arguments["via"] = "shell".into();
    arguments.as_object_mut().unwrap().entry("bus").or_insert("i2c1".into());
    bus.call(arguments).has("halted_during_call", false)
}

#[test]
fn it_scans_writes_and_reads_with_no_halt() {
    let mut bus = shell(&[]);
    typed(&mut bus, json!({"scan": true})).verified().has("devices", json!(["0x50", "0x76"]));
    typed(&mut bus, json!({"address": "0x50", "write_hex": "18 7c 20 31 32"})).verified().has("written_bytes", 5);
    assert_eq!(bus.traffic().pop().unwrap(), "S 50w+ 18+ 7c+ 20+ 31+ 32+ P");
    // The count is hex to the shell, and the text beside its dump looks like more bytes.
    let twelve = typed(&mut bus, json!({"address": "0x50", "write_hex": "10", "read_bytes": 12}));
    twelve.verified().has("read_hex", "ff ".repeat(8) + "7c 20 31 32");
    typed(&mut bus, json!({"address": "0x50", "write_hex": "00 18", "read_bytes": 1})).verified();
    assert!(bus.traffic().pop().unwrap().starts_with("S 50w+ 00+ 18+ S 50r+"));
    assert!(bus.session.events("halt").is_empty());
}

#[test]
fn its_errors_are_failed_and_an_empty_scan_proves_nothing() {
    let mut bus = shell(&[]);
    let absent = typed(&mut bus, json!({"address": "0x51", "write_hex": "00", "read_bytes": 1}));
    absent.failed("nak").has("read_hex", "").says("reply", "Failed to read");
    typed(&mut bus, json!({"address": "0x76", "write_hex": "d0 00"})).failed("nak");
    typed(&mut bus, json!({"scan": true, "bus": "i2c@40005c00"}))
        .failed("invalid_argument")
        .says("next_step", "device list");
    typed(&mut bus, json!({"scan": true, "bus": "i2c2"})).unverified("held low").has("count", 0);
}

#[test]
fn what_the_shell_would_cut_or_misread_is_never_typed() {
    let mut bus = shell(&[]);
    for arguments in [
        json!({"scan": true, "bus": ""}),
        json!({"scan": true, "bus": "i2c1\rkernel reboot"}),
        json!({"address": "0x50"}),
        json!({"address": "0x50", "read_bytes": 1}),
        json!({"address": "0x50", "write_hex": "00", "read_bytes": 17}),
        json!({"address": "0x50", "write_hex": "00 00 00", "read_bytes": 1}),
        json!({"address": "0x50", "write_hex": "00".repeat(18)}),
    ] {
        typed(&mut bus, arguments).failed("invalid_argument").has("sent", "");
    }
    assert!(bus.traffic().is_empty());
}

#[test]
fn another_shell_is_never_taken_for_zephyrs() {
    let mut bus = shell(&["-DSAYS_NOTHING"]);
    typed(&mut bus, json!({"address": "0x50", "write_hex": "00 01"})).unverified("a command that must fail");
    typed(&mut bus, json!({"address": "0x50", "write_hex": "00", "read_bytes": 1})).unverified("a dump of 1");
    typed(&mut bus, json!({"scan": true})).unverified("a grid");
    bus.session
        .start_program(&Firmware::new("shell").model("g071").elf(), false, json!({"expect": "bench>"}))
        .verified();
    typed(&mut bus, json!({"scan": true})).failed("unsupported").says("next_step", "CONFIG_I2C_SHELL");
}
