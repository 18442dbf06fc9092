//! The only maker of `ClearedRead`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::aliases::{self, SYSTEM};
use super::list::{self, Basis, RULES, Rule, WINDOWS};
use crate::base::{Advice, Detail, ErrorKind, Failure, Span};
use crate::devicedb::{Provenance, ReadEffectEntry};
use crate::svd::{Entry, Index, Instance, Register, RegisterMap, fits_any, tails};

/// How many effects a refusal spells out.
const NAMED_IN_REFUSAL: usize = 3;

/// Whether the call passed `read_effects_ok`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Withheld,
    Given,
}

impl Consent {
    pub fn from_argument(read_effects_ok: bool) -> Self {
        if read_effects_ok { Self::Given } else { Self::Withheld }
    }
}

/// What reading one register does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Effect {
    pub register: String,
    pub effect: String,
    pub provenance: Provenance,
    pub established: String,
}

impl Effect {
    /// An item of a result's `read_effects`.
    pub fn to_json(&self) -> Value {
        let Self { register, effect, provenance, established } = self;
        json!({ "register": register, "effect": effect, "provenance": provenance.label(), "established": established })
    }

    fn listed(register: String, effect: &str, basis: Basis) -> Self {
        Self { register, effect: effect.into(), provenance: basis.provenance(), established: basis.established() }
    }
}

/// Proof that reading a span has no known effect, or that the caller accepted its effects. That
/// none is known does not prove that there is none. It is spent by the read.
#[derive(Debug)]
pub struct ClearedRead {
    span: Span,
    effects: Vec<Effect>,
    registers: Vec<String>,
}

impl ClearedRead {
    /// Whole words.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Empty unless consent was given.
    pub fn effects(&self) -> &[Effect] {
        &self.effects
    }

    /// The registers that the read covers, in order of address.
    pub fn registers(&self) -> &[String] {
        &self.registers
    }
}

/// Our list, ST's `readAction` marks and the board file's entries, applied to one chip.
#[derive(Debug, Clone, Copy)]
pub struct Registry<'a> {
    map: &'a RegisterMap,
    stated: &'a [ReadEffectEntry],
}

impl<'a> Registry<'a> {
    pub fn new(map: &'a RegisterMap, stated: &'a [ReadEffectEntry]) -> Self {
        Self { map, stated }
    }

    /// Clears `asked`, widened to the whole words that go on the bus. Plain memory opens no file.
    pub fn clear(&self, asked: Span, consent: Consent) -> Result<ClearedRead, Failure> {
        let span = asked.aligned(4);
        let mut files: Vec<&Index> = Vec::new();
        let mut naming = 0;
        let mut unknown = None;
        if aliases::needs_svd(span) {
            match (self.map.part_files(), consent) {
                (Ok(part), _) => (files, naming) = (part.files.iter().map(|file| &**file).collect(), part.naming),
                (Err(cause), Consent::Withheld) => return Err(undescribed(span, cause)),
                (Err(cause), Consent::Given) => unknown = Some(unknown_effect(span, cause)),
            }
        }
        let views = aliases::views(span, self.map.chip().cpu);
        let effects: Vec<Effect> = self.effects(&files, &views).into_iter().chain(unknown).collect();
        if consent == Consent::Withheld && !effects.is_empty() {
            return Err(refusal(&effects));
        }
        files.truncate(naming);
        files.extend(SYSTEM.overlaps(span).then(|| &**self.map.built_in()));
        Ok(ClearedRead { span, effects, registers: covered(&files, &views) })
    }

    /// Like `clear`, but a write-only register is refused: what a read of it returns is not its value.
    pub fn clear_register(&self, register: &Register, consent: Consent) -> Result<ClearedRead, Failure> {
        if register.write_only {
            let message = format!("{} is write-only by its SVD file, so a read does not give its value", register.name);
            return Err(Failure::new(ErrorKind::ReadRefused, message)
                .next(format!("If the file is wrong, read address {}.", crate::base::hex(register.address & !3))));
        }
        self.clear(register.span(), consent)
    }

