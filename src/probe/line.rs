//! A serial port and its stream. There is one for each device, whichever name or probe it is reached by.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::dialogue::{Exchange, Request, Wire, converse};
use super::port_reader::{Reader, is_passing};
use super::serial::{self, Framing, Speed};
use super::{Errand, Heard, Listen, Port, Reading, Sealed, Station, Stream};
use crate::base::{ErrorKind, Failure, ProbeSerial, locked};

/// Old bytes have all arrived once the line has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A running program may never be quiet, and what a probe has stored comes at once.
const RUNNING_DRAIN_LIMIT: Duration = Duration::from_millis(150);
/// A port that is ready for writing takes this much without blocking.
const WRITE_CHUNK: usize = 64;

/// What a call asks of a port. What it leaves out stays as it is while the port is open.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tuning {
    pub baud: Option<u32>,
    pub framing: Option<Framing>,
}

#[derive(Default)]
struct State {
    /// The last one, kept when it has ended for the name of its port.
    reader: Option<Reader>,
    opened: Option<Instant>,
    /// The probe whose console it is.
    owner: Option<(ProbeSerial, Port)>,
}

#[derive(Default)]
pub struct Line {
    pub(super) stream: Arc<Stream>,
    state: Mutex<State>,
    /// Two commands at once would get each other's replies.
    talking: tokio::sync::Mutex<()>,
}

/// A serial port of this machine.
#[derive(Debug, Clone)]
pub struct PortEntry {
    pub path: String,
    /// The product name and serial number of its USB device.
    pub usb: Option<String>,
    /// Set if this server has it open.
    pub speed: Option<Speed>,
    pub is_away: bool,
}

/// The ports that were open, and whose threads have now let go of them.
#[derive(Debug, Clone)]
pub struct Closed {
    pub paths: Vec<String>,
    _sealed: Sealed,
}

impl Line {
    fn reader(&self) -> Option<Reader> {
        locked(&self.state).reader.clone().filter(Reader::is_running)
    }

    fn is_at(&self, device: &PathBuf) -> bool {
        let path = locked(&self.state).reader.as_ref().map(|reader| reader.path.clone());
        path.is_some_and(|path| serial::resolved(&path) == *device)
    }

    /// Asking counts as a use, and puts off the idle close.
    pub(super) fn is_open(&self) -> bool {
        self.reader().inspect(Reader::touch).is_some_and(|reader| reader.writer().is_ok())
    }

    pub(super) fn trouble(&self) -> Option<Failure> {
        locked(&self.state).reader.as_ref()?.writer().err()
    }

    pub(super) fn owner(&self) -> Option<(ProbeSerial, Port)> {
        locked(&self.state).owner.clone()
    }

    pub(super) fn set_owner(&self, serial: ProbeSerial, port: Port) {
        locked(&self.state).owner = Some((serial, port));
    }

    pub fn speed(&self) -> Option<Speed> {
        self.reader().map(|reader| reader.speed)
    }

    /// False if it was not open.
    pub(super) async fn close(&self) -> bool {
        let (was_open, reader) = (self.reader().is_some(), locked(&self.state).reader.clone());
        if let Some(reader) = reader {
            reader.close().await;
        }
        was_open
    }

    /// Waits, for at most `limit`, until what was on its way has arrived.
    pub(super) async fn drain(&self, limit: Duration) {
        let opened = locked(&self.state).opened;
        let Some((opened, reader)) = opened.filter(|_| self.is_open()).zip(self.reader()) else { return };
        let quiet_for = || self.stream.newest_age().unwrap_or(Duration::MAX).min(opened.elapsed());
        let quiet = async {
            reader.catch_up().await;
            while let Some(rest) = QUIET.checked_sub(quiet_for()) {
                tokio::time::sleep(rest).await;
            }
        };
        let _ = timeout(limit, quiet).await;
    }

    pub async fn capture(&self, errand: &Errand, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        errand.allow(listen.window);
        let heard = self.stream.hear(errand, listen, reading).await?;
        Ok(Heard { trouble: self.trouble(), ..heard })
    }

    pub async fn converse(&self, errand: &Errand, request: &Request) -> Result<Exchange, Failure> {
        let _turn = errand.within(errand.time_left(), self.talking.lock()).await?.ok_or_else(|| {
            Failure::new(ErrorKind::PortUnavailable, "an earlier send on this port is still running; nothing was sent")
                .next("Call again when it has returned.")
        })?;
        let exchange = converse(&mut &*self, errand, request).await?;
        Ok(Exchange { trouble: self.trouble(), ..exchange })
    }
}

impl Wire for &Line {
    fn stream(&self) -> Arc<Stream> {
        self.stream.clone()
    }

