//! A result as a person reads it: the verdict first, then every other field.

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use super::terminal::say_styled;
use crate::tools;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NAME: Style = AnsiColor::Cyan.on_default();
pub const PLAIN: Style = Style::new();

const IN_VERDICT: [&str; 5] = ["ok", "status", "verified_by", "error", "unverified_because"];
/// A list or table that is longer than this gets a line for each entry.
const INLINE_WIDTH: usize = 72;

pub fn print(result: &Value) {
    let (status, reason) = (result["status"].as_str().unwrap_or_default(), tools::reason(result));
    let (style, lines): (Style, Vec<&str>) = match status {
        "verified" => (GOOD, reason.split("; ").collect()),
        "unverified" => (DOUBTFUL, reason.lines().collect()),
        _ => (BAD, reason.lines().collect()),
    };
    say_styled(&[(style, status), (PLAIN, ": "), (PLAIN, lines.first().unwrap_or(&""))]);
    let indent = " ".repeat(status.len() + 2);
    lines.iter().skip(1).for_each(|line| say_styled(&[(PLAIN, &indent), (PLAIN, line)]));
    for (name, value) in result.as_object().into_iter().flatten() {
        if !IN_VERDICT.contains(&name.as_str()) {
            field(1, name, value);
        }
    }
}

/// Everything is indented and text of several lines has a margin, so a target cannot print a verdict of its own.
fn field(depth: usize, name: &str, value: &Value) {
    let indent = "  ".repeat(depth);
    if let Some(text) = inline(value) {
        return say_styled(&[(PLAIN, &indent), (NAME, name), (PLAIN, ": "), (PLAIN, &text)]);
    }
    say_styled(&[(PLAIN, &indent), (NAME, name), (PLAIN, ":")]);
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| field(depth + 1, name, value)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| field(depth + 1, &at.to_string(), item)),
        _ => {
            for line in value.as_str().unwrap_or_default().lines() {
                say_styled(&[(PLAIN, &indent), (NAME, "  | "), (PLAIN, &line.replace('\t', "    "))]);
            }
        }
    }
}

fn inline(value: &Value) -> Option<String> {
    let short = |parts: Option<Vec<String>>| Some(parts?.join(", ")).filter(|text| text.len() <= INLINE_WIDTH);
    match value {
        Value::String(text) if text.contains('\n') => None,
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Array(items) => short(items.iter().map(inline).collect()).map(|text| format!("[{text}]")),
        Value::Object(fields) => {
            let parts = fields.iter().map(|(name, value)| Some(format!("{name}: {}", inline(value)?)));
            short(parts.collect()).map(|text| format!("{{{text}}}"))
        }
        _ => Some(value.to_string()),
    }
}
