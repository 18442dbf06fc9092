//! How stand-ins and tests talk to the bench: one JSON request and one reply a line, over
//! loopback TCP, whose addresses have no length limit as those of Unix sockets do.

mod client;
#[cfg(unix)]
mod server;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::control::CoreTruth;
use crate::mishap::Mishap;
use crate::quirk::{Quirk, Quirks};
use crate::segment::Segment;
use crate::timing::Timing;
pub use client::Link;
#[cfg(unix)]
pub use server::{Hub, accept_clients};

/// The file in the bench's folder that holds its [`Address`].
pub const ADDRESS_FILE: &str = "bench.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub port: u16,
    /// A client's first line. It keeps out other users, and the clients of an earlier bench.
    pub token: String,
    pub stlink_server_port: u16,
    pub timing: Timing,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Launched {
        serial: Option<String>,
        program: String,
        argv: Vec<String>,
        pid: u32,
    },
    Probes,
    /// Takes a probe until `Close`, or until the connection ends.
    Open {
        serial: String,
        tool: Tool,
        shared: bool,
    },
    Attach(Attach),
    Operate(Operation),
    Usb(UsbCommand),
    Close,
    /// Declares this connection to be stlink-server, for as long as it lasts.
    BecomeDaemon,
    Daemon,
    BackDoor {
        serial: String,
        action: BackDoor,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    Read { address: u32, len: usize },
    Write(Segment),
    Registers,
    SetRegisters(Box<Registers>),
    Status,
    Trace { port: u32, baud: u64 },
    Halt,
    Resume,
    Step,
    Detach,
    Reset { by_pin: bool, then_halt: bool },
    StartLoader,
    Erase { sectors: Vec<u32> },
    Program(Vec<Segment>),
}

/// What a debugger that is not ours sends to an ST-LINK.
#[derive(Debug, Serialize, Deserialize)]
pub enum UsbCommand {
    Command {
        command: [u8; 16],
        #[serde(with = "hex")]
        data: Vec<u8>,
    },
    ReadTrace {
        len: usize,
    },
}

/// The probe's and stlink-server's numbers are little-endian words.
pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn word_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// What a test can do that no probe can.
#[derive(Debug, Serialize, Deserialize)]
pub enum BackDoor {
    SetQuirk(Quirk, bool),
    Read { address: u32, len: usize },
    Write(Segment),
    Core,
    Reset,
    SetPowered(bool),
    Strike(Mishap),
    SetTrap { steps: u32, mishap: Mishap },
    Steps,
    Mend,
    IsStalled,
    LetPass { milliseconds: u32 },
    Follow(Vec<(u32, usize)>),
    LogTruth,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Bytes(#[serde(with = "hex")] Vec<u8>),
    Probes(Vec<ProbeInfo>),
    Attached(Attached),
    Registers(Box<Registers>),
    Status(Status),
    Core(CoreTruth),
    Steps(u64),
    IsStalled(bool),
    /// In place of an answer. A tool that survives it asks again.
    Struck(Mishap),
    /// The probe does not answer yet.
    Later,
    Daemon {
        running: bool,
        clients: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("no board has that serial")]
    NoSuchProbe,
    #[error("the probe is in use")]
    ProbeBusy,
    #[error("the probe is stuck")]
    ProbeStuck,
    #[error("the target does not answer")]
    NoTarget,
    #[error("JTAG is not wired")]
    JtagNotWired,
    #[error("the target has no such memory, or cannot do that")]
    Failed,
    #[error("it is no longer running")]
    BenchGone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tool {
    Programmer,
    GdbServer,
    /// A debugger that sends the probe's commands itself, such as OpenOCD.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConnectMode {
    Normal,
    HotPlug,
    UnderReset,
    ResetPulse,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attach {
    pub jtag: bool,
    pub mode: ConnectMode,
    pub access_port: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attached {
    pub device_id: u32,
    pub port_closed: bool,
    pub reaches_core: bool,
    /// `None` if the size register could not be read.
    pub flash_kib: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Status {
    pub halted: bool,
    pub locked_up: bool,
    pub disruptions: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProbeInfo {
    pub serial: String,
    pub model: String,
    pub usb_ids: [u16; 2],
    pub console: PathBuf,
    pub quirks: Quirks,
    pub powered: bool,
    pub holder: Option<Holder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holder {
    OneTool,
    /// stlink-server, which keeps a probe open after its last client has left.
    Daemon,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registers {
    pub r: [u32; 16],
    pub xpsr: u32,
    pub msp: u32,
    pub psp: u32,
    pub primask: u32,
    pub basepri: u32,
    pub faultmask: u32,
    pub control: u32,
    pub s: [u32; 32],
    pub fpscr: u32,
}

impl Registers {
    pub fn all(word: u32) -> Registers {
        Registers {
            r: [word; 16],
            xpsr: word,
            msp: word,
            psp: word,
            primask: word,
            basepri: word,
            faultmask: word,
            control: word,
            s: [word; 32],
            fpscr: word,
        }
    }
}

impl ProbeInfo {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The serial as ST's tools print it.
    pub fn shown_serial(&self) -> &str {
        if self.has(Quirk::OddSerial) { "Unexpected_SN_Format" } else { &self.serial }
    }
}
