//! Firmware files (ELF, Intel HEX, S-record and raw binaries) as sparse bytes.

mod elf;
pub mod hex;
mod packed;
mod ram;
mod records;
mod shared_file;
mod sparse;
#[cfg(test)]
mod specimens;
mod srec;
mod view;

pub use packed::unpacked;
pub use ram::ram_in_use;
pub(crate) use ram::writable_sections;
pub use shared_file::SharedFile;
pub use sparse::{Clash, Run, Sparse};
pub(crate) use view::{Elf, NAME_LIMIT, dwarf_of, has_flag, named_symbols};

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crate::base::{self, ErrorKind, Failure, Span, files};
use crate::cortexm::SRAM_REGION;

pub const FILE_LIMIT: u64 = 256 << 20;
/// Of an ELF or a raw binary. The backup of so much is still a HEX file that can be read.
const LOAD_LIMIT: usize = 64 << 20;
/// The most that a linker is taken to leave between sections that follow one another.
const ALIGNMENT_GAP: u32 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Elf,
    /// Intel HEX or S-records.
    Hex,
    /// Carries no addresses: it lies at 0 until [`Image::moved`] places it.
    Bin,
}

/// An ELF section that has bytes to load.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    /// Where it is loaded, which for `.data` is not where it runs.
    pub span: Span,
    /// The program changes these very bytes as it runs.
    pub live: bool,
}

/// The first two words of a vector table, and where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct VectorTable {
    pub address: u32,
    pub initial_sp: u32,
    pub reset: u32,
}

/// A firmware file, read once, so that a rebuild in mid-call changes nothing.
#[derive(Debug, Clone)]
pub struct Image {
    pub format: Format,
    /// What loading it writes, by load address.
    pub bytes: Sparse,
    /// The start address record of a HEX file.
    pub start_record: Option<u32>,
    sections: Vec<Section>,
    code: Vec<Span>,
    vector_symbols: Vec<u32>,
    elf: SharedFile,
}

