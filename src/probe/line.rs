//! A serial port and its stream. There is one for each device, whichever name or probe it is reached by.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::dialogue::{Exchange, Request, Wire, converse};
use super::follower::Follower;
use super::locks;
use super::port_access::PortAccess;
use super::port_reader::{Reader, unwritable};
use super::serial::{self, Framing, Speed};
use super::{Errand, Heard, Listen, Port, Reading, Station, Stream};
use crate::base::{ErrorKind, Failure, ProbeSerial, locked};

/// Old bytes have all arrived once the line has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A running program may never be quiet, and what a probe has stored comes at once.
const RUNNING_DRAIN_LIMIT: Duration = Duration::from_millis(150);
/// A port that is ready for writing takes this much without blocking.
const WRITE_CHUNK: usize = 64;

/// What a call asks of a port. What it leaves out stays as it is while the port is open.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tuning {
    pub baud: Option<u32>,
    pub framing: Option<Framing>,
}

impl Tuning {
    pub(super) fn applied_to(self, speed: Speed) -> Speed {
        Speed { baud: self.baud.unwrap_or(speed.baud), framing: self.framing.unwrap_or(speed.framing) }
    }
}

#[derive(Default)]
struct State {
    /// The last one, kept when it has ended for the name of its port.
    access: Option<PortAccess>,
    opened: Option<Instant>,
    /// The probe whose console it is.
    owner: Option<(ProbeSerial, Port)>,
    /// The lock by which processes that share the port take turns to send.
    turn_file: PathBuf,
    /// Who had it closed, if that was another process.
    released_by: Option<String>,
    /// What the next reader has to be told of the time for which it was closed.
    gap_note: Option<String>,
}

#[derive(Default)]
pub struct Line {
    pub(super) stream: Arc<Stream>,
    pub(super) follower: Follower,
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

impl Line {
    fn access(&self) -> Option<PortAccess> {
        locked(&self.state).access.clone().filter(PortAccess::is_running)
    }

    pub(super) fn own_reader(&self) -> Option<Reader> {
        if let PortAccess::Own(reader) = self.access()? { Some(reader) } else { None }
    }

    /// The name that it was last opened by.
    pub(super) fn path(&self) -> Option<String> {
        locked(&self.state).access.as_ref().map(|access| access.path().to_owned())
    }

    /// Asking counts as a use, and puts off the idle close.
    pub(super) fn is_open(&self) -> bool {
        self.access().inspect(PortAccess::touch).is_some_and(|access| access.trouble().is_none())
    }

    pub(super) fn trouble(&self) -> Option<Failure> {
        locked(&self.state).access.as_ref()?.trouble()
    }

    /// Once, after the port has been opened again.
    pub fn take_gap_note(&self) -> Option<String> {
        locked(&self.state).gap_note.take()
    }

    pub(super) fn note_released_by(&self, who: &str) {
        locked(&self.state).released_by = Some(who.to_owned());
    }

    pub(super) fn owner(&self) -> Option<(ProbeSerial, Port)> {
        locked(&self.state).owner.clone()
    }

    pub(super) fn set_owner(&self, serial: ProbeSerial, port: Port) {
        locked(&self.state).owner = Some((serial, port));
    }

    pub fn speed(&self) -> Option<Speed> {
        self.access().map(|access| access.state().speed)
    }

    /// False if it was not open.
    pub(super) async fn close(&self) -> bool {
        let (was_open, access) = (self.access().is_some(), locked(&self.state).access.clone());
        if let Some(access) = access {
            access.close().await;
        }
        was_open
    }

    /// Ends its log, and closes it unless a follower would open it again at once. True if it was closed now.
    pub(super) async fn release(&self) -> bool {
        let was_closed = self.follower.lasting().await.is_none() && self.close().await;
        self.stream.stop_saving();
        was_closed
    }

