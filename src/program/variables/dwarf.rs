//! The DWARF of one file, with every entry reachable by a small id. Damage reads as absence.

use std::borrow::Cow;
use std::collections::HashMap;

use gimli::{
    Abbreviation, AttributeValue, DwAt, DwTag, LittleEndian, Reader as _, UnitOffset, UnitType, constants as dw,
};
use object::{CompressionFormat, Object, ObjectSection};

use super::skim::{Skimmed, has, skim};
use crate::base::Span;
use crate::program::image::{Elf, NAME_LIMIT, SharedFile};

pub type Reader = gimli::EndianReader<LittleEndian, SharedFile>;
pub type Unit = gimli::Unit<Reader>;
pub type Entry = gimli::DebuggingInformationEntry<Reader>;

const ORIGIN_LIMIT: usize = 8;
const ORIGIN_LINKS: [DwAt; 3] = [dw::DW_AT_abstract_origin, dw::DW_AT_specification, dw::DW_AT_signature];

/// Ids sort in the order of the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DieId {
    unit: u32,
    offset: u32,
}

impl DieId {
    pub fn unit(self) -> usize {
        self.unit as usize
    }
}

/// Why a file's debug information is missing, wholly or in part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    Absent,
    Compressed,
    Split,
    Damaged,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
}

pub struct Dwarf {
    sections: gimli::Dwarf<Reader>,
    /// Those of `.debug_info` come first.
    units: Vec<(Unit, Language)>,
    signatures: HashMap<u64, DieId>,
    pub gap: Option<Gap>,
}

impl Dwarf {
    /// `file` is parsed from `bytes`.
    pub fn load(file: &Elf<'_>, bytes: &SharedFile) -> Self {
        let mut gap = None;
        let Ok(mut sections) = gimli::Dwarf::load(|id| {
            let data = match file.section_by_name(id.name()).map(|section| section.compressed_data()) {
                Some(Ok(section)) if section.format == CompressionFormat::None => section.data,
                None if file.section_by_name(&id.name().replacen('.', ".z", 1)).is_none() => &[],
                unusable => {
                    gap = Some(if matches!(unusable, Some(Err(_))) { Gap::Damaged } else { Gap::Compressed });
                    &[]
                }
            };
            let start = data.first().and_then(|first| bytes.element_offset(first));
            let range = start.map_or(0..0, |start| start..start + data.len());
            Ok::<_, std::convert::Infallible>(Reader::new(bytes.clone(), LittleEndian).range(range))
        });
        sections.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let mut dwarf = Self { sections, units: Vec::new(), signatures: HashMap::new(), gap };
        if gap != Some(Gap::Compressed) {
            for header in dwarf.sections.units().chain(dwarf.sections.type_units()) {
                if header.ok().and_then(|header| dwarf.add_unit(header)).is_none() {
                    dwarf.gap = Some(Gap::Damaged);
                }
            }
        }
        dwarf.gap = dwarf.gap.or(dwarf.units.is_empty().then_some(Gap::Absent));
        dwarf
    }

    fn add_unit(&mut self, header: gimli::UnitHeader<Reader>) -> Option<()> {
        let unit = self.sections.unit(header).ok()?;
        let language = match unit.entry(unit.root_offset()).ok()?.attr_value(dw::DW_AT_language) {
            Some(AttributeValue::Language(dw::DW_LANG_Rust)) => Language::Rust,
            Some(AttributeValue::Language(language))
                if language.static_string().is_some_and(|s| s.contains("plus")) =>
            {
                Language::Cpp
            }
            _ => Language::C,
        };
        if let UnitType::Type { type_signature, type_offset } = unit.type_() {
            self.signatures.insert(type_signature.0, id(self.units.len(), type_offset)?);
        }
        if unit.dwo_id.is_some() {
            self.gap = Some(Gap::Split);
        }
        self.units.push((unit, language));
        Some(())
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    /// Visits the entries of one unit in order, as far as they can be read.
    pub fn scan(&self, index: usize, mut visit: impl FnMut(DieId, &Entry)) {
        let Some((unit, _)) = self.units.get(index) else { return };
        let mut cursor = unit.entries();
        while let Ok(Some(entry)) = cursor.next_dfs() {
            if let Some(id) = id(index, entry.offset()) {
                visit(id, entry);
            }
        }
    }

    /// Visits every entry that `is_wanted` with its name, in the order of the file. False if some could not be read.
    pub fn scan_names(&self, is_wanted: fn(&Abbreviation) -> bool, mut visit: impl FnMut(DieId, DwTag, &str)) -> bool {
        let mut whole = true;
        for (index, (unit, _)) in self.units.iter().enumerate() {
            let read = skim(unit, is_wanted, |Skimmed { offset, abbreviation, name }| {
                let Some(id) = id(index, offset) else { return };
                let own = name.and_then(|name| self.sections.attr_string(unit, name).ok());
                let inherited = || {
                    ORIGIN_LINKS.iter().find(|&&link| has(abbreviation, link))?;
                    self.die(id)?.name().map(Cow::Owned)
                };
                if let Some(name) = own.as_ref().map(text).or_else(inherited).filter(|name| !name.is_empty()) {
                    visit(id, abbreviation.tag(), &name);
                }
            });
            whole &= read.is_some();
        }
        whole
    }

    pub fn die(&self, id: DieId) -> Option<Die<'_>> {
        let (unit, _) = self.units.get(id.unit as usize)?;
        self.wrap(id, unit.entry(UnitOffset(id.offset as usize)).ok()?)
    }

