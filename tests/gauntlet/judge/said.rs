//! A result without its empty fields, so that no judgement can depend on whether they were sent.

use std::fmt;

use serde_json::Value;

/// In these, null says that it may have happened.
const THREE_VALUED: [&str; 2] = ["target_was_reset", "halted_during_call"];

pub struct Said {
    fields: Value,
}

impl Said {
    pub fn of(mut result: Value) -> Said {
        drop_empty_fields(&mut result);
        Said { fields: result }
    }

    /// Null for a field that is absent, null, false or empty.
    pub(super) fn field(&self, name: &str) -> &Value {
        let found = if name.starts_with('/') { self.fields.pointer(name) } else { self.fields.get(name) };
        found.unwrap_or(&Value::Null)
    }

    /// For one of `THREE_VALUED`: that it was false or absent.
    pub(super) fn denies(&self, name: &str) -> bool {
        self.fields.get(name).is_none()
    }
}

impl fmt::Display for Said {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fields.fmt(out)
    }
}

fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => fields.retain(|name, field| {
            drop_empty_fields(field);
            match field {
                Value::Null => THREE_VALUED.contains(&name.as_str()),
                Value::Bool(flag) => *flag,
                Value::Number(_) => true,
                Value::String(text) => !text.is_empty(),
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
            }
        }),
        _ => {}
    }
}
