//! An ELF's code as the core sees it: functions by name, and which bytes are instructions.
//! Nothing here touches the target.

mod functions;
mod layout;
mod lines;
mod locations;
mod names;
mod paths;
mod places;
mod stepping;

pub use functions::{Function, Functions};
pub use layout::{Piece, PieceKind};
pub use lines::Lines;
pub use locations::{Locator, Site};
pub use places::{Place, places};
pub use stepping::LineStep;

use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, elf};

use crate::base::{ErrorKind, Failure, Span, hex, parse_address, pattern};
use crate::program::image::{Elf, has_flag};

const PIECES_SHOWN: usize = 256;
/// Of a function that does not fit, this much comes before an address that was asked for.
const PIECES_BEFORE: usize = 32;
/// Where no symbol says how far the code goes.
const PIECES_WITHOUT_FUNCTION: usize = 32;

/// Consecutive instructions and literals, by run address.
#[derive(Debug, Clone)]
pub struct Excerpt {
    pub function: Option<Function>,
    /// The function's start, or the address that was asked for.
    pub at: u32,
    pub section: String,
    pub span: Span,
    pub bytes: Vec<u8>,
    pub pieces: Vec<Piece>,
    /// The code goes on before or after `span`.
    pub cut_before: bool,
    pub cut_after: bool,
    /// The ELF does not mark data among its code, so only what a load points at is known as such.
    pub unmarked: bool,
}

impl Excerpt {
    /// `location` is a function's name, perhaps as `file.c::name`, or an address.
    pub fn find(elf: &[u8], location: &str) -> Result<Self, Failure> {
        let file = Elf::parse(elf).map_err(|error| {
            Failure::new(ErrorKind::ImageInvalid, format!("the ELF is damaged ({error})")).next("Build it again.")
        })?;
        let functions = Functions::load(&file);
        let (at, function) = match parse_address(location) {
            Some(address) => (address & !1, functions.at(address & !1)),
            None => functions.named(location.trim()).map(|function| (function.span.start, Some(function)))?,
        };
        let (section, whole, data) = section_at(&file, at, function)?;
        let marks = marks(&file, section);
        let range = match function {
            Some(function) => function.span,
            // A mark is the only other sure start of an instruction.
            None => {
                let start = marks.iter().map(|(address, _)| *address).rfind(|&address| address <= at);
                Span::between(start.unwrap_or(at), whole.end())
            }
        };
        let range = range.intersection(whole).filter(|range| range.contains(at)).ok_or_else(|| no_code(at))?;
        let bytes_of = |span: Span| data[(span.start - whole.start) as usize..][..span.len as usize].to_vec();

        let bytes = bytes_of(range);
        let (mut pieces, mut after) = (std::collections::VecDeque::new(), 0);
        let (before, most) =
            if function.is_some() { (PIECES_BEFORE, PIECES_SHOWN) } else { (0, PIECES_WITHOUT_FUNCTION) };
        for piece in layout::pieces(range.start, &bytes, &marks) {
            after += usize::from(piece.span.last() >= at);
            if after > most - before && pieces.len() == most {
                break;
            }
            pieces.push_back(piece);
            if pieces.len() > most || function.is_none() && after == 0 {
                pieces.pop_front();
            }
        }
        let (first, last) = pieces.front().zip(pieces.back()).ok_or_else(|| no_code(at))?;
        let span = Span::between(first.span.start, last.span.end());
        let name = file.section_by_index(section).and_then(|section| section.name().map(str::to_owned));
        Ok(Self {
            function: function.cloned(),
            at,
            section: name.unwrap_or_default(),
            span,
            bytes: bytes_of(span),
            pieces: pieces.into(),
            cut_before: function.is_some() && span.start > range.start,
            cut_after: span.end() < range.end(),
            unmarked: marks.is_empty(),
        })
    }

    /// The stretches that hold only instructions.
    pub fn code(&self) -> Vec<Span> {
        Span::merge(self.pieces.iter().filter(|piece| piece.kind == PieceKind::Instruction).map(|piece| piece.span), 0)
    }
}

/// An ELF's bytes at a run address, which for a RAM function is not where they are loaded.
pub fn bytes_at(elf: &[u8], span: Span) -> Option<&[u8]> {
    let file = Elf::parse(elf).ok()?;
    let mut loaded = file.sections().filter(|section| has_flag(section.elf_section_header(), elf::SHF_ALLOC));
    loaded.find_map(|section| section.data_range(span.start.into(), span.len.into()).ok()?)
}

/// The section with code at `address`, where it runs, and its bytes. RAM functions are often in `.data`.
fn section_at<'a>(
    file: &Elf<'a>,
    address: u32,
    function: Option<&Function>,
) -> Result<(SectionIndex, Span, &'a [u8]), Failure> {
    let holding = file.sections().find_map(|section| {
        let has = |flag| has_flag(section.elf_section_header(), flag);
        let data = section.data().ok()?;
        let span = Span::between(section.address() as u32, section.address() + data.len() as u64);
        let is_code = function.map_or(has(elf::SHF_EXECINSTR), |function| function.section == section.index());
        (has(elf::SHF_ALLOC) && is_code && span.contains(address)).then_some((section.index(), span, data))
    });
    holding.ok_or_else(|| no_code(address))
}

/// The mapping symbols of the Arm ELF ABI, in order: where code and data begin, and whether it is data.
fn marks(file: &Elf<'_>, section: SectionIndex) -> Vec<(u32, bool)> {
    let in_section = file.symbols().filter(|symbol| symbol.section_index() == Some(section));
    let mut marks: Vec<(u32, bool)> = in_section
        .filter_map(|symbol| {
            let name = symbol.name().ok().filter(|name| pattern!(r"^\$[td](\.|$)").is_match(name))?;
            Some((symbol.address() as u32, name.starts_with("$d")))
        })
        .collect();
    // Of two at one address, the data is an empty stretch.
    marks.sort_by_key(|&(address, is_data)| (address, !is_data));
    marks
}

fn no_code(address: u32) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, format!("`location` {} is not in this ELF's code", hex(address)))
        .next("Give the address that the code was linked to run at, and the ELF that has it. read_memory reads data.")
}
