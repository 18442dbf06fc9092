//! What calls type at a device. It may be a password, so logs and reports have only its length.

use serde_json::{Map, Value};

use super::arguments::text_of;
use super::send_console;
use crate::base::{spaced_hex, typed_note};

/// Shorter lines are in any text by chance.
const SHORTEST: usize = 4;

/// The bytes of each send.
#[derive(Debug, Clone, Default)]
pub struct Typed(Vec<Vec<u8>>);

impl Typed {
    pub fn is_argument(tool: &str, name: &str) -> bool {
        tool == send_console::TOOL.name && matches!(name, "text" | "hex")
    }

    pub fn in_call(tool: &str, arguments: &Map<String, Value>) -> Self {
        let given = arguments.iter().filter(|(name, _)| Self::is_argument(tool, name));
        let bytes = |(name, value): (&String, &Value)| match name.as_str() {
            "hex" => send_console::parse_hex(&text_of(value)?),
            _ => text_of(value).map(String::into_bytes),
        };
        Self(given.filter_map(bytes).collect())
    }

    /// The name and value of each argument, as a log may have them.
    pub fn hidden_in<'a>(
        tool: &'a str,
        arguments: &'a Map<String, Value>,
    ) -> impl Iterator<Item = (&'a String, String)> {
        let (known, typed) = (super::named(tool).ok(), Self::in_call(tool, arguments));
        arguments.iter().map(move |(name, value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let value = match known.is_some_and(|tool| tool.param(name).is_some()) {
                true if Self::is_argument(tool, name) => typed_note(typed.length().unwrap_or(value.len())),
                true => typed.hide(&value),
                // A misspelt name or tool must not let a password through.
                false => format!("[{} bytes]", value.len()),
            };
            (name, value)
        })
    }

    /// `None` unless it is one send that could be read.
    pub fn length(&self) -> Option<usize> {
        if let [only] = &self.0[..] { Some(only.len()) } else { None }
    }

    /// Replaces each typed line in `text`, as it is, as a message quotes it, and in hex.
    pub fn hide(&self, text: &str) -> String {
        let lines = self.0.iter().flat_map(|bytes| bytes.split(|byte| matches!(byte, b'\r' | b'\n')));
        let mut lines: Vec<&[u8]> = lines.filter(|line| line.len() >= SHORTEST).collect();
        // A short line may be part of a long one, whose rest would then stay.
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        let mut forms = Vec::new();
        for line in lines {
            let plain = String::from_utf8_lossy(line).into_owned();
            let quoted = format!("{plain:?}");
            forms.extend(
                [quoted[1..quoted.len() - 1].to_owned(), plain, spaced_hex(line)].map(|form| (form, line.len())),
            );
        }
        let (mut shown, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            let found = forms.iter().find(|(form, _)| rest.starts_with(form));
            shown += &found.map_or_else(|| first.to_string(), |&(_, length)| typed_note(length));
            rest = &rest[found.map_or(first.len_utf8(), |(form, _)| form.len())..];
        }
        shown
    }
}

impl FromIterator<Self> for Typed {
    fn from_iter<T: IntoIterator<Item = Self>>(calls: T) -> Self {
        Self(calls.into_iter().flat_map(|typed| typed.0).collect())
    }
}
