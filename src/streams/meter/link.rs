//! The dialogue with a meter. Each step waits on a thread of its own, and has a deadline.

use std::io::{ErrorKind as IoError, Read, Write};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serialport::SerialPort;

use super::Recording;
use super::decode::{self, Decoder, Format, Item};
use crate::base::{Call, ErrorKind, Failure, locked, pattern};
use crate::streams::{Framing, Sealed, Speed, serial};

/// The LPM01A's. A V3PWR takes any.
const BAUD: u32 = 3_686_400;
const REPLY_LIMIT: Duration = Duration::from_secs(3);
/// Longer than the slowest rate leaves between two samples.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
const UNREAD_LIMIT: usize = 64 << 10;
/// Above this, a stream of text overflows the meter's buffer.
const FASTEST_ASCII_HZ: u32 = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Model {
    Lpm01a,
    V3pwr,
}

impl Model {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lpm01a => "X-NUCLEO-LPM01A",
            Self::V3pwr => "STLINK-V3PWR",
        }
    }

    /// What it can supply, and in what steps.
    pub fn millivolts(self) -> (RangeInclusive<u32>, u32) {
        match self {
            Self::Lpm01a => (1800..=3300, 1),
            Self::V3pwr => (1600..=3600, 100),
        }
    }

    /// What it can measure. The LPM01A is rated to 10 mA, and is seen to give out at 50.
    pub fn microamps(self) -> RangeInclusive<f64> {
        match self {
            Self::Lpm01a => 0.1..=50_000.0,
            Self::V3pwr => 0.1..=500_000.0,
        }
    }
}

/// A rate that the meters have, and a time that is a whole number of samples.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    rate_hz: u32,
    milliseconds: u64,
}

impl Plan {
    pub fn new(length: Duration, rate_hz: u32) -> Result<Self, Failure> {
        let rates = (0..=5).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u32.pow(power)));
        let (below, above): (Vec<u32>, Vec<u32>) = rates.partition(|&rate| rate <= rate_hz);
        let invalid = |message: String| Failure::new(ErrorKind::InvalidArgument, message);
        if let Some((below, above)) = below.last().zip(above.first()).filter(|&(&below, _)| below != rate_hz) {
            let message = format!("`rate_hz` is {rate_hz}, and the meters take only 1, 2 or 5 times a power of ten");
            return Err(invalid(message).next(format!("Give {below} or {above}.")));
        }
        let step = u64::from(1000 / rate_hz.max(1)).max(1);
        match (length.as_secs_f64() * 1000.0 / step as f64).round() as u64 {
            0 => Err(invalid(format!("`seconds` is too short for a sample at {rate_hz} Hz"))
                .next(format!("Give at least {}.", step as f64 / 1000.0))),
            steps => Ok(Self { rate_hz, milliseconds: steps * step }),
        }
    }

    pub fn length(self) -> Duration {
        Duration::from_millis(self.milliseconds)
    }

    pub fn samples(self) -> u64 {
        self.milliseconds * u64::from(self.rate_hz) / 1000
    }

    pub fn format(self) -> Format {
        if self.rate_hz <= FASTEST_ASCII_HZ { Format::Ascii } else { Format::Binary }
    }
}

/// What spoils a stream.
#[derive(Debug, Clone)]
pub enum Flaw {
    /// Whatever the meter sent that is no sample and no routine message.
    Sent(Item),
    TooMany,
    NoEnd,
    PortLost(Failure),
}

/// What a meter sent, once it had named itself and acknowledged each setting.
#[derive(Debug)]
pub struct Acquisition {
    pub model: Model,
    pub plan: Plan,
    pub began: Instant,
    pub recording: Recording,
    /// The first.
    pub flaw: Option<Flaw>,
    pub(super) _sealed: Sealed,
}

/// A meter that has named itself.
pub struct Meter {
    pub model: Model,
    pub firmware: String,
    number: String,
    link: Arc<Mutex<Link>>,
}

impl Meter {
    pub async fn open(path: &str) -> Result<Self, Failure> {
        let port = serial::open(path, Speed { baud: BAUD, framing: Framing::default() })?;
        let link = Arc::new(Mutex::new(Link { port, path: path.to_owned(), unread: Vec::new() }));
        let (model, number, firmware) = on_thread(&link, Link::greet).await?;
        Ok(Self { model, firmware, number, link })
    }

    /// Its model, its own number and its firmware.
    pub fn identity(&self) -> String {
        format!("{} {}, firmware {}", self.model.name(), self.number, self.firmware)
    }

    /// `None` if the meter will not say.
    pub async fn millivolts(&self) -> Result<Option<u32>, Failure> {
        let reply = on_thread(&self.link, |link| link.ask("volt get")).await?;
        let volts = reply.ok().and_then(|reply| decode::number(reply.rsplit([' ', ':']).next()?));
        Ok(volts.map(|volts| (volts * 1000.0).round() as u32))
    }

