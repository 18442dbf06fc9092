//! OpenOCD's log as causes, each with a next step.

use super::OPENOCD;
use crate::base::{Advice, Detail, ErrorKind, Failure, Interface, ProbeSerial, pattern};
use crate::engine::{Cause, Connection, Wording, no_target, unreadable_range};

const LINES_KEPT: usize = 6;
const UPDATE_STEP: &str = "Update the ST-LINK to firmware V2J24 or later.";

/// What it logs when it cannot open a probe, the most telling first.
const OPENING: [(&str, ErrorKind, &str); 15] = [
    ("this OpenOCD is too old", ErrorKind::ToolMissing, "Install OpenOCD 0.12 or later."),
    ("the config file failed", ErrorKind::BadSetting, CONFIG_STEP),
    ("debug interface was not found", ErrorKind::ToolMissing, "Install an OpenOCD that has this probe's driver."),
    (
        "Debug Adapter has to be specified",
        ErrorKind::BadSetting,
        "Plug the probe in, or name its adapter in openocd_config.",
    ),
    ("LIBUSB_ERROR_ACCESS", ErrorKind::ProbeNotOpenable, "Install OpenOCD's udev rules, and replug the probe."),
    ("LIBUSB_ERROR_BUSY", ErrorKind::ProbeBusy, BUSY_STEP),
    ("is already used", ErrorKind::ProbeBusy, BUSY_STEP),
    ("could not claim interface", ErrorKind::ProbeBusy, BUSY_STEP),
    ("does not support DAP direct", ErrorKind::OldFirmware, UPDATE_STEP),
    ("no ST-LINK detected", ErrorKind::NoProbe, ABSENT_STEP),
    ("open failed", ErrorKind::SerialNotFound, "Call list_probes. If it is listed, close whatever has it open."),
    ("No J-Link device found", ErrorKind::SerialNotFound, ABSENT_STEP),
    ("unable to find a matching CMSIS-DAP", ErrorKind::SerialNotFound, ABSENT_STEP),
    ("Failed to connect", ErrorKind::NoProbe, "Start the adapter that openocd_config names."),
    ("read version failed", ErrorKind::UsbComm, "Replug the probe."),
];
const SILENT_TARGET: [&str; 6] = [
    "unable to connect to the target",
    "Error connecting DP",
    "JTAG scan chain interrogation failed",
    "Invalid ACK",
    "stlink_dap_op_connect",
    "Could not initialize the debug port",
];
const PROBE_GONE: [&str; 4] = ["USB CMD", "TCP error status", "LIBUSB_ERROR", "remote_bitbang"];
const CONFIG_STEP: &str =
    "Mend the file that openocd_config names. It may only configure: commands such as `reset` cannot run.";
const BUSY_STEP: &str = "Close whatever has the probe open (an IDE, a GDB server, another OpenOCD), or replug it.";
const ABSENT_STEP: &str = "Plug the probe in, and call list_probes for the serials attached.";

/// Why it ended before its first answer.
pub fn not_opened(log: &str, connection: &Connection, interface: Interface) -> Cause {
    let line_with = |text: &str| log.lines().find(|line| line.contains(text)).map(without_level);
    if let Some((line, kind, step)) =
        OPENING.iter().find_map(|&(text, kind, step)| Some((line_with(text)?, kind, step)))
    {
        return named(Failure::new(kind, line).next(step), log);
    }
    // It gives up on a silent target before it looks at the version.
    let version = connection.probe_firmware.as_deref().and_then(|it| pattern!(r"^V2J(\d+)").captures(it));
    if let Some(old) = version.filter(|found| found[1].parse().is_ok_and(|number: u32| number < 24)) {
        let failure = Failure::new(ErrorKind::OldFirmware, format!("the ST-LINK's firmware, {}, is too old", &old[0]));
        return named(failure.next(UPDATE_STEP), log);
    }
    match SILENT_TARGET.iter().any(|text| log.contains(text)) {
        true => silent(log, connection, interface),
        false if PROBE_GONE.iter().any(|text| log.contains(text)) => named(
            Failure::new(ErrorKind::TcpCmd, "the probe does not take commands")
                .next("Cut its USB power, by unplugging it or at its hub."),
            log,
        ),
        false => ended(log),
    }
}

