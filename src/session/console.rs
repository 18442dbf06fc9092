//! A probe's console: found by the probe's serial, and kept open between calls so that boot text is not lost.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::ledger::Seen;
use super::{Probe, Session, pause, supply};
use crate::base::settings::{ConsoleSetting, Settings};
use crate::base::{ErrorKind, Failure, ProbeSerial, files};
use crate::engine::{Freshness, ProbeList};
use crate::streams::{Heard, Line, Listen, Matches, Message, Port, Reading, Stream, Tuning, decode, serial};

const STATED: &str = "STLINK_MCP_CONSOLE";
const HALTED_DRAIN_LIMIT: Duration = Duration::from_secs(1);
const TELLING_LIMIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Console {
    /// The line's, once there is one.
    stream: Arc<Stream>,
    line: Option<Arc<Line>>,
    trouble: Option<Failure>,
    /// The last start, if no other process has heard of it through a shared port.
    pub untold_start: Option<String>,
}

impl Console {
    pub fn is_open(&self) -> bool {
        self.line.as_ref().is_some_and(|line| line.is_open())
    }

    /// False if it was not open.
    pub async fn close(&mut self) -> bool {
        let Some(line) = &self.line else { return false };
        line.close().await
    }

    /// Closes it and ends its log.
    pub async fn release(&mut self) -> bool {
        let Some(line) = &self.line else { return false };
        line.release().await
    }

    /// To be awaited while the core is halted: what was on its way has then arrived.
    pub fn drained(&self) -> impl Future<Output = ()> + use<> {
        let line = self.line.clone();
        async move {
            if let Some(line) = line {
                line.drain(HALTED_DRAIN_LIMIT).await;
            }
        }
    }

    /// The same, and then it sets that text aside. For a console that is open.
    pub fn marking(&self, what: &'static str) -> impl Future<Output = ()> + use<> {
        let (drained, stream) = (self.drained(), self.stream.clone());
        async move {
            drained.await;
            stream.mark_start(what);
        }
    }

    pub fn mark_now(&mut self, what: &str) {
        self.stream.mark_start(what);
        self.untold_start = (!self.is_open()).then(|| what.to_owned());
    }
}

/// Whether a call that only needs the console waits for earlier calls on its probe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queueing {
    InTurn,
    OnlyToOpen,
}

/// A probe's console, open. The probe is free again while the caller uses it.
pub async fn line(
    session: &Session,
    serial: Option<ProbeSerial>,
    tuning: Tuning,
    queueing: Queueing,
) -> Result<Arc<Line>, Failure> {
    let (serial, list) = session.choose(serial).await?;
    let open = session.host.ports.lines().into_iter().find_map(|line| {
        let ((owner, port), speed) = (line.owner()?, line.speed()?);
        (owner == serial && tuning.applied_to(speed) == speed && line.is_open()).then_some((line, port))
    });
    if let Some((line, port)) = open.filter(|_| queueing == Queueing::OnlyToOpen) {
        session.log().console_port = Some(port);
        return Ok(line);
    }
    let mut probe = session.wait_for(&serial, list).await?;
    let line = try_open(&mut probe, tuning).await;
    drop(probe);
    session.tidy().await;
    line
}

/// Any serial port, open.
pub async fn named_line(session: &Session, path: &str, tuning: Tuning) -> Result<Arc<Line>, Failure> {
    pause::check_port(session, path)?;
    open_line(session, path, tuning, None, true).await
}

/// Opening a port raises DTR, which no program can prevent on Linux. One that `may_reset` its board does so unseen.
async fn open_line(
    session: &Session,
    path: &str,
    tuning: Tuning,
    known: Option<Arc<Line>>,
    may_reset: bool,
) -> Result<Arc<Line>, Failure> {
    if supply::is_a_meter(&session.host, path) {
        return Err(Failure::new(ErrorKind::NotAllowed, format!("{path} is a power meter, and not a console"))
            .next("Call measure_power to use it."));
    }
    let ports = &session.host.ports;
    let open_at = ports.line_at(path).filter(|line| line.is_open()).and_then(|line| line.speed());
    let line = ports.open_line(path, tuning, known).await?;
    if may_reset && line.speed() != open_at {
        let effects = &mut session.log().effects;
        effects.reset = effects.reset.max(Seen::Unknown);
    }
    Ok(line)
}

pub(super) fn stream_of(probe: &Probe) -> &Stream {
    &probe.state().console.stream
}

/// The end of what the console has received. It stays there for later calls.
pub fn recent_text(probe: &Probe) -> String {
    const KEPT: u64 = 16 << 10;
    decode(&probe.state().console.stream.tail_without_echoes(KEPT))
}

/// The end of what it has received since the last start or opening, and the baud rate that it listens at.
pub fn since_start(probe: &Probe) -> (String, u32) {
    const JUDGED: u64 = 1 << 10;
    let console = &probe.state().console;
    let speed = console.line.as_ref().and_then(|line| line.speed());
    let baud = speed.map_or(probe.session.host.settings.console_baud, |speed| speed.baud);
    (decode(&console.stream.tail_without_echoes(JUDGED.min(console.stream.len_since_start()))), baud)
}

/// Opens the console unless it is open. A failure is kept for [`Heard::trouble`].
pub async fn open(probe: &mut Probe) {
    // A start sets aside all earlier text, so what was missed of it is no news.
    let opened = try_open(probe, Tuning::default()).await.map(|line| line.take_gap_note());
    probe.state_mut().console.trouble = opened.err();
}

