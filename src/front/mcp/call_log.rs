//! One line on standard error for each call.

use std::io::Write;

use serde_json::{Map, Value};

use super::SERVER_NAME;
use crate::base::{is_unprintable, typed_note};
use crate::tools::{self, Status, Typed};

pub struct Entry(String);

impl Entry {
    pub fn new(caller: &str, tool: &str, arguments: &Map<String, Value>) -> Self {
        let known = tools::named(tool).ok();
        let typed = Typed::in_call(tool, arguments);
        let shown = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let value = match known.is_some_and(|tool| tool.param(name).is_some()) {
                true if Typed::is_argument(tool, name) => typed_note(typed.length().unwrap_or(value.len())),
                true => typed.hide(&value),
                // A misspelt name or tool must not let a password through.
                false => format!("[{} bytes]", value.len()),
            };
            one_line(&format!("{name}={value}"), 160)
        };
        let main_arguments: Vec<String> = arguments.iter().take(8).map(shown).collect();
        Self(format!("[{caller}] {}({})", one_line(tool, 60), main_arguments.join(", ")))
    }

    pub fn write(&self, status: Status) {
        // A client that has closed our stderr must not cost the call its answer.
        let _ = writeln!(std::io::stderr(), "{SERVER_NAME}: {} -> {}", self.0, status.name());
    }
}

/// Text from a client must not forge a line of the log.
pub fn one_line(text: &str, limit: usize) -> String {
    text.chars().take(limit).map(|c| if is_unprintable(c) { ' ' } else { c }).collect()
}
