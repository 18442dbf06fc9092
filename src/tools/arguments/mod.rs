//! A tool's arguments. One struct gives the schema, the checks and the command-line form.

mod check;
mod kind;
mod types;

pub use check::{confine, invalid, one_of};
pub(super) use kind::text_of;
pub use kind::{Kind, LONGEST_WAIT, Param};
pub use types::{Address, Cursor, List, Literal, LongSeconds, SecondsOrZero, Within};

use serde_json::{Map, Value};

/// The type of one argument.
pub trait Scalar: Sized {
    const KIND: Kind;

    /// `value` is in the form that [`Kind::canonical`] gives.
    fn of(value: &Value) -> Option<Self>;

    /// With none, the argument is required.
    fn when_absent() -> Option<Self> {
        None
    }
}

/// A field of an argument struct: one argument, or a struct of several that tools share.
pub trait Arguments: Sized {
    fn params(name: &'static str, about: &'static str) -> Vec<Param>;

    fn take(name: &str, checked: &Map<String, Value>) -> Option<Self>;
}

impl<T: Scalar> Arguments for T {
    fn params(name: &'static str, about: &'static str) -> Vec<Param> {
        vec![Param { name, kind: T::KIND, required: T::when_absent().is_none(), about: about.trim() }]
    }

    fn take(name: &str, checked: &Map<String, Value>) -> Option<Self> {
        checked.get(name).map_or_else(T::when_absent, T::of)
    }
}

impl<T: Scalar> Arguments for Option<T> {
    fn params(name: &'static str, about: &'static str) -> Vec<Param> {
        vec![Param { name, kind: T::KIND, required: false, about: about.trim() }]
    }

    fn take(name: &str, checked: &Map<String, Value>) -> Option<Self> {
        checked.get(name).map_or(Some(None), |value| T::of(value).map(Some))
    }
}

/// Declares arguments. A field's type says what it takes (see `types.rs`), and its doc comment goes into the schema,
/// where every agent pays for each byte. A field is required unless it is an `Option` or a `bool`.
macro_rules! arguments {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[doc = $about:literal])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        $vis struct $name { $($vis $field: $type,)* }

        impl $crate::tools::Arguments for $name {
            fn params(_: &'static str, _: &'static str) -> Vec<$crate::tools::Param> {
                let each: Vec<Vec<$crate::tools::Param>> = vec![$(<$type as $crate::tools::Arguments>::params(
                    stringify!($field).trim_start_matches("r#"),
                    concat!($($about),*),
                )),*];
                each.concat()
            }

            fn take(_: &str, _checked: &::serde_json::Map<String, ::serde_json::Value>) -> Option<Self> {
                Some(Self {
                    $($field: $crate::tools::Arguments::take(stringify!($field).trim_start_matches("r#"), _checked)?,)*
                })
            }
        }
    };
}
pub(crate) use arguments;

/// Makes a type an argument that takes one of a few words.
macro_rules! choice {
    ($type:ty { $($word:literal => $value:expr),* $(,)? }) => {
        impl $crate::tools::arguments::Scalar for $type {
            const KIND: $crate::tools::Kind = $crate::tools::Kind::Choice(&[$($word),*]);

            fn of(value: &::serde_json::Value) -> Option<Self> {
                match value.as_str()? {
                    $($word => Some($value),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use choice;
