//! The parsers against real output of ST's programs and real database files.
//! These tests do nothing unless `STLINK_MCP_TEST_CORPUS` names the folder that holds them.

#![cfg(all(unix, feature = "sim"))]
// A helper's failure is a test's failure.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod database;
mod gdb;
mod programmer;
mod series;
mod swo;

use serde_json::Value;

/// The entries of one folder's index, each with the text of its file.
fn captures(folder: &str, table: &str) -> Option<Vec<(Value, String)>> {
    let folder = support::corpus()?.join(folder);
    let index: Value = toml::from_str(&std::fs::read_to_string(folder.join("index.toml")).unwrap()).unwrap();
    let with_text = |entry: &Value| {
        let bytes = std::fs::read(folder.join(entry["file"].as_str().unwrap())).unwrap();
        (entry.clone(), String::from_utf8_lossy(&bytes).into_owned())
    };
    Some(index[table].as_array().unwrap().iter().map(with_text).collect())
}

/// An object without its nulls, as TOML has it.
fn present(mut value: Value) -> Value {
    value.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    value
}
