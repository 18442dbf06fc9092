//! The programmer's error lines as causes, each with a next step that fits the evidence.

use super::Transcript;
use crate::base::{Advice, Detail, ErrorKind, Failure, Interface, When};
use crate::clt::PROGRAMMER;
use crate::engine::{Cause, Wording, no_target, unreadable_range};

const CAUSES: [(&str, ErrorKind); 26] = [
    ("No debug probe detected", ErrorKind::NoProbe),
    ("Serial number not found", ErrorKind::SerialNotFound),
    ("DEV_NO_STLINK", ErrorKind::ProbeNotOpenable),
    ("DEV_CONNECT_ERR", ErrorKind::ProbeBusy),
    ("DEV_USB_COMM_ERR", ErrorKind::UsbComm),
    ("DEV_TCP_CMD_ERR", ErrorKind::TcpCmd),
    ("DEV_TARGET_CMD_ERR", ErrorKind::TargetCmd),
    ("DEV_AP_ACCESS_ERROR", ErrorKind::ApAccess),
    ("DEV_TARGET_HELD_UNDER_RESET", ErrorKind::HeldInReset),
    ("DEV_TARGET_NOT_HALTED", ErrorKind::NotHalted),
    ("DEV_TARGET_RESET_ERR", ErrorKind::ResetFailed),
    ("Unable to read device id from ROM table", ErrorKind::ResetFailed),
    ("No STM32 target found", ErrorKind::NoTarget),
    ("Cannot connect to access port", ErrorKind::ApClosed),
    ("Old ST-LINK firmware", ErrorKind::OldFirmware),
    ("Cannot identify the device", ErrorKind::UnknownDevice),
    ("unknown or unsupported device", ErrorKind::UnknownDevice),
    ("Database cannot be found", ErrorKind::UnknownDevice),
    ("failed to read the requested memory", ErrorKind::ReadFailed),
    ("Data read failed", ErrorKind::ReadFailed),
    ("are not supported for", ErrorKind::Unsupported),
    ("File does not exist", ErrorKind::FileMissing),
    ("You must enter the write address", ErrorKind::AddressMissing),
    ("failed to erase memory", ErrorKind::EraseFailed),
    ("failed to download ", ErrorKind::DownloadFailed),
    ("Data mismatch found", ErrorKind::VerifyMismatch),
];

/// Lines that name a cause only when no line of [`CAUSES`] is there.
const VAGUE_CAUSES: [(&str, ErrorKind); 4] = [
    ("Unable to get core ID", ErrorKind::NoTarget),
    ("Download verification failed", ErrorKind::VerifyMismatch),
    ("Failed to download data", ErrorKind::WriteFailed),
    ("-bit data failed", ErrorKind::WriteFailed),
];

/// The first cause and the line that names it. Some error lines appear in good runs and name none.
pub fn classify(errors: &[String]) -> Option<(ErrorKind, &str)> {
    let first_in = |causes: &[(&str, ErrorKind)]| {
        errors.iter().find_map(|line| Some((causes.iter().find(|(text, _)| line.contains(text))?.1, line.as_str())))
    };
    first_in(&CAUSES).or_else(|| first_in(&VAGUE_CAUSES))
}

/// Why a run that was to `task` did not.
pub fn explain(transcript: &Transcript, task: &str, interface: Interface) -> Failure {
    cause(transcript, interface).explain(task)
}

/// Output that names no known cause is quoted.
pub fn cause(transcript: &Transcript, interface: Interface) -> Cause {
    let Some((kind, line)) = classify(&transcript.errors) else {
        let why = if transcript.was_killed { "as it was killed or crashed" } else { "and named no known cause" };
        let failure = Failure::new(ErrorKind::ToolFailed, why)
            .next("Read programmer_output, and run `stlink-witness --check`.")
            .with(Detail::ProgrammerOutput(transcript.tail(8)));
        return Cause { failure, wording: Wording::DidNot(PROGRAMMER) };
    };
    let mut errors: Vec<String> = Vec::new();
    for error in &transcript.errors {
        if errors.len() < 6 && !errors.contains(error) {
            errors.push(error.clone());
        }
    }
    let line = line.split(" If your product").next().unwrap_or(line);
    let failure = Failure::new(kind, line).with(Detail::Errors(errors));
    let failure = match kind {
        ErrorKind::NoTarget => no_target(failure, &transcript.banner.connection(), interface),
        _ => failure.next(remedy(kind)),
    };
    Cause { failure, wording: Wording::CouldNot(PROGRAMMER) }
}

fn remedy(kind: ErrorKind) -> Advice {
    let usual = match kind {
        ErrorKind::NoProbe => "Plug the probe in. On Linux it needs ST's udev rules, then a replug.",
        ErrorKind::SerialNotFound => {
            "Call list_probes for the serials attached. A probe whose firmware is too old also gives this; STLinkUpgrade updates it."
        }
        ErrorKind::ProbeNotOpenable => "Give this user the probe's USB device: install ST's udev rules and replug it.",
        ErrorKind::ProbeBusy => "Close whatever has the probe open (an IDE, a GDB server, OpenOCD), or replug it.",
        ErrorKind::UsbComm => "Replug the probe: its USB link is wedged, as after a GDB server is killed.",
        ErrorKind::TcpCmd => "Cut the probe's USB power, by unplugging it or at its hub. Nothing else frees it.",
        ErrorKind::TargetCmd => {
            "Call again. If it lasts, replug the probe, and power or remove any second probe on the lines."
        }
        ErrorKind::ApAccess => "Power-cycle the board: the core sleeps, or its boot pins changed while it was powered.",
        ErrorKind::ApClosed => {
            "Check access_port. An STM32N6 needs development boot and a power cycle; a closed H5 stays closed."
        }
        ErrorKind::HeldInReset => "Find what holds NRST low: a button, a supervisor chip or another probe.",
        ErrorKind::NotHalted => "Check that NRST is wired to the probe, then power-cycle the board.",
        ErrorKind::ResetFailed => "Call board_state with allow_reset: true, which connects under reset if it has to.",
        ErrorKind::OldFirmware => "Update the probe with STLinkUpgrade, which comes with ST's tools.",
        ErrorKind::UnknownDevice => "Update STM32CubeProgrammer: it does not know this part.",

        ErrorKind::Unsupported => "This part has no such feature; nothing needs fixing.",
        ErrorKind::EraseFailed => "Call read_option_bytes: a write-protected sector or read protection gives this.",
        ErrorKind::DownloadFailed => "Check the supply and that the range is flash, then write again.",
        _ => "Call again. If it lasts, report it with the `errors` field.",
    };
    match kind {
        ErrorKind::ResetFailed => {
            Advice::new(usual).when(When::Given("allow_reset"), remedy(ErrorKind::NotHalted).to_string())
        }
        ErrorKind::ReadFailed => unreadable_range(),
        ErrorKind::SerialNotFound => Advice::new(usual).when(When::In("list_probes"), "Replug the probe."),
        _ => usual.into(),
    }
}