    /// `None` if the meter will not say.
    pub async fn is_on(&self) -> Result<Option<bool>, Failure> {
        let reply = on_thread(&self.link, |link| link.ask("pwr get")).await?;
        Ok(reply.ok().and_then(|reply| Some(&pattern!(r"\b(on|off)\b").captures(&reply)?[1] == "on")))
    }

    pub async fn set_millivolts(&self, millivolts: u32) -> Result<(), Failure> {
        on_thread(&self.link, move |link| link.set(&format!("volt {millivolts}m"))).await
    }

    pub async fn switch(&self, on: bool) -> Result<(), Failure> {
        on_thread(&self.link, move |link| link.set(if on { "pwr on" } else { "pwr off" })).await
    }

    /// Sets all that an earlier client may have changed, but for the supply.
    pub async fn prepare(&self, plan: Plan) -> Result<Prepared, Failure> {
        let model = self.model;
        on_thread(&self.link, move |link| link.prepare(model, plan)).await?;
        Ok(Prepared { link: self.link.clone(), model, plan })
    }
}

/// A meter that has acknowledged every setting.
pub struct Prepared {
    link: Arc<Mutex<Link>>,
    model: Model,
    plan: Plan,
}

impl Prepared {
    /// This switches on a supply that is off.
    pub async fn acquire(self, call: Arc<Call>) -> Result<Acquisition, Failure> {
        let Self { link, model, plan } = self;
        on_thread(&link, move |link| link.acquire(model, plan, &call)).await
    }
}

async fn on_thread<T: Send + 'static>(
    link: &Arc<Mutex<Link>>,
    work: impl FnOnce(&mut Link) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let link = link.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&mut locked(&link))).await;
    outcome.map_err(|error| Failure::new(ErrorKind::Internal, format!("a bug stopped the meter's reader: {error}")))?
}

struct Link {
    port: Box<dyn SerialPort>,
    path: String,
    unread: Vec<u8>,
}

impl Link {
    /// Errors are passed over here: an earlier client may have left one, or a stream running.
    fn greet(&mut self) -> Result<(Model, String, String), Failure> {
        self.send("stop")?;
        self.send("powershield")?;
        let name = pattern!(r"(?i)ack (powershield|STLINK-V3PWR)[: ]*([\w.-]{0,64})");
        let named =
            self.wait_for(|line| name.captures(line).map(|found| (found[1].to_owned(), found[2].to_owned())))?;
        let (name, number) = named.ok_or_else(|| {
            Failure::new(ErrorKind::NoMeter, format!("{} did not name itself as one of ST's power meters", self.path))
                .next("Check the meter's port in the board file or STLINK_MCP_POWER_METER, and replug the meter.")
        })?;
        let model = if name.eq_ignore_ascii_case("powershield") { Model::Lpm01a } else { Model::V3pwr };
        self.set("htc")?;
        // This turns a V3PWR's prompt off.
        let mut commands = (model == Model::V3pwr).then_some("power_monitor").into_iter().chain(["status", "version"]);
        commands.try_for_each(|command| self.send(command))?;
        let version =
            self.wait_for(|line| Some(line.strip_prefix("ack version")?.trim_matches([':', ' ']).to_owned()))?;
        let version = version.ok_or_else(|| self.no_answer("version"))?;
        Ok((model, number, format!("{version:.40}")))
    }

    fn prepare(&mut self, model: Model, plan: Plan) -> Result<(), Failure> {
        let own = (model == Model::Lpm01a).then_some("acqmode dyn");
        let mut fixed = ["pwrend on", "output current", "trigsrc sw", "trigdelay 1m"].into_iter().chain(own);
        fixed.try_for_each(|command| self.set(command))?;
        match plan.format() {
            Format::Ascii => self.set("format ascii_dec")?,
            // ST's manual has the first spelling, and its script for the V3PWR the second.
            Format::Binary if self.ask("format bin_hexa")?.is_ok() => {}
            Format::Binary => self.set("format bin_hex")?,
        }
        let Plan { rate_hz: rate, milliseconds: time } = plan;
        self.set(&if rate >= 1000 { format!("freq {}k", rate / 1000) } else { format!("freq {rate}") })?;
        self.set(&if time % 1000 == 0 { format!("acqtime {}", time / 1000) } else { format!("acqtime {time}m") })
    }

