//! One frame: the number of a format string, then its arguments.

use defmt_parser::{DisplayHint, Fragment, Parameter, ParserMode, TimePrecision, Type};

use super::Table;

const DEEPEST: usize = 24;
/// A list of empty values takes no bytes, so its length alone bounds nothing.
const MOST_VALUES: usize = 4096;
const LONGEST_TEXT: usize = 64 << 10;
const WIDEST_PADDING: usize = 130;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    NeedsMore,
    Malformed,
}

enum Value<'t> {
    Unsigned(u128),
    /// With its width in bytes.
    Signed(i128, usize),
    Plain(String),
    Text(String),
    Bytes(Vec<u8>),
    Formatted(Vec<Fragment<'t>>, Vec<Value<'t>>),
    List(Vec<Value<'t>>),
    Sequence(Vec<Value<'t>>),
}

struct Reader<'t, 'b> {
    table: &'t Table,
    rest: &'b [u8],
    values: usize,
}

/// The line for the frame at the start of `bytes`, and the frame's length.
pub(super) fn line(table: &Table, bytes: &[u8]) -> Result<(String, usize), Fault> {
    let mut reader = Reader { table, rest: bytes, values: 0 };
    let index = reader.number(2)? as u16;
    let entry = table.entries.get(&index).ok_or(Fault::Malformed)?;
    let level = match entry.tag.trim_start_matches("defmt_") {
        "println" => None,
        level @ ("trace" | "debug" | "info" | "warn" | "error") => Some(level.to_uppercase()),
        _ => return Err(Fault::Malformed),
    };
    let mut text = |format| {
        let mut text = String::new();
        show(&mut text, &reader.formatted(format, 0)?, None, &mut 0).map(|()| text)
    };
    let time = table.timestamp.as_deref().map(&mut text).transpose()?.filter(|time| !time.is_empty());
    let message = text(&entry.format)?;
    let place = table.places.get(&index).map(|place| format!("({place})"));
    let words: Vec<String> = [time, level, Some(message), place].into_iter().flatten().collect();
    Ok((words.join(" ") + "\n", bytes.len() - reader.rest.len()))
}

impl<'t, 'b> Reader<'t, 'b> {
    fn take(&mut self, len: usize) -> Result<&'b [u8], Fault> {
        self.rest.split_off(..len).ok_or(Fault::NeedsMore)
    }

    fn number(&mut self, len: usize) -> Result<u128, Fault> {
        Ok(self.take(len)?.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte)))
    }

    fn string(&self, index: u128) -> Result<&'t str, Fault> {
        self.table.entries.get(&(index as u16)).map(|entry| entry.format.as_str()).ok_or(Fault::Malformed)
    }

    fn interned(&mut self) -> Result<&'t str, Fault> {
        self.number(2).and_then(|index| self.string(index))
    }

    /// The variants of an enum share one string.
    fn variant(&mut self, format: &'t str, depth: usize) -> Result<Value<'t>, Fault> {
        let chosen = match format.matches('|').count() {
            0 => 0,
            1..=0xFF => self.number(1)?,
            _ => self.number(2)?,
        };
        self.formatted(format.split('|').nth(chosen as usize).ok_or(Fault::Malformed)?, depth)
    }

    fn formatted(&mut self, format: &'t str, depth: usize) -> Result<Value<'t>, Fault> {
        self.values += 1;
        if depth > DEEPEST || self.values > MOST_VALUES {
            return Err(Fault::Malformed);
        }
        let fragments = defmt_parser::parse(format, ParserMode::ForwardsCompatible).map_err(|_| Fault::Malformed)?;
        let mut arguments = Vec::new();
        loop {
            let uses: Vec<&Parameter> = parameters(&fragments).filter(|used| used.index == arguments.len()).collect();
            let Some(first) = uses.first() else { break };
            arguments.push(match defmt_parser::get_max_bitfield_range(uses.iter().copied().filter(is_bits)) {
                // Only the bytes that some use of the argument shows are sent.
                Some((start, end)) => {
                    let (low, high) = (start / 8, end.div_ceil(8));
                    let bits = self.number(usize::from(high.saturating_sub(low)).next_power_of_two())?;
                    Value::Unsigned(bits.unbounded_shl(u32::from(low) * 8))
                }
                None => self.argument(&first.ty, depth + 1)?,
            });
        }
        Ok(Value::Formatted(fragments, arguments))
    }

    fn argument(&mut self, kind: &Type, depth: usize) -> Result<Value<'t>, Fault> {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(|_| Fault::Malformed);
        let len = match kind {
            Type::U8 | Type::I8 | Type::Bool => 1,
            Type::U16 | Type::I16 => 2,
            Type::U64 | Type::I64 | Type::F64 => 8,
            Type::U128 | Type::I128 => 16,
            Type::U8Array(len) | Type::FormatArray(len) => *len,
            Type::Str | Type::U8Slice | Type::FormatSlice => self.number(4)? as usize,
            _ => 4,
        };
        Ok(match kind {
            Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::U128 | Type::Usize => {
                Value::Unsigned(self.number(len)?)
            }
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128 | Type::Isize => {
                let unused = 128 - 8 * len;
                Value::Signed((self.number(len)? << unused).cast_signed() >> unused, len)
            }
            Type::F32 => Value::Plain(format!("{:?}", f32::from_bits(self.number(len)? as u32))),
            Type::F64 => Value::Plain(format!("{:?}", f64::from_bits(self.number(len)? as u64))),
            Type::Bool => match self.number(len)? {
                bit @ (0 | 1) => Value::Plain((bit == 1).to_string()),
                _ => return Err(Fault::Malformed),
            },
            Type::Char => Value::Plain(char::from_u32(self.number(len)? as u32).ok_or(Fault::Malformed)?.into()),
            Type::Str => Value::Text(text(self.take(len)?)?),
            Type::IStr => Value::Text(self.interned()?.to_owned()),
            Type::U8Slice | Type::U8Array(_) => Value::Bytes(self.take(len)?.to_vec()),
            Type::Debug | Type::Display => {
                let end = memchr::memchr(0xFF, self.rest).ok_or(Fault::NeedsMore)?;
                Value::Plain(text(&self.take(end + 1)?[..end])?)
            }
            Type::Format => self.interned().and_then(|format| self.variant(format, depth))?,
            Type::FormatSlice | Type::FormatArray(_) => {
                let format = self.interned()?;
                Value::List((0..len).map(|_| self.variant(format, depth)).collect::<Result<_, _>>()?)
            }
            Type::FormatSequence => {
                let mut parts = Vec::new();
                while let index @ 1.. = self.number(2)? {
                    parts.push(self.formatted(self.string(index)?, depth)?);
                }
                Value::Sequence(parts)
            }
            Type::BitField(_) => return Err(Fault::Malformed),
        })
    }
}