/// The link was sound, and the core no longer answers.
pub fn lost(log: &str, connection: &Connection, interface: Interface) -> Cause {
    match PROBE_GONE.iter().any(|text| log.contains(text)) {
        true => named(
            Failure::new(ErrorKind::UsbComm, "the probe stopped answering")
                .next("Check that it is plugged in, and call again."),
            log,
        ),
        false => silent(log, connection, interface),
    }
}

/// The debug port answers, and its access port does not.
pub fn closed_port(log: &str, connection: &Connection, interface: Interface) -> Cause {
    if connection.is_unpowered() || PROBE_GONE.iter().any(|text| log.contains(text)) {
        return lost(log, connection, interface);
    }
    let step = "Check access_port. Power-cycle an STM32N6, in development boot. If the program sleeps, call reset_target with \
                debug_in_sleep: true.";
    named(
        Failure::new(ErrorKind::ApClosed, "no core answers on the access port")
            .next_by_reset(Advice::about_sleep(step)),
        log,
    )
}

fn silent(log: &str, connection: &Connection, interface: Interface) -> Cause {
    named(no_target(Failure::new(ErrorKind::NoTarget, "the target does not answer"), connection, interface), log)
}

pub fn ended(log: &str) -> Cause {
    let failure = Failure::new(ErrorKind::ToolFailed, "as it ended unexpectedly")
        .next("Call again. If it lasts, read `errors`, and run `stlink-witness --check`.")
        .with(Detail::Errors(complaints(log)));
    Cause { failure, wording: Wording::DidNot(OPENOCD) }
}

/// A step failed, and said `refusal`. That is often only a number, and the log has the reason.
pub fn refused(kind: ErrorKind, refusal: &str, log: &str) -> Cause {
    let kind = match refusal {
        "not halted" => ErrorKind::NotHalted,
        "false data" => ErrorKind::FalseData,
        _ => kind,
    };
    let step = match kind {
        ErrorKind::ReadFailed => unreadable_range(),
        ErrorKind::WriteFailed => "Check that this part has writable memory there.".into(),
        ErrorKind::EraseFailed => {
            "Call read_option_bytes: a write-protected sector or read protection gives this.".into()
        }
        ErrorKind::DownloadFailed => {
            "Check the supply, and write protection with read_option_bytes. Then write again.".into()
        }
        _ => Advice::to_ask_the_board("Call board_state, which says whether the target still answers."),
    };
    let reason = match kind {
        ErrorKind::NotHalted => "the core is not halted".to_owned(),
        ErrorKind::FalseData => "the target returns false data".to_owned(),
        _ => complaints(log).into_iter().next().unwrap_or_else(|| refusal.to_owned()),
    };
    named(Failure::new(kind, reason).next(step), log)
}

fn named(failure: Failure, log: &str) -> Cause {
    Cause { failure: failure.with(Detail::Errors(complaints(log))), wording: Wording::CouldNot(OPENOCD) }
}

fn complaints(log: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    // We declare a bank for each driver that any build has.
    let is_complaint = |line: &&str| line.starts_with("Error") && !line.starts_with("Error: flash driver '");
    for line in log.lines().filter(is_complaint).map(without_level) {
        if lines.len() < LINES_KEPT && !line.is_empty() && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

fn without_level(line: &str) -> String {
    line.trim_start_matches("Error:").trim().chars().take(200).collect()
}

pub fn not_attached(serial: &ProbeSerial) -> Cause {
    named(Failure::new(ErrorKind::SerialNotFound, format!("no probe {serial} is attached")).next(ABSENT_STEP), "")
}
