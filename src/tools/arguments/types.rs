//! The types that an argument can have.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::{Kind, LONGEST_WAIT, Scalar};
use crate::base::{Pattern, ProbeSerial};

/// Of 32 bits, as a number or as `"0x20000000"`.
#[derive(Debug, Clone, Copy)]
pub struct Address(pub u32);

/// A whole number.
#[derive(Debug, Clone, Copy)]
pub struct Within<const LEAST: u32, const MOST: u32>(pub u32);

/// A plain `Duration` has to be above zero.
#[derive(Debug, Clone, Copy)]
pub struct SecondsOrZero(pub Duration);

/// Up to a day, for a wait that usually ends sooner.
#[derive(Debug, Clone, Copy)]
pub struct LongSeconds(pub Duration);

/// A place in a stream.
#[derive(Debug, Clone, Copy)]
pub struct Cursor(pub u64);

/// Text that is given even when it is empty.
#[derive(Debug, Clone)]
pub struct Literal(pub String);

#[derive(Debug, Clone)]
pub struct List(pub Vec<String>);

macro_rules! scalars {
    ($($type:ty = $kind:expr, |$value:ident| $of:expr;)*) => {$(
        impl Scalar for $type {
            const KIND: Kind = $kind;

            fn of($value: &Value) -> Option<Self> {
                Some($of)
            }
        }
    )*};
}

scalars! {
    String = Kind::Text, |value| value.as_str()?.to_owned();
    Literal = Kind::Literal, |value| Self(String::of(value)?);
    List = Kind::List { most: 8 }, |value| Self(value.as_array()?.iter().map(String::of).collect::<Option<_>>()?);
    PathBuf = Kind::Path, |value| value.as_str()?.into();
    ProbeSerial = Kind::Serial, |value| Self::parse(value.as_str()?)?;
    Pattern = Kind::Pattern, |value| Self::new(value.as_str()?).ok()?;
    Address = Kind::Address, |value| Self(value.as_u64()?.try_into().ok()?);
    Cursor = Kind::Cursor, |value| Self(value.as_u64()?);
    Duration = Kind::Seconds { zero_ok: false, most: LONGEST_WAIT }, |value| Self::try_from_secs_f64(value.as_f64()?).ok()?;
    LongSeconds = Kind::Seconds { zero_ok: false, most: 86_400.0 }, |value| Self(Duration::of(value)?);
    SecondsOrZero = Kind::Seconds { zero_ok: true, most: LONGEST_WAIT }, |value| Self(Duration::of(value)?);
}

impl<const LEAST: u32, const MOST: u32> Scalar for Within<LEAST, MOST> {
    const KIND: Kind = Kind::Integer { least: LEAST, most: MOST };

    fn of(value: &Value) -> Option<Self> {
        value.as_u64()?.try_into().ok().map(Self)
    }
}

impl Scalar for bool {
    const KIND: Kind = Kind::Flag;

    fn of(value: &Value) -> Option<Self> {
        value.as_bool()
    }

    fn when_absent() -> Option<Self> {
        Some(false)
    }
}