    /// The first entry of each unit.
    pub fn roots(&self) -> Vec<Die<'_>> {
        let units = self.units.iter().enumerate();
        units.filter_map(|(index, (unit, _))| self.die(id(index, unit.root_offset())?)).collect()
    }

    pub fn wrap(&self, id: DieId, entry: Entry) -> Option<Die<'_>> {
        let (unit, language) = self.units.get(id.unit as usize)?;
        Some(Die { dwarf: self, unit, language: *language, id, entry })
    }
}

fn id(unit: usize, offset: UnitOffset) -> Option<DieId> {
    Some(DieId { unit: unit.try_into().ok()?, offset: offset.0.try_into().ok()? })
}

/// One debugging information entry.
#[derive(Clone)]
pub struct Die<'a> {
    dwarf: &'a Dwarf,
    unit: &'a Unit,
    entry: Entry,
    pub language: Language,
    pub id: DieId,
}

impl<'a> Die<'a> {
    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.entry.has_attr(name)
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.entry.attr_value(name), Some(AttributeValue::Flag(true)))
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.entry.attr_value_raw(name)?.udata_value()
    }

    /// A constant's bits. Only `sdata` has a sign of its own; otherwise the type decides.
    pub fn constant(&self, name: DwAt) -> Option<i128> {
        match self.entry.attr_value_raw(name)? {
            AttributeValue::Sdata(value) => Some(value.into()),
            AttributeValue::Data16(value) => Some(value.cast_signed()),
            AttributeValue::Block(block) if block.len() <= 16 => {
                Some(block.bytes().iter().rev().fold(0, |value, &byte| value << 8 | i128::from(byte)))
            }
            other => other.udata_value().map(i128::from),
        }
    }

    /// The operations of an expression, with indexed addresses looked up. None for a location list.
    pub fn operations(&self, name: DwAt) -> Option<Vec<gimli::Operation<Reader>>> {
        let mut source = self.entry.attr_value(name)?.exprloc_value()?.operations(self.unit.encoding());
        let mut operations = Vec::new();
        while let Some(operation) = source.next().ok()? {
            operations.push(match operation {
                gimli::Operation::AddressIndex { index } => {
                    gimli::Operation::Address { address: self.dwarf.sections.address(self.unit, index).ok()? }
                }
                other => other,
            });
        }
        Some(operations)
    }

    /// The expression that holds while the PC is at `address`.
    pub fn evaluation_at(&self, name: DwAt, address: u32) -> Option<gimli::Evaluation<Reader>> {
        let value = self.entry.attr_value(name)?;
        let listed = || {
            let mut list = self.dwarf.sections.attr_locations(self.unit, value.clone()).ok()??;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            Some(entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address.into()))?.data)
        };
        Some(value.exprloc_value().or_else(listed)?.evaluation(self.unit.encoding()))
    }

    pub fn indexed_address(&self, index: gimli::DebugAddrIndex) -> Option<u64> {
        self.dwarf.sections.address(self.unit, index).ok()
    }

    /// The base type that an expression of this entry names.
    pub fn value_type(&self, offset: UnitOffset) -> Option<gimli::ValueType> {
        match offset.0 {
            0 => Some(gimli::ValueType::Generic),
            _ => gimli::ValueType::from_entry(&self.unit.entry(offset).ok()?).ok()?,
        }
    }

    /// Where its code is.
    pub fn ranges(&self) -> Vec<Span> {
        let Ok(mut ranges) = self.dwarf.sections.die_ranges(self.unit, &self.entry) else { return Vec::new() };
        let ranges = std::iter::from_fn(|| ranges.next().ok()?);
        ranges.filter_map(|range| Some(Span::between(u32::try_from(range.begin).ok()? & !1, range.end))).collect()
    }

    /// Where a function or an inlined call begins, if it says so.
    pub fn entry_address(&self) -> Option<u32> {
        let address =
            self.dwarf.sections.attr_address(self.unit, self.entry.attr_value(dw::DW_AT_entry_pc)?).ok()??;
        Some(address as u32 & !1)
    }

    pub fn has_location_list(&self) -> bool {
        self.entry.attr_value(dw::DW_AT_location).is_some_and(|value| value.exprloc_value().is_none())
    }

    pub fn line_program(&self) -> Option<gimli::IncompleteLineProgram<Reader>> {
        self.unit.line_program.clone()
    }

    /// What the relative paths of this entry's unit start from.
    pub fn build_folder(&self) -> String {
        self.unit.comp_dir.as_ref().map(|folder| text(folder).into_owned()).unwrap_or_default()
    }

    fn of_unit(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.unit.entry(self.unit.root_offset()).ok()?.attr_value(name)
    }

    pub fn is_from_gcc(&self) -> bool {
        self.of_unit(dw::DW_AT_producer).and_then(|it| self.text(it)).is_some_and(|name| name.starts_with("GNU "))
    }

    pub fn is_assembly(&self) -> bool {
        self.of_unit(dw::DW_AT_language) == Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler))
    }

    /// The name of its symbol, where that is mangled.
    pub fn linkage_name(&self) -> Option<String> {
        let names = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name];
        self.origins().find_map(|die| die.text(names.iter().find_map(|&name| die.entry.attr_value(name))?))
    }

    pub fn reference(&self, name: DwAt) -> Option<DieId> {
        match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => id(self.id.unit as usize, offset),
            AttributeValue::DebugTypesRef(signature) => self.dwarf.signatures.get(&signature.0).copied(),
            AttributeValue::DebugInfoRef(offset) => {
                let units = &self.dwarf.units;
                let after = units.partition_point(|(unit, _)| unit.debug_info_offset().is_some_and(|at| at <= offset));
                let index = after.checked_sub(1)?;
                id(index, offset.to_unit_offset(&units.get(index)?.0.header)?)
            }
            _ => None,
        }
    }

    pub fn follow(&self, name: DwAt) -> Option<Die<'a>> {
        self.dwarf.die(self.reference(name)?)
    }

    /// This entry, then those it completes: LTO, inlining and C++ spread one thing over several.
    pub fn origins(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        std::iter::successors(Some(self.clone()), move |die| ORIGIN_LINKS.iter().find_map(|&link| die.follow(link)))
            .take(ORIGIN_LIMIT)
    }

    /// The first of [`Self::origins`] that has the attribute.
    pub fn holder(&self, name: DwAt) -> Option<Die<'a>> {
        self.origins().find(|die| die.has(name))
    }

    pub fn name(&self) -> Option<String> {
        let holder = self.holder(dw::DW_AT_name)?;
        holder.text(holder.entry.attr_value(dw::DW_AT_name)?).filter(|name| !name.is_empty())
    }

    fn text(&self, value: AttributeValue<Reader>) -> Option<String> {
        Some(text(&self.dwarf.sections.attr_string(self.unit, value).ok()?).into_owned())
    }

    /// None if they cannot all be read: a struct must not lose members silently.
    pub fn children(&self) -> Option<Vec<Die<'a>>> {
        let mut tree = self.unit.entries_tree(Some(self.entry.offset())).ok()?;
        let mut source = tree.root().ok()?.children();
        let mut children = Vec::new();
        while let Some(child) = source.next().ok()? {
            let entry = child.entry();
            children.push(self.dwarf.wrap(id(self.id.unit as usize, entry.offset())?, entry.clone())?);
        }
        Some(children)
    }

    /// The source file that was compiled, which for a header's variable is not where it is declared.
    pub fn unit_file(&self) -> Option<String> {
        Some(text(self.origins().last()?.unit.name.as_ref()?).replace('\\', "/"))
    }

    /// As the compiler was given it: relative to the build's folder, or absolute.
    pub fn declared_file(&self) -> Option<String> {
        let holder = self.holder(dw::DW_AT_decl_file)?;
        holder.file_numbered(holder.unsigned(dw::DW_AT_decl_file)?)
    }

    /// A file in the line table of this entry's unit.
    pub fn file_numbered(&self, index: u64) -> Option<String> {
        let header = self.unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let name = self.text(file.path_name())?;
        let absolute = name.starts_with(['/', '\\']) || name.get(1..2) == Some(":");
        let folder = file.directory(header).filter(|_| file.directory_index() != 0 && !absolute);
        let path = match folder.and_then(|folder| self.text(folder)) {
            Some(folder) if !folder.is_empty() => format!("{}/{name}", folder.trim_end_matches(['/', '\\'])),
            _ => name,
        };
        Some(path.replace('\\', "/").trim_start_matches("./").to_owned())
    }

    pub fn declared_in(&self) -> Option<String> {
        let file = self.declared_file()?;
        let line = self.holder(dw::DW_AT_decl_line).and_then(|die| die.unsigned(dw::DW_AT_decl_line));
        Some(line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}

fn text(string: &Reader) -> Cow<'_, str> {
    String::from_utf8_lossy(&string.bytes()[..string.len().min(NAME_LIMIT)])
}