    fn acquire(&mut self, model: Model, plan: Plan, call: &Call) -> Result<Acquisition, Failure> {
        self.set("start")?;
        let recording = Recording::new(plan.rate_hz, plan.samples());
        let mut taken = Acquisition { model, plan, began: Instant::now(), recording, flaw: None, _sealed: Sealed };
        let (mut decoder, mut last_sample) = (Decoder::new(plan.format()), Instant::now());
        while taken.flaw.is_none() && call.check_cancelled().is_ok() {
            let before = taken.recording.all.count;
            if decoder.push(&std::mem::take(&mut self.unread)).into_iter().any(|item| taken.take_in(item)) {
                return Ok(taken);
            }
            if taken.recording.all.count > before {
                last_sample = Instant::now();
            }
            let is_overdue = last_sample.elapsed() > SILENCE_LIMIT || call.time_left().is_zero();
            let flaw = if is_overdue { Some(Flaw::NoEnd) } else { self.receive().err().map(Flaw::PortLost) };
            taken.flaw = taken.flaw.or(flaw);
        }
        // If this is lost, the next greeting stops it.
        let _ = self.send("stop");
        call.check_cancelled().map(|()| taken)
    }

    fn set(&mut self, command: &str) -> Result<(), Failure> {
        self.ask(command)?.map(drop).map_err(|refusal| {
            let step = match command.split(' ').next() {
                Some("acqtime") => "Give fewer `seconds`: some firmware measures for at most 10.",
                Some("freq") => "Give a lower `rate_hz`.",
                _ => "Replug the meter. If it lasts, update its firmware.",
            };
            Failure::new(ErrorKind::MeterRefused, format!("the meter refused `{command}`: {refusal:.120}")).next(step)
        })
    }

    /// The `ack` line, or else the error line. Lines about other things can come first.
    fn ask(&mut self, command: &str) -> Result<Result<String, String>, Failure> {
        self.send(command)?;
        let word = command.split(' ').next();
        let reply = self.wait_for(|line| match line.strip_prefix("ack ") {
            Some(echo) => (echo.split([' ', ':']).next() == word).then(|| Ok(line.to_owned())),
            None => line.starts_with("err").then(|| Err(line.to_owned())),
        })?;
        reply.ok_or_else(|| self.no_answer(command))
    }

    /// The first line in which `find` finds something, unless none comes in time.
    fn wait_for<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Failure> {
        let asked = Instant::now();
        loop {
            while let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(found) = find(decode::bare(&String::from_utf8_lossy(&line))) {
                    return Ok(Some(found));
                }
            }
            if asked.elapsed() > REPLY_LIMIT {
                return Ok(None);
            }
            self.unread.drain(..self.unread.len().saturating_sub(UNREAD_LIMIT));
            self.receive()?;
        }
    }

    fn send(&mut self, command: &str) -> Result<(), Failure> {
        self.port.write_all(format!("{command}\r\n").as_bytes()).map_err(|error| self.lost(&error))
    }

    fn receive(&mut self) -> Result<(), Failure> {
        let mut bytes = [0; 16 << 10];
        match self.port.read(&mut bytes) {
            Ok(0) => return Err(self.lost(&IoError::UnexpectedEof.into())),
            Ok(length) => self.unread.extend_from_slice(&bytes[..length]),
            Err(error) if matches!(error.kind(), IoError::TimedOut | IoError::Interrupted) => {}
            Err(error) => return Err(self.lost(&error)),
        }
        Ok(())
    }

    fn lost(&self, error: &std::io::Error) -> Failure {
        Failure::new(ErrorKind::PortUnavailable, format!("the meter's port {} stopped working: {error}", self.path))
            .next("Check the meter's cable, and call again.")
    }

    fn no_answer(&self, command: &str) -> Failure {
        Failure::new(ErrorKind::Timeout, format!("the meter on {} did not answer `{command}`", self.path))
            .next("Call again. If it lasts, replug the meter.")
    }
}

impl Acquisition {
    /// Whether more flowed than the meter reads with nothing on its output.
    pub fn has_load(&self) -> bool {
        self.recording.all.average() >= *self.model.microamps().start()
    }

    /// True at the end of the stream. Nothing counts after a flaw.
    fn take_in(&mut self, item: Item) -> bool {
        let count = self.recording.all.count;
        let is_count = |bytes| [u32::from_le_bytes(bytes), u32::from_be_bytes(bytes)].map(u64::from).contains(&count);
        match item {
            Item::End => return true,
            _ if self.flaw.is_some() => {}
            Item::Sample(_) if count == self.plan.samples() => self.flaw = Some(Flaw::TooMany),
            Item::Sample(amps) => self.recording.push(amps * 1e6),
            // Before the first sample there is nothing to jump from or to disturb.
            Item::Stamp(_) | Item::Jump | Item::Calibration if count == 0 => {}
            Item::Stamp(bytes) if self.model == Model::Lpm01a || is_count(bytes) => {}
            item => self.flaw = Some(Flaw::Sent(item)),
        }
        false
    }
}
