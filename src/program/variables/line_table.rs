//! A unit's line table, read as GDB reads it, so that both give an address the same line.

use gimli::constants as dw;

use super::DebugInfo;
use super::dwarf::Die;

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub address: u32,
    pub file: u64,
    /// 0 where the code ends.
    pub line: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

/// The rows of one section of one object file.
#[derive(Default)]
pub struct Sequence {
    /// In order of address. The last marks the end.
    pub rows: Vec<Row>,
    /// Statements that are a part of the row before, or gave way to another file's row at the same address, as a call
    /// does to a header's inlined function.
    pub displaced: Vec<Row>,
}

impl Sequence {
    fn first(&self) -> Option<&Row> {
        self.displaced.first().into_iter().chain(self.rows.first()).min_by_key(|row| row.address)
    }

    fn starts_at_zero(&self) -> bool {
        self.first().is_some_and(|row| row.address == 0)
    }

    fn take_rows_at(&mut self, address: u32) -> Vec<Row> {
        self.rows.split_off(self.rows.iter().rposition(|row| row.address != address).map_or(0, |last| last + 1))
    }
}

/// The row of the instruction at `address`. Of several at one address, the last statement counts.
pub fn row_at(rows: &[Row], address: u32) -> Option<&Row> {
    let before = &rows[..rows.partition_point(|row| row.address <= address)];
    let last = before.last().filter(|row| row.line != 0)?;
    let mut here = before.iter().rev().take_while(|row| row.address == last.address && row.line != 0);
    Some(here.find(|row| row.is_statement).unwrap_or(last))
}

impl DebugInfo {
    /// Those of `unit` whose code the linker kept. It leaves the others at 0, which is also where ITCM starts.
    pub(crate) fn sequences<'a>(&'a self, unit: &Die<'a>) -> impl Iterator<Item = Sequence> + use<'a> {
        let function = self.function_at(0).filter(|function| function.id.unit() == unit.id.unit());
        let at_zero = function.and_then(|function| {
            let declared = function.holder(dw::DW_AT_decl_line).and_then(|die| die.unsigned(dw::DW_AT_decl_line));
            let (file, end) = (function.declared_file(), function.ranges().first()?.end());
            let length = |sequence: &Sequence| sequence.rows.last().map_or(0, |row| u64::from(row.address));
            let fitting = sequences(unit).filter(|sequence| sequence.starts_at_zero() && length(sequence) >= end);
            // A function's first row is on the line of its name, or just below.
            fitting.min_by_key(|sequence| {
                let first = sequence.first();
                let below = first.zip(declared).map(|(row, line)| u64::from(row.line).wrapping_sub(line));
                (first.and_then(|row| unit.file_numbered(row.file)) != file, below, length(sequence))
            })
        });
        at_zero.into_iter().chain(sequences(unit).filter(|sequence| !sequence.starts_at_zero()))
    }

    pub fn line_at(&self, address: u32) -> Option<(String, u32)> {
        let units = self.function_at(address).map_or_else(|| self.units(), |function| vec![function]);
        units.iter().find_map(|unit| {
            let row = self.sequences(unit).find_map(|sequence| row_at(&sequence.rows, address).copied())?;
            Some((unit.file_numbered(row.file)?, row.line))
        })
    }
}

fn sequences<'a>(unit: &Die<'a>) -> impl Iterator<Item = Sequence> + use<'a> {
    let mut source = unit.line_program().map(gimli::IncompleteLineProgram::rows);
    std::iter::from_fn(move || {
        let (source, mut sequence) = (source.as_mut()?, Sequence::default());
        let (mut previous, mut is_divided, mut statement_at) = (None, false, None);
        loop {
            let (_, read) = source.next_row().ok()??;
            let row = Row {
                address: read.address() as u32 & !1,
                file: read.file_index(),
                line: read.line().map_or(0, |line| line.get() as u32),
                is_statement: read.is_stmt(),
                ends_prologue: read.prologue_end(),
            };
            if read.end_sequence() {
                sequence.take_rows_at(row.address);
                sequence.displaced.retain(|it| it.is_statement && it.line != 0 && it.address != row.address);
                sequence.rows.push(Row { line: 0, is_statement: false, ends_prologue: false, ..row });
                return Some(sequence);
            }
            // The parts of a line that branches, such as those of a `for`, count as one row.
            let is_same_line = previous.replace((row.file, row.line)) == Some((row.file, row.line));
            is_divided = is_divided && is_same_line || read.discriminator() != 0;
            statement_at = if row.is_statement { Some(row.address) } else { statement_at };
            let last = sequence.rows.last();
            let is_other_file = last.is_some_and(|last| last.file != row.file);
            let is_repeat = is_divided && last.is_some_and(|last| (last.file, last.line) == (row.file, row.line));
            if row.line == 0 || is_repeat || is_other_file && !row.is_statement && statement_at == Some(row.address) {
                sequence.displaced.push(row);
                continue;
            }
            if is_other_file {
                let displaced = sequence.take_rows_at(row.address);
                sequence.displaced.extend(displaced);
            }
            sequence.rows.push(row);
        }
    })
}
