//! A [`Value`] as JSON that fits a budget and says what was left out.

use serde_json::{Map, Value as Json};

use super::path::{Step, extended};
use super::value::{Scalar, Value};

const CUTS_LISTED: usize = 4;
const FEW_ITEMS: usize = 4;
/// A character of text costs less than an element of an array.
const TEXT_PER_ITEM: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Rendered {
    pub json: Json,
    /// What `json` lacks, such as `g.log: 16 of 4096 elements shown`. Empty if it is whole.
    pub cut: Vec<String>,
}

#[derive(Clone, Copy)]
struct Limits {
    items: usize,
    depth: usize,
    members: usize,
}

impl Value {
    /// At most `budget` bytes of compact JSON, though a single number is always given whole.
    /// Long arrays are shortened first, so that a buffer does not push out the members after it.
    pub fn render(&self, path: &str, budget: usize) -> Rendered {
        let shrinking = |floor: usize| {
            std::iter::successors(Some(budget.max(floor)), move |&n| {
                (n > floor).then_some((n - n.div_ceil(4)).max(floor))
            })
        };
        let whole = Limits { items: FEW_ITEMS, depth: usize::MAX, members: usize::MAX };
        let mut ladder = (shrinking(FEW_ITEMS).map(|items| Limits { items, ..whole }))
            .chain((1..=12).rev().map(|depth| Limits { depth, ..whole }))
            .chain(shrinking(1).map(|members| Limits { items: 1, depth: 1, members }));
        let attempt = |limits, left| {
            let mut renderer = Renderer { limits, left, cut: Vec::new(), unlisted: 0 };
            let json = renderer.json(self, path, 0)?;
            renderer.cut.extend((renderer.unlisted > 0).then(|| format!("and {} more cuts", renderer.unlisted)));
            Some(Rendered { json, cut: renderer.cut })
        };
        ladder
            .find_map(|limits| attempt(limits, budget).filter(|rendered| rendered.json.to_string().len() <= budget))
            .or_else(|| attempt(Limits { items: 0, depth: 0, members: 0 }, usize::MAX))
            .unwrap_or_else(|| Rendered { json: Json::Null, cut: vec![format!("{path}: not shown")] })
    }
}

struct Renderer {
    limits: Limits,
    /// Every value takes at least a byte, which ends a hopeless attempt early.
    left: usize,
    cut: Vec<String>,
    unlisted: usize,
}

impl Renderer {
    fn note(&mut self, path: &str, what: std::fmt::Arguments<'_>) {
        if self.cut.len() < CUTS_LISTED {
            self.cut.push(format!("{path}: {what}"));
        } else {
            self.unlisted += 1;
        }
    }

    fn json(&mut self, value: &Value, path: &str, depth: usize) -> Option<Json> {
        self.left = self.left.checked_sub(1)?;
        Some(match value {
            Value::Scalar(text @ (Scalar::Text(_) | Scalar::Bytes(_))) => self.text(text.to_string(), path),
            Value::Scalar(scalar) => scalar.to_json(),
            Value::Unknown(reason) => {
                self.note(path, format_args!("{reason}"));
                format!("<{reason}>").into()
            }
            Value::Variant { which, fields } if fields.is_empty() => which.to_json(),
            _ if depth >= self.limits.depth => {
                self.note(path, format_args!("not shown"));
                "...".into()
            }
            Value::Variant { which, fields } => {
                let fields = self.json(fields, &extended(path, &Step::Member(which.to_string())), depth + 1)?;
                Map::from_iter([(which.to_string(), fields)]).into()
            }
            Value::Array { items, len } => self.array(items, *len as usize, path, depth)?,
            Value::Record(members) => self.record(members, path, depth)?,
        })
    }

    fn text(&mut self, text: String, path: &str) -> Json {
        let (shown, all) = (self.limits.items.saturating_mul(TEXT_PER_ITEM), text.chars().count());
        if all <= shown {
            return text.into();
        }
        self.note(path, format_args!("{shown} of {all} characters shown"));
        text.chars().take(shown).chain("...".chars()).collect::<String>().into()
    }

    fn array(&mut self, items: &[Value], len: usize, path: &str, depth: usize) -> Option<Json> {
        let shown = items.len().min(self.limits.items);
        if shown < len {
            self.note(path, format_args!("{shown} of {len} elements shown"));
        }
        let item = |(at, item)| self.json(item, &extended(path, &Step::Index(at)), depth + 1);
        let mut list: Vec<Json> = (0..).zip(&items[..shown]).map(item).collect::<Option<_>>()?;
        list.extend((shown < len).then(|| format!("... {} more", len - shown).into()));
        Some(list.into())
    }

    fn record(&mut self, members: &[(String, Value)], path: &str, depth: usize) -> Option<Json> {
        let shown = members.len().min(self.limits.members);
        let mut object = Map::new();
        if shown < members.len() {
            self.note(path, format_args!("{shown} of {} members shown", members.len()));
        }
        for (name, member) in &members[..shown] {
            object.insert(name.clone(), self.json(member, &extended(path, &Step::Member(name.clone())), depth + 1)?);
        }
        if shown < members.len() {
            object.insert("...".to_owned(), format!("{} more", members.len() - shown).into());
        }
        Some(object.into())
    }
}
