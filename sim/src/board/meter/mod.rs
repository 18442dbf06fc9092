//! A power meter in the board's supply, on a pseudo-terminal. Its current follows the core's state.

mod stream;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::event::PollFlags;

use super::Board;
use super::console::{new_terminal, state_of};
use crate::events::Event;
use crate::quirk::Quirk;
use stream::{Acquisition, Format};

// Round figures, which stand for no real chip.
const RUNNING_AMPS: f64 = 8e-3;
const HALTED_AMPS: f64 = 5e-3;
const SLEEPING_WITH_DEBUG_AMPS: f64 = 1.2e-3;
const SLEEPING_AMPS: f64 = 40e-6;
/// What ST's manual shows for a target with no power.
const NO_LOAD_AMPS: f64 = 2.3e-9;
const LOW_POWER_BITS: u32 = 0b111;

const RATES: [u32; 16] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000];
const LONGEST_COMMAND: usize = 256;
/// With more unsent bytes than this, the acquisition stops.
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum MeterModel {
    /// X-NUCLEO-LPM01A
    #[value(name = "lpm01a")]
    Lpm01a,
    /// STLINK-V3PWR, which is also the board's probe
    #[value(name = "v3pwr")]
    V3pwr,
}

pub struct Meter {
    pub model: MeterModel,
    master: File,
    path: PathBuf,
    typed: Vec<u8>,
    unsent: Vec<u8>,
    is_controlled: bool,
    is_on: bool,
    stays_on: bool,
    millivolts: u32,
    format: Format,
    rate: u32,
    /// Zero runs until `stop`.
    seconds: f64,
    acquisition: Option<Acquisition>,
}

