//! A call's arguments, checked against the tool's parameters.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};

use super::params::{IMAGE_PATH, LONGEST_WAIT};
use super::{Kind, Param};
use crate::base::{ErrorKind, Failure, Pattern, ProbeSerial, files, nearest, parse_address};
use crate::settings::Settings;

const TEXT_LIMIT: usize = 4096;

#[derive(Debug, Clone)]
enum Argument {
    Serial(ProbeSerial),
    Path(PathBuf),
    Number(u32),
    Seconds(Duration),
    Cursor(u64),
    Flag(bool),
    Pattern(Pattern),
    Text(String),
    List(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Arguments(BTreeMap<&'static str, Argument>);

macro_rules! getters {
    ($($name:ident: $variant:ident($held:ident) -> $type:ty = $value:expr;)*) => {$(
        pub fn $name(&self, name: &str) -> Option<$type> {
            match self.0.get(name)? {
                Argument::$variant($held) => Some($value),
                _ => None,
            }
        }
    )*};
}

impl Arguments {
    /// A null counts as left out.
    pub(super) fn check(params: &[Param], given: &Map<String, Value>) -> Result<Self, Failure> {
        let names = || params.iter().map(|param| param.name);
        let unknown: Vec<String> =
            given.keys().filter(|key| !names().any(|name| name == *key)).take(8).map(|key| brief(key)).collect();
        if let Some(first) = unknown.first() {
            let step = match nearest(first, names()) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None if params.is_empty() => "This tool takes no arguments.".into(),
                None => format!("This tool takes {}.", names().collect::<Vec<_>>().join(", ")),
            };
            let message = format!("unknown argument `{}`. {step}", unknown.join("`, `"));
            return Err(Failure::new(ErrorKind::UnknownArguments, message)
                .next(step)
                .with("unknown_arguments", unknown));
        }
        let mut arguments = BTreeMap::new();
        for param in params {
            match given.get(param.name).filter(|value| !value.is_null()) {
                Some(value) => {
                    let wrong =
                        |wanted| invalid(param.name, format!("must be {wanted}, not {}", brief(&value.to_string())));
                    arguments.insert(param.name, convert(param.kind, value).map_err(wrong)?);
                }
                None if param.required => {
                    return Err(invalid(param.name, "is required").next(format!("Give it: {}", param.about)));
                }
                None => {}
            }
        }
        Ok(Self(arguments))
    }

    /// Every file that a caller names passes here. Under roots, the tool gets the path that was judged, with no links.
    pub(super) fn confined(mut self, settings: &Settings) -> Result<Self, Failure> {
        let Some(roots) = &settings.roots else { return Ok(self) };
        for (name, argument) in &mut self.0 {
            let Argument::Path(path) = argument else { continue };
            // An image is only ever read, so this lets a backup be restored and nothing be written among them.
            let backups = (*name == IMAGE_PATH.name).then(|| settings.backup_folder());
            *path = roots.admit(path, backups.as_deref()).ok_or_else(|| {
                let message = format!("`{name}` does not lead into a folder of STLINK_MCP_ROOTS: {}", path.display());
                let step =
                    format!("Use a file under {roots}. Only the person who configures this server can add a folder.");
                Failure::new(ErrorKind::NotAllowed, message).next(step)
            })?;
        }
        Ok(self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The one of `names` that is given.
    pub fn one_of(&self, names: &[&'static str]) -> Result<&'static str, Failure> {
        match names.iter().filter(|name| self.has(name)).collect::<Vec<_>>()[..] {
            [name] => Ok(name),
            _ => Err(Failure::new(
                ErrorKind::InvalidArgument,
                format!("exactly one of `{}` is needed", names.join("`, `")),
            )
            .next("Give one of them, and leave out the others.")),
        }
    }

    getters! {
        serial: Serial(serial) -> ProbeSerial = serial.clone();
        path: Path(path) -> &Path = path;
        number: Number(number) -> u32 = *number;
        seconds: Seconds(seconds) -> Duration = *seconds;
        cursor: Cursor(cursor) -> u64 = *cursor;
        flag: Flag(flag) -> bool = *flag;
        pattern: Pattern(pattern) -> Pattern = pattern.clone();
        text: Text(text) -> &str = text;
        list: List(items) -> &[String] = items;
    }
}

impl super::Tool {
    /// The checks that every call begins with, for a caller that wants to know beforehand.
    pub fn check_arguments(&self, given: &Map<String, Value>) -> Result<(), Failure> {
        Arguments::check(self.params, given).map(drop)
    }
}

/// A refusal that names the argument.
pub fn invalid(name: &str, problem: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, format!("`{name}` {problem}"))
        .next(format!("Correct `{name}` and call again."))
}

fn brief(text: &str) -> String {
    let mut brief: String = text.chars().take(80).collect();
    brief.extend((brief.len() < text.len()).then_some('…'));
    brief
}

/// On failure, what the value should have been.
fn convert(kind: Kind, value: &Value) -> Result<Argument, String> {
    let text = value.as_str().filter(|text| text.len() <= TEXT_LIMIT);
    let whole = value.as_f64().filter(|number| number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(number));
    let whole = whole.map(|number| number as u32);
    match kind {
        Kind::Serial => {
            text.and_then(ProbeSerial::parse).map(Argument::Serial).ok_or("a string of 8 to 32 hex digits".into())
        }
        Kind::Choice(words) => {
            let word = text.map(|text| text.trim().to_ascii_lowercase()).filter(|text| words.contains(&text.as_str()));
            word.map(Argument::Text).ok_or_else(|| format!("one of {}", words.join(", ")))
        }
        Kind::Path => {
            let path = text.map(files::expand_home).filter(|path| path.is_absolute());
            path.map(Argument::Path).ok_or("an absolute path".into())
        }
        Kind::Address => whole
            .or(text.and_then(parse_address))
            .map(Argument::Number)
            .ok_or("a 32-bit address such as \"0x20000000\" (decimal has no leading zero)".into()),
        Kind::Integer { least, most } => whole
            .filter(|number| (least..=most).contains(number))
            .map(Argument::Number)
            .ok_or_else(|| format!("a whole number from {least} to {most}")),
        Kind::Seconds { zero_ok } => value
            .as_f64()
            .filter(|&seconds| seconds <= LONGEST_WAIT && (seconds > 0.0 || (zero_ok && seconds == 0.0)))
            .map(|seconds| Argument::Seconds(Duration::from_secs_f64(seconds.abs())))
            .ok_or_else(|| {
                format!("a number of seconds {} 0 and at most {LONGEST_WAIT}", if zero_ok { "from" } else { "above" })
            }),
        Kind::Cursor => value.as_u64().map(Argument::Cursor).ok_or("0, or the `cursor` of an earlier result".into()),
        Kind::Flag => value.as_bool().map(Argument::Flag).ok_or("true or false".into()),
        Kind::Pattern => {
            Pattern::new(text.ok_or(format!("a string of at most {TEXT_LIMIT} bytes"))?).map(Argument::Pattern)
        }
        Kind::List { most } => {
            let item = |item: &Value| {
                item.as_str().map(str::trim).filter(|text| (1..=TEXT_LIMIT).contains(&text.len())).map(str::to_owned)
            };
            let items = value.as_array().filter(|items| (1..=most).contains(&items.len()));
            items
                .and_then(|items| items.iter().map(item).collect())
                .map(Argument::List)
                .ok_or_else(|| format!("a list of 1 to {most} strings, none of them empty"))
        }
        Kind::Literal if value.is_number() || value.is_boolean() => Ok(Argument::Text(value.to_string())),
        Kind::Text | Kind::Literal => {
            text.map(|text| Argument::Text(text.to_owned())).ok_or(format!("a string of at most {TEXT_LIMIT} bytes"))
        }
    }
}
