//! What every reader of an ELF's sections, symbols and DWARF starts from.

use std::convert::Infallible;

use object::read::elf::{ElfFile32, ElfSymbol32, SectionHeader};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, elf};

/// Any number of symbols or entries may share one string, so copies of it are bounded.
pub const NAME_LIMIT: usize = 1024;

pub type Elf<'a> = ElfFile32<'a, Le>;
pub type DwarfReader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

pub fn has_flag(section: &elf::SectionHeader32<Le>, flag: elf::SectionFlags) -> bool {
    section.sh_flags(Le).0 & flag.0 != 0
}

/// The symbols whose names are text, and short enough to copy.
pub fn named_symbols<'a, 'f>(file: &'f Elf<'a>) -> impl Iterator<Item = (&'a str, ElfSymbol32<'a, 'f, Le>)> {
    file.symbols().filter_map(|symbol| Some((symbol.name().ok().filter(|name| name.len() <= NAME_LIMIT)?, symbol)))
}

/// A section that is missing or damaged reads as empty.
pub fn dwarf_of<'a>(file: &Elf<'a>) -> gimli::Dwarf<DwarfReader<'a>> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, Infallible>(DwarfReader::new(data.unwrap_or_default(), gimli::LittleEndian))
    });
    dwarf
}
