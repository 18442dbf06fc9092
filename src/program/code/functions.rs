//! The functions in an ELF's symbol table.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};

use super::names::{Name, split_file};
use crate::base::{ErrorKind, Failure, Span, hex, nearest, pattern};
use crate::program::image::{Elf, has_flag, named_symbols};
use crate::program::variables::source_name;

const CANDIDATES_NAMED: usize = 6;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    symbol: String,
    /// Known for a file's own functions only.
    file: Option<String>,
    is_weak: bool,
    pub span: Span,
    pub(crate) section: SectionIndex,
}

impl Function {
    pub fn name(&self) -> String {
        addr2line::demangle_auto(self.symbol.as_str().into(), None).into_owned()
    }

    /// Whether CMSIS, cortex-m-rt or a C library runs it before the variables have their first values.
    pub fn is_start_up_code(&self) -> bool {
        pattern!("^(SystemInit|ExitRun0Mode|__pre_init|_start|_mainCRTStartup|__c?main|__scatterload.*)$")
            .is_match(self.original())
    }

    /// Without the suffix of a copy such as `name.constprop.0`.
    fn original(&self) -> &str {
        let is_mangled = self.symbol.starts_with("_Z") || self.symbol.starts_with("_R");
        if is_mangled { &self.symbol } else { self.symbol.split('.').next().unwrap_or_default() }
    }

    /// Least for the name that the code was written under. A default handler also has the name of every vector that
    /// leads to it. Those are weak, unless link-time optimisation or a linker script made them.
    fn alias_rank(&self) -> impl Ord + use<> {
        let is_default = pattern!("(?i)^_*default.*handler").is_match(&self.symbol);
        let is_vector = pattern!("(_|IRQ)Handler$|_isr$").is_match(&self.symbol);
        (!is_default, self.is_weak, is_vector, self.file.is_some())
    }
}

pub struct Functions {
    all: Vec<Function>,
    variables: Vec<(String, u32)>,
}

impl Functions {
    pub const NONE: &Self = &Self { all: Vec::new(), variables: Vec::new() };

    pub fn load(elf: &Elf<'_>) -> Self {
        let (mut all, mut labels, mut variables, mut file) = (Vec::<Function>::new(), Vec::new(), Vec::new(), None);
        for (name, symbol) in named_symbols(elf) {
            let is_code = |section| {
                let header = elf.section_by_index(section).map(|section| section.elf_section_header());
                header.is_ok_and(|header| has_flag(header, object::elf::SHF_EXECINSTR))
            };
            match (symbol.kind(), symbol.section_index()) {
                (SymbolKind::File, _) => file = name.rsplit(['/', '\\']).next(),
                (SymbolKind::Data, _) => variables.push((name.to_owned(), symbol.address() as u32)),
                (kind, Some(section)) if kind == SymbolKind::Text || is_code(section) && !name.starts_with('$') => {
                    // ST's start-up files give `Default_Handler` a size and no kind.
                    let list = if kind == SymbolKind::Text || symbol.size() > 0 { &mut all } else { &mut labels };
                    list.push(Function {
                        symbol: name.to_owned(),
                        file: file.filter(|file| symbol.is_local() && !file.is_empty()).map(str::to_owned),
                        is_weak: symbol.is_weak(),
                        span: Span::new(symbol.address() as u32 & !1, symbol.size() as u32),
                        section,
                    });
                }
                _ => {}
            }
        }
        // Others give it neither. It is then the label where several weak names of no size are, and no other.
        let mut at_label: BTreeMap<u32, Vec<bool>> = labels.iter().map(|it| (it.span.start, Vec::new())).collect();
        for function in &all {
            at_label.entry(function.span.start).and_modify(|it| it.push(function.is_weak && function.span.len == 0));
        }
        let has_only_aliases = |are_aliases: &Vec<bool>| are_aliases.len() > 1 && !are_aliases.contains(&false);
        labels
            .retain(|label| !label.symbol.is_empty() && at_label.get(&label.span.start).is_some_and(has_only_aliases));
        all.append(&mut labels);
        // A function in assembly may have no size, and then lasts until the next.
        let starts: BTreeSet<u32> = all.iter().map(|function| function.span.start).collect();
        for function in all.iter_mut().filter(|function| function.span.len == 0) {
            let end = elf.section_by_index(function.section).map_or(0, |section| section.address() + section.size());
            let next = starts.range(function.span.start | 1..).next().map_or(end, |&next| end.min(next.into()));
            function.span = Span::between(function.span.start, next);
        }
        Self { all, variables }
    }

