//! Where an ELF's source lines, functions and blocks lie, inlined copies included.

use std::collections::{HashMap, HashSet};

use gimli::constants as dw;

use super::paths;
use crate::base::Span;
use crate::program::variables::{DebugInfo, Die, DieId, Row, row_at};

const NESTING_LIMIT: usize = 64;

/// An index into [`Lines::files`], and a line number.
pub(super) type Line = (u64, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    Inlined {
        called_from: Option<Line>,
    },
    /// Braces with variables of their own.
    Braces,
}

#[derive(Debug, Clone)]
pub(super) struct Block {
    pub kind: Kind,
    pub die: DieId,
    pub entry: u32,
    pub spans: Vec<Span>,
    parent: Option<usize>,
    /// The index after the last block inside it.
    end: usize,
}

/// The instructions from one row to the next.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stretch {
    pub span: Span,
    pub line: Line,
    pub is_statement: bool,
}

/// Damage reads as absence.
#[derive(Debug, Default)]
pub struct Lines {
    pub(super) files: Vec<String>,
    /// In order of address.
    pub(super) rows: Vec<Row>,
    /// The statements that are not among those.
    pub(super) displaced: Vec<Row>,
    /// Each comes before those inside it.
    pub(super) blocks: Vec<Block>,
    /// The blocks that are functions, in order of address.
    functions: Vec<(Span, usize)>,
    /// The units where GCC says at every instruction where the arguments are, as it does when it optimises.
    tracked: HashSet<usize>,
    assembled: HashSet<usize>,
}

struct Loader {
    lines: Lines,
    by_path: HashMap<String, u64>,
    by_number: HashMap<(usize, u64), Option<u64>>,
    /// A damaged tree can lead to one entry in many ways.
    seen: HashSet<DieId>,
}

impl Loader {
    fn file(&mut self, die: &Die<'_>, number: u64) -> Option<u64> {
        *self.by_number.entry((die.id.unit(), number)).or_insert_with(|| {
            let path = paths::resolved(&die.build_folder(), &die.file_numbered(number)?);
            Some(*self.by_path.entry(path).or_insert_with_key(|path| {
                self.lines.files.push(path.clone());
                self.lines.files.len() as u64 - 1
            }))
        })
    }

    fn rows(&mut self, unit: &Die<'_>, rows: Vec<Row>) -> Vec<Row> {
        let renumbered = |row: Row| match self.file(unit, row.file) {
            Some(file) => Row { file, ..row },
            None => Row { line: 0, is_statement: false, ..row },
        };
        rows.into_iter().map(renumbered).collect()
    }

    fn add_block(&mut self, die: &Die<'_>, parent: Option<usize>, depth: usize) {
        if depth == NESTING_LIMIT || !self.seen.insert(die.id) {
            return;
        }
        let children = die.children().unwrap_or_default();
        if children.iter().any(|child| child.has_location_list()) && die.is_from_gcc() {
            self.lines.tracked.insert(die.id.unit());
        }
        let kind = match die.tag() {
            dw::DW_TAG_subprogram => Kind::Function,
            dw::DW_TAG_inlined_subroutine => {
                let file = die.unsigned(dw::DW_AT_call_file).and_then(|number| self.file(die, number));
                Kind::Inlined { called_from: file.zip(die.unsigned(dw::DW_AT_call_line).map(|line| line as u32)) }
            }
            _ => Kind::Braces,
        };
        let spans: Vec<Span> = die.ranges().into_iter().filter(|span| span.len > 0).collect();
        let declares = |child: &Die<'_>| child.tag() == dw::DW_TAG_inlined_subroutine || child.name().is_some();
        let counts =
            kind != Kind::Braces || die.origins().filter_map(|it| it.children()).flatten().any(|it| declares(&it));
        let index = spans.first().map(|first| first.start).filter(|_| counts).map(|start| {
            // The first piece of an inlined call may have been moved far ahead of it, as out of a loop.
            let entry = die.entry_address().filter(|&entry| spans.iter().any(|span| span.contains(entry)));
            let index = self.lines.blocks.len();
            self.lines.functions.extend(spans.iter().filter(|_| parent.is_none()).map(|&span| (span, index)));
            self.lines.blocks.push(Block { kind, die: die.id, entry: entry.unwrap_or(start), spans, parent, end: 0 });
            index
        });
        if index.is_none() && kind != Kind::Braces {
            return;
        }
        for child in &children {
            if matches!(child.tag(), dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine) {
                self.add_block(child, index.or(parent), depth + 1);
            }
        }
        if let Some(index) = index {
            self.lines.blocks[index].end = self.lines.blocks.len();
        }
    }
}

