//! The `until` grammar: `<item> changes`, or `<item> <op> <number or enum name>`.

use std::cmp::Ordering;
use std::fmt;

use super::encode::enumerator;
use super::lookup::choose_from;
use super::number::Number;
use super::path::Path;
use super::value::{Scalar, Value};
use crate::base::{ErrorKind, Failure, parse_address, pattern};

const LENGTH_LIMIT: usize = 1200;

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    item: String,
    /// The operator and what follows it. None for `changes`.
    comparison: Option<(String, String)>,
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let malformed = |problem: &str| {
            let shown: String = text.chars().take(80).collect();
            invalid(format!("the condition {shown:?} {problem}"))
                .next("Write `<item> changes`, or `<item> <op> <number or enum name>` with ==, !=, <, <=, > or >=.")
        };
        if text.len() > LENGTH_LIMIT {
            return Err(malformed("is too long"));
        }
        if text.contains(|c: char| c.is_control() || "'\"`".contains(c)) {
            return Err(malformed("has a quote or a control character in it"));
        }
        let grammar = pattern!(r"^ *(.*[^ ])(?: +changes| *(==|!=|<=|>=|<|>) *([\w.:+-]+)) *$");
        let parts = grammar.captures(text).ok_or_else(|| malformed("is neither a change nor a comparison"))?;
        let item = parts[1].to_owned();
        let is_address = item.to_ascii_lowercase().starts_with("0x") && parse_address(&item).is_some();
        if !is_address && Path::parse(&item).is_err() {
            return Err(malformed("does not start with one variable, 0x address or register"));
        }
        let comparison =
            parts.get(2).zip(parts.get(3)).map(|(op, operand)| (op.as_str().into(), operand.as_str().into()));
        let is_name = |operand: &str| pattern!(r"^[A-Za-z_]\w*(::[A-Za-z_]\w*)*$").is_match(operand);
        match &comparison {
            // With spaces around the operator, it would read as the other form.
            Some((_, operand)) if operand == "changes" => Err(malformed("has both an operator and `changes`")),
            Some((_, operand)) if !is_name(String::as_str(operand)) && Number::parse(operand).is_none() => {
                Err(malformed("does not end with a number or an enum name"))
            }
            _ => Ok(Self { item, comparison }),
        }
    }

    /// A variable's path, a `0x` address or `PERIPHERAL.REGISTER[.FIELD]`, for the caller to read.
    pub fn item(&self) -> &str {
        &self.item
    }

    pub fn is_about_change(&self) -> bool {
        self.comparison.is_none()
    }

    /// Whether it holds `now`; `first` is the item's first sample. A comparison that does not
    /// suit the item's type fails whatever the value, so the first sample is enough to refuse it.
    pub fn holds(&self, first: &Value, now: &Value) -> Result<bool, Failure> {
        let Some((op, operand)) = &self.comparison else { return Ok(first != now) };
        let scalar = now.scalar().ok_or_else(|| self.not_comparable())?;
        let number = scalar.number().ok_or_else(|| self.not_comparable())?;
        let order = number.compare(self.operand_for(scalar, op, operand)?);
        Ok(match op.as_str() {
            "==" => order.is_some_and(Ordering::is_eq),
            "<" => order.is_some_and(Ordering::is_lt),
            "<=" => order.is_some_and(Ordering::is_le),
            ">" => order.is_some_and(Ordering::is_gt),
            ">=" => order.is_some_and(Ordering::is_ge),
            _ => order.is_none_or(Ordering::is_ne),
        })
    }

    /// Refuses a comparison that no whole number from `least` to `most` satisfies.
    pub fn check_possible(&self, (least, most): (Number, Number)) -> Result<(), Failure> {
        let Some((op, operand)) = &self.comparison else { return Ok(()) };
        let Some(operand) = Number::parse(operand) else { return Ok(()) };
        let is_inside = least.compare(operand).is_some_and(Ordering::is_le)
            && most.compare(operand).is_some_and(Ordering::is_ge)
            && operand.as_f64().fract() == 0.0;
        let holds_at = |end| {
            let value = Value::Scalar(Scalar::Number(end));
            self.holds(&value, &value)
        };
        if (op == "==" && is_inside) || holds_at(least)? || holds_at(most)? {
            return Ok(());
        }
        Err(invalid(format!("`{self}` can never hold"))
            .next(format!("`{}` is a whole number from {least} to {most}.", self.item)))
    }

    fn operand_for(&self, scalar: &Scalar, op: &str, operand: &str) -> Result<Number, Failure> {
        let unknown = |next: String| invalid(format!("`{operand}` is not a value of `{}`", self.item)).next(next);
        match (scalar, Number::parse(operand), operand) {
            (Scalar::Variant { .. }, ..) if !matches!(op, "==" | "!=") => {
                Err(invalid(format!("the variants of `{}` have no order", self.item)).next("Use == or !=."))
            }
            (Scalar::Variant { names, .. }, ..) => {
                let last = operand.rsplit("::").next().unwrap_or(operand);
                let names: Vec<&str> = names.iter().map(String::as_str).collect();
                let index = names.iter().position(|name| *name == last);
                index.map(|index| Number::Natural(index as u128)).ok_or_else(|| unknown(choose_from(last, &names)))
            }
            (_, Some(number), _) => Ok(number),
            (Scalar::Enum { names, .. }, ..) => enumerator(names, operand).map_err(unknown),
            (Scalar::Pointer(_) | Scalar::TextPointer(_), _, "NULL" | "nullptr") | (_, _, "false") => {
                Ok(Number::Natural(0))
            }
            (_, _, "true") => Ok(Number::Natural(1)),
            _ => Err(unknown("It is not an enum: compare it with a number.".to_owned())),
        }
    }

    fn not_comparable(&self) -> Failure {
        invalid(format!("`{}` is not a single number, so it cannot be compared", self.item))
            .next(format!("Name one member or element of it, or use `{} changes`.", self.item))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.comparison {
            Some((op, operand)) => write!(f, "{} {op} {operand}", self.item),
            None => write!(f, "{} changes", self.item),
        }
    }
}

fn invalid(message: String) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, message)
}