    pub fn at(&self, address: u32) -> Option<&Function> {
        let around = self.all.iter().filter(|function| function.span.contains(address));
        around.min_by_key(|function| (function.span.len, function.alias_rank()))
    }

    pub fn all(&self) -> &[Function] {
        &self.all
    }

    /// Those whose name `is_wanted`, with one name for each address.
    pub fn distinct(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&Function> {
        distinct(self.all.iter().filter(|function| is_wanted(&function.name())).collect())
    }

    pub fn variable_at(&self, address: u32) -> Option<String> {
        self.variables.iter().find(|(_, at)| *at == address).map(|(symbol, _)| source_name(symbol).join("::"))
    }

    pub fn address_of(&self, variable: &str) -> Option<u32> {
        self.variables.iter().find(|(symbol, _)| symbol == variable).map(|(_, address)| *address)
    }

    /// Those that `location` names, perhaps as `file.c::name`, with the copies that GCC names `name.part.0` and so on.
    pub(super) fn matching(&self, location: &str) -> Vec<&Function> {
        let (file, name) = split_file(location);
        let in_file = || self.all.iter().filter(|function| file.is_none() || function.file.as_deref() == file);
        let mut found = Name::parse(name).map(|name| answering(&name, in_file())).unwrap_or_default();
        found.extend(in_file().filter(|function| function.symbol == name));
        distinct(found)
    }

    pub fn named(&self, name: &str) -> Result<&Function, Failure> {
        // The symbol itself goes before its copies.
        let exact = distinct(self.all.iter().filter(|it| it.symbol == name || it.name() == name).collect());
        let found = if exact.is_empty() { self.matching(name) } else { exact };
        match found[..] {
            [function] => Ok(function),
            [] => Err(self.unknown(name)),
            _ => {
                let message = format!("{} functions are named `{name}`: {}", found.len(), listed(&found));
                Err(Failure::new(ErrorKind::AmbiguousSymbol, message).next("Give the address of the one meant."))
            }
        }
    }

    pub(super) fn unknown(&self, name: &str) -> Failure {
        let shown: String = name.chars().take(80).collect();
        if name.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok()) {
            return Failure::new(ErrorKind::InvalidArgument, format!("`{shown}` is a source line"))
                .next("Give a function or a 0x address; the listing has each instruction's line.");
        }
        if self.all.is_empty() {
            return Failure::new(
                ErrorKind::Stripped,
                format!("the ELF names no functions, so `{shown}` cannot be found"),
            )
            .next("Give an address, or the ELF from before it was stripped.");
        }
        if self.variables.iter().any(|(variable, _)| variable == name) {
            return Failure::new(ErrorKind::UnknownSymbol, format!("`{shown}` is a variable, not a function"))
                .next("Read it with read_memory.");
        }
        let family = Name::parse(split_file(name).1).map(|name| distinct(answering(&name.family(), self.all.iter())));
        if let Some(family) = family.filter(|family| !family.is_empty()) {
            return Failure::new(ErrorKind::UnknownSymbol, format!("no function of this ELF is exactly `{shown}`"))
                .next(format!("Give the name alone, or one of these: {}.", listed(&family)));
        }
        let names: Vec<String> =
            self.all.iter().filter_map(|function| source_name(function.original()).pop()).collect();
        let guess = nearest(&shown, names.iter().map(String::as_str)).map(|meant| format!("Did you mean `{meant}`? "));
        Failure::new(ErrorKind::UnknownSymbol, format!("`{shown}` is neither a function of this ELF nor a 0x address"))
            .next(guess.unwrap_or_default() + "A function that is unused or always inlined has no code of its own.")
    }
}

fn answering<'a>(name: &Name, functions: impl Iterator<Item = &'a Function>) -> Vec<&'a Function> {
    let spelt = |function: &Function| addr2line::demangle_auto(function.original().into(), None).into_owned();
    name.select(functions.filter(|function| spelt(function).contains(name.stem())), |function| vec![spelt(function)])
}

/// One name for each address.
fn distinct(mut functions: Vec<&Function>) -> Vec<&Function> {
    functions.sort_by_cached_key(|function| (function.span.start, function.alias_rank()));
    functions.dedup_by_key(|function| function.span.start);
    functions
}

fn listed(found: &[&Function]) -> String {
    let describe = |function: &&Function| {
        let file = function.file.as_ref().map(|file| format!("{file}::")).unwrap_or_default();
        format!("{file}{} at {}", function.name(), hex(function.span.start))
    };
    let named: Vec<String> = found.iter().take(CANDIDATES_NAMED).map(describe).collect();
    let more = if found.len() > named.len() { ", and more" } else { "" };
    named.join(", ") + more
}
