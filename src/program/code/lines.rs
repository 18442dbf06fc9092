//! Where an ELF's source lines and functions start, inlined copies included.

use std::collections::HashMap;

use gimli::{AttributeValue, constants as dw};

use crate::base::Span;
use crate::program::image::{DwarfReader as Reader, Elf, NAME_LIMIT, dwarf_of};
use crate::program::variables::source_name;

type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
type Unit<'a> = gimli::Unit<Reader<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

const ORIGIN_LIMIT: usize = 8;

/// An index into [`Lines::files`], and a line number.
pub type Line = (usize, u32);

#[derive(Debug, Clone, Copy)]
pub(super) struct Row {
    pub address: u32,
    pub line: Line,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

/// One stretch of code made from a function.
#[derive(Debug, Clone)]
pub(super) struct Body {
    /// Its scopes and its name, joined by `::`.
    pub name: String,
    /// The file that was compiled.
    pub unit: String,
    pub entry: u32,
    pub spans: Vec<Span>,
    pub is_inlined: bool,
}

impl Body {
    pub fn contains(&self, address: u32) -> bool {
        self.spans.iter().any(|span| span.contains(address))
    }
}

/// Damage reads as absence.
#[derive(Debug, Default)]
pub struct Lines {
    pub(super) files: Vec<String>,
    /// In order of address.
    pub(super) rows: Vec<Row>,
    /// A function comes before the copies inlined into it.
    pub(super) bodies: Vec<Body>,
}

impl Lines {
    /// `is_code` tells code from what the linker dropped, whose records remain with an address of 0.
    pub fn load(elf: &[u8], is_code: impl Fn(u32) -> bool) -> Self {
        let mut lines = Self::default();
        let Ok(file) = Elf::parse(elf) else { return lines };
        let dwarf = dwarf_of(&file);
        let units: Vec<Unit<'_>> =
            dwarf.units().map_while(Result::ok).filter_map(|head| dwarf.unit(head).ok()).collect();
        let (mut files, is_kept) = (HashMap::new(), |address| address != 0 && is_code(address));
        for unit in &units {
            lines.add_rows(&dwarf, unit, &mut files, is_kept);
            let (mut cursor, mut in_kept_function) = (unit.entries(), false);
            while let Ok(Some(entry)) = cursor.next_dfs() {
                let is_inlined = entry.tag() == dw::DW_TAG_inlined_subroutine;
                if entry.tag() == dw::DW_TAG_subprogram || is_inlined && in_kept_function {
                    let Some(body) = body(&dwarf, &units, unit, entry) else { continue };
                    let kept = is_kept(body.entry);
                    in_kept_function = if is_inlined { in_kept_function } else { kept };
                    lines.bodies.extend(kept.then_some(body));
                }
            }
        }
        lines.rows.sort_by_key(|row| row.address);
        lines
    }

    fn add_rows(
        &mut self,
        dwarf: &Dwarf<'_>,
        unit: &Unit<'_>,
        files: &mut HashMap<String, usize>,
        is_kept: impl Fn(u32) -> bool,
    ) {
        let Some(program) = unit.line_program.clone() else { return };
        let (mut rows, mut known, mut sequence_kept) = (program.rows(), HashMap::new(), None);
        while let Ok(Some((header, row))) = rows.next_row() {
            let address = row.address() as u32 & !1;
            if row.end_sequence() {
                sequence_kept = None;
                continue;
            }
            let (true, Some(line)) = (*sequence_kept.get_or_insert_with(|| is_kept(address)), row.line()) else {
                continue;
            };
            let file = *known.entry(row.file_index()).or_insert_with(|| {
                let named = row.file(header).map(|file| [file.directory(header), Some(file.path_name())]);
                let parts = named.into_iter().flatten().flatten().filter_map(|part| text(dwarf, unit, part));
                let folder = unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned());
                *files.entry(joined(folder.into_iter().chain(parts))).or_insert_with_key(|path| {
                    self.files.push(path.clone());
                    self.files.len() - 1
                })
            });
            let line = (file, line.get() as u32);
            self.rows.push(Row { address, line, is_statement: row.is_stmt(), ends_prologue: row.prologue_end() });
        }
    }

    pub(super) fn rows_from(&self, address: u32) -> &[Row] {
        &self.rows[self.rows.partition_point(|row| row.address < address)..]
    }

    /// The line that the instruction at `address` belongs to.
    pub fn line_at(&self, address: u32) -> Option<Line> {
        self.bodies.iter().find(|body| body.contains(address))?;
        let before = &self.rows[..self.rows.partition_point(|row| row.address <= address)];
        let last = before.last()?;
        let mut here = before.iter().rev().take_while(|row| row.address == last.address);
        Some(here.find(|row| row.is_statement).unwrap_or(last).line)
    }

