//! The functions at an address, and their names.

use gimli::constants as dw;

use super::DebugInfo;
use super::dwarf::{Die, DieId};
use crate::base::Span;

const NESTING_LIMIT: usize = 64;

/// One function at one address, with the blocks of it that are open there.
#[derive(Debug, Clone)]
pub struct Scope {
    pub name: Option<String>,
    pub is_inlined: bool,
    /// The file and line of an inlined call.
    pub called_from: Option<(String, u32)>,
    pub(super) address: u32,
    /// The function whose code this is, which gives the frame's base.
    pub(super) outer: DieId,
    /// The outermost is first.
    pub(super) blocks: Vec<DieId>,
}

impl DebugInfo {
    /// The innermost is first.
    pub fn scopes_at(&self, address: u32) -> Vec<Scope> {
        // An assembler describes each alias of a handler as a function of its own, so the symbols tell more.
        let Some(outer) = self.function_at(address).filter(|die| !die.is_assembly()) else { return Vec::new() };
        let (mut scopes, outer_id) = (Vec::<Scope>::new(), outer.id);
        let inner = |die: &Die<'_>| {
            let is_block = |tag| matches!(tag, dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine);
            let holds = |child: &Die<'_>| child.ranges().iter().any(|range| range.contains(address));
            self.dwarf.die(die.children()?.iter().find(|child| is_block(child.tag()) && holds(child))?.id)
        };
        for die in std::iter::successors(Some(outer), inner).take(NESTING_LIMIT) {
            match scopes.last_mut() {
                Some(scope) if die.tag() == dw::DW_TAG_lexical_block => scope.blocks.push(die.id),
                last => {
                    let file = die.unsigned(dw::DW_AT_call_file).and_then(|index| die.file_numbered(index));
                    let line = die.unsigned(dw::DW_AT_call_line).and_then(|line| u32::try_from(line).ok());
                    let (is_inlined, called_from) = (last.is_some(), file.zip(line));
                    let name = self.qualified_name(&die);
                    scopes.push(Scope {
                        name,
                        is_inlined,
                        called_from,
                        address,
                        outer: outer_id,
                        blocks: vec![die.id],
                    });
                }
            }
        }
        scopes.reverse();
        scopes
    }

    /// A function's whole name as its symbol has it, and as its source does, where types go by their `typedef`s.
    pub(crate) fn spellings(&self, function: &Die<'_>) -> Vec<String> {
        let linked = function.linkage_name().map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
        let declared = function.origins().last().zip(self.qualified_name(function));
        linked.into_iter().chain(declared.map(|(die, name)| name + &self.spell_parameters(&die))).collect()
    }

    fn qualified_name(&self, die: &Die<'_>) -> Option<String> {
        let mut path = match die.language {
            super::dwarf::Language::C => Vec::new(),
            _ => self.index.scopes(&self.dwarf, &die.origins().last()?),
        };
        path.push(die.name()?);
        Some(path.join("::"))
    }

    pub(crate) fn units(&self) -> Vec<Die<'_>> {
        self.dwarf.roots()
    }

    pub(crate) fn die(&self, id: DieId) -> Option<Die<'_>> {
        self.dwarf.die(id)
    }

    pub(super) fn function_at(&self, address: u32) -> Option<Die<'_>> {
        self.die(self.functions().iter().find(|(range, _)| range.contains(address))?.1)
    }

    /// The code of each function that the linker kept.
    pub(crate) fn functions(&self) -> &[(Span, DieId)] {
        self.functions.get_or_init(|| {
            let mut functions = Vec::new();
            for unit in 0..self.dwarf.unit_count() {
                self.dwarf.scan(unit, |id, entry| {
                    if entry.tag() == dw::DW_TAG_subprogram
                        && let Some(die) = self.dwarf.wrap(id, entry.clone())
                    {
                        functions.extend(die.ranges().into_iter().map(|range| (range, id)));
                    }
                });
            }
            // The linker leaves dropped functions at 0, which is also where ITCM starts.
            let at_zero = functions.iter().filter(|(range, _)| range.start == 0);
            let kept = at_zero.filter_map(|&(range, id)| Some((self.likeness_at_zero(range, id)?, id))).max();
            functions.retain(|&(range, id)| range.start != 0 || kept.is_some_and(|(_, kept)| kept == id));
            functions
        })
    }

    /// `None` unless a symbol at 0 has the function's size and name. It is greater if the file fits too.
    fn likeness_at_zero(&self, range: Span, function: DieId) -> Option<bool> {
        let mut symbols = self.symbols.functions_at_zero().iter().filter(|(_, it)| it.span == range).peekable();
        let die = symbols.peek().and_then(|_| self.die(function))?;
        let (linked, name) = (die.linkage_name(), die.name()?);
        let is_named = |symbol: &str| match &linked {
            Some(linked) => symbol.split('.').next() == linked.split('.').next(),
            // GCC gives a static function of C++ no linkage name.
            None if symbol.starts_with("_Z") => {
                addr2line::demangle_auto(symbol.into(), None).contains(name.split('<').next().unwrap_or_default())
            }
            None => symbol.split('.').next() == Some(&name),
        };
        let (_, symbol) = symbols.find(|(symbol, _)| is_named(symbol))?;
        Some(symbol.file.as_deref().zip(die.unit_file()).is_some_and(|(file, unit)| unit.ends_with(file)))
    }
}
