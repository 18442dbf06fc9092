//! ST-LINK_gdbserver. Its port is never tested: a bare connection counts as a client and ends it.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::timeout;

use super::log::{self, LogCursor};
use crate::base::{ErrorKind, Failure, Interface, ProbeSerial, last_lines, pattern};
use crate::clt::recording::arguments_of;
use crate::engine::ControlEntry;
use crate::engine::process::{CAN_ASK_TO_END, Child, Fate, Group, Output};

const READY_LINE: &str = "Waiting for debugger connection";
const READY_IN_LOG: &str = "Waiting for connection on port";
/// How long it has to end where it cannot be asked to. After a forced end on Windows, a probe had to be replugged.
const UNASKED_WAIT: Duration = Duration::from_secs(10);

/// The text that tells a cause, in order of trust: its `Reason:` often blames cables wrongly.
const CAUSES: [(&str, ErrorKind, &str); 14] = [
    (
        "firmware upgrade required",
        ErrorKind::OldFirmware,
        "Update the probe with STLinkUpgrade.jar, which lies beside the GDB server. flash_firmware may work as it is.",
    ),
    (
        "Couldn't locate STM32CubeProgrammer",
        ErrorKind::ToolMissing,
        "Repair the install: the GDB server needs the programmer beside it.",
    ),
    ("not available", ErrorKind::PortUnavailable, "Call again, or set STLINK_MCP_GDB_PORT to a free range."),
    ("No ST-LINK found", ErrorKind::NoProbe, "Plug the probe in."),
    (" not found", ErrorKind::SerialNotFound, "Call list_probes for the serials attached."),
    ("DLL error", ErrorKind::NoStlinkServer, "Install ST's stlink-server."),
    ("USB communication error", ErrorKind::UsbComm, "Replug the probe."),
    (
        "Could not verify ST device",
        ErrorKind::NotGenuine,
        "The GDB server refuses clone chips. Build for flash and use flash_firmware.",
    ),
    (
        "Failed to connect to device",
        ErrorKind::ProbeBusy,
        "Close whatever else has the probe open, such as another GDB server.",
    ),
    ("Unknown MCU found", ErrorKind::NoTarget, "Check `interface`: JTAG on a board wired for SWD gives this."),
    ("Target not halted", ErrorKind::NotHalted, "Check access_port: the core is not behind the one that was tried."),
    (
        "Failed to read ROM table",
        ErrorKind::ApClosed,
        "Check access_port, and that the core behind it has been started.",
    ),
    (
        "No device found on target",
        ErrorKind::NoTarget,
        "Call board_state, which says more about why the target is silent.",
    ),
    (
        "Unknown. Please check",
        ErrorKind::ApClosed,
        "The debug port may be closed. Call board_state; an STM32N6 needs a power cycle.",
    ),
];

#[derive(Debug, Clone)]
pub struct ServerOptions<'a> {
    pub serial: &'a ProbeSerial,
    pub interface: Interface,
    pub access_port: u8,
    pub clock_khz: Option<u32>,
    /// It listens on the next port too.
    pub port: u16,
    pub entry: ControlEntry,
    pub log: PathBuf,
    pub shared: bool,
    pub programmer_folder: &'a Path,
}

/// What the server printed as it started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Startup {
    pub ready: bool,
    pub reason: Option<String>,
}

impl Startup {
    pub fn parse(output: &str) -> Self {
        // A log file puts a time and a function name in the middle of the line.
        let line = pattern!(r"(?m)(?:Reason: *(?:\[[0-9.]+\] \S+ +)?|Failure starting GDB server: |^ERROR: )(.+)");
        let reason = line.captures(output).map(|found| found[1].trim().to_owned());
        Self { ready: output.contains(READY_LINE) || output.contains(READY_IN_LOG), reason }
    }

    /// Why a server that printed `output` is not serving.
    pub fn failure(output: &str) -> Failure {
        let reason = Self::parse(output).reason;
        let (_, kind, step) = CAUSES
            .into_iter()
            .find(|(text, ..)| reason.as_ref().is_some_and(|reason| reason.contains(text)))
            .unwrap_or(("", ErrorKind::ToolFailed, "Read gdb_server_output, then call board_state."));
        let reason = reason.unwrap_or_else(|| "it gave no reason".into());
        Failure::new(kind, format!("ST's GDB server did not start: {reason}")).next(step)
    }
}

pub struct GdbServer {
    pub arguments: String,
    child: Child,
    output: Output,
    log: PathBuf,
    port: u16,
    has_had_client: bool,
}

impl GdbServer {
    /// Without `-e` it ends when its client leaves.
    pub fn start(mut command: Command, options: &ServerOptions<'_>) -> Result<Self, Failure> {
        command.args((options.interface == Interface::Swd).then_some("-d"));
        command.args(["-p", &options.port.to_string(), "-z", &(options.port + 1).to_string()]);
        command.args(["--apid", &options.access_port.to_string()]);
        command.args(match options.entry {
            ControlEntry::Attach => ["-g"].as_slice(),
            ControlEntry::Reset => &["--halt"],
            ControlEntry::UnderReset => &["-k", "--halt"],
        });
        // Whether the server would add to an old log is not known.
        let _ = std::fs::remove_file(&options.log);
        command.args(["-l", log::LEVEL, "-f"]).arg(&options.log);
        command.arg("-cp").arg(options.programmer_folder).args(options.shared.then_some("-t"));
        if let Some(khz) = options.clock_khz {
            command.args(["--frequency", &khz.to_string()]);
        }
        if options.serial.is_selectable() {
            command.args(["-i", options.serial.as_str()]);
        }
        let arguments = arguments_of(&command);
        let mut child = Child::spawn(command, Fate::EndsWithUs)?;
        let (log, port) = (options.log.clone(), options.port);
        Ok(Self { arguments, output: child.collect_output(), child, log, port, has_had_client: false })
    }

    /// Its clients end with us, and from now on it ends with them.
    pub fn note_client(&mut self) {
        self.has_had_client = true;
        self.child.trust_to_end();
    }

    pub fn log_from_now(&self) -> LogCursor {
        LogCursor::at_end_of(self.log.clone())
    }

    pub async fn ready(&mut self) -> Result<(), Failure> {
        tokio::select! {
            true = self.output.shows(READY_LINE) => Ok(()),
            _ = self.child.wait() => Err(Startup::failure(&self.output.final_text().await)),
        }
    }

    /// Includes any stlink-server that it started.
    pub fn group(&self) -> Option<Group> {
        self.child.group()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.has_ended()
    }

    /// Gives it `grace` to end by itself first. Its clients have to be closed.
    pub async fn stop(&mut self, grace: Duration) {
        if !CAN_ASK_TO_END {
            let _ = timeout(UNASKED_WAIT, self.see_off()).await;
        }
        self.child.stop(grace).await;
    }

    /// It ends in good order when its last client leaves, so one that has had none is given one.
    async fn see_off(&mut self) {
        if !self.has_had_client && !self.has_ended() && self.ready().await.is_ok() {
            drop(TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await);
        }
        self.child.wait().await;
    }

    pub fn whole_output(&self) -> String {
        self.output.text()
    }

    pub fn output(&self) -> String {
        last_lines(&self.output.text(), 20)
    }
}
