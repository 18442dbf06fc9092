//! PC samples, by function and by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::shortened;
use crate::cortexm::is_pc_sample;
use crate::reports::report;

pub(super) const ROWS: usize = 15;
const NAME_CHARS: usize = 160;
const NO_ADDRESS: &str = "(no address, as in sleep)";
const NO_FUNCTION: &str = "(in no function of this ELF)";

/// Names with their samples, the most sampled first.
pub(super) type Ranking = Vec<(String, usize)>;

report! {
    pub struct ProfileSummary {
        /// How many PC samples were taken.
        samples: Option<usize>,
        /// The functions with the most samples, each with its share.
        functions: Vec<Value>,
        /// The count and share of the others.
        functions_not_shown: Option<Value>,
        /// The lines with the most samples.
        lines: Vec<Value>,
        /// The count and share of the others.
        lines_not_shown: Option<Value>,
    }
}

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

    pub fn summary(&self) -> ProfileSummary {
        let rows = |kind: &str, ranking: &Ranking| {
            let row = |(name, samples): &(String, usize)| json!({kind: shortened(name, NAME_CHARS), "percent": self.percent(*samples), "samples": samples});
            ranking.iter().take(ROWS).map(row).collect()
        };
        let rest = |ranking: &Ranking| {
            let rest = ranking.get(ROWS..).filter(|rest| !rest.is_empty())?;
            Some(json!({"count": rest.len(), "percent": self.percent(rest.iter().map(|(_, samples)| samples).sum())}))
        };
        ProfileSummary {
            samples: Some(self.samples),
            functions: rows("function", &self.functions),
            functions_not_shown: rest(&self.functions),
            lines: rows("line", &self.lines),
            lines_not_shown: rest(&self.lines),
        }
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
