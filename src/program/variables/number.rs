//! Numbers as the target holds them, without loss.

use std::cmp::Ordering;
use std::fmt;

use crate::base::pattern;

/// Equality is sameness, so a NaN that stays a NaN has not changed. See [`Number::compare`].
#[derive(Debug, Clone, Copy)]
pub enum Number {
    /// Zero or more, whether or not its type is signed.
    Natural(u128),
    Negative(i128),
    Single(f32),
    Double(f64),
}

impl Number {
    /// The integer in the low `width` bits of `bits`.
    pub(super) fn from_bits(bits: u128, width: u32, signed: bool) -> Self {
        let bits = low_bits(bits, width);
        if signed && bits != low_bits(bits, width.saturating_sub(1)) {
            Self::Negative((bits | !low_bits(u128::MAX, width)).cast_signed())
        } else {
            Self::Natural(bits)
        }
    }

    /// An integer's bits, if it fits in `width` of them.
    pub(super) fn to_bits(self, width: u32, signed: bool) -> Option<u128> {
        let bits = match self {
            Self::Natural(value) => value,
            Self::Negative(value) => value.cast_unsigned(),
            Self::Single(_) | Self::Double(_) => return None,
        };
        (Self::from_bits(bits, width, signed) == self).then_some(low_bits(bits, width))
    }

    /// Decimal, `0x`, `0b` or a finite float. `010` is refused: C would read it as 8.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let Some(parts) = pattern!(r"^([+-]?)(?:0[xX]([0-9A-Fa-f_]+)|0[bB]([01_]+)|([0-9][0-9_]*))$").captures(text)
        else {
            return text.parse().ok().filter(|value: &f64| value.is_finite()).map(Self::Double);
        };
        let (digits, radix) =
            [(2, 16), (3, 2), (4, 10)].iter().find_map(|&(at, radix)| Some((parts.get(at)?, radix)))?;
        if radix == 10 && digits.len() > 1 && digits.as_str().starts_with('0') {
            return None;
        }
        match u128::from_str_radix(&digits.as_str().replace('_', ""), radix).ok()? {
            size if size > 0 && &parts[1] == "-" => 0_i128.checked_sub_unsigned(size).map(Self::Negative),
            size => Some(Self::Natural(size)),
        }
    }

    /// Rounded, for a plot.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Natural(value) => value as f64,
            Self::Negative(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    /// For an address, a count or an index.
    pub fn as_u32(self) -> Option<u32> {
        self.to_bits(32, false).map(|bits| bits as u32)
    }

    /// Exact between integers; None with a NaN. Beside a `float`, 0.1 means the `float` nearest to it.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Natural(a), Self::Natural(b)) => Some(a.cmp(&b)),
            (Self::Negative(a), Self::Negative(b)) => Some(a.cmp(&b)),
            (Self::Single(a), Self::Double(b)) if (b as f32).is_normal() => a.partial_cmp(&(b as f32)),
            (Self::Double(_), Self::Single(_)) => other.compare(self).map(Ordering::reverse),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }

    /// A string wherever a reader of JSON would round the number or refuse it.
    pub fn to_json(self) -> serde_json::Value {
        const EXACT: u128 = 1 << 53;
        let number = match self {
            Self::Natural(value) if value <= EXACT => Some((value as u64).into()),
            Self::Negative(value) if value.unsigned_abs() <= EXACT => Some((value as i64).into()),
            Self::Natural(_) | Self::Negative(_) => None,
            // By way of text, so that 0.1f does not become 0.10000000149011612.
            Self::Single(_) | Self::Double(_) => self.to_string().parse().ok().and_then(serde_json::Number::from_f64),
        };
        number.map_or_else(|| self.to_string().into(), serde_json::Value::Number)
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Natural(a), Self::Natural(b)) => a == b,
            (Self::Negative(a), Self::Negative(b)) => a == b,
            (Self::Single(a), Self::Single(b)) => a == b || a.is_nan() && b.is_nan(),
            (Self::Double(a), Self::Double(b)) => a == b || a.is_nan() && b.is_nan(),
            _ => false,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Natural(value) => write!(f, "{value}"),
            Self::Negative(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

pub fn low_bits(bits: u128, width: u32) -> u128 {
    bits & !u128::MAX.unbounded_shl(width)
}
