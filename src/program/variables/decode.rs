//! Bytes and a type to a [`Value`]. Bytes that were not given are never taken for zeros.

use super::number::Number;
use super::types::{Bits, Member, Shape, Type, Variant, active_variant};
use super::value::{Scalar, Value};

/// Unions multiply the values in the same bytes, so the bytes alone are no bound.
const VALUE_LIMIT: usize = 1 << 18;

const NOT_READ: Value = Value::Unknown("not read");
const TOO_MANY: Value = Value::Unknown("too many values");

impl Type {
    /// The value that starts at the first of `bytes`. If they are too few, the rest is unknown.
    pub(super) fn decode(&self, bytes: &[u8]) -> Value {
        decode(self, None, bytes)
    }
}

pub fn decode(ty: &Type, bits: Option<Bits>, bytes: &[u8]) -> Value {
    Decoder { left: VALUE_LIMIT }.value(ty, bits, bytes)
}

/// The bits of a scalar or a bitfield, and how many they are.
pub fn raw_bits(ty: &Type, bits: Option<Bits>, bytes: &[u8]) -> Option<(u128, u32)> {
    let Bits { shift, width } = bits.or_else(|| Some(Bits { shift: 0, width: ty.size?.checked_mul(8)? }))?;
    let bit = |at: u32| Some(u128::from(bytes.get(at as usize / 8)? >> (at % 8) & 1));
    let value = (0..width.min(128)).rev().try_fold(0, |value, at| Some(value << 1 | bit(shift + at)?))?;
    Some((value, width))
}

struct Decoder {
    left: usize,
}

impl Decoder {
    fn value(&mut self, ty: &Type, bits: Option<Bits>, bytes: &[u8]) -> Value {
        let Some(size) = ty.size else { return Value::Unknown("its type is not described") };
        let copied =
            if ty.is_text() || matches!(*ty.shape, Shape::Opaque) { bytes.len().min(size as usize) } else { 0 };
        let Some(left) = self.left.checked_sub(1 + copied / 16) else {
            self.left = 0;
            return TOO_MANY;
        };
        self.left = left;
        match &*ty.shape {
            Shape::Array { len: None, .. } => Value::Unknown("an array of unknown length: give an index"),
            Shape::Array { .. } if ty.is_text() && copied == size as usize => {
                Value::Scalar(Scalar::Text(bytes[..copied].to_vec()))
            }
            Shape::Array { element, len: Some(len) } => self.array(element, *len, bytes),
            Shape::Record(members) => self.record(members, bytes),
            Shape::Variants { tag, variants } => self.variant(tag.as_ref(), variants, bytes),
            Shape::Opaque if copied == size as usize => Value::Scalar(Scalar::Bytes(bytes[..copied].to_vec())),
            _ => scalar(ty, bits, bytes).map_or(NOT_READ, Value::Scalar),
        }
    }

    fn array(&mut self, element: &Type, len: u32, bytes: &[u8]) -> Value {
        let each = element.size.unwrap_or(0) as usize;
        let given = bytes.len().checked_div(each).unwrap_or(usize::MAX).min(len as usize);
        let items = (0..given).map_while(|at| (self.left > 0).then(|| self.value(element, None, &bytes[at * each..])));
        Value::Array { items: items.collect(), len }
    }

    fn record(&mut self, members: &[Member], bytes: &[u8]) -> Value {
        let mut values = Vec::new();
        for member in members {
            let value = match member.offset {
                Some(offset) => self.value(&member.ty, member.bits, from(bytes, offset)),
                None => Value::Unknown("a virtual base class"),
            };
            match (&member.name, value) {
                (None, Value::Record(inner)) => values.extend(inner),
                (name, value) => values.push((name.clone().unwrap_or_default(), value)),
            }
            self.left = self.left.saturating_sub(1);
            if self.left == 0 {
                values.push(("...".to_owned(), TOO_MANY));
                break;
            }
        }
        Value::Record(values)
    }

    fn variant(&mut self, tag: Option<&Member>, variants: &[Variant], bytes: &[u8]) -> Value {
        let read = |tag: &Member| Some(raw_bits(&tag.ty, tag.bits, from(bytes, tag.offset?))?.0);
        let tag = match tag.map(read) {
            Some(None) => return NOT_READ,
            tag => tag.flatten(),
        };
        let Some(index) = active_variant(variants, tag) else { return Value::Unknown("its tag names no variant") };
        self.left = self.left.saturating_sub(variants.len() / 4);
        let names = variants.iter().map(|variant| variant.name.clone()).collect();
        let fields = self.value(&variants[index].ty, None, from(bytes, variants[index].offset));
        Value::Variant { which: Scalar::Variant { index, names }, fields: Box::new(fields) }
    }
}

fn from(bytes: &[u8], offset: u32) -> &[u8] {
    bytes.get(offset as usize..).unwrap_or_default()
}

fn scalar(ty: &Type, bits: Option<Bits>, bytes: &[u8]) -> Option<Scalar> {
    let (raw, width) = raw_bits(ty, bits, bytes)?;
    let integer = |signed| Number::from_bits(raw, width, signed);
    Some(match &*ty.shape {
        Shape::Integer { signed } => Scalar::Number(integer(*signed)),
        Shape::Character { signed } => Scalar::Character(integer(*signed)),
        Shape::Bool if raw <= 1 => Scalar::Bool(raw == 1),
        // Neither true nor false: the sign of memory that was never set, or was overwritten.
        Shape::Bool => Scalar::Number(integer(false)),
        Shape::Float if width == 32 => Scalar::Number(Number::Single(f32::from_bits(raw as u32))),
        Shape::Float => Scalar::Number(Number::Double(f64::from_bits(raw as u64))),
        Shape::Enum { signed, names } => Scalar::Enum { number: integer(*signed), names: names.clone() },
        Shape::Pointer { .. } if ty.points_to_text() => Scalar::TextPointer(raw as u32),
        Shape::Pointer { .. } => Scalar::Pointer(raw as u32),
        _ => return None,
    })
}
