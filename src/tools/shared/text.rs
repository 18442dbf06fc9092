//! Where text comes from, what is looked for in it, and how it is shown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::base::{Call, Failure, Pattern, ProbeSerial};
use crate::ops;
use crate::program::image::Image;
use crate::reports::report;
use crate::session::Session;
use crate::session::console::{self, Queueing};
use crate::session::rtt::RttStart;
use crate::streams::{Filter, Form, Framing, Line, Listen, Patterns, Reading, Tuning, View};
use crate::tools::arguments::{Cursor, SecondsOrZero, Within, arguments, choice, invalid};

const DEFAULT_WINDOW: Duration = Duration::from_secs(5);
const DEFAULT_START_WINDOW: Duration = Duration::from_secs(3);
const DEFAULT_SETTLE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Uart,
    Rtt,
}

choice!(Wire { "uart" => Self::Uart, "rtt" => Self::Rtt });
choice!(Form { "text" => Self::Text, "timed" => Self::Timed, "hex" => Self::Hex });

impl Wire {
    /// How to hear the start of `image`, if that is over RTT.
    pub async fn rtt_start(wire: Option<Self>, image: &Image) -> Result<Option<RttStart>, Failure> {
        if wire == Some(Self::Rtt) { ops::rtt::start(image).await.map(Some) } else { Ok(None) }
    }
}

arguments! {
    pub struct PatternArgs {
        /// Text or regex to wait for.
        expect: Option<Pattern>,
        /// Text or regex that fails it.
        fail_on: Option<Pattern>,
    }
}

impl PatternArgs {
    pub fn listen(&self, seconds: Option<Duration>) -> Listen {
        let patterns = Patterns { expect: self.expect.clone(), fail_on: self.fail_on.clone() };
        Listen { patterns, window: seconds.unwrap_or(DEFAULT_WINDOW), settle: Duration::ZERO }
    }
}

arguments! {
    /// About a program that the call starts.
    pub struct WatchArgs {
        patterns: PatternArgs,
        /// How long to watch the start. Default 3.
        console_seconds: Option<Duration>,
        /// From the match to the last look. Default 0.1.
        settle_seconds: Option<SecondsOrZero>,
        /// Set DBGMCU's bits, to read a sleeping core.
        debug_in_sleep: bool,
    }
}

impl WatchArgs {
    pub fn listen(&self) -> Listen {
        let settle = self.settle_seconds.map_or(DEFAULT_SETTLE, |settle| settle.0);
        Listen { settle, ..self.patterns.listen(self.console_seconds.or(Some(DEFAULT_START_WINDOW))) }
    }

    /// The first that is given of those which ask for a watch.
    pub fn first_given(&self) -> Option<&'static str> {
        let given = [
            ("expect", self.patterns.expect.is_some()),
            ("fail_on", self.patterns.fail_on.is_some()),
            ("console_seconds", self.console_seconds.is_some()),
            ("settle_seconds", self.settle_seconds.is_some()),
        ];
        given.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }
}

arguments! {
    pub struct ViewArgs {
        /// From an earlier result, or 0.
        cursor: Option<Cursor>,
        /// Keep only lines with this.
        r#match: Option<Pattern>,
        /// Default text.
        format: Option<Form>,
        /// Default 16384.
        max_bytes: Option<Within<256, 65536>>,
        /// Also log to this file until release_probe.
        save_to: Option<PathBuf>,
    }
}

impl ViewArgs {
    /// `filter` has what else the tool filters lines by.
    pub fn reading(&self, call: &Call, filter: Filter) -> Result<Reading, Failure> {
        let (form, filter) = (self.format.unwrap_or(Form::Text), Filter { pattern: self.r#match.clone(), ..filter });
        if form == Form::Hex && filter.is_set() {
            return Err(invalid("format", "hex has no lines to filter").next("Leave out the filter, or `format`."));
        }
        let view = View { form, filter, limit: self.max_bytes.map_or(View::default().limit, |limit| limit.0 as usize) };
        Ok(Reading {
            cursor: self.cursor.map(|cursor| cursor.0),
            view,
            save_to: self.save_to.clone(),
            ..Reading::by(call)
        })
    }
}

arguments! {
    pub struct LineArgs {
        /// Any serial port, in place of a probe's.
        port: Option<String>,
        /// Kept while open.
        baud: Option<Within<50, 20_000_000>>,
        /// Default 8N1.
        framing: Option<String>,
        /// From list_probes.
        probe_serial: Option<ProbeSerial>,
    }
}

report! {
    pub struct LineReport {
        /// The serial port that was used.
        console_port: Option<String>,
        /// How the serial port was found.
        console_port_source: Option<&'static str>,
        /// Its speed and framing.
        port_settings: Option<String>,
        /// The port was closed for a time, so text may be missing.
        console_gap_note: Option<String>,
    }
}

impl LineArgs {
    /// The port that `port` names, or a probe's console.
    pub async fn open(
        &self,
        session: &Session,
        queueing: Queueing,
        report: &mut LineReport,
    ) -> Result<Arc<Line>, Failure> {
        let framing = self.framing.as_deref().map(|text| {
            Framing::parse(text).ok_or_else(|| {
                invalid("framing", "must be 5 to 8 data bits, N, E or O, and 1 or 2 stop bits, such as 7E1")
            })
        });
        let tuning = Tuning {
            baud: self.baud.map(|baud| baud.0),
            framing: framing.transpose()?,
            only_watches: session.call.is_from_page,
        };
        let line = match named_port(&self.port, &self.probe_serial)? {
            Some(path) => {
                report.console_port = Some(path.to_owned());
                console::named_line(session, path, tuning).await?
            }
            None => console::line(session, self.probe_serial.clone(), tuning, queueing).await?,
        };
        report.console_port_source = session.log().console_port.as_ref().map(|port| port.source);
        report.port_settings = line.speed().map(|it| it.to_string());
        // The note is given once, and is for the client that missed the text.
        report.console_gap_note = if session.call.is_from_page { None } else { line.take_gap_note() };
        Ok(line)
    }
}

/// The value of `port`, which cannot go with `probe_serial`.
pub fn named_port<'a>(
    port: &'a Option<String>,
    probe_serial: &Option<ProbeSerial>,
) -> Result<Option<&'a str>, Failure> {
    match port.as_deref() {
        Some(_) if probe_serial.is_some() => {
            Err(invalid("port", "cannot go with `probe_serial`").next("Leave out one of the two."))
        }
        Some(path) if cfg!(unix) && !path.starts_with('/') => {
            Err(invalid("port", "must be an absolute path, such as /dev/ttyUSB0").next("list_probes has the ports."))
        }
        port => Ok(port),
    }
}
