//! A probe's console, kept open between calls so that boot text is not lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::port::{Port, Reader, find_port};
use super::stream::{Stream, decode};
use super::{Errand, Heard, Lease, Listen, Reading};
use crate::base::{ErrorKind, Failure};
use crate::settings::ConsoleSetting;

/// Old bytes have all arrived once the line has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);
const HALTED_DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// A running program may never be quiet, and what a probe has stored comes at once.
const RUNNING_DRAIN_LIMIT: Duration = Duration::from_millis(150);

#[derive(Debug, Default)]
pub(super) struct Console {
    stream: Arc<Stream>,
    reader: Option<Reader>,
    opened: Option<Instant>,
    trouble: Option<Failure>,
}

impl Console {
    pub fn is_open(&self) -> bool {
        self.reader.as_ref().is_some_and(Reader::keep_open)
    }

    /// False if it was not open.
    pub async fn close(&mut self) -> bool {
        let was_open = self.is_open();
        if let Some(reader) = self.reader.take() {
            reader.close().await;
        }
        self.stream.stop_saving();
        was_open
    }

    /// To be called while the core is halted: what has arrived, or is on its way, is old.
    pub async fn mark_start(&mut self) {
        self.drain(HALTED_DRAIN_LIMIT).await;
    }

    pub fn mark_now(&mut self) {
        self.stream.mark_start("reset");
    }

    async fn drain(&mut self, limit: Duration) {
        let Some(opened) = self.opened.filter(|_| self.is_open()) else { return self.mark_now() };
        let quiet_for = || self.stream.newest_age().unwrap_or(Duration::MAX).min(opened.elapsed());
        let quiet = async {
            while let Some(rest) = QUIET.checked_sub(quiet_for()) {
                tokio::time::sleep(rest).await;
            }
        };
        let _ = timeout(limit, quiet).await;
        self.mark_now();
    }

    /// Waits out the window that began at `started`, or until the match has settled. True on a match.
    pub async fn wait(&mut self, errand: &Errand, listen: &Listen, started: Instant) -> Result<bool, Failure> {
        let rest = Listen { window: listen.window.saturating_sub(started.elapsed()), ..listen.clone() };
        self.stream.wait(errand, &rest, &Reading::default(), self.stream.since_start()).await
    }
}

impl Lease {
    /// The end of what the console has received. It stays there for later calls.
    pub fn recent_console(&mut self) -> String {
        const KEPT: u64 = 16 << 10;
        let stream = &self.state().console.stream;
        decode(&stream.slice(stream.end().saturating_sub(KEPT), stream.end()).0)
    }

    /// Opens the console unless it is open. A failure is kept for [`Heard::trouble`].
    pub async fn open_console(&mut self) {
        let outcome = self.try_open_console().await;
        self.state().console.trouble = outcome.err();
        if let Some(port) = self.state().console.reader.as_ref().map(|reader| reader.port.clone()) {
            self.note_port(&port);
        }
    }

    /// Listens to a program that is left as it is.
    pub async fn capture(&mut self, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        let errand = self.errand.clone();
        errand.allow(listen.window);
        let was_open = self.state().console.is_open();
        self.open_console().await;
        let console = &mut self.state().console;
        if let Some(trouble) = console.trouble.take() {
            return Err(trouble);
        }
        if !was_open {
            console.drain(RUNNING_DRAIN_LIMIT).await;
        }
        console.stream.hear(&errand, listen, reading).await
    }

    /// The port that is, or would be, this probe's console.
    pub async fn console_port(&mut self) -> Option<Port> {
        let station = self.station.clone();
        if matches!(station.settings.console, ConsoleSetting::SoleProbe(_)) && self.listed.is_none() {
            self.listed = station.list(&self.errand).await.ok();
        }
        find_port(&station.settings, self.serial(), self.listed.as_ref())
    }

    pub(super) fn take_heard(&mut self, listen: &Listen, matched: bool) -> Heard {
        let console = &mut self.state().console;
        let broken = console.reader.as_ref().and_then(Reader::error).map(|error| {
            Failure::new(ErrorKind::PortUnavailable, format!("the serial port stopped working: {error}"))
                .next("Check that the board is still plugged in, and call again.")
        });
        let heard = console.stream.take(listen, &Reading::default(), console.stream.since_start(), matched);
        Heard { trouble: console.trouble.take().or(broken), ..heard }
    }

    async fn try_open_console(&mut self) -> Result<(), Failure> {
        if self.state().console.is_open() {
            return Ok(());
        }
        self.state().console.close().await;
        let port = self.console_port().await.ok_or_else(|| {
            Failure::new(ErrorKind::NoConsole, format!("no serial port was found for probe {}", self.serial()))
                .next("Check the serial with list_probes. An ST-LINK/V2 has no port: name one in STLINK_MCP_CONSOLE.")
        })?;
        self.note_port(&port);
        let baud = self.station.settings.console_baud;
        let console = &mut self.state().console;
        console.reader = Some(Reader::start(port, baud, console.stream.clone())?);
        console.opened = Some(Instant::now());
        Ok(())
    }

    fn note_port(&self, port: &Port) {
        self.journal().note("console_port", port.path.as_str());
        self.journal().note("console_port_source", port.source);
    }
}
