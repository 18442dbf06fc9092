//! The types that a report's fields can have, and how each is written.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::base::hex;

/// A result that is being written.
#[derive(Debug, Default)]
pub struct Sheet {
    pub fields: Map<String, Value>,
    pub picture: Option<Vec<u8>>,
    /// For the person's page only.
    pub asides: Map<String, Value>,
    pub is_verified: bool,
}

impl Sheet {
    /// The first to use a name keeps it.
    pub fn put(&mut self, name: &str, value: Value) {
        self.fields.entry(name).or_insert(value);
    }

    fn inner(&self, report: &impl Field) -> Map<String, Value> {
        let mut inner = Self { is_verified: self.is_verified, ..Self::default() };
        report.write("", &mut inner);
        inner.fields
    }
}

/// One field, for the manual and for plans.
#[derive(Debug, Clone)]
pub struct Described {
    /// With dots between the levels of a nested one.
    pub name: String,
    pub about: String,
    /// What its absence stands for, if for any value.
    pub when_absent: Option<Value>,
    pub is_in_verified: bool,
}

impl Described {
    fn one(name: &str, about: &str, when_absent: Option<Value>) -> Vec<Self> {
        vec![Self { name: name.into(), about: about.trim().into(), when_absent, is_in_verified: true }]
    }

    fn with_members<T: Field>(name: &str, about: &str, when_absent: Option<Value>) -> Vec<Self> {
        let member = |member: Self| Self { name: format!("{name}.{}", member.name), ..member };
        Self::one(name, about, when_absent).into_iter().chain(T::describe("", "").into_iter().map(member)).collect()
    }

    pub fn unless_verified(self) -> Self {
        Self { is_in_verified: false, when_absent: None, ..self }
    }
}

pub trait Field: Send {
    fn write(&self, name: &str, sheet: &mut Sheet);

    fn describe(name: &str, about: &str) -> Vec<Described>
    where
        Self: Sized;
}

/// What `field` of a report is called, if the report is held in a field called `own`.
pub fn field_name(own: &str, field: &str) -> String {
    match field.strip_prefix("own").filter(|rest| rest.is_empty() || rest.starts_with('_')) {
        Some(rest) => format!("{own}{rest}"),
        None => field.trim_start_matches("r#").to_owned(),
    }
}

/// Written as `0x20000000`.
#[derive(Debug, Clone, Copy)]
pub struct Hex(pub u32);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex(self.0))
    }
}

impl<T: Serialize + Send> Field for Option<T> {
    fn write(&self, name: &str, sheet: &mut Sheet) {
        self.iter().for_each(|value| sheet.put(name, json!(value)));
    }

    fn describe(name: &str, about: &str) -> Vec<Described> {
        Described::one(name, about, None)
    }
}

macro_rules! left_out_at_default {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn write(&self, name: &str, sheet: &mut Sheet) {
                if *self != <$type>::default() {
                    sheet.put(name, json!(self));
                }
            }

            fn describe(name: &str, about: &str) -> Vec<Described> {
                Described::one(name, about, Some(json!(<$type>::default())))
            }
        }
    )*};
}
left_out_at_default!(bool, u32, u64, usize, String, Vec<String>, Vec<Value>, Map<String, Value>);

/// A report as an object of its own.
#[derive(Debug, Clone, Default)]
pub struct Nested<T>(pub T);

impl<T: Field> Field for Nested<T> {
    fn write(&self, name: &str, sheet: &mut Sheet) {
        sheet.inner(&self.0).write(name, sheet);
    }

    fn describe(name: &str, about: &str) -> Vec<Described> {
        Described::with_members::<T>(name, about, None)
    }
}

impl<T: Field> Field for Vec<Nested<T>> {
    fn write(&self, name: &str, sheet: &mut Sheet) {
        self.iter().map(|row| sheet.inner(&row.0).into()).collect::<Vec<Value>>().write(name, sheet);
    }

    fn describe(name: &str, about: &str) -> Vec<Described> {
        Described::with_members::<T>(name, about, Some(json!([])))
    }
}

/// A PNG, which goes beside the JSON.
#[derive(Debug, Clone, Default)]
pub struct Picture(pub Option<Vec<u8>>);

impl Field for Picture {
    fn write(&self, _: &str, sheet: &mut Sheet) {
        sheet.picture = sheet.picture.take().or_else(|| self.0.clone());
    }

    fn describe(_: &str, _: &str) -> Vec<Described> {
        Vec::new()
    }
}

/// What the person's page shows of a call, and its result does not have.
#[derive(Debug, Clone, Default)]
pub struct Aside<T>(pub T);

impl<T: Serialize + Send> Field for Aside<Vec<T>> {
    fn write(&self, name: &str, sheet: &mut Sheet) {
        if !self.0.is_empty() {
            sheet.asides.insert(name.into(), json!(self.0));
        }
    }

    fn describe(_: &str, _: &str) -> Vec<Described> {
        Vec::new()
    }
}
