//! A value given as text to the bytes that would store it. Nothing is wrapped or cut to fit.

use super::lookup::choose_from;
use super::number::{Number, low_bits};
use super::types::{Bits, Enumerators, Shape};
use super::variable::Variable;
use crate::base::{ErrorKind, Failure, Span};

const TEXT_LIMIT: u32 = 64 << 10;

/// Bits to change in a span of memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Patch {
    pub span: Span,
    pub bytes: Vec<u8>,
    /// Which bits of `bytes` count. The others belong to a bitfield's neighbours.
    pub mask: Vec<u8>,
}

impl Patch {
    /// What to write, given what the span holds now. None unless `current` is as long as the span.
    pub fn applied_to(&self, current: &[u8]) -> Option<Vec<u8>> {
        let merged = current.iter().zip(&self.bytes).zip(&self.mask).map(|((old, new), mask)| old & !mask | new & mask);
        (current.len() == self.bytes.len()).then(|| merged.collect())
    }

    /// Whether bytes read back from the span hold the value.
    pub fn is_in(&self, read_back: &[u8]) -> bool {
        self.applied_to(read_back).is_some_and(|wanted| wanted == read_back)
    }
}

impl Variable {
    /// `text` is a number, `true` or `false`, an enum's name, or the text for a `char` array.
    pub fn encode(&self, text: &str) -> Result<Patch, Failure> {
        if self.ty.is_text() {
            return self.encode_text(text);
        }
        let Bits { shift, width } = self.bits.unwrap_or(Bits { shift: 0, width: self.span.len.saturating_mul(8) });
        let word = text.trim();
        let integer = |number: Option<Number>, signed: bool| {
            number.and_then(|number| number.to_bits(width, signed)).ok_or_else(|| {
                let (bottom, top) = bounds(width, signed);
                self.refusal(text, format!("Give a whole number from {bottom} to {top}."))
            })
        };
        let raw = match &*self.ty.shape {
            Shape::Integer { signed } => integer(Number::parse(word), *signed)?,
            Shape::Character { signed } => {
                let raw = integer(Number::parse(word).or_else(|| quoted_character(word, width)), *signed)?;
                char::from_u32(raw as u32).ok_or_else(|| self.refusal(text, "Give a Unicode character."))?;
                raw
            }
            Shape::Pointer { .. } if ["NULL", "nullptr"].contains(&word) => 0,
            Shape::Pointer { .. } => integer(Number::parse(word), false)?,
            Shape::Bool => match word {
                "false" | "0" => 0,
                "true" | "1" => 1,
                _ => return Err(self.refusal(text, "Give true or false.")),
            },
            Shape::Float => float_bits(word, width).ok_or_else(|| self.refusal(text, "Give a number in its range."))?,
            Shape::Enum { signed, names } => {
                let number = Number::parse(word).map_or_else(|| enumerator(names, word), Ok);
                integer(Some(number.map_err(|choices| self.refusal(text, choices))?), *signed)?
            }
            _ => return self.wrapped()?.encode(text),
        };
        let place = |raw: u128| {
            let bit = |at: u32| at.checked_sub(shift).is_some_and(|at| at < width && raw.unbounded_shr(at) & 1 == 1);
            (0..self.span.len).map(|byte| (0..8).map(|at| u8::from(bit(byte * 8 + at)) << at).sum::<u8>()).collect()
        };
        Ok(Patch { span: self.span, bytes: place(raw), mask: place(u128::MAX) })
    }

    /// The least and the greatest value of a whole-numbered type.
    pub fn range(&self) -> Option<(Number, Number)> {
        let width = self.bits.map_or(self.span.len.saturating_mul(8), |bits| bits.width);
        let signed = match &*self.ty.shape {
            Shape::Integer { signed } | Shape::Character { signed } | Shape::Enum { signed, .. } => *signed,
            Shape::Bool | Shape::Pointer { .. } => false,
            _ => return None,
        };
        Some(bounds(width, signed))
    }

    fn encode_text(&self, text: &str) -> Result<Patch, Failure> {
        let len = self.span.len as usize;
        if !(1..=TEXT_LIMIT).contains(&self.span.len) {
            return Err(self.not_single());
        }
        if text.len() >= len {
            return Err(self.refusal(text, format!("Give at most {} bytes, which leaves room for the NUL.", len - 1)));
        }
        let bytes = text.bytes().chain(std::iter::repeat(0)).take(len).collect();
        Ok(Patch { span: self.span, bytes, mask: vec![0xFF; len] })
    }

    /// The only member of a wrapper such as an atomic or a cell.
    fn wrapped(&self) -> Result<Variable, Failure> {
        let Shape::Record(members) = &*self.ty.shape else { return Err(self.not_single()) };
        let mut filled = members.iter().filter(|member| member.len() != Some(0));
        let only = filled.next().filter(|_| filled.next().is_none()).ok_or_else(|| self.not_single())?;
        self.clone().inside(only.clone())
    }

    fn not_single(&self) -> Failure {
        let message = format!("`{}` ({}) cannot be set from one value", self.path, self.type_name());
        Failure::new(ErrorKind::InvalidArgument, message)
            .next("Write one member or element of it, or write by address.")
    }

    fn refusal(&self, text: &str, next: impl Into<String>) -> Failure {
        let shown: String = text.chars().take(60).collect();
        let more = if shown.len() < text.len() { "..." } else { "" };
        let message = format!("`{}` ({}) cannot hold {shown:?}{more}", self.path, self.type_name());
        Failure::new(ErrorKind::InvalidArgument, message).next(next)
    }
}

/// The value of `MODE_RUN`, `Mode::Run` or `A | C`, or else what to choose from.
pub fn enumerator(names: &Enumerators, given: &str) -> Result<Number, String> {
    if given.contains('|') {
        let bits = |name: &str| enumerator(names, name.trim())?.as_u32().ok_or_else(|| "Give a number.".to_owned());
        let all = given.split('|').try_fold(0, |all, name| bits(name).map(|bits| all | bits));
        return all.map(|all| Number::Natural(all.into()));
    }
    let last = given.rsplit("::").next().unwrap_or(given);
    let found = names.iter().find(|(name, _)| name == last).map(|&(_, number)| number);
    found.ok_or_else(|| choose_from(last, &names.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>()))
}

fn bounds(width: u32, signed: bool) -> (Number, Number) {
    let top = low_bits(u128::MAX, width.saturating_sub(signed.into()));
    (Number::from_bits(if signed { !top } else { 0 }, width, signed), Number::Natural(top))
}

fn quoted_character(word: &str, width: u32) -> Option<Number> {
    let character: char = word.strip_prefix('\'')?.strip_suffix('\'')?.parse().ok()?;
    (character.is_ascii() || width > 8).then_some(Number::Natural(u32::from(character).into()))
}

/// Refuses a number that would overflow to infinity or vanish to zero.
fn float_bits(word: &str, width: u32) -> Option<u128> {
    let special = ["nan", "inf", "-inf"].contains(&word.to_ascii_lowercase().as_str());
    let value = if special { word.parse().ok()? } else { Number::parse(word)?.as_f64() };
    let single = value as f32;
    let survives = single.is_finite() == value.is_finite() && (single == 0.0) == (value == 0.0);
    if width == 32 { survives.then_some(single.to_bits().into()) } else { Some(value.to_bits().into()) }
}
