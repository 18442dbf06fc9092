//! From a name to the one variable it means, or to the reason there is none.

use std::collections::BTreeMap;

use gimli::constants as dw;

use super::DebugInfo;
use super::dwarf::{Die, Gap};
use super::index::Storage;
use super::path::{Name, ends_with_scopes};
use super::symbols::Symbol;
use crate::base::{Detail, ErrorKind, Failure, Span, hex, nearest};

const LISTED: usize = 8;

/// A variable that has an address.
pub struct Found<'a> {
    /// The length is the symbol table's, and 0 if that has none.
    pub span: Span,
    pub die: Option<Die<'a>>,
    scopes: Vec<String>,
    pub files: Vec<String>,
    reshaped: bool,
}

impl DebugInfo {
    pub(super) fn find(&self, name: &Name) -> Result<Found<'_>, Failure> {
        let mut all = self.placed(&name.last);
        match select(&all, name)[..] {
            [] => Err(self.why_not(name, &all)),
            [only] if all[only].reshaped => {
                Err(optimised_out(format!("the compiler split `{name}` or changed how it is stored")))
            }
            [only] => Ok(all.swap_remove(only)),
            ref several => Err(ambiguous(name, &all, several)),
        }
    }

    fn entries(&self, last: &str, wanted: impl Fn(Storage) -> bool) -> impl Iterator<Item = (Die<'_>, Storage)> {
        self.index.variables(&self.dwarf, &self.symbols, last).into_iter().filter(move |entry| wanted(entry.1))
    }

    fn describe<'a>(&self, die: Die<'a>, span: Span) -> Found<'a> {
        let files = [die.unit_file(), die.declared_file()].into_iter().flatten().collect();
        Found { span, scopes: self.index.scopes(&self.dwarf, &die), files, die: Some(die), reshaped: false }
    }

    /// Every variable with this last name, once for each address.
    pub(super) fn placed(&self, last: &str) -> Vec<Found<'_>> {
        let symbols: BTreeMap<u32, &Symbol> = self.symbols.named(last).iter().map(|s| (s.span.start, s)).collect();
        let mut found: BTreeMap<u32, Found<'_>> = BTreeMap::new();
        for (die, storage) in self.entries(last, |storage| matches!(storage, Storage::At(_) | Storage::Reshaped(_))) {
            let (Storage::At(address) | Storage::Reshaped(address)) = storage else { continue };
            let span = symbols.get(&address).map_or(Span::new(address, 0), |symbol| symbol.span);
            let mut new = Found { reshaped: storage != Storage::At(address), ..self.describe(die, span) };
            if let Some(mut old) = found.remove(&address) {
                // An overridden weak definition has the winner's address, and its own type.
                if self.fills(&old) || !self.fills(&new) {
                    std::mem::swap(&mut old, &mut new);
                }
                new.files.append(&mut old.files);
            }
            found.insert(address, new);
        }
        // The other symbols of a split variable are its pieces.
        if !found.values().any(|variable| variable.reshaped) {
            for (&address, symbol) in &symbols {
                found.entry(address).or_insert_with(|| self.undescribed(last, symbol));
            }
        }
        found.into_values().collect()
    }

    fn fills(&self, found: &Found<'_>) -> bool {
        found.die.as_ref().and_then(|die| self.type_of(die).ok()?.size()) == Some(found.span.len)
    }

    /// A symbol from assembly or from a library without DWARF takes its type from an `extern`.
    fn undescribed(&self, last: &str, symbol: &Symbol) -> Found<'_> {
        let mut declarations = self
            .entries(last, |storage| storage == Storage::Declared && symbol.file.is_none())
            .map(|(die, _)| self.describe(die, symbol.span))
            .filter(|declared| declared.scopes == symbol.scopes);
        declarations.next().unwrap_or_else(|| Found {
            span: symbol.span,
            die: None,
            scopes: symbol.scopes.clone(),
            files: symbol.file.iter().map(|file| file.to_string()).collect(),
            reshaped: false,
        })
    }

    fn why_not(&self, name: &Name, placed: &[Found<'_>]) -> Failure {
        if self.dwarf.gap == Some(Gap::Absent) && self.symbols.is_empty() {
            return Failure::new(
                ErrorKind::Stripped,
                "the ELF is stripped: it has no symbols and no debug information",
            )
            .next("Give the ELF as the linker made it, built with -g, or read by address.");
        }
        let first = |wanted: Storage, in_function: Option<bool>| {
            self.entries(&name.last, |storage| storage == wanted && name.address.is_none())
                .filter(|(die, _)| in_function.is_none_or(|is| is == self.index.in_function(&self.dwarf, die)))
                .map(|(die, _)| self.describe(die, Span::new(0, 0)))
                .find(|found| found.answers_to(name))
        };
        if let Some(removed) = first(Storage::Removed, Some(false)) {
            let constant = removed.die.is_some_and(|die| die.holder(dw::DW_AT_const_value).is_some());
            let fate = if constant { "it became a constant in the code" } else { "the build dropped it" };
            return optimised_out(format!("`{name}` has no memory: {fate}"));
        }
        if let Some(local) = first(Storage::Moving, Some(true)) {
            let function = local.scopes.join("::");
            return no_fixed_address(format!("`{name}` is a local of {function}, on the stack or in a register"))
                .next("Stop there with run_until, which shows locals, or make it static.");
        }
        if first(Storage::Moving, Some(false)).is_some() {
            return no_fixed_address(format!("`{name}` is thread-local, or kept in or relative to a register"))
                .next("Have the firmware copy it into an ordinary global.");
        }
        if let Some(removed) = first(Storage::Removed, Some(true)) {
            return optimised_out(format!("`{name}` in {} has no memory in this build", removed.scopes.join("::")));
        }
        if first(Storage::Declared, None).is_some() {
            return optimised_out(format!("`{name}` is declared, but the build holds no definition of it"));
        }
        self.unknown(name, placed)
    }

    fn unknown(&self, name: &Name, placed: &[Found<'_>]) -> Failure {
        if placed.is_empty() && self.symbols.is_function(&name.last) {
            return Failure::new(ErrorKind::UnknownSymbol, format!("`{name}` is a function, not a variable"))
                .next("Use disassemble to see its code.");
        }
        let near = if placed.is_empty() {
            nearest_few(&name.last, self.index.placed_names(&self.dwarf, &self.symbols).chain(self.symbols.names()))
        } else {
            (0..placed.len().min(LISTED)).map(|which| unique_name(&name.last, placed, which)).collect()
        };
        let (caveat, remedy) = match self.dwarf.gap.map(explain) {
            Some((cause, remedy)) => (format!(", but {cause}"), remedy),
            None => (String::new(), "Check the spelling, and that this ELF is the right build."),
        };
        Failure::new(ErrorKind::UnknownSymbol, format!("the ELF has no variable `{name}`{caveat}"))
            .next(did_you_mean(&near).unwrap_or_else(|| remedy.to_owned()))
    }

    pub(super) fn untyped(&self, name: &Name, span: Span) -> Failure {
        let (cause, remedy) = self.dwarf.gap.map_or(("its file has no debug information", REBUILD), explain);
        let size = if span.len > 0 { format!(" ({} bytes)", span.len) } else { String::new() };
        let failure =
            Failure::new(ErrorKind::NoType, format!("`{name}` is at {}{size} with no type: {cause}", hex(span.start)))
                .next(format!("{remedy} Or read it by address."))
                .with(Detail::Address(hex(span.start)));
        if span.len > 0 { failure.with(Detail::SizeBytes(span.len)) } else { failure }
    }
}

const REBUILD: &str = "Build it with -g (Rust: debug = 2).";

pub fn explain(gap: Gap) -> (&'static str, &'static str) {
    match gap {
        Gap::Absent => ("the ELF has no debug information", REBUILD),
        Gap::Compressed => (
            "the compressed debug information is damaged, or would make the ELF larger than 256 MiB",
            "Build the ELF again, with less debug information if it is that large.",
        ),
        Gap::Split => ("the debug information is in separate .dwo files", "Build without -gsplit-dwarf."),
        Gap::Damaged => ("some of the debug information is damaged", "Build the ELF again."),
    }
}

impl Found<'_> {
    fn answers_to(&self, name: &Name) -> bool {
        let in_file = |given: &str| {
            let is_folder = |before: &str| before.is_empty() || before.ends_with('/');
            self.files.iter().any(|file| file.strip_suffix(given).is_some_and(is_folder))
        };
        ends_with_scopes(&self.scopes, &name.scopes)
            && (!name.rooted || self.scopes.len() == name.scopes.len())
            && name.file.as_deref().is_none_or(in_file)
            && name.address.is_none_or(|address| address == self.span.start)
    }
}

