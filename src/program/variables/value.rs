//! What bytes mean once their type is known.

use std::fmt;
use std::sync::Arc;

use super::number::Number;
use super::path::{Step, extended};
use super::types::Enumerators;
use crate::base::hex;

const UNNAMED: &str = "unnamed";

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Scalar(Scalar),
    /// `items` is shorter than `len` if the bytes ran out, or the array is huge.
    Array {
        items: Vec<Value>,
        len: u32,
    },
    /// A struct, union or class. Members of anonymous members appear as its own.
    Record(Vec<(String, Value)>),
    /// A Rust enum: which variant it is, and that variant's fields.
    Variant {
        which: Scalar,
        fields: Box<Value>,
    },
    /// No value, and why.
    Unknown(&'static str),
}

/// One thing that can be shown in a cell, compared, or seen to change.
#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    Number(Number),
    Bool(bool),
    Character(Number),
    Pointer(u32),
    /// A `char *`.
    TextPointer(u32),
    Enum {
        number: Number,
        names: Enumerators,
    },
    /// A position in `names`, which is not the tag in memory.
    Variant {
        index: usize,
        names: Arc<[String]>,
    },
    /// A whole `char` array.
    Text(Vec<u8>),
    /// The bytes of a type that is not decoded, such as a complex number.
    Bytes(Vec<u8>),
}

impl Scalar {
    /// A word or a register's field, with the names of its values if it has any.
    pub fn word(value: u32, names: impl IntoIterator<Item = (String, u32)>) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        // A field's meanings are never flags to be combined.
        if !names.is_empty() && names.iter().all(|(_, named)| *named != value) {
            names.push((UNNAMED.into(), value));
        }
        let names: Enumerators = names.into_iter().map(|(name, value)| (name, Number::Natural(value.into()))).collect();
        let number = Number::Natural(value.into());
        if names.is_empty() { Self::Number(number) } else { Self::Enum { number, names } }
    }

    /// For limits and plots. None for text and undecoded bytes.
    pub fn number(&self) -> Option<Number> {
        match *self {
            Self::Number(number) | Self::Character(number) | Self::Enum { number, .. } => Some(number),
            Self::Bool(value) => Some(Number::Natural(value.into())),
            Self::Pointer(address) | Self::TextPointer(address) => Some(Number::Natural(address.into())),
            Self::Variant { index, .. } => Some(Number::Natural(index as u128)),
            Self::Text(_) | Self::Bytes(_) => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Number(number) => number.to_json(),
            Self::Bool(value) => (*value).into(),
            _ => self.to_string().into(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Character(number) => match number.as_u32().and_then(char::from_u32) {
                // From 128 to 255, a C `char` is only part of a character.
                Some(c) if !c.is_control() && !('\u{80}'..='\u{FF}').contains(&c) => write!(f, "'{c}' ({number})"),
                _ => number.fmt(f),
            },
            Self::Pointer(address) | Self::TextPointer(address) => f.write_str(&hex(*address)),
            Self::Enum { number, names } => {
                let name = names.iter().find(|(_, value)| value == number).map(|(name, _)| name.clone());
                write!(f, "{} ({number})", name.or_else(|| flags(names, *number)).as_deref().unwrap_or(UNNAMED))
            }
            Self::Variant { index, names } => f.write_str(names.get(*index).map_or("", String::as_str)),
            Self::Text(bytes) => {
                // What lies after the first NUL is shown too: it may be a ring buffer.
                let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                bytes[..end].utf8_chunks().try_for_each(|chunk| {
                    f.write_str(&chunk.valid().replace('\0', "\\0"))?;
                    chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02X}"))
                })
            }
            Self::Bytes(bytes) => {
                f.write_str("bytes")?;
                bytes.iter().try_for_each(|byte| write!(f, " {byte:02X}"))
            }
        }
    }
}

/// `A | C`, if no name has more than one bit and together they make up `number`.
fn flags(names: &Enumerators, number: Number) -> Option<String> {
    let (mut left, mut set) = (number.as_u32()?, Vec::new());
    for (name, value) in names.iter() {
        let bit = value.as_u32().filter(|bit| bit.count_ones() <= 1)?;
        set.extend((left & bit != 0).then_some(name.as_str()));
        left &= !bit;
    }
    (left == 0 && set.len() > 1).then(|| set.join(" | "))
}

impl Value {
    /// Every scalar inside, each named by a path that starts with `path`.
    pub fn scalars(&self, path: &str) -> Vec<(String, Scalar)> {
        let mut scalars = Vec::new();
        self.gather(path.to_owned(), &mut scalars);
        scalars
    }

    fn gather(&self, path: String, scalars: &mut Vec<(String, Scalar)>) {
        match self {
            Self::Scalar(scalar) => scalars.push((path, scalar.clone())),
            Self::Array { items, .. } => {
                (0..).zip(items).for_each(|(at, item)| item.gather(extended(&path, &Step::Index(at)), scalars));
            }
            Self::Record(members) => {
                for (name, member) in members {
                    member.gather(extended(&path, &Step::Member(name.clone())), scalars);
                }
            }
            Self::Variant { which, fields } => {
                let inside = extended(&path, &Step::Member(which.to_string()));
                scalars.push((path, which.clone()));
                fields.gather(inside, scalars);
            }
            Self::Unknown(_) => {}
        }
    }

    /// The one scalar that this is or wraps, as an atomic or a cell does. For a Rust enum, its variant.
    pub fn scalar(&self) -> Option<&Scalar> {
        match self {
            Self::Scalar(scalar) | Self::Variant { which: scalar, .. } => Some(scalar),
            Self::Record(members) => {
                let mut filled = members.iter().filter(|(_, member)| !member.is_empty());
                filled.next().filter(|_| filled.next().is_none())?.1.scalar()
            }
            Self::Array { .. } | Self::Unknown(_) => None,
        }
    }

    pub fn has_pointer(&self) -> bool {
        match self {
            Self::Scalar(scalar) => matches!(scalar, Scalar::Pointer(_) | Scalar::TextPointer(_)),
            Self::Array { items, .. } => items.iter().any(Self::has_pointer),
            Self::Record(members) => members.iter().any(|(_, member)| member.has_pointer()),
            Self::Variant { fields, .. } => fields.has_pointer(),
            Self::Unknown(_) => false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Record(members) if members.iter().all(|(_, member)| member.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::variables::encode::enumerator;

    #[test]
    fn flags_are_read_and_written_by_their_names() {
        let bits = [("A", 1), ("B", 2), ("C", 4)];
        let names: Enumerators = bits.iter().map(|&(name, bit)| (name.to_owned(), Number::Natural(bit))).collect();
        let shown = |value| Scalar::Enum { number: Number::Natural(value), names: names.clone() }.to_string();
        assert_eq!([5, 2, 0, 9].map(shown), ["A | C (5)", "B (2)", "unnamed (0)", "unnamed (9)"]);
        assert_eq!(enumerator(&names, "A | C"), Ok(Number::Natural(5)));
        assert!(enumerator(&names, "A | D").is_err());
        assert_eq!(Scalar::word(3, [("Out".into(), 1), ("Alternate".into(), 2)]).to_string(), "unnamed (3)");
    }
}