impl Meter {
    pub fn new(model: MeterModel) -> io::Result<Meter> {
        let (master, path) = new_terminal()?;
        Ok(Meter {
            model,
            master,
            path,
            typed: Vec::new(),
            unsent: Vec::new(),
            is_controlled: model == MeterModel::V3pwr,
            is_on: true,
            stays_on: true,
            millivolts: 3300,
            format: Format::Ascii,
            rate: 100,
            seconds: 10.0,
            acquisition: None,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn next_command(&mut self) -> Option<String> {
        if state_of(&self.master).contains(PollFlags::IN) {
            let mut typed = [0; LONGEST_COMMAND];
            let len = self.master.read(&mut typed).unwrap_or(0);
            self.typed.extend(&typed[..len]);
        }
        let newline = self.typed.iter().position(|&byte| byte == b'\n');
        let end = newline.or((self.typed.len() > LONGEST_COMMAND).then_some(LONGEST_COMMAND))?;
        Some(String::from_utf8_lossy(self.typed.drain(..=end).as_slice()).trim().to_owned())
    }

    fn reply(&mut self, line: &str) {
        let text = match self.model {
            MeterModel::Lpm01a => format!("PowerShield > {line}\r\n"),
            MeterModel::V3pwr => format!("{line}\r\n\r\nstlp > "),
        };
        self.unsent.extend(text.bytes());
    }

    fn send(&mut self) {
        if state_of(&self.master).contains(PollFlags::HUP) {
            return self.unsent.clear();
        }
        while let Ok(len @ 1..) = self.master.write(&self.unsent) {
            self.unsent.drain(..len);
        }
    }

    /// What follows the echo of the command in its `ack`. `None` refuses it.
    fn obey(&mut self, words: &[&str], has: impl Fn(Quirk) -> bool) -> Option<String> {
        let is_v3 = self.model == MeterModel::V3pwr;
        match *words {
            ["stop"] => self.acquisition.iter_mut().for_each(Acquisition::stop),
            _ if self.acquisition.is_some() => return None,
            ["powershield"] if !has(Quirk::MeterNameless) => return Some(" 540000001-1110000002-4780003".into()),
            ["version"] => return Some(": 1.0.6".into()),
            ["status"] => return Some(": ok".into()),
            ["htc"] => self.is_controlled = true,
            _ if !self.is_controlled => return None,
            ["volt" | "pwr", "get"] if has(Quirk::MeterNoGet) => return None,
            ["volt", "get"] => return Some(format!(" {:04}-03", self.millivolts)),
            ["pwr", "get"] => return Some(if self.is_on { " on" } else { " off" }.into()),
            ["volt", _] | ["pwr", "on" | "off"] if has(Quirk::MeterSupplyStuck) => {}
            ["volt", volts] => {
                let range = if is_v3 { 1600..=3600 } else { 1800..=3300 };
                self.millivolts = Some((number(volts)? * 1e3).round() as u32).filter(|it| range.contains(it))?;
                self.unsent.extend(b"calibration request handled\r\n");
            }
            ["pwr", state @ ("on" | "off")] => self.is_on = state == "on",
            ["pwrend", state @ ("on" | "off")] => self.stays_on = state == "on",
            ["format", "ascii_dec"] => self.format = Format::Ascii,
            ["format", "bin_hexa"] if !is_v3 => self.format = Format::Binary,
            ["format", "bin_hex"] if is_v3 => self.format = Format::Binary,
            ["freq", rate] if !has(Quirk::MeterRefusesRate) => {
                self.rate = Some(number(rate)? as u32).filter(|rate| RATES.contains(rate))?;
            }
            ["acqtime", seconds] => self.seconds = number(seconds).filter(|&seconds| seconds <= 100.0)?,
            ["trigdelay", seconds] => drop(number(seconds)?),
            ["output", "current"] | ["trigsrc", "sw"] => {}
            ["acqmode", "dyn"] if !is_v3 => {}
            ["power_monitor"] if is_v3 => {}
            ["start"] => {
                self.is_on = true;
                self.acquisition = Some(Acquisition::new(self.model, self.format, self.rate, self.seconds));
            }
            _ => return None,
        }
        Some(String::new())
    }
}

/// Such as `1000`, `1k`, `3300m` or `100u`.
fn number(text: &str) -> Option<f64> {
    let scaled = |(suffix, scale)| Some(f64::from(text.strip_suffix(suffix)?.parse::<u32>().ok()?) * scale);
    [("", 1.0), ("k", 1e3), ("m", 1e-3), ("u", 1e-6)].into_iter().find_map(scaled)
}

impl Board {
    /// Answers the host's commands, and sends what is waiting.
    pub(super) fn serve_meter(&mut self) {
        let Some(mut meter) = self.meter.take() else { return };
        // One a turn, so that an acquisition that was told to stop has ended before the next.
        let is_ending = meter.acquisition.as_ref().is_some_and(Acquisition::is_over);
        if let Some(command) = if is_ending { None } else { meter.next_command() } {
            let (words, was_on): (Vec<&str>, _) = (command.split_whitespace().collect(), meter.is_on);
            let line = match meter.obey(&words, |quirk| self.has(quirk)) {
                Some(id) if command == "powershield" && meter.model == MeterModel::V3pwr => {
                    format!("ack STLINK-V3PWR{id}")
                }
                Some(rest) => format!("ack {command}{rest}"),
                None => "error: Command unknown".into(),
            };
            meter.reply(&line);
            self.record(Event::Meter { command });
            self.follow_supply(&meter, was_on);
        }
        meter.send();
        self.meter = Some(meter);
    }

    /// Measures the millisecond that has just been run.
    pub(super) fn meter_slice(&mut self) {
        let Some(mut meter) = self.meter.take() else { return };
        if let Some(acquisition) = &mut meter.acquisition {
            let is_full = meter.unsent.len() > BUFFER_BYTES;
            acquisition.pass(self.amps(), is_full, &self.quirks, &mut meter.unsent);
        }
        if let Some(acquisition) = meter.acquisition.take_if(|acquisition| acquisition.is_over()) {
            self.record(acquisition.finish(&mut meter.unsent));
            meter.is_on = meter.stays_on;
            self.follow_supply(&meter, true);
        }
        self.meter = Some(meter);
    }

    fn follow_supply(&mut self, meter: &Meter, was_on: bool) {
        if meter.is_on != was_on && !self.has(Quirk::MeterUnpowered) {
            self.set_powered(meter.is_on);
        }
    }

    fn amps(&mut self) -> f64 {
        match () {
            () if !self.powered || self.has(Quirk::MeterUnpowered) => NO_LOAD_AMPS,
            () if self.has(Quirk::MeterOverloaded) => 0.6,
            () if self.is_held_in_reset || self.debug.halted => HALTED_AMPS,
            () if !self.cpu.is_asleep() => RUNNING_AMPS,
            () if self.peek_word(self.model.registers.dbgmcu + 4) & LOW_POWER_BITS != 0 => SLEEPING_WITH_DEBUG_AMPS,
            () => SLEEPING_AMPS,
        }
    }
}
