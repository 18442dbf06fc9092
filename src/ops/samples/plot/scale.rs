//! What `plotters` is given in place of a series' values, which may be names, or numbers that a double cannot hold.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::base::hex;
use crate::ops::samples::Series;
use crate::program::variables::{Number, Scalar};

const NAMES_LABELLED: usize = 8;
const NUMBERS_LABELLED: usize = 6;

pub struct Scale {
    kind: Kind,
    /// The exact least and greatest, unless the values are names.
    limits: Option<(Number, Number)>,
}

enum Kind {
    /// Each value that was seen has a level of its own, counted from the bottom.
    Names(HashMap<String, usize>),
    /// Counted from `origin`, as a 64-bit count's steps would be lost in a double.
    Whole { origin: i128, is_address: bool },
    /// In units of ten to this power, so that the distance between any two is finite.
    Real { power: i32 },
}

impl Scale {
    pub fn of(series: &Series) -> Self {
        let is_amount = |value: &Scalar| matches!(value, Scalar::Number(_) | Scalar::Character(_));
        let order = |a: &Number, b: &Number| a.compare(*b).unwrap_or(Ordering::Equal);
        let mut known = HashSet::new();
        let mut names: Vec<&Scalar> =
            series.values().filter(|value| !is_amount(value) && known.insert(value.to_string())).collect();
        let numbers = || series.values().filter_map(finite);
        let limits = numbers().min_by(order).zip(numbers().max_by(order));
        let Some((least, most)) = limits.filter(|_| names.is_empty() || names.len() > NAMES_LABELLED) else {
            names.sort_by(|a, b| a.number().zip(b.number()).map_or(Ordering::Equal, |(a, b)| order(&a, &b)));
            return Self { kind: Kind::Names(names.iter().map(ToString::to_string).zip(0..).collect()), limits: None };
        };
        let kind = match whole(least).zip(whole(most)) {
            Some((least, most)) => {
                // A round origin keeps round ticks round.
                let origin = least - least.rem_euclid(10i128.pow((most - least).max(1).ilog10() + 1));
                Kind::Whole {
                    origin,
                    is_address: matches!(names.first(), Some(Scalar::Pointer(_) | Scalar::TextPointer(_))),
                }
            }
            None => {
                let size = least.as_f64().abs().max(most.as_f64().abs());
                let is_ordinary = size == 0.0 || (1e-4..1e9).contains(&size);
                Kind::Real { power: if is_ordinary { 0 } else { (size.log10().floor() as i32).max(-307) } }
            }
        };
        Self { kind, limits }
    }

    /// `None` for a NaN or an infinity.
    pub fn position(&self, value: &Scalar) -> Option<f64> {
        match &self.kind {
            Kind::Names(levels) => Some(*levels.get(&value.to_string())? as f64),
            _ => self.position_of_number(finite(value)?),
        }
    }

    fn position_of_number(&self, number: Number) -> Option<f64> {
        match self.kind {
            Kind::Names(_) => None,
            Kind::Whole { origin, .. } => Some((whole(number)? - origin) as f64),
            Kind::Real { power } => Some(number.as_f64() / 10f64.powi(power)),
        }
    }

    /// The lowest and the highest position.
    fn ends(&self) -> (f64, f64) {
        match (&self.kind, self.limits) {
            (Kind::Names(levels), _) => (0.0, levels.len().saturating_sub(1) as f64),
            (_, limits) => limits
                .and_then(|(least, most)| self.position_of_number(least).zip(self.position_of_number(most)))
                .unwrap_or_default(),
        }
    }

    /// Has a margin, and is never empty: a constant lies in the middle.
    pub fn range(&self) -> Range<f64> {
        let (low, high) = self.ends();
        let least_margin = match self.kind {
            Kind::Real { .. } if low == high => (0.1 * low.abs()).max(1e-5),
            // Below this the digits of a label would be rounding errors.
            Kind::Real { .. } => (1e-12 * high.abs()).max(1e-15),
            _ => 0.25,
        };
        let margin = (0.08 * (high - low)).max(least_margin);
        low - margin..high + margin
    }

    /// The most ticks to ask for. More would fall between two names or whole numbers.
    pub fn ticks(&self) -> usize {
        let (low, high) = self.ends();
        let levels = (high - low + 1.0) as usize;
        match self.kind {
            Kind::Names(_) => levels.min(NAMES_LABELLED),
            Kind::Whole { .. } => levels.min(NUMBERS_LABELLED),
            Kind::Real { .. } => NUMBERS_LABELLED,
        }
    }

