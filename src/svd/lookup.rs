//! Finding a name in the files that may describe a chip, and checking that they agree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::index::{Entry, Index, Instance};
use super::map::Named;
use super::names::{block_prefix, tails, unnumbered};
use super::register::{Peripheral, Register};
use crate::base::{ErrorKind, Failure, pattern};

/// Names for one peripheral. ST's core files call the system control block `Control`.
const SYNONYMS: [&[&str]; 3] = [&["SCB", "Control"], &["SysTick", "STK", "SYST"], &["DBGMCU", "DBG"]];

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub peripheral: &'a str,
    pub register: Option<&'a str>,
    pub field: Option<&'a str>,
}

impl<'a> Query<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Failure> {
        let parts: Vec<&str> = parts(text).collect();
        match parts[..] {
            [peripheral, ..] if parts.len() <= 3 && !parts.contains(&"") && text.len() <= 300 => {
                Ok(Self { peripheral, register: parts.get(1).copied(), field: parts.get(2).copied() })
            }
            _ => {
                let shown: String = text.chars().take(60).collect();
                Err(Failure::new(ErrorKind::InvalidArgument, format!("{shown:?} is not a register name"))
                    .next("Give PERIPHERAL, PERIPHERAL.REGISTER or PERIPHERAL.REGISTER.FIELD, such as RCC.CR."))
            }
        }
    }

    /// The same, unless it begins with a register of the core's own, such as `CFSR`, and no peripheral.
    pub fn with_core_block(self, core: &'a Index) -> Self {
        let query_in = |block: &'a Instance| Self {
            peripheral: &block.name,
            register: Some(self.peripheral),
            field: self.register,
        };
        let has_it =
            |block: &&Instance| core.entries(block).any(|entry| entry.label().eq_ignore_ascii_case(self.peripheral));
        match core.instances.iter().filter(has_it).collect::<Vec<_>>()[..] {
            [block] if self.field.is_none() && self.instance_in(core).is_none() => query_in(block),
            _ => self,
        }
    }

    pub fn instance_in<'i>(&self, file: &'i Index) -> Option<&'i Instance> {
        let is_asked = |name: &&str| name.eq_ignore_ascii_case(self.peripheral);
        let synonyms = SYNONYMS.into_iter().filter(|names| names.iter().any(is_asked)).flatten();
        let mut names = std::iter::once(&self.peripheral).chain(synonyms);
        names.find_map(|name| file.instances.iter().find(|instance| instance.name.eq_ignore_ascii_case(name)))
    }

    /// The forms of the register asked for, with the best match first.
    pub fn forms_in(&self, file: &Index) -> Result<Vec<Register>, Failure> {
        let (Some(instance), Some(asked)) = (self.instance_in(file), self.register) else { return Ok(Vec::new()) };
        let entries = distinct(file, instance);
        let ranked = || entries.iter().filter_map(|entry| Some((closeness(instance, entry, asked)?, *entry)));
        let Some((best, first)) = ranked().min_by_key(|(rank, _)| *rank) else { return Ok(Vec::new()) };
        if let Some((_, rival)) = ranked().find(|(rank, entry)| *rank == best && entry.offset != first.offset) {
            let message = format!("{0}.{asked} could be {0}.{1} or {0}.{2}", instance.name, first.name, rival.name);
            return Err(Failure::new(ErrorKind::AmbiguousRegister, message).next("Give the whole name."));
        }
        let others = ranked().map(|(_, entry)| entry).filter(|e| e.offset == first.offset && e.name != first.name);
        Ok(std::iter::once(first).chain(others).map(|entry| file.register(instance, entry)).collect())
    }

    /// What `files` call by this name, with the names of those that have it.
    pub fn find(&self, files: &[Arc<Index>]) -> Result<Option<(Named, Vec<String>)>, Failure> {
        if self.register.is_none() {
            return self.whole_peripheral(files);
        }
        let has_field = |form: &Register| {
            self.field.is_none_or(|asked| form.fields.iter().any(|field| field.name.eq_ignore_ascii_case(asked)))
        };
        let mut found: Option<(Register, Vec<String>)> = None;
        for file in files {
            let forms = self.forms_in(file)?;
            let Some(register) = forms.iter().find(|form| has_field(form)).or(forms.first()) else { continue };
            let (agreed, names) = found.get_or_insert_with(|| (register.clone(), Vec::new()));
            if !reconcile(agreed, register) {
                return Err(disputed(&agreed.name, names, &file.name));
            }
            names.push(file.name.clone());
        }
        Ok(found.and_then(|(register, names)| {
            let Some(asked) = self.field else { return Some((Named::Register(register), names)) };
            let field = register.fields.iter().find(|field| field.name.eq_ignore_ascii_case(asked))?.clone();
            Some((Named::Field(register, field), names))
        }))
    }

    fn whole_peripheral(&self, files: &[Arc<Index>]) -> Result<Option<(Named, Vec<String>)>, Failure> {
        let having: Vec<_> = files.iter().filter_map(|file| Some((file, self.instance_in(file)?))).collect();
        let Some(&(_, first)) = having.first() else { return Ok(None) };
        let mut names = Vec::new();
        let mut agreed: BTreeMap<String, (Register, bool)> = BTreeMap::new();
        for (file, instance) in having {
            if instance.base != first.base {
                return Err(disputed(&first.name, &names, &file.name));
            }
            names.push(file.name.clone());
            for entry in distinct(file, instance) {
                let register = file.register(instance, entry);
                let key = entry.label().to_ascii_uppercase();
                let (known, alike) = agreed.entry(key).or_insert_with(|| (register.clone(), true));
                *alike &= reconcile(known, &register);
            }
        }
        let mut whole = Peripheral { name: first.name.clone(), base: first.base, registers: vec![], disputed: vec![] };
        for (register, alike) in agreed.into_values() {
            if alike { whole.registers.push(register) } else { whole.disputed.push(register.name) }
        }
        whole.registers.sort_by_key(|register| register.address);
        Ok(Some((Named::Peripheral(whole), names)))
    }
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split('.').flat_map(|part| part.split("->")).map(str::trim)
}

