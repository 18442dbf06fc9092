//! Variables and types by their last name, and what encloses each.
//!
//! Every unit is skimmed for names, so that none can hide a second variable of one name. Only the entries that are
//! looked up, and the units that hold them, are decoded.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use gimli::{Abbreviation, DwTag, Operation, constants as dw};

use super::by_name::ByName;
use super::dwarf::{Die, DieId, Dwarf, Gap};
use super::skim::has;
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

pub struct Index {
    variables: ByName<DieId>,
    /// Definitions only.
    types: ByName<DieId>,
    /// For each unit, each named thing and the scope around it, sorted.
    parents: Vec<OnceLock<Vec<(DieId, DieId)>>>,
    /// For suggestions.
    placed_names: OnceLock<BTreeSet<String>>,
    type_names: OnceLock<BTreeSet<String>>,
}

pub fn is_record(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

fn is_function(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine)
}

fn has_members(tag: DwTag) -> bool {
    is_record(tag) || tag == dw::DW_TAG_enumeration_type
}

fn is_type(tag: DwTag) -> bool {
    has_members(tag) || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_base_type)
}

fn is_variable(tag: DwTag, is_declared: bool) -> bool {
    matches!(tag, dw::DW_TAG_variable | dw::DW_TAG_formal_parameter) || tag == dw::DW_TAG_member && is_declared
}

fn is_indexed(abbreviation: &Abbreviation) -> bool {
    let (tag, is_declared) = (abbreviation.tag(), has(abbreviation, dw::DW_AT_declaration));
    is_variable(tag, is_declared) || is_type(tag) && !is_declared
}

fn parents_in(dwarf: &Dwarf, unit: usize) -> Vec<(DieId, DieId)> {
    let (mut parents, mut open) = (Vec::new(), Vec::<(isize, DieId)>::new());
    dwarf.scan(unit, |id, entry| {
        while open.pop_if(|(depth, _)| *depth >= entry.depth()).is_some() {}
        let tag = entry.tag();
        let is_scope = has_members(tag) || is_function(tag) || tag == dw::DW_TAG_namespace;
        if is_scope || is_type(tag) || is_variable(tag, entry.has_attr(dw::DW_AT_declaration)) {
            parents.extend(open.last().map(|&(_, parent)| (id, parent)));
        }
        if is_scope {
            open.push((entry.depth(), id));
        }
    });
    parents
}

fn named<'a>(table: &ByName<DieId>, dwarf: &'a Dwarf, name: &str) -> Vec<Die<'a>> {
    let dies = table.candidates(name).filter_map(|id| dwarf.die(id));
    dies.filter(|die| die.name().as_deref() == Some(name)).collect()
}

impl Index {
    pub fn build(dwarf: &mut Dwarf) -> Self {
        let (mut variables, mut types) = (ByName::default(), ByName::default());
        let whole = dwarf.scan_names(is_indexed, |id, tag, name| match is_type(tag) {
            true => types.add(name, id),
            false => variables.add(name, id),
        });
        if !whole {
            dwarf.gap = Some(Gap::Damaged);
        }
        let parents = vec![OnceLock::new(); dwarf.unit_count()];
        Self { variables, types, parents, placed_names: OnceLock::new(), type_names: OnceLock::new() }
    }

    /// In the order of the file.
    pub fn variables<'a>(&self, dwarf: &'a Dwarf, symbols: &Symbols, name: &str) -> Vec<(Die<'a>, Storage)> {
        let with_storage = |die| {
            let storage = storage(&die, name, symbols);
            (die, storage)
        };
        named(&self.variables, dwarf, name).into_iter().map(with_storage).collect()
    }

    pub fn types<'a>(&self, dwarf: &'a Dwarf, name: &str) -> Vec<Die<'a>> {
        named(&self.types, dwarf, name)
    }

    /// Those of the variables that have an address.
    pub fn placed_names(&self, dwarf: &Dwarf, symbols: &Symbols) -> impl Iterator<Item = &str> {
        let name_if_placed = |id| {
            let die = dwarf.die(id).filter(|die| die.has(dw::DW_AT_location))?;
            die.name().filter(|name| matches!(storage(&die, name, symbols), Storage::At(_)))
        };
        self.placed_names
            .get_or_init(|| self.variables.all().filter_map(name_if_placed).collect())
            .iter()
            .map(String::as_str)
    }

    pub fn type_names(&self, dwarf: &Dwarf) -> impl Iterator<Item = &str> {
        self.type_names
            .get_or_init(|| self.types.all().filter_map(|id| dwarf.die(id)?.name()).collect())
            .iter()
            .map(String::as_str)
    }

    fn parent_of(&self, dwarf: &Dwarf, id: DieId) -> Option<DieId> {
        let parents = self.parents.get(id.unit())?.get_or_init(|| parents_in(dwarf, id.unit()));
        Some(parents.get(parents.binary_search_by_key(&id, |&(id, _)| id).ok()?)?.1)
    }

    /// What encloses `die` in the source, innermost first.
    fn enclosing<'a>(&'a self, dwarf: &'a Dwarf, die: &Die<'a>) -> impl Iterator<Item = Die<'a>> + use<'a> {
        let parent =
            move |die: &Die<'a>| dwarf.die(die.origins().filter_map(|it| self.parent_of(dwarf, it.id)).last()?);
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
