//! The functions and the line of source at an address.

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
    /// The innermost is first. `symbol` is the function that the symbol table has at `address`.
    pub fn scopes_at(&self, address: u32, symbol: Span) -> Vec<Scope> {
        let Some(outer) = self.function_at(address, symbol) else { return Vec::new() };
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

    /// Several lines can share an address. The last statement that begins there counts, as in GDB.
    pub fn line_at(&self, address: u32, symbol: Span) -> Option<(String, u32)> {
        let function = self.function_at(address, symbol);
        let units = function.map_or_else(|| self.dwarf.roots(), |function| vec![function]);
        units.iter().find_map(|unit| unit.line_at(address, symbol))
    }

    fn qualified_name(&self, die: &Die<'_>) -> Option<String> {
        let mut path = match die.language {
            super::dwarf::Language::C => Vec::new(),
            _ => self.index.scopes(&self.dwarf, &die.origins().last()?),
        };
        path.push(die.name()?);
        Some(path.join("::"))
    }

    fn function_at(&self, address: u32, symbol: Span) -> Option<Die<'_>> {
        let functions = self.functions.get_or_init(|| {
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
            functions
        });
        // The linker leaves dropped functions at 0, which is also where ITCM starts.
        let found =
            functions.iter().find(|(range, _)| range.contains(address) && (range.start != 0 || *range == symbol));
        self.dwarf.die(found?.1)
    }
}
