//! The functions in an ELF's symbol table.

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};

use crate::base::{ErrorKind, Failure, Span, hex, nearest};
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

    pub fn is_default_handler(&self) -> bool {
        self.symbol.starts_with("Default") && self.symbol.contains("Handler")
    }

    /// Its scopes and its name, without the suffix of a copy such as `name.constprop.0`.
    fn source_path(&self) -> Vec<String> {
        let is_mangled = self.symbol.starts_with("_Z") || self.symbol.starts_with("_R");
        source_name(if is_mangled { &self.symbol } else { self.symbol.split('.').next().unwrap_or_default() })
    }

    /// Whether `name` is its name in the source, with any of the scopes or the file before it.
    fn answers_to(&self, name: &str) -> bool {
        let path = self.file.iter().cloned().chain(self.source_path()).collect::<Vec<_>>().join("::");
        path.strip_suffix(name).is_some_and(|scopes| scopes.is_empty() || scopes.ends_with("::"))
    }
}

pub struct Functions {
    all: Vec<Function>,
    variables: Vec<(String, u32)>,
}

impl Functions {
    pub fn load(elf: &Elf<'_>) -> Self {
        let (mut all, mut variables, mut file) = (Vec::new(), Vec::new(), None);
        for (name, symbol) in named_symbols(elf) {
            // ST's start-up files give `Default_Handler` a size and no kind.
            let is_code = |section| {
                let header = elf.section_by_index(section).map(|section| section.elf_section_header());
                symbol.size() > 0 && header.is_ok_and(|header| has_flag(header, object::elf::SHF_EXECINSTR))
            };
            match (symbol.kind(), symbol.section_index()) {
                (SymbolKind::File, _) => file = name.rsplit(['/', '\\']).next(),
                (SymbolKind::Data, _) => variables.push((name.to_owned(), symbol.address() as u32)),
                (kind, Some(section)) if kind == SymbolKind::Text || is_code(section) => all.push(Function {
                    symbol: name.to_owned(),
                    file: file.filter(|file| symbol.is_local() && !file.is_empty()).map(str::to_owned),
                    is_weak: symbol.is_weak(),
                    span: Span::new(symbol.address() as u32 & !1, symbol.size() as u32),
                    section,
                }),
                _ => {}
            }
        }
        // A function in assembly may have no size, and then lasts until the next.
        let starts: BTreeSet<u32> = all.iter().map(|function| function.span.start).collect();
        for function in all.iter_mut().filter(|function| function.span.len == 0) {
            let end = elf.section_by_index(function.section).map_or(0, |section| section.address() + section.size());
            let next = starts.range(function.span.start | 1..).next().map_or(end, |&next| end.min(next.into()));
            function.span = Span::between(function.span.start, next);
        }
        Self { all, variables }
    }

    /// A default handler has many names besides its own, which are mostly weak.
    pub fn at(&self, address: u32) -> Option<&Function> {
        let around = self.all.iter().filter(|function| function.span.contains(address));
        around.min_by_key(|function| (function.span.len, !function.is_default_handler(), function.is_weak))
    }

    pub fn all(&self) -> &[Function] {
        &self.all
    }

    /// Those whose name `is_wanted`, with one name for each address.
    pub fn distinct(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&Function> {
        let mut found: Vec<&Function> = self.all.iter().filter(|function| is_wanted(&function.name())).collect();
        found.sort_by_key(|function| (function.span.start, !function.is_default_handler(), function.is_weak));
        found.dedup_by_key(|function| function.span.start);
        found
    }

    pub fn variable_at(&self, address: u32) -> Option<String> {
        self.variables.iter().find(|(_, at)| *at == address).map(|(symbol, _)| source_name(symbol).join("::"))
    }

    pub fn address_of(&self, variable: &str) -> Option<u32> {
        self.variables.iter().find(|(symbol, _)| symbol == variable).map(|(_, address)| *address)
    }

    pub fn named(&self, name: &str) -> Result<&Function, Failure> {
        let matching = |test: &dyn Fn(&Function) -> bool| {
            let mut found: Vec<&Function> = self.all.iter().filter(|function| test(function)).collect();
            found.sort_by_key(|function| function.span.start);
            found.dedup_by_key(|function| function.span.start);
            found
        };
        // The symbol itself goes before the copies that GCC names `name.part.0` and so on.
        let mut found = matching(&|function| function.symbol == name || function.name() == name);
        if found.is_empty() {
            found = matching(&|function| !name.is_empty() && function.answers_to(name));
        }
        match found[..] {
            [function] => Ok(function),
            [] => Err(self.unknown(name)),
            _ => Err(ambiguous(name, &found)),
        }
    }

    fn unknown(&self, name: &str) -> Failure {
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
        let names: Vec<String> = self.all.iter().filter_map(|function| function.source_path().pop()).collect();
        let guess = nearest(&shown, names.iter().map(String::as_str)).map(|meant| format!("Did you mean `{meant}`? "));
        Failure::new(ErrorKind::UnknownSymbol, format!("`{shown}` is neither a function of this ELF nor a 0x address"))
            .next(guess.unwrap_or_default() + "A function that is unused or always inlined has no code of its own.")
    }
}

fn ambiguous(name: &str, found: &[&Function]) -> Failure {
    let describe = |function: &&Function| {
        let file = function.file.as_ref().map(|file| format!("{file}::")).unwrap_or_default();
        format!("{file}{} at {}", function.name(), hex(function.span.start))
    };
    let named: Vec<String> = found.iter().take(CANDIDATES_NAMED).map(describe).collect();
    let more = if found.len() > named.len() { ", and more" } else { "" };
    Failure::new(
        ErrorKind::AmbiguousSymbol,
        format!("{} functions are named `{name}`: {}{more}", found.len(), named.join(", ")),
    )
    .next("Give the address of the one meant.")
}
