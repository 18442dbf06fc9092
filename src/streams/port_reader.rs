//! The thread that copies an open serial port into a stream, and opens it again when it has been away.

use std::io::{self, ErrorKind as IoError, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serialport::SerialPort;
use tokio::sync::watch;

use super::Stream;
use super::port_host::PortState;
use super::serial::{self, Fingerprint, Speed};
use crate::base::{ErrorKind, Failure, locked};

pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

type Writer = Arc<Mutex<Box<dyn SerialPort>>>;

struct Control {
    used: Instant,
    closing: bool,
    speed: Speed,
    /// Or why the port is away.
    writer: Result<Writer, String>,
}

/// A handle on the thread.
#[derive(Clone)]
pub(super) struct Reader {
    pub path: String,
    /// The cursor of the first byte that it has read.
    pub first: u64,
    control: Arc<Mutex<Control>>,
    /// The last moment at which the system had nothing unread. Its sender goes when the thread has let go of the port.
    emptied: watch::Receiver<Instant>,
}

impl Reader {
    pub fn start(path: &str, speed: Speed, stream: Arc<Stream>) -> Result<Self, Failure> {
        let (device, writer) = open(path, speed)?;
        let control = Arc::new(Mutex::new(Control { used: Instant::now(), closing: false, speed, writer: Ok(writer) }));
        let (report, emptied) = watch::channel(Instant::now());
        let reader = Self { path: path.to_owned(), first: stream.end(), control, emptied };
        let (own, fingerprint) = (reader.clone(), Fingerprint::of(path));
        stream.mark(&format!("opened at {speed}"));
        let thread = std::thread::Builder::new().name("console".into()).spawn(move || {
            own.run(device, fingerprint, &stream, &report);
        });
        thread.map_err(|error| Failure::new(ErrorKind::Internal, format!("cannot start a thread: {error}")))?;
        Ok(reader)
    }

    /// True also while the port is away and waited for.
    pub fn is_running(&self) -> bool {
        !locked(&self.control).closing
    }

    /// Puts off the idle close.
    pub fn touch(&self) {
        locked(&self.control).used = Instant::now();
    }

    pub fn speed(&self) -> Speed {
        locked(&self.control).speed
    }

    pub fn state(&self) -> PortState {
        let control = locked(&self.control);
        PortState { speed: control.speed, away: control.writer.as_ref().err().cloned() }
    }

    /// Changes the settings with the port open, as others are reading it.
    pub fn retune(&self, speed: Speed) -> Result<(), String> {
        let mut control = locked(&self.control);
        let writer = control.writer.clone()?;
        let set = |speed| serial::tune(locked(&writer).as_mut(), speed);
        set(speed).inspect_err(|_| drop(set(control.speed))).map_err(|error| error.to_string())?;
        control.speed = speed;
        Ok(())
    }

    pub async fn write(&self, bytes: Vec<u8>) -> Result<usize, Failure> {
        let writer = locked(&self.control).writer.clone().map_err(|why| stopped(&self.path, &why))?;
        match tokio::task::spawn_blocking(move || locked(&writer).write(&bytes)).await {
            Ok(Ok(count)) => Ok(count),
            Ok(Err(error)) if is_passing(&error) => Ok(0),
            Ok(Err(error)) => Err(unwritable(&error.to_string())),
            Err(error) => Err(unwritable(&error.to_string())),
        }
    }

    pub async fn close(mut self) {
        locked(&self.control).closing = true;
        let _ = self.emptied.wait_for(|_| false).await;
    }

    /// Waits until the stream has all that the system had received at `moment`: on a busy host the thread can lag.
    /// False once the thread has let go of the port, which is all that is waited for with no `moment`.
    pub async fn emptied_after(mut self, moment: Option<Instant>) -> bool {
        self.emptied.wait_for(|&emptied| moment.is_some_and(|moment| emptied >= moment)).await.is_ok()
    }

    fn goes_on(&self, stream: &Stream) -> bool {
        let mut control = locked(&self.control);
        control.closing |= control.used.elapsed() > IDLE_LIMIT && !stream.is_saving();
        !control.closing
    }

    fn run(
        &self,
        device: Box<dyn SerialPort>,
        mut fingerprint: Fingerprint,
        stream: &Stream,
        emptied: &watch::Sender<Instant>,
    ) {
        let mut device = Some(device);
        while let Some(Err(error)) = device.take().map(|device| self.copy(device, stream, emptied)) {
            locked(&self.control).writer = Err(error.to_string());
            stream.mark("gap: the port vanished");
            device = self.await_return(&mut fingerprint, stream);
        }
        locked(&self.control).writer = Err("it was closed".into());
        stream.mark("gap: the port was closed");
    }

    fn copy(
        &self,
        mut device: Box<dyn SerialPort>,
        stream: &Stream,
        emptied: &watch::Sender<Instant>,
    ) -> io::Result<()> {
        let mut chunk = vec![0; 1 << 16];
        while self.goes_on(stream) {
            let began = Instant::now();
            match device.read(&mut chunk) {
                Ok(0) => return Err(io::Error::other("it was closed at the other end")),
                Ok(count) => stream.push(&chunk[..count]),
                Err(error) if error.kind() == IoError::TimedOut => {
                    emptied.send_replace(began + serial::IO_TIMEOUT);
                }
                Err(error) if is_passing(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn await_return(&self, fingerprint: &mut Fingerprint, stream: &Stream) -> Option<Box<dyn SerialPort>> {
        while self.goes_on(stream) {
            std::thread::sleep(RETRY_INTERVAL);
            if cfg!(unix) && !std::path::Path::new(&self.path).exists() {
                continue;
            }
            let now = Fingerprint::of(&self.path);
            if fingerprint.has_returned_as(&now)
                && let Ok((device, writer)) = open(&self.path, self.speed())
            {
                *fingerprint = now;
                locked(&self.control).writer = Ok(writer);
                stream.mark("the port is back");
                return Some(device);
            }
        }
        None
    }
}

pub(super) fn stopped(path: &str, why: &str) -> Failure {
    Failure::new(ErrorKind::PortUnavailable, format!("the serial port {path} stopped working: {why}"))
        .next("Check that the board is still plugged in, and call again.")
}

pub(super) fn unwritable(why: &str) -> Failure {
    Failure::new(ErrorKind::PortUnavailable, format!("cannot write to the serial port: {why}"))
        .next("Check that the board is still plugged in, and call again.")
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), IoError::TimedOut | IoError::Interrupted | IoError::WouldBlock)
}

fn open(path: &str, speed: Speed) -> Result<(Box<dyn SerialPort>, Writer), Failure> {
    let device = serial::open(path, speed)?;
    let writer = device.try_clone().map_err(|error| {
        Failure::new(ErrorKind::PortUnavailable, format!("cannot open the serial port {path}: {error}"))
    })?;
    Ok((device, Arc::new(Mutex::new(writer))))
}