/// What `text` can mean in an index, where `CH[2].CR` is the register `CH2_CR`: a field, or else a register.
/// Nothing if it is no path.
pub fn flattened(text: &str) -> Vec<String> {
    let unindexed = pattern!(r"\[\s*(\w+)\s*\]").replace_all(text, "$1");
    match &parts(&unindexed).collect::<Vec<_>>()[..] {
        all if all.contains(&"") => Vec::new(),
        [peripheral, register @ .., last] if !register.is_empty() => {
            ['.', '_'].map(|joint| format!("{peripheral}.{}{joint}{last}", register.join("_"))).into()
        }
        // The reference manuals write `RCC_CR`.
        [whole] if whole.contains('_') => vec![unindexed.to_string(), unindexed.replacen('_', ".", 1)],
        _ => vec![unindexed.to_string()],
    }
}

/// A peripheral's registers, without the inherited ones that its own replace.
fn distinct<'a>(file: &'a Index, instance: &'a Instance) -> Vec<&'a Entry> {
    let mut seen = BTreeSet::new();
    file.entries(instance).filter(|entry| seen.insert(&entry.name)).collect()
}

/// How well a register's name answers to `asked`: 0 is best, and `None` is not at all.
fn closeness(instance: &Instance, entry: &Entry, asked: &str) -> Option<usize> {
    let (name, plain) = (entry.name.as_str(), entry.label());
    let is_ours = |prefix: &&str| unnumbered(prefix) == *prefix || prefix.eq_ignore_ascii_case(&instance.name);
    let plain_asked = block_prefix(instance, asked).filter(is_ours).map_or(asked, |prefix| &asked[prefix.len() + 1..]);
    let is_asked = |name: &str| name.eq_ignore_ascii_case(plain_asked);
    // `CCMR1_Input` and `ISR_FIFO_ENABLED` are forms of CCMR1 and ISR.
    let is_form = |name: &str| name.match_indices('_').any(|(at, _)| is_asked(&name[..at]));
    let ways = [name.eq_ignore_ascii_case(asked), is_asked(plain), tails(name).any(is_asked), tails(name).any(is_form)];
    ways.into_iter().position(|matches| matches)
}

/// Whether two files give a register the same place and fields. Meanings that they do not share are dropped.
fn reconcile(known: &mut Register, other: &Register) -> bool {
    let shape = |register: &Register| {
        let fields = register.fields.iter().map(|field| (field.name.to_ascii_uppercase(), field.offset, field.width));
        (register.span(), register.write_only, fields.collect::<Vec<_>>())
    };
    if shape(known) != shape(other) {
        return false;
    }
    for (field, theirs) in known.fields.iter_mut().zip(&other.fields) {
        if field.meanings != theirs.meanings {
            field.meanings.clear();
        }
    }
    true
}

fn disputed(name: &str, agreeing: &[String], dissenting: &str) -> Failure {
    let first = agreeing.first().map_or("", String::as_str);
    let message = format!("this chip fits both {first} and {dissenting}, which describe {name} differently");
    Failure::new(ErrorKind::AmbiguousRegister, message).next(format!("Name the part's file, such as svd=\"{first}\"."))
}
