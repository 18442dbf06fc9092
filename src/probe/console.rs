//! A probe's console, kept open between calls so that boot text is not lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::peers::Request;
use super::port::{Port, find_port};
use super::stream::{Stream, decode};
use super::{Errand, Heard, Journal, Lease, Line, Listen, Matches, Reading, Station, Tuning};
use crate::base::{ErrorKind, Failure, ProbeSerial, locked};
use crate::settings::ConsoleSetting;

const HALTED_DRAIN_LIMIT: Duration = Duration::from_secs(1);
const TELLING_LIMIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Console {
    /// The line's, once there is one.
    stream: Arc<Stream>,
    line: Option<Arc<Line>>,
    trouble: Option<Failure>,
    /// The last start, if no other process has heard of it through a shared port.
    untold_start: Option<String>,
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

    /// To be called while the core is halted: what has arrived, or is on its way, is old.
    pub async fn mark_start(&mut self) {
        self.mark_start_as("reset").await;
    }

    pub async fn mark_start_as(&mut self, what: &str) {
        if let Some(line) = &self.line {
            line.drain(HALTED_DRAIN_LIMIT).await;
        }
        self.mark_now_as(what);
    }

    pub fn mark_now(&mut self) {
        self.mark_now_as("reset");
    }

    pub fn mark_now_as(&mut self, what: &str) {
        self.stream.mark_start(what);
        self.untold_start = (!self.is_open()).then(|| what.to_owned());
    }

    /// Waits out the window that began at `started`, or until the match has settled.
    pub async fn wait(&mut self, errand: &Errand, listen: &Listen, started: Instant) -> Result<Matches, Failure> {
        let rest = Listen { window: listen.window.saturating_sub(started.elapsed()), ..listen.clone() };
        self.stream.wait(errand, &rest, &Reading::default(), self.stream.since_start()).await
    }
}

impl Station {
    /// A probe's console, open. The probe is free again while the caller uses it.
    ///
    /// With `in_turn`, earlier calls on the probe finish first even if the console is open.
    pub async fn console_line(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
        serial: Option<ProbeSerial>,
        tuning: Tuning,
        in_turn: bool,
    ) -> Result<Arc<Line>, Failure> {
        let (serial, listed) = self.choose_probe(errand, serial).await?;
        let lines = locked(&self.lines).clone();
        let open = lines.iter().find_map(|line| {
            let ((owner, port), speed) = (line.owner()?, line.speed()?);
            let is_as_asked = tuning.baud.is_none_or(|baud| baud == speed.baud)
                && tuning.framing.is_none_or(|framing| framing == speed.framing);
            (owner == serial && is_as_asked && line.is_open()).then_some((line, port))
        });
        if let Some((line, port)) = open.filter(|_| !in_turn) {
            note_port(&errand.journal, &port);
            return Ok(line.clone());
        }
        let mut lease = self.wait_for(errand, &serial).await?;
        lease.listed = listed;
        let line = lease.try_open_console(tuning).await;
        drop(lease);
        self.tidy(errand).await;
        line
    }
}

impl Lease {
    /// The end of what the console has received. It stays there for later calls.
    pub fn recent_console(&mut self) -> String {
        const KEPT: u64 = 16 << 10;
        decode(&self.state().console.stream.tail_without_echoes(KEPT))
    }

    /// Opens the console unless it is open. A failure is kept for [`Heard::trouble`].
    pub async fn open_console(&mut self) {
        // A start sets aside all earlier text, so what was missed of it is no news.
        let opened = self.try_open_console(Tuning::default()).await.map(|line| line.take_gap_note());
        self.state().console.trouble = opened.err();
    }

    /// Text that other processes hold of the last program must not pass for the new one's.
    pub(super) async fn tell_of_start(&mut self) {
        if let Some(what) = self.state().console.untold_start.take() {
            let request = Request::Started { serial: self.serial().to_string(), what };
            self.station.ask_peers::<()>(&request, TELLING_LIMIT).await;
        }
    }

    /// The port that is, or would be, this probe's console.
    pub async fn console_port(&mut self) -> Option<Port> {
        let station = self.station.clone();
        if matches!(station.settings.console, ConsoleSetting::SoleProbe(_)) && self.listed.is_none() {
            self.listed = station.list_if_changed(&self.errand).await.ok();
        }
        find_port(&station.settings, self.serial(), self.listed.as_ref())
    }

    pub(super) fn take_heard(&mut self, listen: &Listen, matches: Matches) -> Heard {
        let console = &mut self.state().console;
        let heard = console.stream.take(listen, &Reading::default(), console.stream.since_start(), matches);
        Heard { trouble: console.trouble.take().or_else(|| console.line.as_ref()?.trouble()), ..heard }
    }

    async fn try_open_console(&mut self, tuning: Tuning) -> Result<Arc<Line>, Failure> {
        let serial = self.serial().clone();
        let is_ours = |line: &Arc<Line>| line.owner().is_some_and(|(owner, _)| owner == serial);
        let known = self.state().console.line.clone().filter(is_ours);
        if known.is_none() {
            let console = &mut self.state().console;
            *console = Console { untold_start: console.untold_start.take(), ..Console::default() };
        }
        let port = match known.as_ref().filter(|line| line.is_open()).and_then(|line| line.owner()) {
            Some((_, port)) => port,
            None => self.console_port().await.ok_or_else(|| {
                Failure::new(ErrorKind::NoConsole, format!("no serial port was found for probe {serial}")).next(
                    "Check the serial with list_probes. An ST-LINK/V2 has no port: name one in STLINK_MCP_CONSOLE.",
                )
            })?,
        };
        note_port(self.journal(), &port);
        let line = self.station.open_line(&port.path, tuning, known).await?;
        line.set_owner(serial, port);
        let console = &mut self.state().console;
        (console.stream, console.line) = (line.stream.clone(), Some(line.clone()));
        Ok(line)
    }
}

fn note_port(journal: &Journal, port: &Port) {
    journal.note("console_port", port.path.as_str());
    journal.note("console_port_source", port.source);
}
