//! Values over time: their summary, and the table or plot that holds them all. Nothing here
//! touches the target.

mod csv;
mod current;
mod file;
mod plot;
mod profile;
mod saving;
mod summary;

pub use current::{Current, CurrentSummary};
pub use file::{Destination, FileFormat};
pub use plot::Captions;
pub use profile::{Profile, ProfileSummary};
pub use saving::{SavedSamples, save};
pub use summary::Summary;

use std::collections::HashMap;
use std::time::Duration;

use crate::cortexm::CoreState;
use crate::program::variables::Scalar;

/// How a file shows that it is ours to replace.
const AUTHOR: &str = "stlink-witness";

/// One scalar through all the samples.
#[derive(Debug)]
struct Series {
    name: String,
    item: usize,
    /// Each value, and the sample that it first shows in. A scalar has none while a pointer on the
    /// way to it is null, or its Rust enum is another variant.
    steps: Vec<(usize, Option<Scalar>)>,
    /// The samples that tell nothing of it. They are no change.
    missed: Vec<usize>,
}

impl Series {
    fn changes(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }

    fn at(&self, sample: usize) -> Option<&Scalar> {
        let after = self.steps.partition_point(|(from, _)| *from <= sample);
        self.steps[..after].last()?.1.as_ref().filter(|_| self.missed.binary_search(&sample).is_err())
    }

    fn values(&self) -> impl Iterator<Item = &Scalar> {
        self.steps.iter().filter_map(|(_, value)| value.as_ref())
    }
}

#[derive(Debug, Default)]
pub struct Samples {
    /// Seconds since the first sample, to the millisecond.
    times: Vec<f64>,
    cores: Vec<CoreState>,
    series: Vec<Series>,
    positions: HashMap<String, usize>,
    /// For each item, the samples that missed it.
    missed: Vec<Vec<usize>>,
}

impl Samples {
    /// Adds a sample that was taken `at` after the first. It has each item's scalars, in the same
    /// order every time, or `None` for an item that it missed.
    pub fn push(&mut self, at: Duration, core: CoreState, items: Vec<Option<Vec<(String, Scalar)>>>) {
        let sample = self.len();
        self.missed.resize(items.len(), Vec::new());
        let mut now = vec![None; self.series.len()];
        for (item, scalars) in items.into_iter().enumerate() {
            self.missed[item].extend(scalars.is_none().then_some(sample));
            for (name, scalar) in scalars.into_iter().flatten() {
                let position = *self.positions.entry(name).or_insert_with_key(|name| {
                    let missed = self.missed[item].clone();
                    let absent_from = (0..sample).find(|earlier| missed.binary_search(earlier).is_err());
                    let steps = Vec::from_iter(absent_from.map(|earlier| (earlier, None)));
                    self.series.push(Series { name: name.clone(), item, steps, missed });
                    now.push(None);
                    now.len() - 1
                });
                now[position] = Some(scalar);
            }
        }
        for (series, value) in self.series.iter_mut().zip(now) {
            if value.is_none() && self.missed[series.item].last() == Some(&sample) {
                series.missed.push(sample);
            } else if series.steps.last().is_none_or(|(_, last)| *last != value) {
                series.steps.push((sample, value));
            }
        }
        self.times.push(at.as_millis() as f64 / 1000.0);
        self.cores.push(core);
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// The time of the latest sample.
    pub fn seconds(&self) -> f64 {
        self.times.last().copied().unwrap_or_default()
    }

    /// Those that changed come first. Otherwise the order is the caller's.
    fn by_interest(&self) -> impl Iterator<Item = &Series> {
        let those = |changed: bool| self.series.iter().filter(move |series| (series.changes() > 0) == changed);
        those(true).chain(those(false))
    }
}

/// `text` in at most `limit` characters, without its middle if need be: a path's end matters.
fn shortened(text: &str, limit: usize) -> String {
    let count = text.chars().count();
    if count <= limit {
        return text.to_owned();
    }
    let head = limit / 2;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(count + head + 1 - limit)).collect()
}

#[cfg(test)]
impl Samples {
    /// A sample every 100 ms of each series, which are all as long as the first.
    fn of(series: &[(&str, Vec<Option<Scalar>>)]) -> Self {
        let mut samples = Self::default();
        for sample in 0..series[0].1.len() {
            let scalars = series.iter().filter_map(|(name, values)| Some((name.to_string(), values[sample].clone()?)));
            samples.push(Duration::from_millis(100 * sample as u64), CoreState::Running, vec![Some(scalars.collect())]);
        }
        samples
    }
}