/// Positions of those that `name` can mean. A qualified name that is complete beats a longer
/// one that ends with it; a bare name beats nothing.
fn select(all: &[Found<'_>], name: &Name) -> Vec<usize> {
    let matching: Vec<usize> = (0..all.len()).filter(|&at| all[at].answers_to(name)).collect();
    let complete: Vec<usize> =
        matching.iter().copied().filter(|&at| all[at].scopes.len() == name.scopes.len()).collect();
    let qualified = name.file.is_some() || !name.scopes.is_empty();
    if qualified && !complete.is_empty() { complete } else { matching }
}

/// The plainest way to write a name that means `all[which]` alone.
pub fn unique_name(last: &str, all: &[Found<'_>], which: usize) -> String {
    let found = &all[which];
    let bare = Name { last: last.to_owned(), ..Name::default() };
    let scoped = Name { scopes: found.scopes.clone(), ..bare.clone() };
    let in_file = |folders: usize| {
        let file = found.files.first()?;
        let start = file.rmatch_indices('/').nth(folders).map_or(0, |(at, _)| at + 1);
        Some(Name { file: Some(file[start..].to_owned()), ..scoped.clone() })
    };
    let ways = [Some(scoped.clone()), in_file(0), in_file(1), Some(Name { rooted: true, ..scoped.clone() })];
    let works = |text: &String| super::path::Path::parse(text).is_ok_and(|path| select(all, &path.name) == [which]);
    let plain = ways.into_iter().flatten().map(|name| name.to_string()).find(works);
    plain.unwrap_or_else(|| Name { address: Some(found.span.start), ..bare }.to_string())
}

fn ambiguous(name: &Name, all: &[Found<'_>], several: &[usize]) -> Failure {
    let (mut names, mut places) = (Vec::new(), Vec::new());
    for &which in several.iter().take(LISTED) {
        let declared = all[which].die.as_ref().and_then(Die::declared_in).map(|place| format!(" ({place})"));
        places.push(format!("{}{}", hex(all[which].span.start), declared.unwrap_or_default()));
        names.push(format!("`{}`", unique_name(&name.last, all, which)));
    }
    let more = if several.len() > LISTED { format!(" and {} more", several.len() - LISTED) } else { String::new() };
    let message = format!("`{name}` names {} variables: at {}{more}", several.len(), places.join(", "));
    Failure::new(ErrorKind::AmbiguousSymbol, message).next(format!("Name one of them: {}.", names.join(", ")))
}

fn optimised_out(message: String) -> Failure {
    Failure::new(ErrorKind::OptimisedOut, message)
        .next("Make it volatile (and static, if it is a local), use it in the program, and build again.")
}

fn no_fixed_address(cause: String) -> Failure {
    Failure::new(ErrorKind::NoFixedAddress, format!("{cause}, so it has no fixed address"))
}

/// Up to three known names that a misspelt one may have meant, likeliest first.
pub fn nearest_few<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut known: Vec<&str> = known.into_iter().filter(|name| nearest(given, [*name]).is_some()).collect();
    known.sort_by_cached_key(|name| (strsim::damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase()), *name));
    known.dedup();
    known.into_iter().take(3).map(str::to_owned).collect()
}

pub fn did_you_mean(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("Did you mean `{}`?", names.join("` or `")))
}

/// The next step after a name that is not among `known`: the nearest, or else what there is.
pub fn choose_from(given: &str, known: &[&str]) -> String {
    did_you_mean(&nearest_few(given, known.iter().copied())).unwrap_or_else(|| match known.len() {
        0 => "It has none.".to_owned(),
        1..=LISTED => format!("It has {}.", known.join(", ")),
        count => format!("It has {} and {} more.", known[..LISTED].join(", "), count - LISTED),
    })
}
