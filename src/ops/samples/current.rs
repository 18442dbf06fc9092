//! A current over time: its figures, and its table.

use std::time::Duration;

use super::csv::{signed_table, text_cell};
use crate::reports::{Nested, report};
use crate::streams::meter::Recording;

report! {
    pub struct CurrentSummary {
        /// The mean current, in microamperes.
        average_ua: Option<f64>,
        /// The least sample.
        min_ua: Option<f64>,
        /// The greatest sample.
        max_ua: Option<f64>,
        /// The charge times the meter's voltage, in microjoules. It is left out if the meter does not say its voltage.
        energy_uj: Option<f64>,
        /// How many samples the figures are from.
        samples: Option<u64>,
        /// The time that they cover.
        seconds: Option<f64>,
        /// Up to six currents that the board dwelt at, the lowest first.
        levels: Vec<Nested<LevelReport>>,
    }
}

report! {
    pub struct LevelReport {
        /// The mean current at this level.
        ua: Option<f64>,
        /// Its share of the time, from 0 to 1.
        share: Option<f64>,
        /// Its share of the charge.
        charge_share: Option<f64>,
    }
}

pub struct Current {
    pub recording: Recording,
    /// What the console printed, and how long after the first sample.
    pub lines: Vec<(Duration, String)>,
}

/// To as many digits as a meter gives, and one more.
pub(super) fn figure(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}

impl Current {
    pub fn summary(&self, millivolts: Option<u32>) -> CurrentSummary {
        let (all, seconds) = (self.recording.all, self.recording.seconds());
        let shown = |value: f64| (all.count > 0).then(|| figure(value));
        let levels = self.recording.levels().into_iter().map(|level| {
            let (share, charge_share) = (shown(level.time_share), shown(level.charge_share));
            Nested(LevelReport { ua: shown(level.average), share, charge_share })
        });
        CurrentSummary {
            average_ua: shown(all.average()),
            min_ua: shown(all.min),
            max_ua: shown(all.max),
            energy_uj: millivolts.and_then(|millivolts| shown(all.average() * seconds * f64::from(millivolts) / 1e3)),
            samples: Some(all.count),
            seconds: Some(seconds),
            levels: levels.collect(),
        }
    }

    pub fn to_csv(&self) -> String {
        let (mut rows, mut table) = (self.recording.rows().peekable(), String::new());
        let mut lines = self.lines.iter().peekable();
        while let Some((time, row)) = rows.next() {
            let until = rows.peek().map_or(f64::INFINITY, |next| next.0);
            let printed = std::iter::from_fn(|| lines.next_if(|(at, _)| at.as_secs_f64() < until));
            let text = text_cell(&printed.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join(" | "));
            table += &format!("{time:.5},{},{},{},{text}\n", figure(row.average()), figure(row.min), figure(row.max));
        }
        signed_table("time_s,average_ua,min_ua,max_ua", "console", &table)
    }
}
