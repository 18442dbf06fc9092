//! What each kind of argument takes. Models send `"16"` for 16 and one string for a list, and mean no less by it.

use serde_json::{Value, json};

use crate::base::{Pattern, ProbeSerial, files, parse_address};

pub const LONGEST_WAIT: f64 = 60.0;
const TEXT_LIMIT: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Serial,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    /// A file to read or write. Only this kind is held to `STLINK_MCP_ROOTS`.
    Path,
    Address,
    Integer {
        least: u32,
        most: u32,
    },
    /// Above zero, unless `zero_ok`.
    Seconds {
        zero_ok: bool,
        most: f64,
    },
    /// A place in a stream.
    Cursor,
    Flag,
    Pattern,
    Text,
    /// From one to `most` strings.
    List {
        most: usize,
    },
    /// Text that counts as given even when it is empty.
    Literal,
}

#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    /// Includes the default, if there is one.
    pub about: &'static str,
}

impl Param {
    /// What `key=text` on a command line means: there a path may be relative.
    pub fn value_of(&self, text: &str) -> Value {
        let path = std::path::absolute(files::expand_home(text)).ok().filter(|_| self.kind == Kind::Path);
        path.map_or_else(|| text.into(), |path| path.to_string_lossy().into())
    }

    pub(in crate::tools) fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Choice(words) => json!({"type": "string", "enum": words}),
            Kind::Integer { least: 0, most } => json!({"type": "integer", "maximum": most}),
            Kind::Integer { least, most } => json!({"type": "integer", "minimum": least, "maximum": most}),
            Kind::Seconds { most, .. } => json!({"type": "number", "maximum": most as u32}),
            Kind::Cursor => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::List { most } => json!({"type": "array", "items": {"type": "string"}, "maxItems": most}),
            Kind::Serial | Kind::Path | Kind::Address | Kind::Pattern | Kind::Text | Kind::Literal => {
                json!({"type": "string"})
            }
        };
        schema["description"] = self.about.into();
        schema
    }
}

impl Kind {
    /// Whether `value` stands for an argument that was left out.
    pub(super) fn is_absent(self, value: &Value) -> bool {
        match value {
            Value::String(text) => text.is_empty() && self != Self::Literal,
            Value::Array(items) => items.is_empty(),
            other => other.is_null(),
        }
    }

    /// `value` in the one form that this kind has, or else what it should have been.
    pub(super) fn canonical(self, value: &Value) -> Result<Value, String> {
        let text = text_of(value);
        let (text, short_text) = (text.as_deref(), || format!("a string of at most {TEXT_LIMIT} bytes"));
        let word = text.map(|text| text.trim().to_ascii_lowercase());
        let word = word.as_deref();
        let (canonical, wanted): (Option<Value>, String) = match self {
            Self::Serial => (
                value.as_str().and_then(ProbeSerial::parse).map(|serial| serial.as_str().into()),
                "a string of 8 to 64 hex digits".into(),
            ),
            Self::Choice(words) => {
                (word.filter(|word| words.contains(word)).map(Value::from), format!("one of {}", words.join(", ")))
            }
            Self::Path => {
                let path = text.map(files::expand_home).filter(|path| path.is_absolute());
                (path.map(|path| path.to_string_lossy().into()), "an absolute path".into())
            }
            Self::Address => (
                word.and_then(whole).map(Value::from),
                "a 32-bit address such as \"0x20000000\" (decimal has no leading zero)".into(),
            ),
            Self::Integer { least, most } => (
                word.and_then(whole).filter(|number| (least..=most).contains(number)).map(Value::from),
                format!("a whole number from {least} to {most}"),
            ),
            Self::Seconds { zero_ok, most } => {
                let is_allowed = |&time: &f64| time <= most && (time > 0.0 || (zero_ok && time == 0.0));
                let wanted =
                    format!("a number of seconds {} 0 and at most {most}", if zero_ok { "from" } else { "above" });
                (word.and_then(seconds).filter(is_allowed).map(|time| time.abs().into()), wanted)
            }
            Self::Cursor => (
                word.and_then(|word| without_fraction(word).parse::<u64>().ok()).map(Value::from),
                "0, or the `cursor` of an earlier result".into(),
            ),
            Self::Flag => (word.and_then(flag).map(Value::from), "true or false".into()),
            Self::Pattern => return Pattern::new(text.ok_or_else(short_text)?).map(|_| text.into()),
            Self::Text => (text.map(|text| text.trim().into()), short_text()),
            Self::Literal => (text.map(Value::from), short_text()),
            Self::List { most } => (
                list(value).filter(|items| (1..=most).contains(&items.len())).map(Value::from),
                format!("a list of 1 to {most} strings, none of them empty"),
            ),
        };
        canonical.ok_or(wanted)
    }
}

/// A string, a number or a flag as text, also from a list of one.
pub(in crate::tools) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => (text.len() <= TEXT_LIMIT).then(|| text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Array(items) if items.len() == 1 && !items[0].is_array() => text_of(&items[0]),
        _ => None,
    }
}

fn without_fraction(word: &str) -> &str {
    word.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0')).map_or(word, |it| it.0)
}

fn whole(word: &str) -> Option<u32> {
    parse_address(without_fraction(word))
}

fn seconds(word: &str) -> Option<f64> {
    word.parse().ok().or_else(|| Some(humantime::parse_duration(word).ok()?.as_secs_f64()))
}

fn flag(word: &str) -> Option<bool> {
    match word {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn list(value: &Value) -> Option<Vec<String>> {
    let items: Vec<String> = match value {
        Value::Array(items) => items.iter().map(text_of).collect::<Option<_>>()?,
        Value::String(text) if text.trim_start().starts_with('[') => serde_json::from_str(text).ok()?,
        other => split_at_commas(&text_of(other)?),
    };
    let is_usable = |item: &String| (1..=TEXT_LIMIT).contains(&item.len());
    items.iter().map(|item| Some(item.trim().to_owned()).filter(is_usable)).collect()
}

/// But not at those inside a name, such as `Queue<int, 4>::push`.
fn split_at_commas(text: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        match c {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    text.split(is_separator).map(str::to_owned).collect()
}
