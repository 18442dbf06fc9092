//! TOML that people write: read however it was saved, with each mistake given its line and key.

use std::path::Path;

use regex::Captures;
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{ProbeSerial, files, nearest, parse_address, pattern};

const FILE_LIMIT: u64 = 1 << 20;

/// Gives `parse` the whole document. Messages call the file `kind`.
pub fn read<T>(
    path: &Path,
    kind: &'static str,
    parse: impl FnOnce(Item<'_>) -> Result<T, Mistake>,
) -> Result<T, String> {
    let bytes = files::read(path, FILE_LIMIT).map_err(|failure| format!("{kind}: {}", failure.message))?;
    let text = in_strict_spelling(&files::decode_text(&bytes));
    if text.contains('\0') {
        return Err(format!("{kind} {} has zero bytes, so it is not UTF-8 text; save it as UTF-8", path.display()));
    }
    let document = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let is_curly = text.get(offset..).is_some_and(|rest| rest.starts_with(['“', '”', '„', '‘', '’']));
        let problem = if is_curly { "has curly quotes; type straight ones" } else { error.message() };
        Mistake { offset, key: None, problem: problem.to_owned() }
    });
    let document = document.map(|table| Spanned::new(0..0, DeValue::Table(table.into_inner())));
    document.and_then(|value| parse(Item { key: kind, value: &value })).map_err(|Mistake { offset, key, problem }| {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let written = text.lines().nth(line - 1).and_then(|line| line.split('=').next()).unwrap_or_default();
        let key: String = key.as_deref().unwrap_or(written).trim().escape_debug().take(60).collect();
        let key = key.replace("\\\"", "\"");
        format!("{kind} {}, line {line}, `{key}`: {}", path.display(), problem.replace('\n', "; "))
    })
}

/// Respells what people type and TOML forbids: any line ending, the no-break spaces of a web page, and `0X`.
fn in_strict_spelling(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{A0}', " ");
    // Strings and comments are matched only to be passed over.
    let tokens =
        pattern!(r#"(?s)("""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^\\"])*"|'[^']*'|#[^\n]*)|(?-u:\b)0X"#);
    tokens.replace_all(&text, |found: &Captures<'_>| found.get(1).map_or("0x", |kept| kept.as_str()).to_owned()).into()
}

pub struct Mistake {
    offset: usize,
    /// `None` for a syntax error, where the line has to supply it.
    key: Option<String>,
    problem: String,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

pub struct Table<'a> {
    whole: Item<'a>,
    items: Vec<Item<'a>>,
}

impl<'a> Item<'a> {
    pub fn wrong(self, problem: impl Into<String>) -> Mistake {
        Mistake { offset: self.value.span().start, key: Some(self.key.to_owned()), problem: problem.into() }
    }

    /// What a table holds, whatever its keys.
    pub fn entries(self) -> Result<Vec<Item<'a>>, Mistake> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.wrong("must be a table, in single brackets"))?;
        Ok(table.iter().map(|(key, value)| Item { key: key.get_ref(), value }).collect())
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn serial(self) -> Result<ProbeSerial, Mistake> {
        ProbeSerial::parse(&self.text()?).ok_or_else(|| self.wrong("must be 8 to 64 hex digits"))
    }

    pub fn json(self) -> Result<Value, Mistake> {
        let number = match self.value.get_ref() {
            DeValue::String(_) => return self.text().map(Value::from),
            DeValue::Boolean(flag) => return Ok((*flag).into()),
            DeValue::Datetime(_) => return Err(self.wrong("is a date or a time; put it in quotes")),
            DeValue::Array(_) => return self.list(Item::json).map(Value::from),
            DeValue::Table(_) => {
                let entries = self.entries()?.into_iter().map(|entry| Ok((entry.key.to_owned(), entry.json()?)));
                return entries.collect::<Result<_, _>>().map(Value::Object);
            }
            DeValue::Integer(whole) => {
                i128::from_str_radix(whole.as_str(), whole.radix()).ok().and_then(Number::from_i128)
            }
            DeValue::Float(float) => float.as_str().parse().ok().and_then(Number::from_f64),
        };
        number.map(Value::from).ok_or_else(|| self.wrong("must be a finite number of at most 64 bits"))
    }

    pub fn table(self, keys: &[&'static str]) -> Result<Table<'a>, Mistake> {
        let items = self.entries()?;
        match items.iter().find(|item| !keys.contains(&item.key)) {
            Some(item) => Err(item.wrong(match nearest(item.key, keys.iter().copied()) {
                Some(meant) => format!("unknown key; did you mean `{meant}`?"),
                None => format!("unknown key; the keys are {}", keys.join(", ")),
            })),
            None => Ok(Table { whole: self, items }),
        }
    }

    pub fn list<T>(self, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        let list = self.value.get_ref().as_array();
        let list = list.ok_or_else(|| self.wrong("must be a list: [[name]] for tables, [\"a\", \"b\"] for text"))?;
        list.iter().map(|value| read(Item { key: self.key, value })).collect()
    }

    pub fn texts(self) -> Result<Vec<String>, Mistake> {
        Some(self.list(Item::text)?).filter(|texts| !texts.is_empty()).ok_or_else(|| self.wrong("must not be empty"))
    }

    pub fn text(self) -> Result<String, Mistake> {
        match self.value.get_ref().as_str() {
            Some(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.wrong("has a character that is not UTF-8; save the file as UTF-8"))
            }
            Some(text) => Ok(text.to_owned()),
            None => Err(self.wrong("must be text in quotes")),
        }
    }

    pub fn boolean(self) -> Result<bool, Mistake> {
        self.value.get_ref().as_bool().ok_or_else(|| self.wrong("must be true or false, with no quotes"))
    }

    pub fn number(self) -> Option<u32> {
        match self.value.get_ref() {
            DeValue::Integer(integer) => u32::from_str_radix(integer.as_str(), integer.radix()).ok(),
            DeValue::String(text) => parse_address(text),
            _ => None,
        }
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        self.items.iter().copied().find(|item| item.key == key)
    }

    pub fn optional<T>(&self, key: &str, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<Option<T>, Mistake> {
        self.get(key).map(read).transpose()
    }

    pub fn required<T>(&self, key: &str, read: impl Fn(Item<'a>) -> Result<T, Mistake>) -> Result<T, Mistake> {
        let missing = || Mistake {
            key: Some(key.to_owned()),
            ..self.whole.wrong(format!("is missing from `{}`", self.whole.key))
        };
        self.optional(key, read)?.ok_or_else(missing)
    }
}