fn is_bits(parameter: &&Parameter) -> bool {
    matches!(parameter.ty, Type::BitField(_))
}

fn parameters<'f>(fragments: &'f [Fragment<'_>]) -> impl Iterator<Item = &'f Parameter> {
    fragments.iter().filter_map(|fragment| match fragment {
        Fragment::Parameter(parameter) => Some(parameter),
        Fragment::Literal(_) => None,
    })
}

/// A hint also applies to the values inside, unless they have their own.
fn show(out: &mut String, value: &Value<'_>, hint: Option<&DisplayHint>, shown: &mut usize) -> Result<(), Fault> {
    *shown += 1;
    if out.len() > LONGEST_TEXT || *shown > LONGEST_TEXT {
        return Err(Fault::Malformed);
    }
    match (value, hint) {
        (Value::Unsigned(number), _) => *out += &unsigned(*number, hint),
        (Value::Signed(number, _), Some(DisplayHint::NoHint { zero_pad })) => {
            *out += &format!("{number:0width$}", width = WIDEST_PADDING.min(*zero_pad));
        }
        (
            Value::Signed(number, len),
            Some(DisplayHint::Hexadecimal { .. } | DisplayHint::Octal { .. } | DisplayHint::Binary { .. }),
        ) => *out += &unsigned(number.cast_unsigned() & (u128::MAX >> (128 - 8 * len)), hint),
        (Value::Signed(number, _), _) => *out += &number.to_string(),
        (Value::Text(text), Some(DisplayHint::Debug)) => *out += &format!("{text:?}"),
        (Value::Plain(text) | Value::Text(text), _) => *out += text,
        (Value::Bytes(bytes), Some(DisplayHint::Ascii)) => *out += &format!("b\"{}\"", bytes.escape_ascii()),
        (Value::Bytes(bytes), _) => {
            show(out, &Value::List(bytes.iter().map(|&byte| Value::Unsigned(byte.into())).collect()), hint, shown)?;
        }
        (Value::List(items), _) => {
            out.push('[');
            for (nth, item) in items.iter().enumerate() {
                *out += if nth == 0 { "" } else { ", " };
                show(out, item, hint, shown)?;
            }
            out.push(']');
        }
        (Value::Sequence(parts), _) => parts.iter().try_for_each(|part| show(out, part, hint, shown))?,
        (Value::Formatted(fragments, arguments), _) => {
            for fragment in fragments {
                let used = match fragment {
                    Fragment::Parameter(used) => used,
                    Fragment::Literal(text) => {
                        *out += text;
                        continue;
                    }
                };
                // A derived format asks for `?` on every field, which must not undo an outer `x`.
                let own = used.hint.as_ref().filter(|own| **own != DisplayHint::Debug || hint.is_none());
                match (&used.ty, arguments.get(used.index).ok_or(Fault::Malformed)?) {
                    (Type::BitField(bits), Value::Unsigned(number)) => {
                        let below_end = number & !u128::MAX.unbounded_shl(bits.end.into());
                        *out += &unsigned(below_end.unbounded_shr(bits.start.into()), own.or(hint));
                    }
                    (_, argument) => show(out, argument, own.or(hint), shown)?,
                }
            }
        }
    }
    Ok(())
}

fn unsigned(number: u128, hint: Option<&DisplayHint>) -> String {
    let padded = |prefix: &str, alternate: bool, digits: String, width: usize| {
        let prefix = if alternate { prefix } else { "" };
        format!("{prefix}{digits:0>width$}", width = width.min(WIDEST_PADDING).saturating_sub(prefix.len()))
    };
    match hint {
        Some(&DisplayHint::NoHint { zero_pad }) => padded("", false, number.to_string(), zero_pad),
        Some(&DisplayHint::Hexadecimal { alternate, uppercase, zero_pad }) => {
            padded("0x", alternate, if uppercase { format!("{number:X}") } else { format!("{number:x}") }, zero_pad)
        }
        Some(&DisplayHint::Octal { alternate, zero_pad }) => padded("0o", alternate, format!("{number:o}"), zero_pad),
        Some(&DisplayHint::Binary { alternate, zero_pad }) => padded("0b", alternate, format!("{number:b}"), zero_pad),
        Some(DisplayHint::Seconds(unit) | DisplayHint::Time(unit) | DisplayHint::ISO8601(unit)) => match unit {
            TimePrecision::Micros => format!("{}.{:06}", number / 1_000_000, number % 1_000_000),
            TimePrecision::Millis => format!("{}.{:03}", number / 1000, number % 1000),
            TimePrecision::Seconds => number.to_string(),
        },
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::table::Entry;
    use super::*;

    #[test]
    fn lengths_and_nesting_from_the_target_are_bounded() {
        let strings = [(1, "defmt_info", "{=[?]}"), (2, "defmt_prim", "()"), (3, "defmt_derived", "{0=?}{0=?}")];
        let entries = strings.map(|(index, tag, format)| (index, Entry { tag: tag.into(), format: format.into() }));
        let table = Table { entries: entries.into(), ..Table::default() };
        assert_eq!(line(&table, &[1, 0, 2, 0, 0, 0, 2, 0, 9]), Ok(("INFO [(), ()]\n".into(), 8)));
        assert_eq!(line(&table, &[1, 0, 2, 0]), Err(Fault::NeedsMore));
        assert_eq!(line(&table, &[1, 0, 255, 255, 255, 255, 2, 0]), Err(Fault::Malformed));
        for depth in [20, 100_000] {
            let nested = [&[1, 0, 1, 0, 0, 0][..], &[3, 0].repeat(depth), &[2, 0]].concat();
            assert_eq!(line(&table, &nested), Err(Fault::Malformed));
        }
    }
}