    /// Waits, for at most `limit`, until what was on its way has arrived.
    pub(super) async fn drain(&self, limit: Duration) {
        if !self.is_open() {
            return;
        }
        let open_for = || locked(&self.state).opened.map_or(Duration::MAX, |opened| opened.elapsed());
        let quiet_for = || self.stream.newest_age().unwrap_or(Duration::MAX).min(open_for());
        let quiet = async {
            // A shared port may change hands meanwhile.
            while let Some(access) = self.access()
                && !access.catch_up().await
            {
                tokio::task::yield_now().await;
            }
            while let Some(rest) = QUIET.checked_sub(quiet_for()) {
                tokio::time::sleep(rest).await;
            }
        };
        let _ = timeout(limit, quiet).await;
    }

    pub async fn capture(&self, errand: &Errand, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        errand.allow(listen.window);
        self.follower.note(errand);
        let heard = self.stream.hear(errand, listen, reading).await?;
        Ok(Heard { trouble: self.trouble(), ..heard })
    }

    pub async fn converse(&self, errand: &Errand, request: &Request) -> Result<Exchange, Failure> {
        let _turn = errand.within(errand.time_left(), self.turn_to_talk()).await?.ok_or_else(|| {
            Failure::new(ErrorKind::PortUnavailable, "an earlier send on this port is still running; nothing was sent")
                .next("Call again when it has returned.")
        })?;
        let exchange = converse(&mut &*self, errand, request).await?;
        Ok(Exchange { trouble: self.trouble(), ..exchange })
    }

    async fn turn_to_talk(&self) -> (tokio::sync::MutexGuard<'_, ()>, Option<File>) {
        let (here, path) = (self.talking.lock().await, locked(&self.state).turn_file.clone());
        // Where no lock can be made, no port is shared either.
        (here, locks::exclusive(&path).await.ok())
    }
}

impl Wire for &Line {
    fn stream(&self) -> Arc<Stream> {
        self.stream.clone()
    }

    async fn send(&mut self, _: &Errand, bytes: &[u8]) -> Result<usize, Failure> {
        let access = self.access().ok_or_else(|| unwritable("it was closed"))?;
        let chunk = &bytes[..bytes.len().min(WRITE_CHUNK)];
        self.stream.note_typed(chunk);
        access.write(chunk.to_vec()).await
    }
}

impl Station {
    pub(super) fn line_at(&self, path: &str) -> Option<Arc<Line>> {
        let device = serial::resolved(path);
        let lines = locked(&self.lines).clone();
        // A line whose port went may have a name that now leads to another line's device.
        let is_live = |line: &Arc<Line>| line.trouble().is_none();
        lines
            .into_iter()
            .filter(|line| line.path().is_some_and(|path| serial::resolved(&path) == device))
            .max_by_key(is_live)
    }

    /// Opens `path`, unless it is open as asked. `known` is the line to go on with if the device has none.
    pub(super) async fn open_line(
        self: &Arc<Self>,
        path: &str,
        tuning: Tuning,
        known: Option<Arc<Line>>,
    ) -> Result<Arc<Line>, Failure> {
        let _alone = self.opening.lock().await;
        let line = self.line_at(path).or(known).unwrap_or_default();
        let before = line.speed();
        let usual = Speed { baud: self.settings.console_baud, framing: Framing::default() };
        let speed = tuning.applied_to(before.unwrap_or(usual));
        let is_awaited = || cfg!(unix) && !std::path::Path::new(path).exists();
        if before == Some(speed) && (line.is_open() || is_awaited()) {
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
            let turn_file = self.settings.run_folder.join(format!("port-{name:08x}.lock"));
            // Whatever is at this name now has yet to be found to be a probe's.
            *state =
                State { access: Some(access), opened: Some(Instant::now()), turn_file, gap_note, ..State::default() };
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

    /// Any serial port, with no probe and none of ST's tools.
    pub async fn port_line(self: &Arc<Self>, path: &str, tuning: Tuning) -> Result<Arc<Line>, Failure> {
        self.open_line(path, tuning, None).await
    }

    pub(super) async fn close_ports(&self) {
        let _alone = self.opening.lock().await;
        let lines = locked(&self.lines).clone();
        for line in lines {
            line.close().await;
            line.stream.stop_saving();
        }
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
        let lines = locked(&self.lines).clone();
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
