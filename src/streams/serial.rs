//! This machine's serial devices: telling one from any other file, listing them and opening one.

use std::fmt;
use std::io::ErrorKind as IoError;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serialport::{DataBits, Parity, SerialPort, SerialPortInfo, SerialPortType, StopBits, UsbPortInfo};

use crate::base::{ErrorKind, Failure, ProbeSerial, pattern};

pub const IO_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Framing(DataBits, Parity, StopBits);

impl Default for Framing {
    fn default() -> Self {
        Self(DataBits::Eight, Parity::None, StopBits::One)
    }
}

const PARITIES: [(u8, Parity); 3] = [(b'N', Parity::None), (b'E', Parity::Even), (b'O', Parity::Odd)];

impl Framing {
    /// From the usual notation, such as `7E1`.
    pub fn parse(text: &str) -> Option<Self> {
        let &[data, parity, stop] = text.trim().as_bytes() else { return None };
        let (_, parity) = PARITIES.into_iter().find(|(letter, _)| letter.eq_ignore_ascii_case(&parity))?;
        Some(Self(data.checked_sub(b'0')?.try_into().ok()?, parity, stop.checked_sub(b'0')?.try_into().ok()?))
    }
}

impl From<Framing> for String {
    fn from(framing: Framing) -> Self {
        framing.to_string()
    }
}

impl TryFrom<String> for Framing {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or(text)
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = PARITIES.into_iter().find(|(_, parity)| *parity == self.1).map_or(b'?', |(letter, _)| letter);
        write!(out, "{}{}{}", u8::from(self.0), char::from(letter), u8::from(self.2))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Speed {
    pub baud: u32,
    pub framing: Framing,
}

impl fmt::Display for Speed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.baud, self.framing)
    }
}

/// The ports that the system lists. A pseudo-terminal is never among them.
pub fn available() -> Vec<SerialPortInfo> {
    // The crate panics where Linux has no sysfs.
    if cfg!(target_os = "linux") && !Path::new("/sys/class/tty").is_dir() {
        return Vec::new();
    }
    serialport::available_ports().unwrap_or_default()
}

pub fn usb_of(port: &SerialPortInfo) -> Option<&UsbPortInfo> {
    match &port.port_type {
        SerialPortType::UsbPort(usb) => Some(usb),
        _ => None,
    }
}

/// A probe's ports, its UART first. Windows ends the name of a V3PWR's meter with `PWR`, and numbers it as it likes.
pub fn ports_of(serial: &ProbeSerial) -> Vec<String> {
    let mut ports = Vec::new();
    // macOS lists each port twice, as `cu.` and as `tty.`.
    for port in available().into_iter().filter(|port| !port.port_name.starts_with("/dev/tty.")) {
        let is_own =
            |usb: &&UsbPortInfo| usb.serial_number.as_ref().is_some_and(|it| ProbeSerial::of_usb(it) == *serial);
        if let Some(usb) = usb_of(&port).filter(is_own) {
            let is_meter = usb.product.as_ref().is_some_and(|name| name.contains("Port PWR"));
            ports.push((is_meter, port.port_name.len(), port.port_name));
        }
    }
    ports.sort();
    ports.into_iter().map(|(.., name)| name).collect()
}

