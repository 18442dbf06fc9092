//! One pass over the DWARF: variables and types by their last name, and what encloses each.

use std::collections::HashMap;

use gimli::{DwTag, Operation, constants as dw};

use super::dwarf::{Die, DieId, Dwarf, Gap};
use super::symbols::Symbols;

const SCOPE_LIMIT: usize = 32;

/// Where an entry says that its variable is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    At(u32),
    /// Something is kept there, but the optimiser split it or changed its form.
    Reshaped(u32),
    /// On a stack, in a register, or one for each thread.
    Moving,
    /// Defined, but with no place, or dropped by the linker.
    Removed,
    Declared,
}

#[derive(Default)]
pub struct Index {
    pub variables: HashMap<String, Vec<(DieId, Storage)>>,
    /// Definitions only.
    pub types: HashMap<String, Vec<DieId>>,
    /// Each named thing and the scope around it, sorted.
    parents: Vec<(DieId, DieId)>,
}

pub fn is_record(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

fn is_function(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine)
}

impl Index {
    pub fn build(dwarf: &mut Dwarf, symbols: &Symbols) -> Self {
        let mut index = Self::default();
        let mut open: Vec<(isize, DieId)> = Vec::new();
        let whole = dwarf.scan(|id, entry| {
            while open.pop_if(|(depth, _)| *depth >= entry.depth()).is_some() {}
            let (tag, declared) = (entry.tag(), entry.has_attr(dw::DW_AT_declaration));
            let has_members = is_record(tag) || tag == dw::DW_TAG_enumeration_type;
            let is_scope = has_members || is_function(tag) || tag == dw::DW_TAG_namespace;
            let is_type = has_members || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_base_type);
            let is_variable = matches!(tag, dw::DW_TAG_variable | dw::DW_TAG_formal_parameter)
                || tag == dw::DW_TAG_member && declared;
            if !(is_scope || is_type || is_variable) {
                return;
            }
            index.parents.extend(open.last().map(|&(_, parent)| (id, parent)));
            if is_scope {
                open.push((entry.depth(), id));
            }
            if (is_variable || is_type && !declared)
                && let Some(die) = dwarf.wrap(id, entry.clone())
                && let Some(name) = die.name()
            {
                if is_type {
                    index.types.entry(name).or_default().push(id);
                } else {
                    let storage = storage(&die, &name, symbols);
                    index.variables.entry(name).or_default().push((id, storage));
                }
            }
        });
        if !whole {
            dwarf.gap = Some(Gap::Damaged);
        }
        index
    }

    /// What encloses `die` in the source, innermost first.
    fn enclosing<'a>(&'a self, dwarf: &'a Dwarf, die: &Die<'a>) -> impl Iterator<Item = Die<'a>> + use<'a> {
        let parent = move |die: &Die<'a>| {
            let own = |die: Die<'_>| self.parents.binary_search_by_key(&die.id, |&(id, _)| id).ok();
            dwarf.die(self.parents.get(die.origins().filter_map(own).last()?)?.1)
        };
        std::iter::successors(parent(die), parent).take(SCOPE_LIMIT)
    }

    /// The names of the namespaces, types and functions around `die`, outermost first.
    pub fn scopes(&self, dwarf: &Dwarf, die: &Die<'_>) -> Vec<String> {
        let mut names: Vec<String> = self.enclosing(dwarf, die).filter_map(|scope| scope.name()).collect();
        names.reverse();
        names
    }

    pub fn in_function(&self, dwarf: &Dwarf, die: &Die<'_>) -> bool {
        self.enclosing(dwarf, die).any(|scope| is_function(scope.tag()))
    }
}

fn storage(die: &Die<'_>, name: &str, symbols: &Symbols) -> Storage {
    if die.tag() == dw::DW_TAG_formal_parameter {
        return Storage::Moving;
    }
    if !die.has(dw::DW_AT_location) {
        let declared = die.flag(dw::DW_AT_declaration) && !die.has(dw::DW_AT_const_value);
        return if declared { Storage::Declared } else { Storage::Removed };
    }
    let operations = die.operations(dw::DW_AT_location).unwrap_or_default();
    let (base, offset) = match operations[..] {
        [Operation::Address { address }] => (address, 0),
        // LLVM merges globals into one block.
        [Operation::Address { address }, Operation::PlusConstant { value }]
        | [Operation::Address { address }, Operation::UnsignedConstant { value }, Operation::Plus] => (address, value),
        _ => return computed_storage(&operations, name, symbols),
    };
    // Linkers leave 0 for what they dropped, but 0 is also where ITCM starts.
    let kept = |&address: &u32| if base == 0 { symbols.has(name, address) } else { symbols.is_memory(address) };
    let address = base.checked_add(offset).and_then(|address| u32::try_from(address).ok());
    address.filter(kept).map_or(Storage::Removed, Storage::At)
}

fn computed_storage(operations: &[Operation<super::dwarf::Reader>], name: &str, symbols: &Symbols) -> Storage {
    let mut addresses = operations.iter().filter_map(|operation| match operation {
        Operation::Address { address } => u32::try_from(*address).ok(),
        _ => None,
    });
    let constant = matches!(operations, [_, Operation::StackValue] | [Operation::ImplicitValue { .. }]);
    match addresses.find(|&address| symbols.has(name, address)) {
        _ if constant => Storage::Removed,
        Some(address) => Storage::Reshaped(address),
        None => Storage::Moving,
    }
}
