//! Quirks do what `docs/bench.md` says. One that is missing here has a product test that fails without its effect.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{CPUID, DHCSR, FLASH, HELLO, HOTPLUG, Lines, RAM, UNDER_RESET};

fn f407_with(quirk: &str) -> Rig {
    Rig::start(&["f407"], &[quirk])
}

fn hello_image() -> Vec<u8> {
    std::fs::read(Firmware::new("hello").bin()).unwrap()
}

fn wrong_bytes_in_flash(rig: &Rig) -> usize {
    let image = hello_image();
    rig.true_bytes(FLASH, image.len()).iter().zip(image).filter(|(found, wanted)| *found != wanted).count()
}

#[track_caller]
fn assert_factory_program_goes_on(rig: &Rig, from: &str) {
    rig.wait_for_more_lines(3);
    let last = rig.events_named("console").pop().unwrap();
    assert!(last["text"].as_str().unwrap().starts_with("factory tick"), "{last}");
    assert_eq!(rig.events_named("exec").last().unwrap()["memory"], from);
}

#[test]
fn start_ignored_keeps_the_flash_program_after_a_ram_load() {
    let rig = f407_with("start-ignored");
    rig.run_from_ram("", Firmware::new("hello"));
    assert_factory_program_goes_on(&rig, "flash");
}

#[test]
fn start_ignored_runs_the_old_program_after_a_flash_write() {
    let rig = f407_with("start-ignored");
    rig.boot(&Firmware::new("hello"));
    assert_eq!(wrong_bytes_in_flash(&rig), 0);
    assert_factory_program_goes_on(&rig, "rom");
    rig.set_quirk("start-ignored", false);
    rig.press_reset();
    rig.wait_for_text(HELLO);
}

#[test]
fn load_ignored() {
    let rig = f407_with("load-ignored");
    let server = rig.gdb_server("-d");
    assert_eq!(server.connect().ask("M20001000,4:01020304"), "OK");
    assert_eq!(rig.true_word(RAM + 0x1000), 0);
}

#[test]
fn write_ignored() {
    let rig = f407_with("write-ignored");
    rig.boot(&Firmware::new("hello"));
    assert_factory_program_goes_on(&rig, "flash");
}

#[test]
fn write_corrupts() {
    let rig = f407_with("write-corrupts");
    rig.download(&Firmware::new("hello")).succeeds_with("File download complete");
    assert_eq!(wrong_bytes_in_flash(&rig), 1);
}

#[test]
fn write_fails() {
    let rig = f407_with("write-fails");
    rig.download(&Firmware::new("hello")).fails_with("failed to download the File");
    assert_eq!(rig.true_bytes(FLASH, 64), hello_image()[..64]);
    assert!(wrong_bytes_in_flash(&rig) > 100);
}

#[test]
fn write_waits() {
    let rig = f407_with("write-waits");
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| rig.download(&Firmware::new("hello")));
        rig.wait_for_event(|event| event["event"] == "erase");
        rig.programmer(HOTPLUG).fails_with("DEV_CONNECT_ERR");
        assert_eq!(rig.true_word(FLASH), u32::MAX);
        rig.set_quirk("write-waits", false);
        writing.join().unwrap().succeeds_with("File download complete");
    });
    assert_eq!(wrong_bytes_in_flash(&rig), 0);
}

#[test]
fn hotplug_write_fails() {
    let rig = f407_with("hotplug-write-fails");
    rig.download(&Firmware::new("hello")).succeeds_with("File download complete");
    rig.programmer(&format!("{HOTPLUG} -w image.hex")).fails_with("failed to erase memory");
}

#[test]
fn reset_ignored() {
    let rig = f407_with("reset-ignored");
    rig.programmer(&format!("{UNDER_RESET} -hardRst")).succeeds_with("Hard reset is performed");
    assert!(rig.events_named("reset").is_empty());
}

#[test]
fn same_word() {
    assert_eq!(f407_with("same-word").read_words(HOTPLUG, &[CPUID, FLASH, RAM]), [0x0101_0001; 3]);
}

#[test]
fn reset_bit_consumed() {
    assert_eq!(f407_with("reset-bit-consumed").read_words(UNDER_RESET, &[DHCSR])[0] >> 25, 0);
}

#[test]
fn stale_console() {
    let rig = f407_with("stale-console");
    rig.wait_for_text("factory tick 1");
    assert_eq!(rig.listen().next(), "factory firmware");
}

#[test]
fn garbled_console() {
    let rig = f407_with("garbled-console");
    let mut received = [0; 16];
    std::fs::File::open(rig.console(0)).unwrap().read_exact(&mut received).unwrap();
    assert!(received.iter().filter(|byte| byte.is_ascii_graphic()).count() < 8, "{received:?}");
}

#[test]
fn console_unwired() {
    let rig = f407_with("console-unwired");
    let console = rig.listen();
    rig.boot(&Firmware::new("hello"));
    rig.wait_for_text(HELLO);
    rig.set_quirk("console-unwired", false);
    assert!(console.next().starts_with("tick"));
}

