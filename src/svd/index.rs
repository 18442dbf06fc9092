//! One SVD file in compact form. Fields are most of a file, so they stay packed until asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::names::{block_prefix, unnumbered, without_secure_prefix};
use super::register::{Field, Register};
use crate::base::Span;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// As results name the file, such as `STM32F407` or `Core/Cortex-M7`.
    pub name: String,
    pub instances: Vec<Instance>,
    /// By IRQ number.
    pub interrupts: BTreeMap<u32, String>,
    /// Lists of registers, which derived peripherals share.
    layouts: Vec<Vec<Entry>>,
    #[serde(skip)]
    pub(super) packed: Vec<u8>,
}

/// A peripheral, with `derivedFrom` resolved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub group: Option<String>,
    pub base: u32,
    /// Its own registers, then those it inherits.
    pub(super) layouts: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub offset: u32,
    pub bytes: u8,
    /// What the file's `readAction` marks say that a read does.
    pub read_action: Option<String>,
    label_start: usize,
    details: Range<usize>,
}

impl Entry {
    /// Its name without a prefix that says nothing.
    pub fn label(&self) -> &str {
        self.name.get(self.label_start..).unwrap_or(&self.name)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Details {
    pub description: String,
    pub write_only: bool,
    pub fields: Vec<Field>,
}

impl Instance {
    /// Its `groupName`, or its own name where it has none.
    pub fn block(&self) -> &str {
        self.group.as_deref().unwrap_or(without_secure_prefix(&self.name))
    }

    /// Whether its group or its own name fits one of `patterns`.
    pub fn is(&self, patterns: &str) -> bool {
        [self.block(), without_secure_prefix(&self.name)].into_iter().any(|name| super::fits_any(patterns, name))
    }

    pub fn span_of(&self, entry: &Entry) -> Span {
        Span::new(self.base.saturating_add(entry.offset), entry.bytes.into())
    }

    pub fn name_of(&self, entry: &Entry) -> String {
        format!("{}.{}", self.name, entry.label())
    }
}

impl Index {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(super) fn pack(&mut self, name: String, offset: u32, bytes: u8, details: &Details) -> Entry {
        let start = self.packed.len();
        // Plain data and a growing buffer leave no way to fail.
        self.packed.extend(postcard::to_stdvec(details).unwrap_or_default());
        Entry { name, offset, bytes, read_action: None, label_start: 0, details: start..self.packed.len() }
    }

    pub(super) fn add(&mut self, name: String, group: Option<String>, base: u32, mut entries: Vec<Entry>) {
        entries.sort_by_key(|entry| entry.offset);
        let instance = Instance { name, group, base, layouts: vec![self.layouts.len()] };
        shorten_labels(&instance, &mut entries);
        self.instances.push(instance);
        self.layouts.push(entries);
    }

    pub fn entries<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = &'a Entry> {
        instance.layouts.iter().filter_map(|&layout| self.layouts.get(layout)).flatten()
    }

    /// The registers that have a byte in `span`.
    pub fn within(&self, span: Span) -> impl Iterator<Item = (&Instance, &Entry)> {
        self.instances.iter().filter(move |instance| self.extent(instance).overlaps(span)).flat_map(move |instance| {
            let overlapping = self.entries(instance).filter(move |entry| instance.span_of(entry).overlaps(span));
            overlapping.map(move |entry| (instance, entry))
        })
    }

    /// From a peripheral's base to a word past the start of its last register.
    pub fn extent(&self, instance: &Instance) -> Span {
        let last = instance.layouts.iter().filter_map(|&layout| Some(self.layouts.get(layout)?.last()?.offset)).max();
        Span::between(instance.base, u64::from(instance.base) + u64::from(last.unwrap_or(0)) + 4)
    }

    pub fn register(&self, instance: &Instance, entry: &Entry) -> Register {
        let packed = self.packed.get(entry.details.clone()).unwrap_or_default();
        let Details { description, write_only, fields } = postcard::from_bytes(packed).unwrap_or_default();
        let alternates =
            self.entries(instance).filter(|other| other.offset == entry.offset && other.name != entry.name);
        Register {
            name: instance.name_of(entry),
            address: instance.span_of(entry).start,
            bytes: entry.bytes,
            description,
            write_only,
            fields,
            alternates: alternates.map(|other| instance.name_of(other)).collect(),
        }
    }
}

/// Drops the prefixes that tell no two registers apart: `COMP1_CSR` and `COMP2_CSR` keep theirs.
fn shorten_labels(instance: &Instance, entries: &mut [Entry]) {
    let is_numbered = |prefix: &str| unnumbered(prefix) != prefix;
    let prefixes: BTreeSet<&str> = entries.iter().filter_map(|entry| block_prefix(instance, &entry.name)).collect();
    let numbers_matter = prefixes.into_iter().filter(|prefix| is_numbered(prefix)).count() > 1;
    let mut taken: BTreeSet<String> = entries.iter().map(|entry| entry.name.to_ascii_uppercase()).collect();
    for entry in entries {
        let prefix = block_prefix(instance, &entry.name).filter(|prefix| !(numbers_matter && is_numbered(prefix)));
        let start = prefix.map(|prefix| prefix.len() + 1);
        entry.label_start = start.filter(|&start| taken.insert(entry.name[start..].to_ascii_uppercase())).unwrap_or(0);
    }
}
