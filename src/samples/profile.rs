//! PC samples, by function and by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::shortened;
use crate::cortexm::is_pc_sample;

pub(super) const ROWS: usize = 15;
const NAME_CHARS: usize = 160;
const NO_ADDRESS: &str = "(no address, as in sleep)";
const NO_FUNCTION: &str = "(in no function of this ELF)";

/// Names with their samples, the most sampled first.
pub(super) type Ranking = Vec<(String, usize)>;

pub struct Profile {
    pub samples: usize,
    /// Every sample is in one of these.
    pub(super) functions: Ranking,
    pub(super) lines: Ranking,
}

impl Profile {
    /// `counts` has each reading of DWT_PCSR, and `name` gives the function and the line of an address.
    pub fn of(counts: &BTreeMap<u32, usize>, name: impl Fn(u32) -> (Option<String>, Option<String>)) -> Self {
        let (mut functions, mut lines) = (BTreeMap::new(), BTreeMap::new());
        for (&word, &count) in counts {
            let (function, line) = if is_pc_sample(word) { name(word & !1) } else { (Some(NO_ADDRESS.into()), None) };
            *functions.entry(function.unwrap_or_else(|| NO_FUNCTION.into())).or_default() += count;
            if let Some(line) = line {
                *lines.entry(line).or_default() += count;
            }
        }
        Self { samples: counts.values().sum(), functions: ranked(functions), lines: ranked(lines) }
    }

    /// The result's fields.
    pub fn summary(&self) -> Vec<(String, Value)> {
        let mut fields = vec![("samples".to_owned(), self.samples.into())];
        for (kind, ranking) in [("function", &self.functions), ("line", &self.lines)] {
            let row = |(name, samples): &(String, usize)| {
                let name = shortened(name, NAME_CHARS);
                json!({kind: name, "percent": self.percent(*samples), "samples": samples})
            };
            fields.push((format!("{kind}s"), ranking.iter().take(ROWS).map(row).collect()));
            if let Some(rest) = ranking.get(ROWS..).filter(|rest| !rest.is_empty()) {
                let percent = self.percent(rest.iter().map(|(_, samples)| samples).sum());
                fields.push((format!("{kind}s_not_shown"), json!({"count": rest.len(), "percent": percent})));
            }
        }
        fields
    }

    pub(super) fn percent(&self, samples: usize) -> f64 {
        (1000.0 * samples as f64 / self.samples.max(1) as f64).round() / 10.0
    }
}

fn ranked(counts: BTreeMap<String, usize>) -> Ranking {
    let mut ranking: Ranking = counts.into_iter().collect();
    ranking.sort_by_key(|&(_, samples)| Reverse(samples));
    ranking
}
