//! The programmer's SWO viewer, against firmware that writes to the ITM.

use std::io::Write;
use std::process::Stdio;

use crate::support::firmware::Firmware;
use crate::support::rig::{Rig, eventually};
use crate::tools::{HOTPLUG, Run};

const STARTED: &str = "Reception Started <<<<<<\n\n";

impl Rig {
    /// Runs the viewer until the text in its log is `enough`. Returns its output and the log.
    pub fn view_trace(&self, mhz: &str, port: u32, mut enough: impl FnMut(&str) -> bool) -> (Run, String) {
        let path = self.dir().join("swo.log");
        let _ = std::fs::remove_file(&path);
        let mut command =
            self.programmer_command(&format!("-q {HOTPLUG} -startswv freq={mhz} portnumber={port} swo.log"));
        let mut viewer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let log = || std::fs::read_to_string(&path).unwrap_or_default();
        let seen = eventually(|| enough(log().split_once(STARTED)?.1).then_some(()));
        viewer.stdin.take().unwrap().write_all(b"E\n").unwrap();
        let output = viewer.wait_with_output().unwrap();
        assert!(seen.is_some(), "{}", log());
        (Run { text: String::from_utf8(output.stdout).unwrap(), succeeded: output.status.success() }, log())
    }
}

#[test]
fn the_viewer_sets_the_measured_registers_and_the_pin_stays_taken_until_power_is_removed() {
    const DBGMCU_CR: u32 = 0xE004_2004;
    let rig = Rig::running("f407", Firmware::new("itm").define("ITM_PORT", "3"));
    rig.view_trace("16", 3, |text| text.contains("itm tick")).0.succeeds_with("Exiting Serial Wire Viewer mode");
    let registers = [DBGMCU_CR, 0xE000_0E80, 0xE000_0E00, 0xE004_0010].map(|address| rig.true_word(address));
    assert_eq!(registers, [1 << 5, 0x0001_000D, 1 << 3, 7]);
    rig.press_reset();
    assert_eq!(rig.true_word(DBGMCU_CR), 1 << 5);
    rig.power_cycle();
    assert_eq!(rig.true_word(DBGMCU_CR), 0);
}

#[test]
fn a_clock_that_is_a_little_off_gives_garbage() {
    let rig = Rig::running("f407", Firmware::new("itm"));
    for mhz in ["15.1", "16.9"] {
        let (_, log) = rig.view_trace(mhz, 0, |text| text.matches('\u{FFFD}').count() > 20);
        assert!(!log.contains("tick"), "{log}");
    }
}
