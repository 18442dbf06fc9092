//! A probe's console, kept open between calls so that boot text is not lost.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use tokio::time::{Instant, timeout};

use super::port::{Port, Reader, find_port};
use super::stream::Stream;
use super::{Errand, Lease, Sealed};
use crate::base::{ErrorKind, Failure, strip_ansi};
use crate::settings::ConsoleSetting;

/// Old bytes have all arrived once the line has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);
const HALTED_DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// A running program may never be quiet, and what a probe has stored comes at once.
const RUNNING_DRAIN_LIMIT: Duration = Duration::from_millis(150);
/// USB delivers a line in pieces, but not further apart than this.
const LINE_GAP: Duration = Duration::from_millis(30);
/// The longest text that a pattern can match.
const MATCH_WINDOW: u64 = 16 << 10;

/// How long to listen, and what for.
#[derive(Debug, Clone)]
pub struct Listen {
    pub expect: Option<Regex>,
    pub window: Duration,
    /// The least time to go on for after a match.
    pub settle: Duration,
}

/// What a console had for this call.
#[derive(Debug, Clone)]
pub struct Heard {
    /// What arrived since the last start, and was not in an earlier result.
    pub text: String,
    /// What arrived before that start, or was stored in the probe.
    pub buffered: String,
    pub buffered_bytes: u64,
    /// How much of `text` the buffer had no room for.
    pub lost_bytes: u64,
    pub newest_age: Option<Duration>,
    /// The pattern waited for, and whether it came.
    pub expected: Option<(String, bool)>,
    /// Why there is no console, or no more of it.
    pub trouble: Option<Failure>,
    pub(super) _sealed: Sealed,
}

#[derive(Debug, Default)]
pub(super) struct Console {
    stream: Arc<Stream>,
    reader: Option<Reader>,
    opened: Option<Instant>,
    trouble: Option<Failure>,
    /// Everything before this cursor has been in a result.
    delivered: u64,
    /// Everything before this cursor is older than the last start.
    start: u64,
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
        was_open
    }

    /// To be called while the core is halted: what has arrived, or is on its way, is old.
    pub async fn mark_start(&mut self) {
        self.drain(HALTED_DRAIN_LIMIT).await;
    }

    pub fn mark_now(&mut self) {
        self.start = self.stream.end();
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
        let rest = listen.window.saturating_sub(started.elapsed());
        let Some(pattern) = &listen.expect else { return errand.pause(rest).await.map(|()| false) };
        let first = self.start.max(self.delivered);
        let appears = async {
            let mut searched = first;
            loop {
                self.stream.grown_past(searched).await;
                let (from, to) = (searched.saturating_sub(MATCH_WINDOW).max(first), self.stream.end());
                let text = decode(&self.stream.slice(from, to).0);
                // A line that the window cuts into must not pass for one that starts there.
                let offset = if from == first { 0 } else { text.find('\n').unwrap_or(0) };
                // At the end of what has come so far, `$` matches half a line.
                match pattern.find_at(&text, offset) {
                    Some(found) if found.end() < text.len() => return,
                    Some(_) if timeout(LINE_GAP, self.stream.grown_past(to)).await.is_err() => return,
                    _ => {}
                }
                searched = to;
            }
        };
        let matched = errand.within(rest, appears).await?.is_some();
        if matched {
            errand.pause(listen.settle).await?;
        }
        Ok(matched)
    }
}

fn decode(bytes: &[u8]) -> String {
    strip_ansi(&String::from_utf8_lossy(bytes)).into_owned()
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
    pub async fn capture(&mut self, listen: &Listen) -> Result<Heard, Failure> {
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
        let matched = console.wait(&errand, listen, Instant::now()).await?;
        Ok(self.take_heard(listen, matched))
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
        let (first, end) = (console.start.max(console.delivered), console.stream.end());
        let (bytes, lost_bytes) = console.stream.slice(first, end);
        let broken = console.reader.as_ref().and_then(Reader::error).map(|error| {
            Failure::new(ErrorKind::PortUnavailable, format!("the serial port stopped working: {error}"))
                .next("Check that the board is still plugged in, and call again.")
        });
        let text = decode(&bytes);
        let still_matches = |pattern: &Regex| matched && (lost_bytes > 0 || pattern.is_match(&text));
        let expected = listen.expect.as_ref().map(|pattern| (pattern.to_string(), still_matches(pattern)));
        let heard = Heard {
            text,
            buffered: decode(&console.stream.slice(console.delivered, first).0),
            buffered_bytes: first - console.delivered,
            lost_bytes,
            newest_age: console.stream.newest_age().filter(|_| end > first),
            expected,
            trouble: console.trouble.take().or(broken),
            _sealed: Sealed,
        };
        console.delivered = end;
        heard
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
