//! Flash cells: programming only moves bits away from their erased value, and a word with ECC takes one write per erase.

mod controller;
mod f4;
mod g0;
mod h7;
mod operations;

use std::collections::BTreeSet;

use crate::model::{FlashLayout, Sector};
pub use controller::{Controller, KEYS, SEALED, UNPROTECTED, of as controller_of};

#[derive(Debug)]
pub struct Flash {
    layout: &'static FlashLayout,
    /// The bits that differ from the erased value, so that blank flash is untouched zero pages: the N6 has 64 MB of it.
    programmed_bits: Vec<u8>,
    programmed_words: BTreeSet<u32>,
    /// Words whose ECC no longer fits their data. Reading one is a bus error.
    spoiled_words: BTreeSet<u32>,
    pub work: operations::Work,
}

impl Flash {
    pub fn blank(layout: &'static FlashLayout) -> Flash {
        Flash {
            layout,
            programmed_bits: vec![0; layout.len() as usize],
            programmed_words: BTreeSet::new(),
            spoiled_words: BTreeSet::new(),
            work: operations::Work::default(),
        }
    }

    pub fn holds(&self, address: u32, len: usize) -> bool {
        self.span(address, len).is_some()
    }

    fn span(&self, address: u32, len: usize) -> Option<std::ops::Range<usize>> {
        self.layout.cell(address, len).map(|start| start..start + len)
    }

    pub fn read(&self, address: u32, into: &mut [u8]) -> Option<()> {
        let span = self.span(address, into.len())?;
        if !self.spoiled_words.is_empty()
            && self.words(address, into.len()).any(|word| self.spoiled_words.contains(&word))
        {
            return None;
        }
        for (byte, cell) in into.iter_mut().zip(&self.programmed_bits[span]) {
            *byte = cell ^ self.layout.erased;
        }
        Some(())
    }

    pub fn erase(&mut self, sector: Sector) {
        let cells = self.cells(sector.address, sector.len as usize);
        if let Some(cells) = cells.filter(|cells| cells.iter().any(|&cell| cell != 0)) {
            cells.fill(0);
        }
        let erased = sector.address..sector.address + sector.len;
        self.programmed_words.retain(|word| !erased.contains(word));
        self.spoiled_words.retain(|word| !erased.contains(word));
    }

    /// The ECC words in this range that have had their one write.
    pub fn programmed_words(&self, address: u32, len: usize) -> Vec<u32> {
        self.words(address, len).filter(|word| self.programmed_words.contains(word)).collect()
    }

    pub fn spoil(&mut self, address: u32) {
        self.spoiled_words.extend(self.words(address, 1));
    }

    pub fn program(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        let erased = self.layout.erased;
        for (cell, byte) in self.cells(address, bytes.len())?.iter_mut().zip(bytes) {
            *cell |= byte ^ erased;
        }
        self.programmed_words.extend(self.words(address, bytes.len()));
        Some(())
    }

    /// Sets the bytes whatever was there, as no real flash can.
    pub fn overwrite(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        self.cells(address, bytes.len())?.fill(0);
        self.program(address, bytes)
    }

    fn cells(&mut self, address: u32, len: usize) -> Option<&mut [u8]> {
        let span = self.span(address, len)?;
        Some(&mut self.programmed_bits[span])
    }

    fn words(&self, address: u32, len: usize) -> impl Iterator<Item = u32> + use<> {
        let end = address.saturating_add(len as u32);
        let size = self.layout.ecc_word.into_iter();
        size.flat_map(move |size| (address - address % size..end).step_by(size as usize))
    }
}
