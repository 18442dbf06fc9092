//! The addresses that a function's name, `file.c:line` or an address stands for.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::{Lines, joined};
use super::{Excerpt, PieceKind};
use crate::base::{ErrorKind, Failure, hex, parse_address, pattern};

impl Lines {
    /// At least one, each the start of an instruction.
    pub fn addresses_of(&self, elf: &[u8], location: &str) -> Result<Vec<u32>, Failure> {
        if location.contains(|c: char| c.is_control() || "'\"`".contains(c)) {
            return Err(Failure::new(
                ErrorKind::InvalidArgument,
                "`location` has a quote or a control character in it",
            )
            .next("Give a function, file.c:line or a 0x address."));
        }
        let location = location.trim();
        if let Some(parts) = pattern!(r"^(.*[^:]):([0-9]{1,9})$").captures(location) {
            return self.line_starts(&parts[1], parts[2].parse().unwrap_or_default());
        }
        let answers = |name: String| {
            name.strip_suffix(location).is_some_and(|scopes| !location.is_empty() && scopes.ends_with("::"))
        };
        let bodies = self.bodies.iter().filter(|body| answers(format!("::{}::{}", body.unit, body.name)));
        let starts: BTreeSet<u32> = bodies.map(|body| self.after_prologue(body)).collect();
        if !starts.is_empty() {
            return Ok(starts.into_iter().collect());
        }
        let excerpt = Excerpt::find(elf, location)?;
        let at = excerpt.at;
        if !excerpt.pieces.iter().any(|piece| piece.span.start == at && piece.kind == PieceKind::Instruction) {
            let message = format!("no instruction starts at {}, so the core can never stop there", hex(at));
            return Err(Failure::new(ErrorKind::InvalidArgument, message).next("Take an address from disassemble."));
        }
        let body = self.bodies.iter().find(|body| body.entry == at && parse_address(location).is_none());
        Ok(vec![body.map_or(at, |body| self.after_prologue(body))])
    }

    /// The first statement of the line in each function or inlined copy that has one.
    fn line_starts(&self, file: &str, number: u32) -> Result<Vec<u32>, Failure> {
        let file = self.file_named(file)?;
        let statements = || self.rows.iter().filter(|row| row.is_statement && row.line.0 == file);
        let mut first_in_body = BTreeMap::new();
        for row in statements().filter(|row| row.line.1 == number) {
            let index = self.bodies.iter().rposition(|body| body.contains(row.address));
            let opened = index.map(|index| &self.bodies[index]).filter(|body| body.entry == row.address);
            first_in_body.entry(index).or_insert(opened.map_or(row.address, |body| self.after_prologue(body)));
        }
        if first_in_body.is_empty() {
            let next = statements().map(|row| row.line.1).filter(|&line| line > number).min();
            let message = format!("line {number} of {} has no code in this build", self.files[file]);
            return Err(Failure::new(ErrorKind::UnknownSymbol, message).next(match next {
                Some(line) => format!("The next line with code is {line}."),
                None => "No later line has any: check that the file has not changed since the build.".into(),
            }));
        }
        Ok(first_in_body.into_values().collect::<BTreeSet<u32>>().into_iter().collect())
    }

    fn file_named(&self, name: &str) -> Result<usize, Failure> {
        let wanted = joined([name.to_owned()]);
        let fits = |path: &str| path.strip_suffix(&wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let found: Vec<usize> = (0..self.files.len()).filter(|&index| fits(&self.files[index])).collect();
        match found[..] {
            [file] => Ok(file),
            [] if self.files.is_empty() => Err(Failure::new(ErrorKind::Stripped, "the ELF has no line numbers")
                .next("Build with -g, or give a function or an address.")),
            [] => Err(Failure::new(ErrorKind::UnknownSymbol, format!("no code of this ELF comes from `{name:.80}`"))
                .next("Give the source file's name, with as many of its folders as make it unique.")),
            [first, second, ..] => {
                let (count, first, second) = (found.len(), &self.files[first], &self.files[second]);
                let message = format!("{count} files are named `{name:.80}`, such as {first} and {second}");
                Err(Failure::new(ErrorKind::AmbiguousSymbol, message).next("Put its folder before the name."))
            }
        }
    }
}