    /// Empty where no value could lie.
    pub fn label(&self, position: f64) -> String {
        let level = Some(position.round()).filter(|level| (level - position).abs() < 1e-6).map(|level| level as i128);
        let label = match self.kind {
            Kind::Names(ref levels) => {
                levels.iter().find(|&(_, &own)| Some(own as i128) == level).map(|(name, _)| name.clone())
            }
            Kind::Whole { origin, is_address: true } => {
                level.and_then(|level| (origin + level).try_into().ok()).map(hex)
            }
            Kind::Whole { origin, is_address: false } => level.map(|level| (origin + level).to_string()),
            Kind::Real { power } => {
                let Range { start, end } = self.range();
                let digits = rounded(position, end - start);
                Some(if power == 0 || digits == "0" { digits } else { format!("{digits}e{power}") })
            }
        };
        label.unwrap_or_default()
    }

    /// Such as `-0.1 to 0.7`, as ticks are only at round values.
    pub fn limits_in_words(&self) -> Option<String> {
        let spelt = |number: Number| match (&self.kind, number.as_u32()) {
            (Kind::Whole { is_address: true, .. }, Some(address)) => hex(address),
            (Kind::Real { .. }, _) if number.to_string().len() > 20 => format!("{:e}", number.as_f64()),
            _ => number.to_string(),
        };
        let (least, most) = self.limits.map(|(least, most)| (spelt(least), spelt(most)))?;
        Some(if least == most { least } else { format!("{least} to {most}") })
    }
}

/// A tick's value without rounding errors, on an axis of this length.
pub fn rounded(value: f64, length: f64) -> String {
    let decimals = (2.0 - length.log10().floor()).clamp(0.0, 20.0) as usize;
    // Adding zero takes the sign off a negative zero.
    (format!("{value:.decimals$}").parse().unwrap_or(value) + 0.0).to_string()
}

fn finite(value: &Scalar) -> Option<Number> {
    value.number().filter(|number| number.as_f64().is_finite())
}

/// `None` also for the largest of 128 bits, whose distances would overflow.
fn whole(number: Number) -> Option<i128> {
    let whole = match number {
        Number::Natural(number) => number.try_into().ok(),
        Number::Negative(number) => Some(number),
        Number::Single(_) | Number::Double(_) => None,
    };
    whole.filter(|whole| whole.unsigned_abs() < 1 << 120)
}

#[cfg(test)]
mod tests {
    use plotters::coord::ranged1d::Ranged;
    use plotters::coord::types::RangedCoordf64;

    use super::*;
    use crate::ops::samples::Samples;

    fn scale_of(values: &[Scalar]) -> Scale {
        Scale::of(&Samples::of(&[("x", values.iter().cloned().map(Some).collect())]).series[0])
    }

    /// In a panel of 116 pixels, of which 8 at each end are the margin.
    fn heights(numbers: &[Number]) -> Vec<Option<i32>> {
        let values: Vec<Scalar> = numbers.iter().copied().map(Scalar::Number).collect();
        let scale = scale_of(&values);
        let axis = RangedCoordf64::from(scale.range());
        values.iter().map(|value| Some(axis.map(&scale.position(value)?, (0, 116)))).collect()
    }

    fn labels(values: &[Scalar]) -> Vec<String> {
        let scale = scale_of(values);
        let ticks = RangedCoordf64::from(scale.range()).key_points(scale.ticks());
        ticks.into_iter().map(|tick| scale.label(tick)).collect()
    }

    #[test]
    fn extreme_values_have_true_heights() {
        let thirds = [Some(8), Some(58), Some(108)];
        assert_eq!(heights(&[0, 5, 10].map(|n| Number::Natural((1 << 63) + n))), thirds);
        assert_eq!(heights(&[f64::MIN, 0.0, f64::MAX].map(Number::Double)), thirds);
        assert_eq!(heights(&[f64::NAN, 3.0, f64::INFINITY].map(Number::Double)), [None, Some(58), None]);
    }

    #[test]
    fn ticks_are_round_limits_are_exact_and_names_are_in_order() {
        let singles = [-0.1, 0.7].map(|n| Scalar::Number(Number::Single(n)));
        assert_eq!(labels(&singles), ["0", "0.2", "0.4", "0.6"]);
        assert_eq!(scale_of(&singles).limits_in_words().unwrap(), "-0.1 to 0.7");
        let large = [0, 1].map(|n| Scalar::Number(Number::Natural((1 << 63) + n)));
        assert_eq!(labels(&large), ["9223372036854775808", "9223372036854775809"]);
        assert_eq!(labels(&[Scalar::Number(Number::Negative(-5))]), ["-5"]);
        assert_eq!(labels(&[true, false].map(Scalar::Bool)), ["false", "true"]);
    }
}
