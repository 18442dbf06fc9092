//! The programmer's command line. No step can write option bytes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::settings::DEFAULT_SERVER_PORT;
use crate::base::{Interface, ProbeSerial, Span, hex};

/// UM2237 may cap one `-r32` at this.
pub const LONGEST_READ: u32 = 32 << 10;

/// The reads that `span` takes.
pub(super) fn pieces(span: Span) -> impl Iterator<Item = Span> {
    let starts = (0..span.len.max(1)).step_by(LONGEST_READ as usize);
    starts.map(move |offset| Span::new(span.start.wrapping_add(offset), LONGEST_READ.min(span.len - offset)))
}

/// How to connect. It is always given: the programmer's default resets the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    HotPlug,
    ResetPulse,
    UnderReset,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::HotPlug => "HOTPLUG",
            Self::ResetPulse => "HWRSTPULSE",
            Self::UnderReset => "UR",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Connect {
    pub serial: ProbeSerial,
    pub interface: Interface,
    pub mode: Mode,
    pub access_port: u8,
    pub clock_khz: Option<u32>,
    /// The port of stlink-server, to go through it.
    pub shared: Option<u16>,
}

/// One command of a chain. File names are relative, as the programmer fails on some paths.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Read(Span),
    Halt,
    /// Halts the core too.
    Registers,
    Run,
    WriteWord(u32, u32),
    WriteByte(u32, u8),
    Loader(PathBuf),
    Upload(Span, &'static str),
    Download(&'static str),
    EraseAll,
    EraseSectors(Vec<u32>),
    ShowOptionBytes,
    /// Receives one ITM port into a log file, and runs until it is told to exit.
    StartSwv {
        core_hz: u32,
        port: u8,
        log: &'static str,
    },
}

impl Step {
    pub const fn word(address: u32) -> Self {
        Self::Read(Span::word(address))
    }

    /// `steps`, with one command for each.
    pub fn commands(steps: &[Self]) -> Vec<Self> {
        let split = |step: &Self| match *step {
            Self::Read(span) => pieces(span).map(Self::Read).collect(),
            _ => vec![step.clone()],
        };
        steps.iter().flat_map(split).collect()
    }

    /// A generous bound on the time that its data takes to cross a real probe.
    pub fn transfer_time(&self) -> Duration {
        match self {
            Self::Upload(span, _) => Duration::from_millis(u64::from(span.len) / 32),
            _ => Duration::ZERO,
        }
    }

    fn arguments(&self) -> Vec<OsString> {
        let text = match self {
            Self::Loader(path) => return vec!["-el".into(), path.into()],
            Self::Read(span) => format!("-r32 {} {}", hex(span.start), span.len),
            Self::Halt => "-halt".into(),
            Self::Registers => "-coreReg".into(),
            Self::Run => "-run".into(),
            Self::WriteWord(address, value) => format!("-w32 {} {}", hex(*address), hex(*value)),
            Self::WriteByte(address, value) => format!("-w8 {} 0x{value:02X}", hex(*address)),
            Self::Upload(span, file) => format!("-u {} {} {file}", hex(span.start), span.len),
            Self::Download(file) => format!("-w {file}"),
            Self::EraseAll => "-e all".into(),
            Self::EraseSectors(sectors) => sectors.iter().fold("-e".into(), |text, sector| format!("{text} {sector}")),
            Self::StartSwv { core_hz, port, log } => {
                format!("-startswv freq={} portnumber={port} {log}", f64::from(*core_hz) / 1e6)
            }
            Self::ShowOptionBytes => "-ob displ".into(),
        };
        text.split(' ').map(OsString::from).collect()
    }
}

impl Connect {
    pub fn arguments(&self, steps: &[Step]) -> Vec<OsString> {
        let mut words = vec![
            "-q".to_owned(),
            "-c".to_owned(),
            format!("port={}", self.interface.name().to_uppercase()),
            format!("mode={}", self.mode.name()),
            format!("ap={}", self.access_port),
        ];
        words.extend(self.serial.is_selectable().then(|| format!("sn={}", self.serial)));
        words.extend(self.clock_khz.map(|khz| format!("freq={khz}")));
        if let Some(port) = self.shared {
            words.push("shared".into());
            words.extend((port != DEFAULT_SERVER_PORT).then(|| format!("tcpport={port}")));
        }
        words.into_iter().map(OsString::from).chain(Step::commands(steps).iter().flat_map(Step::arguments)).collect()
    }
}

pub fn listing_arguments(shared: bool) -> Vec<OsString> {
    ["-q", "-l"].into_iter().chain(shared.then_some("shared")).map(OsString::from).collect()
}
