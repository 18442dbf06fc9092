//! The addresses that a function's name, `file.c:line` or an address stands for.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::{Kind, Line, Lines};
use super::names::{Name, split_file, unquoted};
use super::{Excerpt, Functions, PieceKind, paths};
use crate::base::{ErrorKind, Failure, hex, parse_address, pattern};
use crate::program::variables::{DebugInfo, Row};

/// Where a location stops the core.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub address: u32,
    /// How many inlined calls begin there that the location is outside of.
    pub calls_ahead: usize,
}

/// Looks locations up in one ELF.
pub struct Locator<'a> {
    pub elf: &'a [u8],
    pub names: &'a DebugInfo,
    pub functions: &'a Functions,
    pub lines: &'a Lines,
}

impl Locator<'_> {
    /// At least one, each the start of an instruction.
    pub fn sites(&self, location: &str) -> Result<Vec<Site>, Failure> {
        if location.contains(char::is_control) {
            return Err(Failure::new(ErrorKind::InvalidArgument, "`location` has a control character in it")
                .next("Give a function, file.c:line or a 0x address."));
        }
        let location = location.trim();
        let mut sites = match pattern!(r"^(.*[^:]): *([0-9]{1,9})$").captures(unquoted(location)) {
            Some(parts) => self.of_line(unquoted(&parts[1]), parts[2].parse().unwrap_or_default())?,
            None => match parse_address(location.trim_start_matches('*')) {
                Some(address) => vec![self.of_instruction(address)?],
                None => self.of_function(location)?,
            },
        };
        sites.sort();
        sites.dedup_by_key(|site| site.address);
        Ok(sites)
    }

    fn of_instruction(&self, address: u32) -> Result<Site, Failure> {
        let Excerpt { at, pieces, .. } = Excerpt::find(self.elf, &hex(address))?;
        if !pieces.iter().any(|piece| piece.span.start == at && piece.kind == PieceKind::Instruction) {
            let message = format!("no instruction starts at {}, so the core can never stop there", hex(at));
            return Err(Failure::new(ErrorKind::InvalidArgument, message).next("Take an address from disassemble."));
        }
        Ok(Site { address: at, calls_ahead: 0 })
    }

    /// Every overload, instance and copy. Symbols add aliases, and what has no debug information.
    fn of_function(&self, location: &str) -> Result<Vec<Site>, Failure> {
        let mut sites: Vec<Site> = self.blocks_named(location).into_iter().map(|block| self.start_of(block)).collect();
        for start in self.functions.matching(location).iter().map(|function| function.span.start) {
            sites.push(match self.lines.function_at(start).filter(|&(_, it)| self.lines.blocks[it].entry == start) {
                Some((_, block)) => self.start_of(block),
                None => self.of_instruction(start)?,
            });
        }
        if sites.is_empty() { Err(self.functions.unknown(location)) } else { Ok(sites) }
    }

    fn blocks_named(&self, location: &str) -> Vec<usize> {
        let (file, name) = split_file(location);
        let Some(name) = Name::parse(name) else { return Vec::new() };
        let blocks = self.lines.blocks.iter().enumerate().filter(|(_, block)| block.kind != Kind::Braces);
        let alike = blocks
            .filter_map(|(index, block)| Some((index, self.names.die(block.die)?)))
            .filter(|(_, die)| die.name().is_some_and(|own| own.contains(name.stem())));
        let mut found = name.select(alike, |(_, die)| self.names.spellings(die));
        if let Some(file) = file {
            let files: Vec<&String> =
                paths::named(&self.lines.files, file).iter().map(|&it| &self.lines.files[it]).collect();
            found.retain(|(_, die)| {
                let folder = die.origins().last().map(|origin| origin.build_folder()).unwrap_or_default();
                let mut own = [die.declared_file(), die.unit_file()].into_iter().flatten();
                own.any(|path| files.contains(&&paths::resolved(&folder, &path)))
            });
        }
        found.into_iter().map(|(index, _)| index).collect()
    }

    fn start_of(&self, block: usize) -> Site {
        let address = self.lines.with_arguments(self.lines.blocks[block].entry);
        let inside = self.lines.calls_at(address).iter().position(|&call| call == block).unwrap_or_default();
        Site { address, calls_ahead: inside.min(self.lines.calls_starting_at(address)) }
    }

    /// The first statement of the line in each block that has one, in every file of that name.
    fn of_line(&self, file: &str, number: u32) -> Result<Vec<Site>, Failure> {
        let (lines, files) = (self.lines, self.files_named(file)?);
        let is_statement = |row: &&Row| row.is_statement && files.contains(&(row.file as usize));
        let is_wanted = |row: &&Row| row.line == number && is_statement(row);
        let mut first_in_block = BTreeMap::new();
        for row in lines.rows.iter().filter(is_wanted) {
            let block = lines.block_at(row.address).ok_or(row.address);
            first_in_block.entry(block).or_insert(row);
        }
        // GDB loses these, and with them a line that only calls an inlined function of a header, for one.
        let function = |row: &Row| lines.function_at(row.address);
        let served: BTreeSet<_> = first_in_block.values().map(|row| function(row)).collect();
        for row in lines.displaced.iter().filter(is_wanted).filter(|row| !served.contains(&function(row))) {
            first_in_block.entry(lines.block_at(row.address).ok_or(row.address)).or_insert(row);
        }
        if first_in_block.is_empty() {
            let statements = lines.rows.iter().chain(&lines.displaced).filter(is_statement);
            let next = statements.map(|row| row.line).filter(|&line| line > number).min();
            let name = if let [only] = files[..] { &lines.files[only] } else { file };
            let message = format!("line {number} of {name} has no code in this build");
            return Err(Failure::new(ErrorKind::UnknownSymbol, message).next(match next {
                Some(line) => format!("The next line with code is {line}."),
                None => "No later line has any: check that the file has not changed since the build.".into(),
            }));
        }
        Ok(first_in_block.into_values().map(|row| self.on_line(row.address, (row.file, number))).collect())
    }

    fn on_line(&self, address: u32, line: Line) -> Site {
        let address = self.lines.with_arguments(address);
        let mut starting = self.lines.calls_at(address).into_iter().take(self.lines.calls_starting_at(address));
        let made_here = starting.rposition(|call| self.lines.call_site(call) == Some(line));
        Site { address, calls_ahead: made_here.map_or(0, |index| index + 1) }
    }

    fn files_named(&self, name: &str) -> Result<Vec<usize>, Failure> {
        let files = &self.lines.files;
        if files.is_empty() {
            return Err(Failure::new(ErrorKind::Stripped, "the ELF has no line numbers")
                .next("Build with -g, or give a function or an address."));
        }
        Some(paths::named(files, name)).filter(|found| !found.is_empty()).ok_or_else(|| {
            let failure =
                Failure::new(ErrorKind::UnknownSymbol, format!("no code of this ELF comes from `{name:.200}`"));
            failure.next(match paths::nearest(files, name) {
                Some(path) => format!("The build has `{path}`. If that is the file, give that path or the end of it."),
                None => "Give the name of a source file that is in this build, with or without its folders.".into(),
            })
        })
    }
}