/// Waits out the window that began at `started`, or until the match has settled.
pub(super) fn wait(
    probe: &Probe,
    listen: &Listen,
    started: Instant,
) -> impl Future<Output = Result<Matches, Failure>> + use<> {
    let rest = Listen { window: listen.window.saturating_sub(started.elapsed()), ..listen.clone() };
    let (call, stream) = (probe.call(), probe.state().console.stream.clone());
    async move {
        let reading = Reading::by(&call);
        stream.wait(&call, &rest, &reading, stream.since_start(&reading)).await
    }
}

pub(super) fn take_heard(probe: &mut Probe, listen: &Listen, matches: Matches) -> Heard {
    let (reading, console) = (Reading::by(&probe.call()), &mut probe.state_mut().console);
    let mut heard = console.stream.take(listen, &reading, console.stream.since_start(&reading), matches);
    heard.trouble = console.trouble.take().or_else(|| console.line.as_ref()?.trouble());
    heard
}

/// Text that other processes hold of the last program must not pass for the new one's.
pub(super) async fn tell_of_start(probe: &mut Probe) {
    if let Some(what) = probe.state_mut().console.untold_start.take() {
        let message = Message::Started { serial: probe.serial().to_string(), what };
        probe.session.host.ports.ask_peers::<()>(&message, TELLING_LIMIT).await;
    }
}

/// The port that is, or would be, this probe's console.
pub async fn port_of(probe: &mut Probe) -> Option<Port> {
    let Session { host, call, .. } = probe.session.clone();
    if matches!(host.settings.console, ConsoleSetting::SoleProbe(_)) && probe.list.is_none() {
        probe.list = host.list(&call, Freshness::Unchanged).await.ok();
    }
    find_port(&host.settings, probe.serial(), probe.list.as_ref())
}

/// Opens the console, unless it is open as asked.
pub async fn try_open(probe: &mut Probe, tuning: Tuning) -> Result<Arc<Line>, Failure> {
    let serial = probe.serial().clone();
    let is_ours = |line: &Arc<Line>| line.owner().is_some_and(|(owner, _)| owner == serial);
    let known = probe.state().console.line.clone().filter(is_ours);
    if known.is_none() {
        let console = &mut probe.state_mut().console;
        *console = Console { untold_start: console.untold_start.take(), ..Console::default() };
    }
    let port = match known.as_ref().filter(|line| line.is_open()).and_then(|line| line.owner()) {
        Some((_, port)) => port,
        None => port_of(probe).await.ok_or_else(|| {
            Failure::new(ErrorKind::NoConsole, format!("no serial port was found for probe {serial}"))
                .next("Check the serial with list_probes. An ST-LINK/V2 has no port: name one in STLINK_MCP_CONSOLE.")
        })?,
    };
    probe.session.log().console_port = Some(port.clone());
    let line = open_line(&probe.session, &port.path, tuning, known, may_reset_on_opening(&port)).await?;
    line.set_owner(serial, port);
    let console = &mut probe.state_mut().console;
    (console.stream, console.line) = (line.stream.clone(), Some(line.clone()));
    Ok(line)
}

/// Neither a probe's own port nor a pseudo-terminal has a DTR line.
pub fn may_reset_on_opening(port: &Port) -> bool {
    port.source == STATED && !serial::is_pseudo_terminal(&serial::resolved(&port.path))
}

/// A bare path in the setting counts only if `list` shows a single probe.
pub fn find_port(settings: &Settings, serial: &ProbeSerial, list: Option<&ProbeList>) -> Option<Port> {
    let stated = match &settings.console {
        ConsoleSetting::BySerial(ports) => ports.get(serial),
        ConsoleSetting::SoleProbe(path) => {
            list.is_some_and(|list| matches!(&list.probes[..], [only] if only.serial == *serial)).then_some(path)
        }
    };
    let from = |source| move |path: String| Port { path, source };
    // A V3PWR has two ports with one serial, and the list may give its meter first.
    let is_not_second = |path: &String| serial::ports_of(serial).get(1) != Some(path);
    (stated.cloned().map(from(STATED)))
        .or_else(|| by_udev_name(serial).map(from("udev serial name")))
        .or_else(|| Some(list?.port_of(serial)?.location.clone()).filter(is_not_second).map(from("probe list")))
        .or_else(|| serial::ports_of(serial).into_iter().next().map(from("USB serial number")))
}

fn by_udev_name(serial: &ProbeSerial) -> Option<String> {
    let mark = format!("_{serial}-IF");
    let links = files::entries(Path::new("/dev/serial/by-id"));
    let link = links.into_iter().find(|link| files::name_of(link).to_uppercase().contains(&mark))?;
    Some(link.to_string_lossy().into_owned())
}

/// All that the console receives from some moment on.
pub struct Tap {
    stream: Arc<Stream>,
    cursor: u64,
}

impl Tap {
    /// The core is halted before its first instruction, so what is on its way is an earlier program's.
    pub async fn begin(probe: &Probe) -> Self {
        let console = &probe.state().console;
        console.marking("reset").await;
        Self { stream: console.stream.clone(), cursor: console.stream.end() }
    }

    /// Waits until what a halted core has sent has arrived.
    pub async fn settle(probe: &Probe) {
        probe.state().console.drained().await;
    }

    /// What has come since the last time, and how many bytes before it were lost.
    pub fn take(&mut self) -> (Vec<u8>, u64) {
        let end = self.stream.end();
        self.stream.slice(std::mem::replace(&mut self.cursor, end), end)
    }

    /// Why the port could not be opened, or has stopped.
    pub fn trouble(probe: &Probe) -> Option<Failure> {
        let console = &probe.state().console;
        console.trouble.clone().or_else(|| console.line.as_ref()?.trouble())
    }
}
