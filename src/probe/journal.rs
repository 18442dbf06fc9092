//! What a call did to the target, written where it is done, so that a failed call reports it too.

use std::sync::Mutex;

use serde_json::{Map, Value};

use crate::base::locked;

/// Whether something happened. In the order in which one entry overrides another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Seen {
    #[default]
    No,
    /// It was asked for, and not observed.
    Unknown,
    Yes,
}

#[derive(Debug, Clone, Default)]
pub struct Entries {
    pub reached_for_target: bool,
    pub reset: Seen,
    pub halted: Seen,
    /// Set where a dump, and not what is attached, says whether the board was virtual.
    pub simulated: Option<bool>,
    /// Whatever else is left changed.
    pub changes: Vec<String>,
    pub fields: Map<String, Value>,
    /// A PNG to show beside the fields.
    pub picture: Option<Vec<u8>>,
}

#[derive(Debug, Default)]
pub struct Journal(Mutex<Entries>);

impl Journal {
    /// Sets a field of the result.
    pub fn note(&self, field: &str, value: impl Into<Value>) {
        locked(&self.0).fields.insert(field.to_owned(), value.into());
    }

    /// Sets a field only if there is a value for it.
    pub fn note_some(&self, field: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.note(field, value);
        }
    }

    pub fn show(&self, png: Vec<u8>) {
        locked(&self.0).picture = Some(png);
    }

    /// Adds to a field that is a list, unless `item` is in it.
    pub(super) fn note_among(&self, field: &str, item: Value) {
        let mut entries = locked(&self.0);
        if let Value::Array(items) = entries.fields.entry(field).or_insert_with(|| Value::Array(Vec::new()))
            && !items.contains(&item)
        {
            items.push(item);
        }
    }

    pub fn entries(&self) -> Entries {
        locked(&self.0).clone()
    }

    pub(super) fn reached_for_target(&self) {
        locked(&self.0).reached_for_target = true;
    }

    pub(super) fn reset(&self, seen: Seen) {
        let mut entries = locked(&self.0);
        entries.reset = entries.reset.max(seen);
    }

    pub(super) fn halted(&self, seen: Seen) {
        let mut entries = locked(&self.0);
        entries.halted = entries.halted.max(seen);
    }

    /// Registers were read from a core that was halted already, so only `earlier` halts count.
    pub(super) fn found_halted(&self, earlier: Seen) {
        locked(&self.0).halted = earlier;
    }

    pub(super) fn simulated(&self, simulated: bool) {
        locked(&self.0).simulated = Some(simulated);
    }

    pub(super) fn changed(&self, change: impl Into<String>) {
        let (mut entries, change) = (locked(&self.0), change.into());
        if !entries.changes.contains(&change) {
            entries.changes.push(change);
        }
    }

    /// Takes back a change that was seen undone.
    pub(super) fn undone(&self, change: &str) {
        locked(&self.0).changes.retain(|other| other != change);
    }
}
