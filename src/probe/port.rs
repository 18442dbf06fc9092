//! A probe's serial port: finding it by serial, never by order, and reading it.

use std::io::{ErrorKind as IoError, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serialport::{SerialPort, SerialPortType};
use tokio::sync::oneshot;

use super::Listed;
use super::stream::Stream;
use crate::base::{ErrorKind, Failure, ProbeSerial, files, locked};
use crate::settings::{ConsoleSetting, Settings};

const IDLE_LIMIT: Duration = Duration::from_secs(300);
const READ_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub path: String,
    pub source: &'static str,
}

/// A bare path in the setting counts only if `listed` shows a single probe.
pub fn find_port(settings: &Settings, serial: &ProbeSerial, listed: Option<&Listed>) -> Option<Port> {
    let stated = match &settings.console {
        ConsoleSetting::BySerial(ports) => ports.get(serial),
        ConsoleSetting::SoleProbe(path) => {
            listed.is_some_and(|listed| matches!(&listed.probes[..], [only] if only.serial == *serial)).then_some(path)
        }
    };
    let from = |source| move |path: String| Port { path, source };
    (stated.cloned().map(from("STLINK_MCP_CONSOLE")))
        .or_else(|| by_udev_name(serial).map(from("udev serial name")))
        .or_else(|| Some(listed?.port_of(serial)?.location.clone()).map(from("probe list")))
        .or_else(|| by_usb_serial(serial).map(from("USB serial number")))
}

fn by_udev_name(serial: &ProbeSerial) -> Option<String> {
    let mark = format!("_{serial}-IF");
    let links = files::entries(Path::new("/dev/serial/by-id"));
    let link = links.into_iter().find(|link| files::name_of(link).to_uppercase().contains(&mark))?;
    Some(link.to_string_lossy().into_owned())
}

fn by_usb_serial(serial: &ProbeSerial) -> Option<String> {
    // The crate panics where Linux has no sysfs.
    if cfg!(target_os = "linux") && !Path::new("/sys/class/tty").is_dir() {
        return None;
    }
    let ours = serialport::available_ports().ok()?.into_iter().filter(|port| match &port.port_type {
        SerialPortType::UsbPort(usb) => {
            usb.serial_number.as_ref().is_some_and(|found| found.eq_ignore_ascii_case(serial.as_str()))
        }
        _ => false,
    });
    // macOS lists each port twice, and `cu.` sorts before `tty.`.
    ours.map(|port| port.port_name).min()
}

/// Whether the port can be opened.
pub fn check_port(port: &Port, baud: u32) -> Result<(), Failure> {
    open(port, baud).map(drop)
}

fn open(port: &Port, baud: u32) -> Result<Box<dyn SerialPort>, Failure> {
    serialport::new(&port.path, baud).timeout(READ_TIMEOUT).dtr_on_open(true).open().map_err(|error| {
        let step = match error.kind() {
            serialport::ErrorKind::Io(IoError::PermissionDenied) => {
                "Join the group that owns it (dialout on most Linux), then log in again."
            }
            _ if cfg!(unix) && !Path::new(&port.path).exists() => {
                "Check that the board is plugged in, and STLINK_MCP_CONSOLE if it is set."
            }
            _ => "Close any program that has it open (another stlink-witness: call its release_probe), and check that it is a serial port.",
        };
        Failure::new(ErrorKind::PortUnavailable, format!("cannot open the serial port {}: {error}", port.path))
            .next(step)
    })
}

#[derive(Debug)]
struct Control {
    /// The thread ends when this passes.
    open_until: Instant,
    error: Option<String>,
}

/// The thread that copies an open port into a stream.
#[derive(Debug)]
pub(super) struct Reader {
    pub port: Port,
    control: Arc<Mutex<Control>>,
    closed: oneshot::Receiver<()>,
}

impl Reader {
    pub fn start(port: Port, baud: u32, stream: Arc<Stream>) -> Result<Self, Failure> {
        let device = open(&port, baud)?;
        let control = Arc::new(Mutex::new(Control { open_until: Instant::now() + IDLE_LIMIT, error: None }));
        let (closing, closed) = oneshot::channel();
        let shared = control.clone();
        let thread = std::thread::Builder::new().name("console".into()).spawn(move || {
            copy(device, &stream, &shared);
            drop(closing);
        });
        thread.map_err(|error| Failure::new(ErrorKind::Internal, format!("cannot start a thread: {error}")))?;
        Ok(Self { port, control, closed })
    }

    /// Puts off the idle close. False if the port has closed already.
    pub fn keep_open(&self) -> bool {
        let mut control = locked(&self.control);
        let open = control.error.is_none() && control.open_until > Instant::now();
        if open {
            control.open_until = Instant::now() + IDLE_LIMIT;
        }
        open
    }

    pub fn error(&self) -> Option<String> {
        locked(&self.control).error.clone()
    }

    pub async fn close(mut self) {
        locked(&self.control).open_until = Instant::now();
        let _ = (&mut self.closed).await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        locked(&self.control).open_until = Instant::now();
    }
}

fn copy(mut device: Box<dyn SerialPort>, stream: &Stream, control: &Mutex<Control>) {
    let mut chunk = vec![0; 1 << 16];
    while locked(control).open_until > Instant::now() {
        let error = match device.read(&mut chunk) {
            Ok(0) => "it was closed at the other end".to_owned(),
            Ok(count) => {
                stream.push(&chunk[..count]);
                continue;
            }
            Err(error) if matches!(error.kind(), IoError::TimedOut | IoError::Interrupted | IoError::WouldBlock) => {
                continue;
            }
            Err(error) => error.to_string(),
        };
        locked(control).error = Some(error);
        return;
    }
}
