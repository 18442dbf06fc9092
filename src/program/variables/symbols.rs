//! The ELF symbol table: which variables the linker kept, whether or not DWARF describes them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use object::read::elf::SectionHeader;
use object::{LittleEndian as Le, ObjectSymbol, SymbolKind, SymbolSection, elf};

use super::path::split_scopes;
use crate::base::Span;
use crate::program::image::{Elf, has_flag, named_symbols};

pub struct Symbol {
    /// The namespaces, classes and functions around it, outermost first.
    pub scopes: Vec<String>,
    /// Known for a file's own symbols only.
    pub file: Option<Arc<str>>,
    pub span: Span,
}

#[derive(Default)]
pub struct Symbols {
    /// Each list is sorted by address.
    by_name: HashMap<String, Vec<Symbol>>,
    /// Sorted.
    addresses: Vec<u32>,
    functions: HashSet<String>,
    functions_at_zero: Vec<(String, Symbol)>,
    /// Run addresses of the sections that take memory, sorted.
    memory: Vec<Span>,
}

impl Symbols {
    pub fn load(file: &Elf<'_>) -> Self {
        let sections = file.elf_section_table();
        let memory =
            sections.iter().filter(|s| has_flag(s, elf::SHF_ALLOC)).map(|s| Span::new(s.sh_addr(Le), s.sh_size(Le)));
        let mut symbols = Self { memory: Span::merge(memory, 0), ..Self::default() };
        let mut source_file = None;
        for (name, symbol) in named_symbols(file) {
            let section = symbol.section_index().and_then(|index| sections.section(index).ok());
            let in_section_with = |flag| section.is_some_and(|section| has_flag(section, flag));
            let placed =
                in_section_with(elf::SHF_ALLOC) || symbol.section() == SymbolSection::Absolute && symbol.is_global();
            // Linker scripts give their names no kind, nor does an older GCC its zeroed statics.
            let unmarked = symbol.is_global() || in_section_with(elf::SHF_WRITE);
            match symbol.kind() {
                SymbolKind::File => source_file = Some(Arc::from(name.replace('\\', "/"))),
                SymbolKind::Text => {
                    symbols.functions.insert(name.to_owned());
                    if placed && symbol.address() & !1 == 0 {
                        let file = source_file.clone().filter(|_| symbol.is_local());
                        let at_zero = Symbol { scopes: Vec::new(), file, span: Span::new(0, symbol.size() as u32) };
                        symbols.functions_at_zero.push((name.to_owned(), at_zero));
                    }
                }
                kind if placed && (kind == SymbolKind::Data || kind == SymbolKind::Unknown && unmarked) => {
                    let span = Span::new(symbol.address() as u32, symbol.size() as u32);
                    symbols.add(name, span, source_file.clone().filter(|_| symbol.is_local()));
                }
                _ => {}
            }
        }
        symbols.addresses.sort_unstable();
        symbols.by_name.values_mut().for_each(|named| named.sort_by_key(|symbol| symbol.span.start));
        symbols
    }

    fn add(&mut self, raw_name: &str, span: Span, file: Option<Arc<str>>) {
        let mut scopes = source_name(raw_name);
        let Some(name) = scopes.pop().filter(|name| !name.is_empty()) else { return };
        self.addresses.push(span.start);
        self.by_name.entry(name).or_default().push(Symbol { scopes, file, span });
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.functions.is_empty()
    }

    pub fn named(&self, name: &str) -> &[Symbol] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The smallest variable that covers `address`.
    pub fn around(&self, address: u32) -> Option<(&str, Span)> {
        let all = self.by_name.iter().flat_map(|(name, symbols)| symbols.iter().map(|it| (name.as_str(), it.span)));
        all.filter(|(_, span)| span.contains(address)).min_by_key(|&(name, span)| (span.len, name))
    }

    pub fn has(&self, name: &str, address: u32) -> bool {
        self.named(name).binary_search_by_key(&address, |symbol| symbol.span.start).is_ok()
    }

    /// With their names as the table has them.
    pub fn functions_at_zero(&self) -> &[(String, Symbol)] {
        &self.functions_at_zero
    }

    pub fn is_function(&self, name: &str) -> bool {
        self.functions.contains(name)
    }

    /// Keil's section of packed initial data is shorter than the data, so symbols count too.
    pub fn is_memory(&self, address: u32) -> bool {
        let after = self.memory.partition_point(|span| span.start <= address);
        self.memory[..after].last().is_some_and(|span| span.contains(address))
            || self.addresses.binary_search(&address).is_ok()
    }
}

/// Undoes mangling, and suffixes such as `.0`, `.lto_priv.1` and `.llvm.123`.
pub fn source_name(raw: &str) -> Vec<String> {
    let plain = raw.split('.').next().unwrap_or(raw);
    if !raw.starts_with("_Z") && !raw.starts_with("_R") {
        // Clang writes a function's static as `function.name`.
        let is_name = |part: &&str| part.starts_with(|c: char| c.is_alphabetic() || c == '_');
        let parts = raw.split('.').take_while(is_name).take_while(|part| !["lto_priv", "llvm"].contains(part));
        return parts.map(str::to_owned).collect();
    }
    let demangled = addr2line::demangle(raw, gimli::DW_LANG_Rust)
        .or_else(|| addr2line::demangle(plain, gimli::DW_LANG_C_plus_plus))
        .unwrap_or_else(|| plain.to_owned());
    // Drops a function's parameters, `(anonymous namespace)` and what is left of a suffix.
    let parts = split_scopes(&demangled).into_iter().filter_map(|part| part.split(['(', '.']).next());
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
