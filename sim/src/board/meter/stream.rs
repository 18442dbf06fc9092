//! One acquisition, in the two formats of ST's UM2269.

use super::MeterModel;
use crate::events::Event;
use crate::quirk::{Quirk, Quirks};

const SAMPLES_A_TIMESTAMP: u64 = 1000;
/// Each sample is off by up to this share.
const NOISE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Ascii,
    Binary,
}

pub struct Acquisition {
    model: MeterModel,
    format: Format,
    rate: u64,
    wanted: u64,
    taken: u64,
    milliseconds: u64,
    /// The sum of every millisecond's true current.
    total: f64,
    /// That sum and the milliseconds, as they were at the last sample.
    sampled: (f64, u64),
    extremes: (f64, f64),
    noise: fastrand::Rng,
}

impl Acquisition {
    pub fn new(model: MeterModel, format: Format, rate: u32, seconds: f64) -> Acquisition {
        Acquisition {
            model,
            format,
            rate: rate.into(),
            wanted: if seconds == 0.0 { u64::MAX } else { (seconds * f64::from(rate)).round() as u64 },
            taken: 0,
            milliseconds: 0,
            total: 0.0,
            sampled: (0.0, 0),
            extremes: (f64::MAX, 0.0),
            noise: fastrand::Rng::with_seed(1),
        }
    }

    pub fn stop(&mut self) {
        self.wanted = self.taken;
    }

    pub fn is_over(&self) -> bool {
        self.taken >= self.wanted
    }

    /// A millisecond passes at `amps`. A sample is the mean since the one before.
    pub fn pass(&mut self, amps: f64, is_full: bool, quirks: &Quirks, out: &mut Vec<u8>) {
        (self.total, self.milliseconds) = (self.total + amps, self.milliseconds + 1);
        let due = self.milliseconds * self.rate / 1000;
        if due == self.taken {
            return;
        }
        let mean = (self.total - self.sampled.0) / (self.milliseconds - self.sampled.1) as f64;
        self.sampled = (self.total, self.milliseconds);
        while self.taken < due.min(self.wanted) {
            let is_halfway = self.taken == self.wanted / 2;
            let strikes = |quirk| is_halfway && quirks.contains(&quirk);
            // The manual gives text a second at 10 kHz, and no faster rate.
            let is_too_fast = self.format == Format::Ascii && self.rate > 5000 && self.taken >= 10_000;
            if is_full || is_too_fast || strikes(Quirk::MeterOverflow) {
                self.text(0xF1, "error: buffer overflow", out);
                return self.stop();
            }
            if strikes(Quirk::MeterCalibrates) {
                self.text(0xF2, "warning: calibration", out);
            }
            if self.model == MeterModel::Lpm01a && self.taken.is_multiple_of(SAMPLES_A_TIMESTAMP) {
                self.timestamp(out);
            }
            let amps = mean * (1.0 + NOISE * (2.0 * self.noise.f64() - 1.0));
            self.extremes = (self.extremes.0.min(amps), self.extremes.1.max(amps));
            match self.format {
                _ if strikes(Quirk::MeterDropsSample) => {}
                Format::Ascii => out.extend(decimal(amps).bytes()),
                Format::Binary => out.extend(binary(amps)),
            }
            self.taken += 1;
        }
    }

    /// Ends the stream, and returns the truth about it.
    pub fn finish(&self, out: &mut Vec<u8>) -> Event {
        out.extend(if self.format == Format::Ascii { &b"end\r\n"[..] } else { &[0xF0, 0xF4, 0xFF, 0xFF] });
        let (least, most) = (decimal(self.extremes.0.min(self.extremes.1)), decimal(self.extremes.1));
        out.extend(format!("summary beg\r\n{least}{most}summary end\r\n").bytes());
        Event::Measured { samples: self.taken, average_ua: 1e6 * self.total / self.milliseconds as f64 }
    }

    fn text(&self, tag: u8, text: &str, out: &mut Vec<u8>) {
        let line = format!("{text}\r\n");
        match self.format {
            Format::Ascii => out.extend(line.bytes()),
            Format::Binary => out.extend([&[0xF0, tag], line.as_bytes(), &[0xFF, 0xFF]].concat()),
        }
    }

    fn timestamp(&self, out: &mut Vec<u8>) {
        let time = (self.taken * 1000 / self.rate) as u32;
        match self.format {
            Format::Ascii => {
                out.extend(format!("TimeStamp: {:03}s {:03}ms, buff 00%\r\n\0", time / 1000, time % 1000).bytes());
            }
            Format::Binary => out.extend([&[0xF0, 0xF3][..], &time.to_be_bytes(), &[0, 0xFF, 0xFF]].concat()),
        }
    }
}

/// Four digits and a power of ten.
fn decimal(amps: f64) -> String {
    let digits = |power: i32| (amps * 10f64.powi(power)).round();
    let power = (0..=10).rev().find(|&power| digits(power) < 1e4).unwrap_or(0);
    format!("{:04}-{power:02}\r\n", digits(power))
}

/// A negative power of sixteen in four bits, and twelve bits of digits.
fn binary(amps: f64) -> [u8; 2] {
    let digits = |power: u16| (amps * 16f64.powi(power.into())).round();
    let power = (0..=14).rev().find(|&power| digits(power) < 4096.0).unwrap_or(0);
    (power << 12 | digits(power) as u16).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_written_as_in_the_manual() {
        assert_eq!([decimal(640.9e-6), decimal(2.3e-9)], ["6409-07\r\n", "0023-10\r\n"]);
        assert_eq!([binary(640.9e-6), binary(79.35e-3)], [[0x52, 0xA0], [0x31, 0x45]]);
    }
}