    async fn send(&mut self, _: &Errand, bytes: &[u8]) -> Result<usize, Failure> {
        let unusable = |why: String| {
            Failure::new(ErrorKind::PortUnavailable, format!("cannot write to the serial port: {why}"))
                .next("Check that the board is still plugged in, and call again.")
        };
        let writer = self.reader().ok_or_else(|| unusable("it was closed".into()))?.writer()?;
        let chunk = bytes[..bytes.len().min(WRITE_CHUNK)].to_vec();
        match tokio::task::spawn_blocking(move || locked(&writer).write(&chunk)).await {
            Ok(Ok(count)) => Ok(count),
            Ok(Err(error)) if is_passing(&error) => Ok(0),
            Ok(Err(error)) => Err(unusable(error.to_string())),
            Err(error) => Err(unusable(error.to_string())),
        }
    }
}

impl Station {
    fn line_at(&self, path: &str) -> Option<Arc<Line>> {
        let device = serial::resolved(path);
        let lines = locked(&self.lines).clone();
        // A line whose port went may have a name that now leads to another line's device.
        let is_live = |line: &Arc<Line>| line.trouble().is_none();
        lines.into_iter().filter(|line| line.is_at(&device)).max_by_key(is_live)
    }

    /// Opens `path`, unless it is open as asked. `known` is the line to go on with if the device has none.
    pub(super) async fn open_line(
        &self,
        path: &str,
        tuning: Tuning,
        known: Option<Arc<Line>>,
    ) -> Result<Arc<Line>, Failure> {
        let _alone = self.opening.lock().await;
        let line = self.line_at(path).or(known).unwrap_or_default();
        let before = line.speed();
        let speed = Speed {
            baud: tuning.baud.or(before.map(|speed| speed.baud)).unwrap_or(self.settings.console_baud),
            framing: tuning.framing.or(before.map(|speed| speed.framing)).unwrap_or_default(),
        };
        let is_awaited = || cfg!(unix) && !std::path::Path::new(path).exists();
        if before == Some(speed) && (line.is_open() || is_awaited()) {
            return Ok(line);
        }
        line.close().await;
        let reader = Reader::start(path, speed, line.stream.clone())?;
        // Whatever is at this name now has yet to be found to be a probe's.
        *locked(&line.state) = State { reader: Some(reader), opened: Some(Instant::now()), owner: None };
        line.drain(RUNNING_DRAIN_LIMIT).await;
        line.stream.mark_start("listening");
        let mut lines = locked(&self.lines);
        if !lines.iter().any(|other| Arc::ptr_eq(other, &line)) {
            lines.push(line.clone());
        }
        Ok(line)
    }

    /// Any serial port, with no probe and none of ST's tools.
    pub async fn port_line(&self, path: &str, tuning: Tuning) -> Result<Arc<Line>, Failure> {
        self.open_line(path, tuning, None).await
    }

    /// Closes the port at `path`, or every port.
    pub async fn close_ports(&self, path: Option<&str>) -> Closed {
        let _alone = self.opening.lock().await;
        let lines = path.map_or_else(|| locked(&self.lines).clone(), |path| Vec::from_iter(self.line_at(path)));
        let mut closed = Vec::new();
        for line in lines {
            closed.extend(line.reader().map(|reader| reader.path));
            line.close().await;
            line.stream.stop_saving();
        }
        Closed { paths: closed, _sealed: Sealed }
    }

    /// The ports that this server has open, then the others that the system lists.
    pub fn serial_ports(&self) -> Vec<PortEntry> {
        let mut listed = serial::available();
        let usb = |port: &serialport::SerialPortInfo| {
            let usb = serial::usb_of(port)?;
            let name = usb.product.clone().unwrap_or_else(|| format!("{:04x}:{:04x}", usb.vid, usb.pid));
            Some(usb.serial_number.iter().fold(name, |name, serial| format!("{name} {serial}")))
        };
        let mut entries = Vec::new();
        for reader in locked(&self.lines).iter().filter_map(|line| line.reader()) {
            let device = serial::resolved(&reader.path);
            let same = listed.extract_if(.., |port| serial::resolved(&port.port_name) == device).last();
            let (is_away, usb) = (reader.writer().is_err(), same.as_ref().and_then(usb));
            entries.push(PortEntry { path: reader.path, usb, speed: Some(reader.speed), is_away });
        }
        // A PC lists dozens of built-in ports that lead nowhere.
        listed.sort_by_key(|port| (serial::usb_of(port).is_none(), port.port_name.len(), port.port_name.clone()));
        let closed = |port| PortEntry { usb: usb(&port), path: port.port_name, speed: None, is_away: false };
        entries.extend(listed.into_iter().map(closed));
        entries
    }
}
