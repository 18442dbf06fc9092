//! Result fields about registers.

use serde_json::{Map, Value, json};

use super::Call;
use crate::base::hex;
use crate::svd::{Field, Found, Register};

const DESCRIPTION_CHARS: usize = 200;

/// ST's files have mistakes, so the file is always named beside the address.
pub fn origin(call: &Call, found: &Found, name: &str, address: u32) {
    call.note("register", name);
    call.note("address", hex(address));
    call.note("svd", Some(found.svd.join(", ")).filter(|files| !files.is_empty()));
    call.note("svd_source", found.svd_source.label());
}

pub fn full_name(register: &Register, field: Option<&Field>) -> String {
    field.map_or_else(|| register.name.clone(), |field| format!("{}.{}", register.name, field.name))
}

/// The raw value with each field, or with `only` that one.
pub fn value(call: &Call, register: &Register, only: Option<&Field>, value: u32) {
    let mut description: String = register.description.chars().take(DESCRIPTION_CHARS).collect();
    description.extend((description.len() < register.description.len()).then_some('…'));
    call.journal().note_some("description", Some(description).filter(|text| !text.is_empty()));
    call.note("value", hex(value));
    let fields = only.map_or_else(|| register.decode(value), |field| vec![field.decode(value)]);
    call.note("fields", fields.iter().map(|field| (field.name.to_owned(), json!(field.value))).collect::<Map<_, _>>());
    let meanings: Map<String, Value> =
        fields.iter().filter_map(|field| Some((field.name.to_owned(), field.meaning?.into()))).collect();
    call.journal().note_some("field_meanings", Some(meanings).filter(|meanings| !meanings.is_empty()));
    call.journal().note_some("other_forms", Some(register.alternates.clone()).filter(|forms| !forms.is_empty()));
}

/// One register of a whole peripheral: its raw value, and the fields that are not zero.
pub fn in_brief(register: &Register, value: u32) -> String {
    let set = register.decode(value).into_iter().filter(|field| field.value != 0);
    set.fold(hex(value), |text, field| format!("{text} {}={}", field.name, field.value))
}
