//! One line on standard error for each call.

use std::io::Write;

use serde_json::{Map, Value};

use super::SERVER_NAME;
use crate::base::is_unprintable;
use crate::tools::{Status, Typed};

pub struct Entry(String);

impl Entry {
    pub fn new(caller: &str, tool: &str, arguments: &Map<String, Value>) -> Self {
        let shown = |(name, value)| one_line(&format!("{name}={value}"), 160);
        let main_arguments: Vec<String> = Typed::hidden_in(tool, arguments).take(8).map(shown).collect();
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
