//! Whether a program ran on unbroken, by the events of a stretch of time.

use std::fmt;

use super::{Event, Gap, Sign};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Continuity {
    /// We kept reading the signs of a reset, and none showed.
    Unbroken,
    Broken(Break),
    Unknown(Gap),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Break {
    Seen(Sign),
    ByUs,
}

/// Of several breaks or gaps, the most telling is given.
pub(super) fn of<'a>(events: impl Iterator<Item = &'a Event>) -> Continuity {
    let (mut broken, mut unknown) = (None::<Break>, None::<Gap>);
    for event in events {
        match *event {
            Event::Sign(sign) => keep_least(&mut broken, Break::Seen(sign)),
            Event::Reset => keep_least(&mut broken, Break::ByUs),
            Event::Doubt(gap) => keep_least(&mut unknown, gap),
            _ => {}
        }
    }
    broken.map(Continuity::Broken).or(unknown.map(Continuity::Unknown)).unwrap_or(Continuity::Unbroken)
}

fn keep_least<T: Ord + Copy>(least: &mut Option<T>, other: T) {
    *least = Some(least.map_or(other, |least| least.min(other)));
}

impl Continuity {
    pub fn is_broken(self) -> bool {
        matches!(self, Self::Broken(_))
    }

    /// Whether a reset was seen, or something that suggests one.
    pub fn hints_at_reset(self) -> bool {
        self.hint().is_some()
    }

    /// That sign or hint in words.
    pub fn hint(self) -> Option<String> {
        match self {
            Self::Unbroken => None,
            Self::Broken(sign) => Some(sign.to_string()),
            Self::Unknown(gap) => gap.is_hint().then(|| gap.to_string()),
        }
    }
}

impl fmt::Display for Break {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seen(sign) => sign.fmt(out),
            Self::ByUs => out.write_str("a call of ours reset it"),
        }
    }
}
