//! Holds the stand-ins' text to the layout of captures from ST's real programs.

use std::path::{Path, PathBuf};

use crate::support::corpus;
use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{HOTPLUG, UNDER_RESET};

/// Lines whose value is a name, and so differs from one board to the next.
const NAMED: [&str; 9] = [
    "Board",
    "Device name",
    "Revision ID",
    "NVM size",
    "File  ",
    "Opening and",
    "Error: File does",
    "Description",
    "Port: ",
];

/// The text without its values. Wording, padding and blank lines remain.
fn layout(text: &str) -> Vec<String> {
    let noise = ["Info :", "ST-LINK firmware update"];
    let lines = text.trim().lines().filter(|line| !noise.iter().any(|start| line.starts_with(start)));
    lines
        .map(|line| match line.rsplit_once(':') {
            _ if line.starts_with("[===") => String::new(),
            Some((label, _)) if NAMED.iter().any(|name| line.trim_start().starts_with(name)) => label.to_owned(),
            _ => {
                let words = line.trim_end().split(' ');
                let is_value = |word: &str| {
                    let is_wording = word.starts_with("STM32") || word.ends_with("-bit");
                    !is_wording && word.contains(|c: char| c.is_ascii_digit())
                        || matches!(word, "FFFFFFFF" | "[redacted]")
                };
                words.map(|word| if is_value(word) { "#" } else { word }).collect::<Vec<_>>().join(" ")
            }
        })
        .collect()
}

struct Captures(PathBuf);

impl Captures {
    fn find() -> Option<Captures> {
        corpus().map(Captures)
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.join(Path::new(name).with_added_extension("txt"))).expect(name)
    }

    #[track_caller]
    fn check(&self, name: &str, printed: &str) {
        assert_eq!(layout(printed), layout(&self.text(name)), "{name}");
    }

    /// For captures that were edited or cut short: compares from `start` on, without blank lines.
    #[track_caller]
    fn check_from(&self, name: &str, start: &str, printed: &str) {
        let from_start = |text: &str| {
            let mut lines = layout(&text[text.find(start).expect(start)..]);
            lines.retain(|line| !line.is_empty());
            lines
        };
        assert_eq!(from_start(printed), from_start(&self.text(name)), "{name}");
    }
}

fn state_reads() -> String {
    let addresses = ["EDF0", "EDFC", "101C", "101C", "101C", "101C", "101C", "ED00"];
    addresses.map(|low| format!(" -r32 0xE000{low} 4")).concat()
}

#[test]
fn f407_reads_and_core_control() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::start(&["f407"], &[]);
    for (name, commands) in [
        ("connect_f407_v2", String::new()),
        ("state_f407_halted", format!("-halt{}", state_reads())),
        ("ob_f407", "-ob displ".to_owned()),
        ("corereg_f407_shared_was_running", "shared -r32 0xE000EDF0 4 -coreReg".to_owned()),
        ("connect_f407_kept_by_stlink_server_shared", "shared -r32 0xE000ED00 4".to_owned()),
        ("connect_f407_kept_by_stlink_server_plain", String::new()),
    ] {
        captures.check(&format!("measured/{name}"), &rig.programmer(&format!("{HOTPLUG} {commands}")).text);
    }
}

#[test]
fn swo_text_and_logs() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::running("f407", Firmware::new("itm"));
    let (printed, log) = rig.view_trace("32", 0, |_| true);
    captures.check("measured/swo_stdout_f407", &printed.text);
    let undated = |log: &str| {
        log.split('\n').enumerate().filter(|(at, _)| *at != 1).map(|(_, line)| line.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(undated(&log), undated(&captures.text("measured/swo_log_f407_clock_doubled")));
}

#[test]
fn f407_writes_and_uploads() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::start(&["f407"], &[]);
    std::fs::write(rig.dir().join("a.bin"), [1; 256]).unwrap();
    std::fs::write(rig.dir().join("two.hex"), format!(":020000040800F2\n{}:00000001FF\n", two_segments())).unwrap();
    let run = |commands: &str| rig.programmer(commands).text;
    captures.check("programmer/flash_2.23_linux_f446_file_missing", &run(&format!("{UNDER_RESET} -w none.hex")));
    captures
        .check("programmer/flash_2.23_linux_f446_outside_flash", &run(&format!("{UNDER_RESET} -w a.bin 0x08100000")));
    let downloaded = run(&format!("{HOTPLUG} -w two.hex -v -rst"));
    captures.check_from("programmer/flash_2.23_linux_f446_two_segments_verify_reset", "SWD freq", &downloaded);
    captures.check_from(
        "programmer/upload_2.22_linux_f411_v2",
        "UPLOADING",
        &run(&format!("{UNDER_RESET} -u 0x08000000 4096 dump1.bin")),
    );
    captures.check_from(
        "programmer/erase_2.13_windows_l07x_mass",
        "Mass erase",
        &run(&format!("{UNDER_RESET} -e all")),
    );
    rig.set_quirk("hotplug-write-fails", true);
    captures.check("measured/flash_f407_sector_write_protected", &run(&format!("{HOTPLUG} -w a.bin 0x080F0000")));
}

