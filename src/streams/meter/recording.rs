//! Any number of samples in bounded memory. Currents are in microamperes.

use std::collections::BTreeMap;

/// Beyond this many samples, a row holds several.
const MOST_ROWS: u64 = 100_000;
const BINS_AN_OCTAVE: f64 = 8.0;
/// Smaller currents share a bin.
const LEAST_BINNED: f64 = 1e-4;
const MOST_LEVELS: usize = 6;
/// A level has this much of the time, or else of the charge.
const LEAST_SHARE: f64 = 0.01;

/// Some samples, boiled down.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
}

impl Row {
    const EMPTY: Self = Self { count: 0, sum: 0.0, min: f64::INFINITY, max: 0.0 };

    pub fn average(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    fn add(&mut self, other: &Self) {
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        *self = Self { count: self.count + other.count, sum: self.sum + other.sum, min, max };
    }

    fn of(rows: &[Self]) -> Self {
        let mut all = Self::EMPTY;
        rows.iter().for_each(|row| all.add(row));
        all
    }
}

/// A current that the board dwelt at.
#[derive(Debug, Clone, Copy)]
pub struct Level {
    pub average: f64,
    pub time_share: f64,
    pub charge_share: f64,
}

#[derive(Debug, Clone)]
pub struct Recording {
    pub rate_hz: u32,
    pub samples_a_row: u64,
    pub all: Row,
    rows: Vec<Row>,
    /// By the logarithm of the current.
    bins: BTreeMap<i32, Row>,
}

impl Recording {
    /// The caller pushes no more than `expected` samples.
    pub(super) fn new(rate_hz: u32, expected: u64) -> Self {
        let samples_a_row = expected.div_ceil(MOST_ROWS).max(1);
        Self { rate_hz, samples_a_row, all: Row::EMPTY, rows: Vec::new(), bins: BTreeMap::new() }
    }

    pub(super) fn push(&mut self, current: f64) {
        let sample = Row { count: 1, sum: current, min: current, max: current };
        self.all.add(&sample);
        match self.rows.last_mut().filter(|row| row.count < self.samples_a_row) {
            Some(row) => row.add(&sample),
            None => self.rows.push(sample),
        }
        let bin = (current.max(LEAST_BINNED).log2() * BINS_AN_OCTAVE).floor() as i32;
        self.bins.entry(bin).or_insert(Row::EMPTY).add(&sample);
    }

    pub fn seconds(&self) -> f64 {
        self.all.count as f64 / f64::from(self.rate_hz)
    }

    /// Each row, with the time at which it begins.
    pub fn rows(&self) -> impl Iterator<Item = (f64, Row)> + '_ {
        self.thinned_to(self.rows.len())
    }

    /// The same in at most `most` rows, which keep every peak.
    pub fn thinned_to(&self, most: usize) -> impl Iterator<Item = (f64, Row)> + '_ {
        let each = self.rows.len().div_ceil(most.max(1)).max(1);
        let time = move |at: usize| ((at * each) as u64 * self.samples_a_row) as f64 / f64::from(self.rate_hz);
        self.rows.chunks(each).enumerate().map(move |(at, rows)| (time(at), Row::of(rows)))
    }

    /// The lowest first. Each is a peak of the histogram with its slopes, so noise makes no levels of its own.
    pub fn levels(&self) -> Vec<Level> {
        let (mut bins, mut levels) = (self.bins.clone(), Vec::new());
        while let Some((&top, &peak)) = bins.iter().max_by_key(|(_, bin)| bin.count) {
            bins.remove(&top);
            let mut hill = peak;
            for step in [-1, 1] {
                let (mut at, mut valley) = (top + step, peak.count as f64);
                // Counts scatter by their square root, so a smaller rise begins no other hill.
                while let Some(bin) = bins.get(&at).filter(|bin| bin.count as f64 <= valley + 4.0 * valley.sqrt()) {
                    hill.add(bin);
                    valley = valley.min(bin.count as f64);
                    bins.remove(&at);
                    at += step;
                }
            }
            levels.push(Level {
                average: hill.average(),
                time_share: hill.count as f64 / self.all.count as f64,
                charge_share: hill.sum / self.all.sum.max(f64::MIN_POSITIVE),
            });
        }
        let weight = |level: &Level| level.time_share.max(level.charge_share);
        levels.retain(|level| weight(level) >= LEAST_SHARE);
        levels.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        levels.truncate(MOST_LEVELS);
        levels.sort_by(|a, b| a.average.total_cmp(&b.average));
        levels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(count: u64, mut current: impl FnMut(u64) -> f64) -> Recording {
        let mut recording = Recording::new(100_000, count);
        (0..count).for_each(|at| recording.push(current(at)));
        recording
    }

    #[test]
    fn the_longest_recording_is_bounded_and_keeps_a_lone_peak() {
        let recording = recorded(6_000_000, |at| if at == 3_000_001 { 9000.0 } else { 2.0 });
        assert_eq!((recording.rows.len() as u64, recording.seconds()), (MOST_ROWS, 60.0));
        let peaks: Vec<f64> = recording.thinned_to(600).filter(|(_, row)| row.max == 9000.0).map(|it| it.0).collect();
        assert!(matches!(peaks[..], [time] if (29.9..=30.0).contains(&time)), "{peaks:?}");
    }

    #[test]
    fn a_noisy_sleep_is_one_level_and_a_brief_burst_counts_by_its_charge() {
        let mut noise = fastrand::Rng::with_seed(3);
        let levels = recorded(100_000, |at| match at % 1000 {
            0 => 20_000.0,
            1..=100 => 599.5 + noise.f64(),
            _ => 1.0 + noise.f64() + noise.f64(),
        });
        let shown = |level: &Level| format!("{:.0} {:.3} {:.2}", level.average, level.time_share, level.charge_share);
        let shown: Vec<String> = levels.levels().iter().map(shown).collect();
        assert_eq!(shown, ["2 0.899 0.02", "600 0.100 0.73", "20000 0.001 0.24"]);
    }
}