impl Image {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Self::parse(files::read(path, FILE_LIMIT)?, &files::name_of(path))
    }

    /// Tells the format by content. Only a raw binary, which has no signature, goes by `name`.
    pub fn parse(data: Vec<u8>, name: &str) -> Result<Self, Failure> {
        let invalid = |problem: String| {
            Failure::new(ErrorKind::ImageInvalid, format!("{name} cannot be used: {problem}"))
                .next("Give an ELF, Intel HEX, S-record or .bin file from a finished build.")
        };
        let mut image = Self {
            format: Format::Bin,
            bytes: Sparse::default(),
            start_record: None,
            sections: Vec::new(),
            code: Vec::new(),
            vector_symbols: Vec::new(),
            elf: SharedFile::default(),
        };
        let runs = if data.starts_with(b"\x7FELF") {
            let file = elf::parse(&data).map_err(invalid)?;
            (image.format, image.elf) = (Format::Elf, unpacked(data).into());
            (image.sections, image.code, image.vector_symbols) = (file.sections, file.code, file.vector_symbols);
            file.runs
        } else if let Some(file) = records::parse_saved(&data) {
            let file = file.map_err(invalid)?;
            (image.format, image.start_record) = (Format::Hex, file.start);
            file.runs
        } else if data.is_empty() || name.to_ascii_lowercase().ends_with(".bin") {
            check_load(data.len()).map_err(invalid)?;
            vec![Run { address: 0, bytes: data }]
        } else {
            let problem =
                "it starts like neither ELF nor Intel HEX nor S-records (in ASCII, or with a byte order mark)";
            return Err(invalid(format!("{problem}, and is not named .bin")));
        };
        image.bytes = Sparse::from_runs(runs).map_err(|clash| invalid(describe(clash)))?;
        if image.bytes.is_empty() {
            return Err(invalid("it has no bytes to load".into()));
        }
        Ok(image)
    }

    /// The same image with each load address changed by `to`.
    pub fn moved(mut self, to: impl Fn(u32) -> u32) -> Result<Self, Failure> {
        let runs = self.bytes.runs().iter().map(|run| Run { address: to(run.address), bytes: run.bytes.clone() });
        self.bytes = Sparse::from_runs(runs).map_err(|clash| {
            Failure::new(ErrorKind::ImageMisplaced, format!("the image cannot go there: {}", describe(clash)))
        })?;
        let spans = self.sections.iter_mut().map(|section| &mut section.span).chain(&mut self.code);
        for start in spans.map(|span| &mut span.start).chain(&mut self.vector_symbols) {
            *start = to(*start);
        }
        Ok(self)
    }

    /// The bytes that tell this build from another on a running target: no live data, and
    /// no padding, which loaders fill differently.
    pub fn constant_bytes(&self) -> Sparse {
        match self.format {
            Format::Elf => self.bytes.within(self.sections.iter().filter(|s| !s.live).map(|s| s.span)),
            Format::Hex | Format::Bin => self.bytes.clone(),
        }
    }

    /// Tells this build from another in our own records.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.bytes.runs().iter().for_each(|run| (run.address, &run.bytes).hash(&mut hasher));
        hasher.finish()
    }

    pub fn section_at(&self, address: u32) -> Option<&str> {
        self.sections.iter().find(|section| section.span.contains(address)).map(|section| section.name.as_str())
    }

    /// Whether the core can be running this image at `address`.
    pub fn has_code_at(&self, address: u32) -> bool {
        self.code.iter().any(|span| span.contains(address)) || self.bytes.byte(address).is_some()
    }

    pub fn is_for_ram(&self) -> bool {
        self.first_outside_ram().is_none()
    }

    pub fn first_outside_ram(&self) -> Option<Span> {
        self.bytes.spans().find(|&span| !SRAM_REGION.covers(span))
    }

    /// Its bytes, but for data that an ELF places apart from its code and vectors: a program may rewrite its settings.
    pub fn program_bytes(&self) -> Sparse {
        let table = self.vector_table(|address| address).map(|table| Span::word(table.address));
        let mut groups = Span::merge(self.bytes.spans(), ALIGNMENT_GAP);
        if groups.iter().any(|group| self.code.iter().any(|code| code.overlaps(*group))) {
            groups.retain(|group| self.code.iter().chain(&table).any(|part| part.overlaps(*group)));
        }
        self.bytes.within(groups)
    }

    /// Whether `spans` lie only in data that is placed apart from the program, as a page of settings is.
    pub fn is_apart_from_program(&self, spans: &[Span]) -> bool {
        let Some(table) = self.vector_table(|address| address) else { return false };
        let program: Vec<Span> = if self.code.is_empty() {
            // Only its gaps tell, which a .bin has filled.
            let used = Span::common(&self.bytes.used_units(0, 4), &self.bytes.used_units(0xFF, 4));
            let is_program = |group: &Span| group.contains(table.address) || group.contains(table.reset);
            Span::merge(used, ALIGNMENT_GAP).into_iter().filter(is_program).collect()
        } else {
            self.program_bytes().spans().collect()
        };
        Span::common(spans, &program).is_empty()
    }

    /// The words at `address`, if they could be a stack top and a Thumb entry point.
    pub fn vectors_at(&self, address: u32) -> Option<VectorTable> {
        let (initial_sp, reset) = (self.bytes.word(address)?, self.bytes.word(address.checked_add(4)?)?);
        let plausible = initial_sp % 4 == 0 && initial_sp != 0 && reset & 1 == 1 && reset != u32::MAX;
        plausible.then_some(VectorTable { address, initial_sp, reset })
    }

    /// The image's own vector table: neither `e_entry` nor the lowest address is reliable.
    /// `fold` turns an address in a flash alias into the main one. The image may lie in either.
    pub fn vector_table(&self, fold: impl Fn(u32) -> u32) -> Option<VectorTable> {
        let aligned = self.bytes.spans().flat_map(|span| (span.aligned(128).start..=span.last()).step_by(128));
        let mut tables = self.vector_symbols.iter().copied().chain(aligned).filter_map(|at| self.vectors_at(at));
        tables.find(|table| self.has_code_at(table.reset & !1) || self.has_code_at(fold(table.reset & !1)))
    }

    /// Whether its code may address the kilobyte of registers around `address`: by a literal, or by a MOVT of its top half.
    pub fn refers_to_block(&self, address: u32) -> bool {
        let top = address >> 16;
        let movt = 0xF2C0 | (top >> 11 & 1) << 10 | top >> 12 | ((top >> 8 & 7) << 12 | top & 0xFF) << 16;
        let mut words = self.bytes.runs().iter().flat_map(|run| run.bytes.windows(4).step_by(2)).map(base::word_of);
        words.any(|word| word >> 10 == address >> 10 || word & !0x0F00_0000 == movt)
    }

    /// Where the GNU build ID is loaded, if it is.
    pub fn build_id(&self) -> Option<Span> {
        // A note's header: the length of "GNU", that of the ID, type 3, and the name.
        let in_run = |run: &Run| {
            let at = run.bytes.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0")?;
            let start = run.address + u32::try_from(at).ok()?;
            let len = self.bytes.word(start.checked_sub(4)?).filter(|len| (1..=64).contains(len))?;
            Some(Span::new(start.checked_add(8)?, len))
        };
        self.bytes.runs().iter().find_map(in_run)
    }

    /// The whole file, if it is an ELF.
    pub fn elf(&self) -> Option<&[u8]> {
        (self.format == Format::Elf).then_some(&self.elf)
    }

    /// Empty unless it is an ELF.
    pub fn shared_elf(&self) -> SharedFile {
        self.elf.clone()
    }

    /// Tells one ELF file from another, whatever they load.
    pub fn elf_checksum(&self) -> u32 {
        crc32fast::hash(&self.elf)
    }
}

fn check_load(bytes: usize) -> Result<(), String> {
    if bytes <= LOAD_LIMIT { Ok(()) } else { Err(format!("it loads more than {} MiB", LOAD_LIMIT >> 20)) }
}

fn describe(clash: Clash) -> String {
    match clash {
        Clash::Conflict(address) => format!("it gives {} two different values", base::hex(address)),
        Clash::Overflow(address) => {
            format!("the bytes at {} run past the end of the address space", base::hex(address))
        }
    }
}
