//! What one run of the programmer printed. Its success lines are claims, not evidence.

use std::collections::BTreeMap;

use super::command::pieces;
use super::{Banner, classify, hex_number, labelled, plain_text};
use crate::base::{ErrorKind, Span, last_lines, pattern};
use crate::cortexm::CPUID;

/// The output of one `-r32`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReadBlock {
    pub address: u32,
    pub size: u32,
    pub words: Vec<u32>,
}

impl ReadBlock {
    pub fn is_whole(&self) -> bool {
        self.size > 0 && self.words.len() == self.size as usize / 4
    }
}

#[derive(Debug, Clone, Default)]
pub struct Transcript {
    pub text: String,
    pub banner: Banner,
    pub errors: Vec<String>,
    /// In the order of the chain: one address can be read twice.
    pub reads: Vec<ReadBlock>,
    pub registers: BTreeMap<String, u32>,
    /// First and last sector of each erase that was announced, whether or not it followed.
    pub erases: Vec<(u32, u32)>,
    pub shared: bool,
    pub halt_claimed: bool,
    pub run_claimed: bool,
    pub download_claimed: bool,
    pub upload_claimed: bool,
    /// This is not in the text: whoever ran the programmer sets it.
    pub was_killed: bool,
}

impl Transcript {
    pub fn parse(output: &str) -> Self {
        let text = plain_text(output);
        let says = |line: &str| text.contains(line);
        Self {
            banner: Banner::parse(&text),
            errors: errors(&text),
            reads: read_blocks(&text),
            registers: pattern!(r"(?m)^([A-Z][A-Z0-9]+) *= 0x([0-9A-Fa-f]{1,8})\s*$")
                .captures_iter(&text)
                .filter_map(|found| Some((found[1].to_owned(), hex_number(&found[2])?)))
                .collect(),
            erases: pattern!(r"Erasing (?:in|ex)ternal memory sectors? \[?([0-9]+)(?: ([0-9]+)\])?")
                .captures_iter(&text)
                .filter_map(|found| {
                    let last = found.get(2).map_or(&found[1], |last| last.as_str());
                    Some((found[1].parse().ok()?, last.parse().ok()?))
                })
                .collect(),
            shared: says("ST-Link Server is running on port"),
            halt_claimed: says("Core halted"),
            run_claimed: says("Core run"),
            download_claimed: says("File download complete"),
            upload_claimed: says("Data read successfully"),
            was_killed: false,
            text,
        }
    }

    /// The first cause among the error lines.
    pub fn error_kind(&self) -> Option<ErrorKind> {
        classify(&self.errors).map(|(kind, _)| kind)
    }

    /// The words of each complete read of exactly `span`, in order.
    pub fn reads_of(&self, span: Span) -> impl Iterator<Item = &[u32]> {
        let complete = move |block: &&ReadBlock| {
            (block.address, block.size) == (span.start, span.len) && block.words.len() == span.len as usize / 4
        };
        self.reads.iter().filter(complete).map(|block| block.words.as_slice())
    }

    /// The same as bytes, also for a span that took several commands.
    pub fn bytes_of(&self, span: Span) -> impl Iterator<Item = Vec<u8>> {
        (0..).map_while(move |nth| {
            let words: Vec<&[u32]> = pieces(span).map(|piece| self.reads_of(piece).nth(nth)).collect::<Option<_>>()?;
            Some(words.into_iter().flatten().flat_map(|word| word.to_le_bytes()).collect())
        })
    }

    /// Each value read from one word.
    pub fn words_at(&self, address: u32) -> Vec<u32> {
        self.reads_of(Span::word(address)).flatten().copied().collect()
    }

    pub fn word_at(&self, address: u32) -> Option<u32> {
        self.words_at(address).first().copied()
    }

    /// Whether a chain that opens and closes with a read of CPUID got to its end.
    pub fn is_bracketed(&self) -> bool {
        self.words_at(CPUID).len() >= 2
    }

    /// The end of the output, for a result to quote.
    pub fn tail(&self, lines: usize) -> String {
        let is_noise = |line: &&str| line.starts_with("Info :") || line.trim_start().starts_with("-----");
        last_lines(&self.text.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n"), lines)
    }
}

pub(super) fn errors(text: &str) -> Vec<String> {
    // `Error:` can follow a progress bar, with its text on the next line. libusb's is lower case.
    let found = pattern!(r"Error:\s*([^\n]+)|(ST-LINK error \([A-Z_]+\))").captures_iter(text);
    found.filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().trim().to_owned())).collect()
}

fn read_blocks(text: &str) -> Vec<ReadBlock> {
    let block = |section: &str| {
        let mut block = ReadBlock::default();
        for line in section.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Info :")) {
            let next_row = block.address.wrapping_add(4 * block.words.len() as u32);
            match labelled(line) {
                Some(("Size", size)) if block.size == 0 => block.size = size.split(' ').next()?.parse().ok()?,
                Some(("Address", address)) if block.words.is_empty() => block.address = hex_number(address)?,
                Some((row, words)) if row.starts_with("0x") && hex_number(row) == Some(next_row) => {
                    // A word that was cut short is no word.
                    let whole = |word: &str| hex_number(word).filter(|_| word.len() == 8);
                    block.words.extend(words.split_whitespace().map_while(whole));
                }
                _ => break,
            }
        }
        Some(block)
    };
    text.split("Reading 32-bit memory content").skip(1).filter_map(block).collect()
}