#[test]
fn stale_dcache() {
    let (rig, address) = (Rig::start(&["h743"], &["stale-dcache"]), 0x2404_0000);
    assert_eq!(rig.read_words(HOTPLUG, &[address]), [0]);
    rig.poke(address, &[5]);
    let words = rig.read_words(HOTPLUG, &[address, 0xE000_ED14]);
    assert_eq!([words[0], words[1] >> 16 & 1], [0, 1]);
}

#[test]
fn stuck_probe_lasts_until_a_power_cycle() {
    let rig = f407_with("stuck-probe");
    rig.programmer(UNDER_RESET).fails_with("DEV_TCP_CMD_ERR");
    rig.power_cycle();
    rig.programmer(HOTPLUG).succeeds_with("0x413");
}

#[test]
fn hang() {
    let rig = f407_with("hang");
    let mut programmer = rig.programmer_command(HOTPLUG).stdout(Stdio::null()).spawn().unwrap();
    rig.wait_for_event(|event| event["event"] == "launch");
    rig.wait_for_more_lines(3);
    assert!(programmer.try_wait().unwrap().is_none());
    rig.set_quirk("hang", false);
    assert!(programmer.wait().unwrap().success());
}

#[test]
fn quirks_that_change_what_the_tools_say() {
    let rig = f407_with("old-firmware");
    rig.programmer(HOTPLUG).fails_with("Old ST-LINK firmware");
    assert!(rig.gdb_server("-d").text.contains("upgrade required"));
    assert!(f407_with("no-stlink-server").gdb_server("-d -t").text.contains("ST-LINK DLL error"));
    f407_with("odd-serial").programmer("-l").succeeds_with("SN  : Unexpected_SN_Format");
    f407_with("unknown-part").programmer(HOTPLUG).succeeds_with("Database cannot be found");
}

#[test]
fn halt_outlasts_programmer() {
    let rig = f407_with("halt-outlasts-programmer");
    rig.programmer(&format!("{HOTPLUG} -halt"));
    assert_eq!(rig.core().state, "halted");
}

#[test]
fn resume_ignored() {
    let rig = f407_with("resume-ignored");
    rig.programmer(&format!("{HOTPLUG} -halt -run")).succeeds_with("Core run");
    assert_eq!(rig.core().state, "halted");
}

#[test]
fn one_gdb_client() {
    let rig = f407_with("one-gdb-client");
    let server = rig.gdb_server("-d");
    let mut first = server.connect();
    assert_eq!(server.connect().reply(), None);
    assert_eq!(first.ask("?"), "S05");
}

#[test]
fn chain_continues() {
    assert_eq!(f407_with("chain-continues").read_words(HOTPLUG, &[0x2F00_0000, CPUID]), [0x410F_C241]);
}

#[test]
fn short_chains() {
    assert_eq!(f407_with("short-chains").read_words(HOTPLUG, &[CPUID; 12]).len(), 8);
}

#[test]
fn reads_capped() {
    let rig = f407_with("reads-capped");
    let reads = |size: u32| rig.programmer_command(&format!("{HOTPLUG} -r32 {FLASH} {size}")).output().unwrap().status;
    assert!(reads(32 << 10).success() && !reads((32 << 10) + 4).success());
}

#[test]
fn low_power_debug() {
    const DBGMCU_CR: u32 = 0xE004_2004;
    for (quirk, afterwards) in [("low-power-debug", 7), ("low-power-debug-undone", 0)] {
        let rig = f407_with(quirk);
        assert_eq!(rig.read_words(HOTPLUG, &[DBGMCU_CR]), [7]);
        assert_eq!(rig.true_bytes(DBGMCU_CR, 1), [afterwards]);
        assert_eq!(rig.read_words(&format!("{HOTPLUG} dLPM"), &[DBGMCU_CR]), [0]);
    }
}

#[test]
fn swo_log_buffered() {
    let rig = Rig::running("f407", Firmware::new("itm"));
    rig.set_quirk("swo-log-buffered", true);
    let mut command = rig.programmer_command(&format!("-q {HOTPLUG} -startswv freq=16 portnumber=0 swo.log"));
    let mut viewer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let printed = Lines::of(viewer.stdout.take().unwrap());
    let has_ticked = (0..100).any(|_| printed.next().contains("itm tick"));
    let log = || std::fs::read_to_string(rig.dir().join("swo.log")).unwrap();
    let before_exit = log();
    viewer.stdin.take().unwrap().write_all(b"E\n").unwrap();
    assert!(viewer.wait().unwrap().success() && has_ticked);
    assert!(before_exit.is_empty() && log().contains("itm tick"), "{before_exit}");
}

#[test]
fn windows_text() {
    let rig = f407_with("windows-text");
    let output = rig.programmer_command(&format!("{HOTPLUG} -u {FLASH} 4 a.bin")).output().unwrap().stdout;
    assert!(output.split_inclusive(|&byte| byte == b'\n').all(|line| line.ends_with(b"\r\n")));
    assert!(String::from_utf8(output).is_err());
}
