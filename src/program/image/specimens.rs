//! A small program, for the tests of `verify`.

use super::{Format, Image};
use crate::base::Span;

impl Image {
    /// An ELF of 0x200 bytes at `base`: vectors, `strings` at 0x80, and code from its reset handler at 0x100.
    /// It also copies 0x40 bytes of code to 0x2001_0000.
    pub fn specimen(base: u32, strings: &[u8]) -> Self {
        let mut bytes = [0x2002_0000, base + 0x101].map(u32::to_le_bytes).concat();
        bytes.resize(0x80, 0);
        bytes.extend(strings);
        bytes.resize(0x200, 0);
        let image = Self::parse(bytes, "specimen.bin").and_then(|image| image.moved(|at| at + base)).unwrap();
        Self { format: Format::Elf, code: vec![Span::new(base + 0x100, 0x100), Span::new(0x2001_0000, 0x40)], ..image }
    }
}