    pub fn starts_statement(&self, address: u32) -> bool {
        self.rows_from(address).iter().take_while(|row| row.address == address).any(|row| row.is_statement)
    }

    /// Whether `address` is in a function that has not yet put its arguments where its records say.
    pub fn is_in_prologue(&self, address: u32) -> bool {
        let function = self.bodies.iter().find(|body| !body.is_inlined && body.contains(address));
        function.is_some_and(|body| (body.entry..self.after_prologue(body)).contains(&address))
    }

    /// Whether `address` is past the start of an inlined call that `from` is outside of.
    pub fn is_inside_inlined_call(&self, address: u32, from: u32) -> bool {
        let mut calls = self.bodies.iter().filter(|body| body.is_inlined && body.contains(address));
        calls.any(|body| body.entry != address && body.entry != from && !body.contains(from))
            || self.bodies.iter().any(|body| body.is_inlined && body.entry == from && body.contains(address))
    }

    /// GCC marks no end of a prologue, but starts a second row there.
    pub(super) fn after_prologue(&self, body: &Body) -> u32 {
        let first = body.spans.iter().find(|span| span.contains(body.entry)).filter(|_| !body.is_inlined);
        let rows =
            || self.rows_from(body.entry).iter().take_while(|row| first.is_some_and(|s| s.contains(row.address)));
        rows().find(|row| row.ends_prologue).or_else(|| rows().nth(1)).map_or(body.entry, |row| row.address)
    }
}

fn body<'a>(dwarf: &Dwarf<'a>, units: &[Unit<'a>], unit: &Unit<'a>, entry: &Entry<'a>) -> Option<Body> {
    let (mut ranges, mut spans) = (dwarf.die_ranges(unit, entry).ok()?, Vec::new());
    while let Ok(Some(range)) = ranges.next() {
        spans.push(Span::between(range.begin as u32 & !1, range.end));
    }
    let stated = entry.attr_value(dw::DW_AT_entry_pc).and_then(|value| dwarf.attr_address(unit, value).ok()?);
    let compiled = unit.name.map(|name| name.to_string_lossy()).unwrap_or_default();
    Some(Body {
        entry: stated.map(|address| address as u32 & !1).or(spans.first().map(|span| span.start))?,
        name: name(dwarf, units, unit, entry).unwrap_or_default(),
        unit: compiled.rsplit(['/', '\\']).next().unwrap_or_default().chars().take(NAME_LIMIT).collect(),
        spans,
        is_inlined: entry.tag() == dw::DW_TAG_inlined_subroutine,
    })
}

/// A copy has no name of its own, and link-time optimisation puts the original in another unit.
fn name<'a>(dwarf: &Dwarf<'a>, units: &[Unit<'a>], unit: &Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    let (mut unit, mut entry) = (unit, entry.clone());
    for _ in 0..ORIGIN_LIMIT {
        let attribute = |name| text(dwarf, unit, entry.attr_value(name)?);
        let linked = attribute(dw::DW_AT_linkage_name).filter(|name| name.starts_with("_Z") || name.starts_with("_R"));
        if let Some(name) = linked.map(|name| source_name(&name).join("::")).or_else(|| attribute(dw::DW_AT_name)) {
            return Some(name);
        }
        let offset = match entry.attr_value(dw::DW_AT_abstract_origin).or(entry.attr_value(dw::DW_AT_specification))? {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => {
                let found = units.iter().find_map(|unit| Some((unit, offset.to_unit_offset(&unit.header)?)))?;
                unit = found.0;
                found.1
            }
            _ => return None,
        };
        entry = unit.entry(offset).ok()?;
    }
    None
}

fn text<'a>(dwarf: &Dwarf<'a>, unit: &Unit<'a>, value: AttributeValue<Reader<'a>>) -> Option<String> {
    let text = dwarf.attr_string(unit, value).ok().filter(|text| text.len() <= NAME_LIMIT)?;
    Some(text.to_string_lossy().into_owned())
}

/// A path with `/` between its parts and no `.` or `..`, whichever system it was written on.
pub(super) fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let mut path: Vec<String> = Vec::new();
    for part in parts {
        if part.starts_with(['/', '\\']) || part.get(1..2) == Some(":") {
            path.clear();
        }
        for name in part.split(['/', '\\']) {
            match name {
                "" | "." => {}
                ".." => drop(path.pop()),
                _ => path.push(name.to_owned()),
            }
        }
    }
    path.join("/")
}
