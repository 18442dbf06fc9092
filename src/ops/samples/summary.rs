//! What the samples show, in few bytes.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{Samples, Series, shortened};
use crate::program::variables::Scalar;
use crate::reports::report;

const SCALARS_SHOWN: usize = 48;
const VALUES_LISTED: usize = 6;
const TEXT_SHOWN: usize = 80;

report! {
    pub struct Summary {
        /// How many samples were taken.
        samples: Option<usize>,
        /// The time from the first to the last.
        seconds: Option<f64>,
        /// The mean time between two.
        interval_s: Option<f64>,
        /// In how many samples the core was in each state.
        core: Map<String, Value>,
        /// For each scalar, its `value`, or its `first`, `last`, `min`, `max` and `changes`.
        values: Map<String, Value>,
        /// How many scalars are left out. Those that changed come first.
        values_not_shown: usize,
    }
}

impl Samples {
    pub fn summary(&self) -> Summary {
        let mut cores = Map::new();
        for core in &self.cores {
            let count = cores.entry(core.name()).or_insert(0.into());
            *count = (count.as_u64().unwrap_or_default() + 1).into();
        }
        let shown = self.by_interest().take(SCALARS_SHOWN);
        let values: Map<String, Value> = shown.map(|series| (series.name.clone(), self.describe(series))).collect();
        let interval = (self.len() > 1).then(|| (1e5 * self.seconds() / (self.len() - 1) as f64).round() / 1e5);
        let values_not_shown = self.series.len() - values.len();
        Summary {
            samples: Some(self.len()),
            seconds: Some(self.seconds()),
            interval_s: interval,
            core: cores,
            values,
            values_not_shown,
        }
    }

    fn describe(&self, series: &Series) -> Value {
        let mut fields = self.course(series);
        let lacking = (0..self.len()).filter(|&sample| series.at(sample).is_none()).count();
        for (field, count) in [("absent", lacking - series.missed.len()), ("missed", series.missed.len())] {
            if count > 0 {
                fields[field] = count.into();
            }
        }
        fields
    }

    fn course(&self, series: &Series) -> Value {
        let [first, last] =
            [series.steps.first(), series.steps.last()].map(|step| shown(step.and_then(|(_, value)| value.as_ref())));
        let Some(&(first_change, _)) = series.steps.get(1) else { return json!({"value": first, "changes": 0}) };
        let mut fields = json!({
            "first": first,
            "last": last,
            "changes": series.changes(),
            "first_change_s": self.times[first_change],
        });
        for (field, direction) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
            if let Some(extreme) = extreme(series, direction) {
                fields[field] = shown(Some(extreme));
            }
        }
        let mut known = HashSet::new();
        let distinct: Vec<_> = series.values().filter(|value| known.insert(value.to_string())).collect();
        if distinct.len() <= VALUES_LISTED {
            fields["seen"] = distinct.into_iter().map(|value| shown(Some(value))).collect();
        } else {
            fields["distinct"] = distinct.len().into();
        }
        fields
    }
}

/// A NaN has no place in an order, nor has a Rust enum's variant.
fn extreme(series: &Series, direction: Ordering) -> Option<&Scalar> {
    let ordered = series.values().filter(|value| !matches!(value, Scalar::Variant { .. }));
    let numbers = ordered.filter_map(|value| Some((value.number().filter(|number| !number.as_f64().is_nan())?, value)));
    numbers.reduce(|best, next| if next.0.compare(best.0) == Some(direction) { next } else { best }).map(|best| best.1)
}

fn shown(value: Option<&Scalar>) -> Value {
    match value.map_or(Value::Null, Scalar::to_json) {
        Value::String(text) => shortened(&text, TEXT_SHOWN).into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::variables::Number;
    use crate::reports::{Field, Sheet};

    fn written(summary: &Summary) -> Value {
        let mut sheet = Sheet::default();
        summary.write("", &mut sheet);
        sheet.fields.into()
    }

    fn words(values: impl IntoIterator<Item = u32>) -> Vec<Option<Scalar>> {
        values.into_iter().map(|value| Some(Scalar::word(value, []))).collect()
    }

    #[test]
    fn few_values_are_listed_and_many_are_counted() {
        let samples = Samples::of(&[
            ("still", words([7; 8])),
            ("few", words([2, 2, 1, 9, 1, 3, 4, 5])),
            ("many", words([0, 1, 2, 3, 4, 5, 6, 6])),
        ]);
        let expected = json!({
            "samples": 8, "seconds": 0.7, "interval_s": 0.1, "core": {"running": 8},
            "values": {
                "few": {"first": 2, "last": 5, "changes": 6, "first_change_s": 0.2, "min": 1, "max": 9, "seen": [2, 1, 9, 3, 4, 5]},
                "many": {"first": 0, "last": 6, "changes": 6, "first_change_s": 0.1, "min": 0, "max": 6, "distinct": 7},
                "still": {"value": 7, "changes": 0},
            },
        });
        assert_eq!(written(&samples.summary()).to_string(), expected.to_string());
    }

    #[test]
    fn a_nan_or_an_absence_is_a_change_but_no_limit() {
        let levels = [None, Some(f32::NAN), Some(f32::NAN), Some(-1.5), Some(0.1), None];
        let levels = levels.map(|level| level.map(|level| Scalar::Number(Number::Single(level))));
        let expected = json!({
            "first": null, "last": null, "changes": 4, "first_change_s": 0.1,
            "min": -1.5, "max": 0.1, "seen": ["NaN", -1.5, 0.1], "absent": 2,
        });
        assert_eq!(Samples::of(&[("level", levels.into())]).summary().values["level"], expected);
    }

    #[test]
    fn a_missed_sample_is_no_change() {
        let mut samples = Samples::default();
        for seen in [false, true, false, true] {
            let scalars = seen.then(|| vec![("p->id".to_owned(), Scalar::word(7, []))]);
            samples.push(std::time::Duration::ZERO, crate::cortexm::CoreState::Running, vec![scalars]);
        }
        assert_eq!(samples.summary().values["p->id"], json!({"value": 7, "changes": 0, "missed": 2}));
        assert_eq!(samples.to_csv().matches(",,").count(), 2);
    }

    #[test]
    fn the_one_scalar_that_changes_is_not_among_those_left_out() {
        let names: Vec<String> = (0..60).map(|at| format!("a[{at}]")).collect();
        let series = names.iter().map(|name| (name.as_str(), words([0, u32::from(name == "a[59]")])));
        let summary = Samples::of(&series.collect::<Vec<_>>()).summary();
        assert_eq!(summary.values.keys().next().unwrap(), "a[59]");
        assert_eq!(summary.values_not_shown, 12);
    }

    #[test]
    fn long_text_is_cut_visibly() {
        let summary = Samples::of(&[("log", vec![Some(Scalar::Text("é".repeat(500).into()))])]).summary();
        let text = summary.values["log"]["value"].as_str().unwrap();
        assert!(text.chars().count() == TEXT_SHOWN && text.contains('…'), "{text}");
        assert_eq!(summary.interval_s, None);
    }
}