    /// One effect for each register, however many files, forms and aliases it has.
    fn effects(&self, files: &[&Index], views: &[Span]) -> Vec<Effect> {
        let mut found: Vec<(u32, Effect)> = Vec::new();
        for &view in views {
            if SYSTEM.overlaps(view) {
                let core = list::core_registers().filter(|(span, ..)| span.overlaps(view));
                found.extend(core.map(|(span, name, effect, basis)| (span.start, Effect::listed(name, effect, basis))));
            }
            for file in files {
                found.extend(file.within(view).filter_map(|(instance, entry)| {
                    Some((instance.span_of(entry).start, self.effect_of(file, instance, entry)?))
                }));
                found.extend(file.instances.iter().flat_map(|instance| windows(instance, view)));
            }
        }
        let mut seen = BTreeSet::new();
        found.retain(|(address, _)| seen.insert(aliases::identity(*address, self.map.chip().cpu)));
        found.sort_by_key(|(address, _)| *address);
        found.into_iter().map(|(_, effect)| effect).collect()
    }

    /// The board file speaks first, then ST's mark on this very register, then the list.
    fn effect_of(&self, file: &Index, instance: &Instance, entry: &Entry) -> Option<Effect> {
        let stated = self.stated.iter().find(|stated| {
            let is_named = |tail: &str| stated.registers.iter().any(|name| name.eq_ignore_ascii_case(tail));
            tails(&entry.name).any(is_named) && stated.block.is_match(instance.block())
        });
        let (effect, provenance, established) = match (stated, &entry.read_action) {
            (Some(stated), _) => (&stated.effect, Provenance::UserStated, "stated in the board file".into()),
            (None, Some(action)) => (action, Provenance::VendorDb, format!("marked readAction in {}", file.name)),
            (None, None) => {
                let rule = RULES.iter().find(|rule| applies(rule, file, instance, entry))?;
                return Some(Effect::listed(instance.name_of(entry), rule.effect, rule.basis));
            }
        };
        Some(Effect { register: instance.name_of(entry), effect: effect.clone(), provenance, established })
    }
}

fn applies(rule: &Rule, file: &Index, instance: &Instance, entry: &Entry) -> bool {
    let is = |patterns: &str, entry: &Entry| tails(&entry.name).any(|tail| fits_any(patterns, tail));
    instance.is(rule.blocks)
        && is(rule.registers, entry)
        && rule.beside.is_none_or(|beside| file.entries(instance).any(|other| is(beside, other)))
}

fn windows(instance: &Instance, view: Span) -> impl Iterator<Item = (u32, Effect)> {
    WINDOWS.iter().filter_map(move |window| {
        let span = Span::new(instance.base.checked_add(window.offsets.start)?, window.offsets.len);
        let reached = span.intersection(view)?;
        (instance.base.is_multiple_of(window.alignment) && instance.is(window.blocks)).then(|| {
            (reached.start, Effect::listed(format!("{}.{}", instance.name, window.name), window.effect, window.basis))
        })
    })
}

/// One name for each address, from the first view that has any.
fn covered(files: &[&Index], views: &[Span]) -> Vec<String> {
    let named = |&view: &Span| {
        let within = files.iter().flat_map(|file| file.within(view));
        let mut names: Vec<_> = within.map(|(instance, e)| (instance.span_of(e).start, instance.name_of(e))).collect();
        names.sort_by_key(|(address, _)| *address);
        names.dedup_by_key(|(address, _)| *address);
        (!names.is_empty()).then(|| names.into_iter().map(|(_, name)| name).collect())
    };
    views.iter().find_map(named).unwrap_or_default()
}

fn refusal(effects: &[Effect]) -> Failure {
    let shown = &effects[..effects.len().min(NAMED_IN_REFUSAL)];
    let mut told: Vec<String> = shown.iter().map(|e| format!("reading {} {}", e.register, e.effect)).collect();
    if effects.len() > shown.len() {
        told.push(format!("{} more registers in the range have effects", effects.len() - shown.len()));
    }
    Failure::new(ErrorKind::ReadRefused, format!("nothing was read: {}", told.join("; ")))
        .next(Advice::to_add(
            "read_effects_ok",
            "Pass read_effects_ok to accept that, or read other registers.",
            "Choose a register that a read leaves as it is.",
        ))
        .with(Detail::ReadEffects(shown.iter().map(Effect::to_json).collect()))
}

fn undescribed(span: Span, cause: Failure) -> Failure {
    let message = format!("nothing was read: {span} may have registers that a read changes, and {}", cause.message);
    let remedy = cause.next_step.unwrap_or_default();
    Failure::new(ErrorKind::ReadRefused, message).next(remedy.and(Advice::to_add(
        "read_effects_ok",
        "Or pass read_effects_ok to read regardless.",
        "",
    )))
}

fn unknown_effect(span: Span, cause: Failure) -> Effect {
    Effect {
        register: span.to_string(),
        effect: "unknown".into(),
        provenance: Provenance::Assumed,
        established: cause.message,
    }
}
