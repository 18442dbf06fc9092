//! Where values lie on an axis, and what its ticks say.

use std::collections::{HashMap, HashSet};

use crate::base::hex;
use crate::samples::{Series, shortened};
use crate::variables::{Number, Scalar};

pub const LABEL_CHARS: usize = 20;
const NAMES_LABELLED: usize = 8;
/// Heights stay finite when the largest doubles of both signs are on one axis.
const HALF: f64 = 0.5;

/// The vertical axis of one series. Heights run from 0 to 1, whatever the values are.
pub enum Axis {
    /// Each value that was seen has a level of its own, counted from the bottom.
    Names(HashMap<String, usize>),
    Numbers {
        least: Number,
        most: Number,
        is_address: bool,
    },
}

impl Axis {
    pub fn of(series: &Series) -> Self {
        let is_amount = |value: &Scalar| matches!(value, Scalar::Number(_) | Scalar::Character(_));
        let order = |a: &Number, b: &Number| a.compare(*b).unwrap_or(std::cmp::Ordering::Equal);
        let mut known = HashSet::new();
        let mut names: Vec<&Scalar> =
            series.values().filter(|value| !is_amount(value) && known.insert(value.to_string())).collect();
        let numbers = || series.values().filter_map(finite);
        match numbers().min_by(order).zip(numbers().max_by(order)) {
            Some((least, most)) if names.is_empty() || names.len() > NAMES_LABELLED => {
                Self::Numbers { least, most, is_address: matches!(names.first(), Some(Scalar::Pointer(_))) }
            }
            _ => {
                names.sort_by(|a, b| {
                    a.number().zip(b.number()).map_or(std::cmp::Ordering::Equal, |(a, b)| order(&a, &b))
                });
                Self::Names(names.iter().map(ToString::to_string).zip(0..).collect())
            }
        }
    }

    /// `None` for a NaN or an infinity.
    pub fn height(&self, value: &Scalar) -> Option<f64> {
        match self {
            Self::Names(levels) => Some(share(*levels.get(&value.to_string())? as f64, levels.len() as f64 - 1.0)),
            Self::Numbers { least, most, .. } => Some(share(distance(*least, finite(value)?), distance(*least, *most))),
        }
    }

    pub fn ticks(&self) -> Vec<(f64, String)> {
        let mut ticks: Vec<(f64, String)> = match *self {
            Self::Names(ref levels) => {
                let every = levels.len().div_ceil(NAMES_LABELLED);
                let mut labelled: Vec<_> = levels.iter().filter(|&(_, level)| level % every == 0).collect();
                labelled.sort_by_key(|&(_, level)| level);
                let tick =
                    |(name, &level): (&String, &usize)| (share(level as f64, levels.len() as f64 - 1.0), name.clone());
                labelled.into_iter().map(tick).collect()
            }
            Self::Numbers { least, most, is_address } => {
                let is_whole = matches!(least, Number::Natural(_) | Number::Negative(_));
                let (low, high) = (least.as_f64(), most.as_f64());
                let label = |number: Number| match number.as_u32().filter(|_| is_address) {
                    Some(address) => hex(address),
                    None if number.to_string().len() > LABEL_CHARS => format!("{:.9e}", number.as_f64()),
                    None => number.to_string(),
                };
                // The ends are the exact limits. Round values go between, where there is room.
                let between = round_values(low, high, 4, is_whole).into_iter().filter(|_| !is_address);
                let between =
                    between.map(|(value, text)| (share(HALF * value - HALF * low, HALF * high - HALF * low), text));
                let ends = [least, most].map(|end| (share(distance(least, end), distance(least, most)), label(end)));
                between.filter(|(height, _)| (0.14..=0.86).contains(height)).chain(ends).collect()
            }
        };
        ticks.dedup();
        ticks.into_iter().map(|(height, label)| (height, shortened(&label, LABEL_CHARS))).collect()
    }
}

/// About `count` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`, with their labels.
pub fn round_values(low: f64, high: f64, count: u8, only_whole: bool) -> Vec<(f64, String)> {
    let rough = (high / f64::from(count) - low / f64::from(count)).max(if only_whole { 1.0 } else { 0.0 });
    // Below this the digits of a label would be rounding errors.
    if !rough.is_normal() || rough < 1e-13 * low.abs().max(high.abs()) {
        return Vec::new();
    }
    let mut power = rough.log10().floor() as i32;
    let factor =
        [1, 2, 5].into_iter().find(|&factor| f64::from(factor) * 10f64.powi(power) >= rough).unwrap_or_else(|| {
            power += 1;
            1
        });
    let step = f64::from(factor) * 10f64.powi(power);
    let value = |multiple: i64| {
        // By way of text, so that three tenths is 0.3.
        let value: f64 = format!("{}e{power}", multiple.checked_mul(factor.into())?).parse().ok()?;
        Some((value, if value == 0.0 || (-5..12).contains(&power) { value.to_string() } else { format!("{value:e}") }))
    };
    let first = (low / step).ceil() as i64;
    (first..=first.saturating_add(count.into())).filter_map(value).filter(|(value, _)| *value <= high).collect()
}

fn finite(value: &Scalar) -> Option<Number> {
    value.number().filter(|number| number.as_f64().is_finite())
}

/// Half the way from `least` to `number`. A 64-bit count's steps would be lost in a double.
fn distance(least: Number, number: Number) -> f64 {
    match (least, number) {
        (Number::Natural(least), Number::Natural(number)) => HALF * number.abs_diff(least) as f64,
        (Number::Negative(least), Number::Negative(number)) => HALF * number.abs_diff(least) as f64,
        _ => HALF * number.as_f64() - HALF * least.as_f64(),
    }
}

/// A constant lies in the middle.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.5 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::Samples;

    fn axis_of(values: &[Scalar]) -> Axis {
        Axis::of(&Samples::of(&[("x", values.iter().cloned().map(Some).collect())]).series[0])
    }

    fn heights(numbers: &[Number]) -> Vec<Option<f64>> {
        let values: Vec<Scalar> = numbers.iter().copied().map(Scalar::Number).collect();
        values.iter().map(|value| axis_of(&values).height(value)).collect()
    }

    #[test]
    fn extreme_values_have_true_heights() {
        let thirds = [Some(0.0), Some(0.5), Some(1.0)];
        assert_eq!(heights(&[0, 1, 2].map(|n| Number::Natural((1 << 63) + n))), thirds);
        assert_eq!(heights(&[f64::MIN, 0.0, f64::MAX].map(Number::Double)), thirds);
        assert_eq!(heights(&[f64::NAN, 3.0, f64::INFINITY].map(Number::Double)), [None, Some(0.5), None]);
    }

    #[test]
    fn ticks_are_round_between_exact_limits_and_names_are_in_order() {
        let ticks = axis_of(&[-0.1, 0.7].map(|n| Scalar::Number(Number::Single(n)))).ticks();
        assert_eq!(ticks.iter().map(|(_, label)| label).collect::<Vec<_>>(), ["0.2", "0.4", "-0.1", "0.7"]);
        assert_eq!(axis_of(&[true, false].map(Scalar::Bool)).ticks(), [(0.0, "false".into()), (1.0, "true".into())]);
    }
}
