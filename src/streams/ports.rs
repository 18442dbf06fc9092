//! The serial ports that this process has open.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::line::State;
use super::peers::Socket;
use super::port_access::PortAccess;
use super::{Framing, Line, Scope, Speed, Tuning, serial};
use crate::base::local_socket::Connection;
use crate::base::settings::Settings;
use crate::base::{Failure, locked};

/// A running program may never be quiet, and what a probe has stored comes at once.
const RUNNING_DRAIN_LIMIT: Duration = Duration::from_millis(150);

/// How this process answers those requests of another that are about more than its ports.
pub struct Answers {
    /// It is told who asks, and whether that is the person at the page.
    pub release: Box<dyn Fn(Scope, String, bool) -> BoxFuture<'static, serde_json::Value> + Send + Sync>,
    pub watch: Box<dyn Fn(Connection) -> BoxFuture<'static, std::io::Result<()>> + Send + Sync>,
}

pub struct Ports {
    pub(super) run_folder: PathBuf,
    usual_baud: u32,
    pub(super) closing: CancellationToken,
    /// Every port that has been opened. Its stream outlasts its closing.
    lines: Mutex<Vec<Arc<Line>>>,
    /// Held while a port is opened or closed, so that no device is opened twice.
    opening: tokio::sync::Mutex<()>,
    pub(super) socket: Mutex<Option<Socket>>,
    pub(super) answers: Answers,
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

impl Ports {
    pub fn new(settings: &Settings, closing: CancellationToken, answers: Answers) -> Arc<Self> {
        Arc::new(Self {
            run_folder: settings.run_folder.clone(),
            usual_baud: settings.console_baud,
            closing,
            lines: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            socket: Mutex::default(),
            answers,
        })
    }

    pub fn lines(&self) -> Vec<Arc<Line>> {
        locked(&self.lines).clone()
    }

    /// Waits for any port that is being opened.
    pub async fn settled(&self) {
        drop(self.opening.lock().await);
    }

    pub fn line_at(&self, path: &str) -> Option<Arc<Line>> {
        let device = serial::resolved(path);
        let lines = self.lines();
        // A line whose port went may have a name that now leads to another line's device.
        let is_live = |line: &Arc<Line>| line.trouble().is_none();
        lines
            .into_iter()
            .filter(|line| line.path().is_some_and(|path| serial::resolved(&path) == device))
            .max_by_key(is_live)
    }

    /// Opens `path`, unless it is open as asked. `known` is the line to go on with if the device has none.
    pub async fn open_line(
        self: &Arc<Self>,
        path: &str,
        tuning: Tuning,
        known: Option<Arc<Line>>,
    ) -> Result<Arc<Line>, Failure> {
        let _alone = self.opening.lock().await;
        let line = self.line_at(path).or(known).unwrap_or_default();
        let before = line.speed();
        let usual = Speed { baud: self.usual_baud, framing: Framing::default() };
        let speed = tuning.applied_to(before.unwrap_or(usual));
        let is_awaited = || cfg!(unix) && !std::path::Path::new(path).exists();
        if before == Some(speed) && (line.is_open() || is_awaited()) {
            locked(&line.state).is_only_watched &= tuning.only_watches;
            return Ok(line);
        }
        line.close().await;
        let access = PortAccess::open(self, &line, path, speed, tuning).await?;
        {
            let (mut state, mut lines) = (locked(&line.state), locked(&self.lines));
            let gap_note = (before.is_none() && state.access.is_some()).then(|| {
                let who = state.released_by.iter().map(|who| format!(" by {who}")).collect::<String>();
                format!("The port had been closed{who}. What the device sent until this call was missed.")
            });
            let name = crc32fast::hash(serial::resolved(path).as_os_str().as_encoded_bytes());
            let turn_file = self.run_folder.join(format!("port-{name:08x}.lock"));
            // Whatever is at this name now has yet to be found to be a probe's.
            let (access, opened, is_only_watched) = (Some(access), Some(Instant::now()), tuning.only_watches);
            *state = State { access, opened, turn_file, gap_note, is_only_watched, ..State::default() };
            if !lines.iter().any(|other| Arc::ptr_eq(other, &line)) {
                lines.push(line.clone());
            }
        }
        line.drain(RUNNING_DRAIN_LIMIT).await;
        line.stream.mark_start_here("listening");
        Ok(line)
    }

    /// Goes on with a port that another process has stopped sharing. The stream has a gap, and no new start.
    pub(super) async fn take_over_port(
        self: &Arc<Self>,
        line: &Arc<Line>,
        path: &str,
        speed: Speed,
    ) -> Result<(), Failure> {
        let access = PortAccess::open(self, line, path, speed, Tuning::default()).await?;
        let mut state = locked(&line.state);
        (state.access, state.opened) = (Some(access), Some(Instant::now()));
        Ok(())
    }

    pub async fn close(&self) {
        let _alone = self.opening.lock().await;
        let lines = self.lines();
        for line in lines {
            line.close().await;
            line.stream.stop_saving();
        }
        *locked(&self.socket) = None;
    }

    /// The ports that this server has open, then the others that the system lists.
    pub fn entries(&self) -> Vec<PortEntry> {
        let mut listed = serial::available();
        let usb = |port: &serialport::SerialPortInfo| {
            let usb = serial::usb_of(port)?;
            let name = usb.product.clone().unwrap_or_else(|| format!("{:04x}:{:04x}", usb.vid, usb.pid));
            Some(usb.serial_number.iter().fold(name, |name, serial| format!("{name} {serial}")))
        };
        let mut entries = Vec::new();
        let lines = self.lines();
        for access in lines.iter().filter_map(|line| line.access()) {
            let (device, state) = (serial::resolved(access.path()), access.state());
            let same = listed.extract_if(.., |port| serial::resolved(&port.port_name) == device).last();
            let (is_away, usb) = (state.away.is_some(), same.as_ref().and_then(usb));
            entries.push(PortEntry { path: access.path().into(), usb, speed: Some(state.speed), is_away });
        }
        // A PC lists dozens of built-in ports that lead nowhere.
        listed.sort_by_key(|port| (serial::usb_of(port).is_none(), port.port_name.len(), port.port_name.clone()));
        let closed = |port| PortEntry { usb: usb(&port), path: port.port_name, speed: None, is_away: false };
        entries.extend(listed.into_iter().map(closed));
        entries
    }
}