impl Lines {
    /// `is_code` tells code from what a linker dropped and left at some other address than 0.
    pub fn load(names: &DebugInfo, is_code: impl Fn(u32) -> bool) -> Self {
        let mut loader =
            Loader { lines: Self::default(), by_path: HashMap::new(), by_number: HashMap::new(), seen: HashSet::new() };
        for unit in names.units() {
            loader.lines.assembled.extend(unit.is_assembly().then_some(unit.id.unit()));
            for sequence in names.sequences(&unit).filter(|it| it.rows.first().is_some_and(|row| is_code(row.address)))
            {
                let (rows, displaced) = (loader.rows(&unit, sequence.rows), loader.rows(&unit, sequence.displaced));
                loader.lines.rows.extend(rows);
                loader.lines.displaced.extend(displaced);
            }
        }
        for &(_, id) in names.functions().iter().filter(|(span, _)| is_code(span.start)) {
            names.die(id).inspect(|function| loader.add_block(function, None, 0));
        }
        let mut lines = loader.lines;
        lines.rows.sort_by_key(|row| (row.address, row.line != 0));
        lines.functions.sort_by_key(|(span, _)| span.start);
        lines
    }

    pub fn has_line_at(&self, address: u32) -> bool {
        self.stretch_at(address).is_some()
    }

    fn rows_from(&self, address: u32) -> impl Iterator<Item = &Row> {
        self.rows[self.rows.partition_point(|row| row.address < address)..].iter()
    }

    pub(super) fn stretch_at(&self, address: u32) -> Option<Stretch> {
        let row = row_at(&self.rows, address)?;
        let span = Span::between(row.address, self.rows_from(address.checked_add(1)?).next()?.address.into());
        Some(Stretch { span, line: (row.file, row.line), is_statement: row.is_statement })
    }

    /// The function at `address`, and the piece of it that is there.
    pub(super) fn function_at(&self, address: u32) -> Option<(Span, usize)> {
        let before = &self.functions[..self.functions.partition_point(|(span, _)| span.start <= address)];
        before.last().copied().filter(|(span, _)| span.contains(address))
    }

    /// The innermost.
    pub(super) fn block_at(&self, address: u32) -> Option<usize> {
        let (_, function) = self.function_at(address)?;
        Some((function..self.blocks[function].end).fold(function, |found, index| {
            let holds = self.blocks[index].spans.iter().any(|span| span.contains(address));
            if holds && index < self.blocks[found].end { index } else { found }
        }))
    }

    /// The inlined calls at `address`, the innermost first, and then the function that they are in.
    pub(super) fn calls_at(&self, address: u32) -> Vec<usize> {
        let around = std::iter::successors(self.block_at(address), |&index| self.blocks[index].parent);
        around.filter(|&index| self.blocks[index].kind != Kind::Braces).collect()
    }

    /// How many of those begin there, or go on there after other code.
    pub fn calls_starting_at(&self, address: u32) -> usize {
        let before = self.calls_at(address.wrapping_sub(1));
        let starts = |index: &usize| {
            let block = &self.blocks[*index];
            block.kind != Kind::Function && (block.spans[0].start == address || !before.contains(index))
        };
        self.calls_at(address).into_iter().take_while(starts).count()
    }

    pub(super) fn call_site(&self, block: usize) -> Option<Line> {
        let Kind::Inlined { called_from } = self.blocks[block].kind else { return None };
        called_from
    }

    /// `address`, or if that is in a prologue, the first place after it where the arguments can be read.
    pub(super) fn with_arguments(&self, address: u32) -> u32 {
        let function = self.function_at(address).map(|(_, index)| self.blocks[index].die.unit());
        match function.filter(|unit| !self.tracked.contains(unit)) {
            Some(_) => self.prologue_at(address).map_or(address, |prologue| prologue.end() as u32),
            None => address,
        }
    }

    /// The prologue that `address` is in. GCC marks no end of one, but starts a second row there.
    pub fn prologue_at(&self, address: u32) -> Option<Span> {
        let (piece, function) = self.function_at(address)?;
        let Block { entry, die, .. } = self.blocks[function];
        if self.assembled.contains(&die.unit()) {
            return None;
        }
        let rows = || self.rows_from(entry).take_while(|row| piece.contains(row.address)).filter(|row| row.line != 0);
        let first = rows().next()?;
        // A row of an earlier line, such as for an argument that is copied, is still a part of it.
        let is_body = |row: &&Row| {
            row.address == entry
                || row.file != first.file
                || row.line >= first.line
                || self.calls_at(row.address).len() > 1
        };
        let end = rows().find(|row| row.ends_prologue).or_else(|| rows().skip(1).find(is_body))?;
        Some(Span::between(entry, end.address.into())).filter(|prologue| prologue.contains(address))
    }
}
