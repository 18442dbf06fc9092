//! What a call's result must say.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use crate::base::toml_file::{Item, Mistake, Table};
use crate::base::{Pattern, nearest};
use crate::tools::{self, Status, Tool};

pub const KEYS: [&str; 4] = ["equals", "matches", "at_least", "at_most"];

pub struct Expectation {
    statuses: Vec<Status>,
    checks: Vec<Check>,
}

struct Check {
    /// Keys and list indexes, from the result down.
    path: Vec<String>,
    test: Test,
}

enum Test {
    Equals(Value),
    Matches(Pattern),
    AtLeast(Value),
    AtMost(Value),
}

impl Expectation {
    pub fn read(call: &Table<'_>) -> Result<Self, Mistake> {
        let mut checks = Vec::new();
        for item in KEYS.into_iter().filter_map(|key| call.get(key)) {
            if !item.is_table() {
                return Err(item.wrong(format!("needs the name of a field, as in {}.value = ...", item.key)));
            }
            gather(item.key, item, &[], &mut checks)?;
        }
        let Some(item) = call.get("status") else { return Ok(Self { statuses: vec![Status::Verified], checks }) };
        let words = item.text().map(|word| vec![word]).or_else(|_| item.texts())?;
        let status = |word: &String| {
            let status = Status::named(&word.trim().to_ascii_lowercase());
            status.ok_or_else(|| item.wrong("must be verified, unverified or failed, or a list of them"))
        };
        let statuses: Vec<Status> = words.iter().map(status).collect::<Result<_, _>>()?;
        if statuses.contains(&Status::Failed) && !checks.iter().any(|check| check.path == ["error_kind"]) {
            return Err(item.wrong("`failed` needs equals.error_kind, or an unplugged board would pass"));
        }
        if statuses.contains(&Status::Unverified) && checks.is_empty() {
            return Err(
                item.wrong("`unverified` shows nothing alone; check a field, such as matches.unverified_because")
            );
        }
        Ok(Self { statuses, checks })
    }

    pub fn checks_fields(&self) -> bool {
        !self.checks.is_empty()
    }

    pub fn checks(&self, path: &[&str]) -> bool {
        self.checks.iter().any(|check| check.path == path)
    }

    /// How `result` falls short, if it does.
    pub fn shortfall(&self, tool: &Tool, result: &Value) -> Option<String> {
        let status = result["status"].as_str().unwrap_or("without a status");
        if !self.statuses.iter().any(|wanted| wanted.name() == status) {
            let wanted: Vec<&str> = self.statuses.iter().map(|wanted| wanted.name()).collect();
            return Some(format!("is {status}, not {}: {}", wanted.join(" or "), tools::reason(result)));
        }
        let misses: Vec<String> = self.checks.iter().filter_map(|check| check.miss(tool, result)).collect();
        (!misses.is_empty()).then(|| format!("is {status}, but {}", misses.join("; ")))
    }
}

/// One check for each value under `item`, however deep.
fn gather(kind: &str, item: Item<'_>, path: &[String], checks: &mut Vec<Check>) -> Result<(), Mistake> {
    if item.is_table() {
        let entries = item.entries()?;
        if entries.is_empty() {
            return Err(item.wrong("is empty, so it checks nothing"));
        }
        let below = |entry: Item<'_>| [path, &[entry.key.to_owned()]].concat();
        return entries.into_iter().try_for_each(|entry| gather(kind, entry, &below(entry), checks));
    }
    let test = match (kind, item.json()?) {
        ("equals", value) => Test::Equals(value),
        ("matches", _) => {
            Test::Matches(Pattern::new(&item.text()?).map_err(|wanted| item.wrong(format!("must be {wanted}")))?)
        }
        (_, value) if number(&value).is_none() => return Err(item.wrong("must be a number, with no quotes")),
        ("at_least", value) => Test::AtLeast(value),
        (_, value) => Test::AtMost(value),
    };
    checks.push(Check { path: path.to_vec(), test });
    Ok(())
}

impl Check {
    fn miss(&self, tool: &Tool, result: &Value) -> Option<String> {
        let name = self.path.join(".");
        let members: Vec<&str> =
            self.path.iter().map(String::as_str).filter(|key| key.parse::<usize>().is_err()).collect();
        let when_absent = tool.when_absent(&members.join("."));
        let mut found = result;
        for (depth, key) in self.path.iter().enumerate() {
            let Some(inner) = found.get(key).or_else(|| found.get(key.parse::<usize>().ok()?)) else {
                // A result leaves out what is false, zero or empty. A row that is not there stands for nothing.
                let names_a_row = self.path[depth..].iter().any(|key| key.parse::<usize>().is_ok());
                if let Some(empty) = when_absent.as_ref().filter(|_| !names_a_row) {
                    found = empty;
                    break;
                }
                let meant = found.as_object().and_then(|fields| nearest(key, fields.keys().map(String::as_str)));
                let hint = meant.map(|meant| format!(" (there is a `{meant}`)")).unwrap_or_default();
                return Some(format!("has no field `{name}`{hint}"));
            };
            found = inner;
        }
        let mut why = String::new();
        let (holds, wanted) = match &self.test {
            Test::Equals(wanted) => (same(found, wanted), format!("is not {wanted}")),
            Test::Matches(pattern) => {
                let text = found.as_str().map_or_else(|| found.to_string(), str::to_owned);
                why = pattern.explain_miss(&text).map(|why| format!(". {why}")).unwrap_or_default();
                (!found.is_null() && pattern.is_match(&text), format!("does not match '{pattern}'"))
            }
            Test::AtLeast(least) => {
                (compare(found, least).is_some_and(Ordering::is_ge), format!("is not at least {least}"))
            }
            Test::AtMost(most) => (compare(found, most).is_some_and(Ordering::is_le), format!("is not at most {most}")),
        };
        (!holds).then(|| format!("`{name}` {wanted}: it is {:.200}{why}", found.to_string()))
    }
}

fn same(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| same(found, wanted))
        }
        _ => found == wanted || compare(found, wanted) == Some(Ordering::Equal),
    }
}

/// Whole numbers are compared exactly, as a float cannot hold every 64-bit one.
fn compare(found: &Value, wanted: &Value) -> Option<Ordering> {
    let (found, wanted) = (number(found)?, number(wanted)?);
    match found.as_i128().zip(wanted.as_i128()) {
        Some((found, wanted)) => Some(found.cmp(&wanted)),
        None => found.as_f64()?.partial_cmp(&wanted.as_f64()?),
    }
}

/// Results give addresses and registers as text in hex.
fn number(value: &Value) -> Option<Number> {
    let hex = || u64::from_str_radix(value.as_str()?.to_ascii_lowercase().strip_prefix("0x")?, 16).ok();
    value.as_number().cloned().or_else(|| hex().map(Number::from))
}
