//! The RAM that a program uses, as far as its ELF and its initial stack pointer show.

use object::read::elf::SectionHeader;
use object::{LittleEndian as Le, ObjectSymbol, SymbolKind, elf};

use super::elf::FLASH_REGION;
use super::{Elf, Image, named_symbols};
use crate::base::Span;

/// No two RAMs with a hole between them lie this close.
const PADDING: u32 = 64;
/// The RAMs of an STM32 start at multiples of this, or adjoin one that does.
const BANK: u32 = 1 << 20;
const INTERNAL_RAM: Span = Span::new(0x1000_0000, 0x3000_0000);

impl Image {
    /// The run addresses of the sections that the program can change.
    pub fn writable(&self) -> Vec<Span> {
        self.parsed().as_ref().map(writable_sections).unwrap_or_default()
    }

    /// The bytes of RAM that its sections take, with those of an image that is loaded there.
    pub fn ram_len(&self) -> u64 {
        let loaded = self.bytes.spans().filter(|span| INTERNAL_RAM.contains(span.start));
        Span::merge(loaded.chain(self.writable_sections()), 0).iter().map(|span| u64::from(span.len)).sum()
    }

    pub fn flash_len(&self) -> u64 {
        self.bytes.spans().filter(|span| !INTERNAL_RAM.contains(span.start)).map(|span| u64::from(span.len)).sum()
    }

    /// The address that the linker script gives `name`.
    pub fn label(&self, name: &str) -> Option<u32> {
        let file = self.parsed()?;
        let mut labels = named_symbols(&file).filter(|(_, symbol)| symbol.size() == 0);
        labels.find(|(own, _)| *own == name).map(|(_, symbol)| symbol.address() as u32)
    }

    fn writable_sections(&self) -> Vec<Span> {
        self.parsed().as_ref().map(writable_in).unwrap_or_default()
    }

    /// The symbols of variables, with their names as the linker has them.
    pub fn data_symbols(&self) -> Vec<(String, Span)> {
        let Some(file) = self.parsed() else { return Vec::new() };
        let data = named_symbols(&file).filter(|(_, symbol)| symbol.kind() == SymbolKind::Data);
        data.map(|(name, symbol)| (name.to_owned(), Span::new(symbol.address() as u32, symbol.size() as u32))).collect()
    }

    pub(crate) fn parsed(&self) -> Option<Elf<'_>> {
        Elf::parse(self.elf()?).ok()
    }
}

pub(crate) fn writable_sections(file: &Elf<'_>) -> Vec<Span> {
    Span::merge(writable_in(file).into_iter().map(|span| span.aligned(4)), PADDING)
}

fn writable_in(file: &Elf<'_>) -> Vec<Span> {
    let flags = elf::SHF_ALLOC.0 | elf::SHF_WRITE.0;
    let sections = file.elf_section_table().iter().filter(|section| section.sh_flags(Le).0 & flags == flags);
    let spans = sections.map(|section| Span::new(section.sh_addr(Le), section.sh_size(Le)));
    spans.filter(|span| !FLASH_REGION.contains(span.start)).collect()
}

/// `sections`, and the heap and main stack, which lie between them and `initial_sp` and often have no section.
pub fn ram_in_use(sections: &[Span], initial_sp: Option<u32>) -> Vec<Span> {
    let heap_and_stack = initial_sp.and_then(|top| {
        let bank = Span::between(top.checked_sub(1)? / BANK * BANK, top.into());
        let lowest = sections.iter().map(|section| section.start).filter(|&start| bank.contains(start)).min();
        Some(Span::between(lowest.unwrap_or(bank.start), top.into()).aligned(4))
    });
    Span::merge(sections.iter().copied().chain(heap_and_stack), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stack_joins_the_sections_of_its_own_bank_only() {
        let (ccm, data) = (Span::new(0x1000_0000, 0x100), Span::new(0x2000_0400, 0x100));
        assert_eq!(ram_in_use(&[ccm, data], Some(0x2002_0000)), [ccm, Span::new(0x2000_0400, 0x1_FC00)]);
        assert_eq!(ram_in_use(&[data], Some(0x1001_0000)), [Span::new(0x1000_0000, 0x1_0000), data]);
        assert_eq!(ram_in_use(&[], Some(0x2410_0000)), [Span::new(0x2400_0000, 0x10_0000)]);
        assert_eq!(ram_in_use(&[data], Some(0)), [data]);
    }
}