/// Over a kilobyte of zeros, with a gap in it.
fn two_segments() -> String {
    let record = |offset: u16| {
        let sum = 16u8.wrapping_add(offset as u8).wrapping_add((offset >> 8) as u8).wrapping_neg();
        format!(":10{offset:04X}00{}{sum:02X}\n", "00".repeat(16))
    };
    (0..0x400).step_by(16).chain([0x800]).map(record).collect()
}

#[test]
fn h743_connects() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::start(&["h743"], &[]);
    let read = format!("{HOTPLUG} -r32 0x24070000 4 -r32 0xE000ED00 4");
    captures.check("measured/read_h743_awake", &rig.programmer(&read).text);
    rig.boot(&Firmware::new("swd_pins").model("h743"));
    rig.wait_for_text("tick 1\r");
    rig.wait_for_more_lines(2);
    captures.check("measured/connect_h743_swd_pins_taken_hotplug", &rig.programmer(HOTPLUG).text);
    captures.check("measured/connect_h743_swd_pins_taken_under_reset", &rig.programmer(UNDER_RESET).text);
    rig.boot(&Firmware::new("sleepy").model("h743"));
    rig.wait_for_text("about to sleep");
    captures.check("measured/read_h743_asleep_false_data", &rig.programmer(&read).text);
    rig.set_quirk("stuck-probe", true);
    captures.check_from("measured/connect_h743_probe_stuck_tcp_cmd_err", "ST-LINK SN", &rig.programmer(HOTPLUG).text);
}

#[test]
fn n657_connects() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::start(&["n657"], &[]);
    let run = |commands: &str| rig.programmer(&format!("{HOTPLUG} ap=1 {commands}")).text;
    captures.check("measured/ob_n657_not_supported", &run("-ob displ"));
    captures.check("measured/state_n657_locked_up", &run(&state_reads()));
    captures.check_from("programmer/corereg_linux_n657_boot_rom", "R0 ", &run("-coreReg"));
    captures.check_from(
        "programmer/connect_linux_n657_no_target_retry",
        "ST-LINK SN",
        &rig.programmer(UNDER_RESET).text,
    );
    run("-w32 0x56029278 1");
    captures.check("measured/read_n657_access_port_closed", &run("-r32 0x341B0000 32"));
    captures.check_from(
        "measured/gdbserver_n657_access_port_closed",
        "SWD Debug",
        &rig.gdb_server("-d -m 1 -g").finish(),
    );
}

#[test]
fn listings_and_missing_probes() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let none = Rig::start(&[], &[]);
    captures.check("programmer/list_2.23_linux_none", &none.programmer("-l stlink").text);
    captures.check("programmer/connect_2.23_linux_no_probe", &none.programmer(HOTPLUG).text);
    captures.check("gdbserver/7.14.0-no-probe", &none.gdb_server("-d").finish());

    let three = Rig::start(&["f407", "h743", "n657"], &[]);
    let capture = captures.text("measured/list_v2_h743_n657");
    let without_built_in_ports = &capture[..capture.find("Port: ttyS0").unwrap()];
    assert_eq!(layout(&three.programmer("-l").text), layout(without_built_in_ports));

    let old = Rig::start(&["f407"], &["old-firmware"]);
    captures.check("measured/connect_v2_old_firmware_by_index", &old.programmer(HOTPLUG).text);
    captures.check(
        "measured/connect_v2_old_firmware_by_serial",
        &old.programmer(&format!("{HOTPLUG} sn={}", old.serial(0))).text,
    );
    captures.check("gdbserver/7.11.0-firmware-upgrade-required", &old.gdb_server("-d").finish());
}

#[test]
fn gdb_server_start_up() {
    let Some(captures) = Captures::find() else {
        return;
    };
    let rig = Rig::start(&["g071"], &[]);
    let server = rig.gdb_server("-d -g");
    captures.check("gdbserver/7.14.0-probe-held-by-another-server", &rig.gdb_server("-d -g").finish());
    drop(server.connect());
    captures.check("gdbserver/7.14.0-bare-tcp-connect-ends-server", &server.finish());
    captures.check("gdbserver/7.14.0-jtag-on-swd-board", &rig.gdb_server("-g").finish());
    captures.check("gdbserver/7.14.0-unknown-serial", &rig.gdb_server("-d -i NONE0").finish());
    rig.set_quirk("no-stlink-server", true);
    captures.check_from(
        "gdbserver/7.10.0-shared-without-stlink-server",
        "Failed launching",
        &rig.gdb_server("-d -t").finish(),
    );
}