/// The one name that every name of a device leads to.
pub fn resolved(path: &str) -> PathBuf {
    if cfg!(windows) {
        return path.trim_start_matches(r"\\.\").to_uppercase().into();
    }
    std::fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// What shows that a port which has come back is the one that went. Names are given out again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fingerprint {
    Usb(u16, u16, Option<String>),
    /// With the time at which the link to it was made, if the path is a link.
    PseudoTerminal(Option<SystemTime>),
    Other,
}

impl Fingerprint {
    pub fn of(path: &str) -> Self {
        let device = resolved(path);
        if is_pseudo_terminal(&device) {
            let link = Path::new(path).symlink_metadata().ok().filter(|link| link.is_symlink());
            return Self::PseudoTerminal(link.and_then(|link| link.modified().ok()));
        }
        let ports = available();
        let usb = ports.iter().find(|port| resolved(&port.port_name) == device).and_then(usb_of);
        usb.map_or(Self::Other, |usb| Self::Usb(usb.vid, usb.pid, usb.serial_number.clone()))
    }

    pub fn has_returned_as(&self, now: &Self) -> bool {
        match (self, now) {
            // Its number goes to whichever terminal opens next, so only a link made anew says that it is back.
            (Self::PseudoTerminal(before), Self::PseudoTerminal(link)) => link.is_some() && link != before,
            _ => self == now,
        }
    }
}

pub fn is_pseudo_terminal(device: &Path) -> bool {
    pattern!(r"^/dev/(pts/|ttys)\d+$").is_match(&device.to_string_lossy())
}

/// Opening some devices does harm by itself: a watchdog starts, a tape rewinds.
#[cfg(unix)]
fn refusal(path: &str) -> Option<&'static str> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    let device = resolved(path);
    // Opening says why a path cannot be reached.
    let metadata = device.metadata().ok()?;
    let has_serial_name = pattern!(r"^/dev/(tty[A-Za-z]+\d+|rfcomm\d+|(cu|tty)\..+|cua\w+)$");
    let is_serial = is_pseudo_terminal(&device)
        || has_serial_name.is_match(&device.to_string_lossy())
        || available().iter().any(|port| Path::new(&port.port_name) == device);
    if !(metadata.file_type().is_char_device() && is_serial) {
        return Some("is not a serial device");
    }
    // Field 7 of a process's `stat` is its controlling terminal.
    let is_controlled = |process: &PathBuf| {
        let stat = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
        let terminal = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(4));
        terminal.and_then(|number| number.parse().ok()) == Some(metadata.rdev())
    };
    (is_pseudo_terminal(&device) && crate::base::files::entries(Path::new("/proc")).iter().any(is_controlled))
        .then_some("is the terminal of a running program, not a serial device")
}

#[cfg(not(unix))]
fn refusal(path: &str) -> Option<&'static str> {
    (!pattern!(r"^COM\d+$").is_match(&resolved(path).to_string_lossy())).then_some("is not a serial device")
}

pub fn open(path: &str, speed: Speed) -> Result<Box<dyn SerialPort>, Failure> {
    if let Some(why) = refusal(path) {
        return Err(Failure::new(ErrorKind::PortUnavailable, format!("{path} {why}, so it was not opened"))
            .next("Call list_probes for this machine's serial ports."));
    }
    let Framing(data, parity, stop) = speed.framing;
    let port = serialport::new(path, speed.baud).data_bits(data).parity(parity).stop_bits(stop);
    port.timeout(IO_TIMEOUT).dtr_on_open(true).open().map_err(|error| {
        let step = match error.kind() {
            serialport::ErrorKind::Io(IoError::PermissionDenied) => {
                "Join the group that owns it (dialout on most Linux), then log in again."
            }
            _ if cfg!(unix) && !Path::new(path).exists() => {
                "Check that the board is plugged in, and `port` or STLINK_MCP_CONSOLE if one is set."
            }
            _ => "Close any program that has it open, and check that it takes this baud rate and framing.",
        };
        Failure::new(ErrorKind::PortUnavailable, format!("cannot open the serial port {path}: {error}")).next(step)
    })
}

pub fn tune(port: &mut dyn SerialPort, speed: Speed) -> serialport::Result<()> {
    let Framing(data, parity, stop) = speed.framing;
    port.set_data_bits(data)?;
    port.set_parity(parity)?;
    port.set_stop_bits(stop)?;
    port.set_baud_rate(speed.baud)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn framing_is_read_as_it_is_written() {
        assert_eq!(Framing::parse("7e1"), Some(Framing(DataBits::Seven, Parity::Even, StopBits::One)));
        assert_eq!(Framing::parse("8O2").unwrap().to_string(), "8O2");
        assert!(["9N1", "8X1", "8N3", "8N", "8N11", "€"].iter().all(|text| Framing::parse(text).is_none()));
    }

    #[test]
    fn another_device_under_the_same_name_is_not_the_port_that_went() {
        let usb = |serial: &str| Fingerprint::Usb(0x0483, 0x374E, Some(serial.into()));
        assert!(usb("A").has_returned_as(&usb("A")) && !usb("A").has_returned_as(&usb("B")));
        let link = Fingerprint::PseudoTerminal(Some(SystemTime::UNIX_EPOCH));
        assert!(!link.has_returned_as(&link) && !link.has_returned_as(&Fingerprint::PseudoTerminal(None)));
    }
}
