//! Printing. Text from a target or a tool must not steer the terminal, nor a closed pipe panic.

use std::io::Write;

use serde_json::Value;

use crate::mcp::SERVER_NAME;

pub fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", escaped(line));
}

pub fn complain(problem: &str) {
    let _ = writeln!(std::io::stderr(), "{SERVER_NAME}: {}", escaped(problem));
}

pub fn print_json(value: &Value) {
    // JSON escapes the first 32 control characters itself.
    format!("{value:#}").lines().for_each(say);
}

/// The escapes are JSON's, so that JSON stays valid.
fn escaped(line: &str) -> String {
    line.chars().map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
