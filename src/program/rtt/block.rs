//! The control block. It is the target's memory, so no count, pointer or offset is taken on trust.

use object::{Object, ObjectSection, ObjectSymbol};

use crate::base::{Span, hex, word_of};
use crate::cortexm::{SDRAM_REGION, SRAM_REGION};
use crate::program::image::{Image, Run};

const ID: &[u8] = b"SEGGER RTT\0";
const SYMBOL: &str = "_SEGGER_RTT";
pub const HEADER_LEN: u32 = 24;
const DESCRIPTOR_LEN: u32 = 24;
const MOST_CHANNELS: u32 = 32;
/// No STM32 has a larger RAM.
const LARGEST_BUFFER: u32 = 4 << 20;
const CORE_COUPLED_RAM: Span = Span::new(0x1000_0000, 0x1_0000);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Up,
    Down,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub span: Span,
    pub up: Vec<Ring>,
    pub down: Vec<Ring>,
}

/// One channel's descriptor, as it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ring {
    pub descriptor: Span,
    pub name_at: u32,
    pub buffer: u32,
    pub size: u32,
    pub write: u32,
    pub read: u32,
    flags: u32,
}

/// Whether `span` lies where a write can reach neither flash nor a peripheral.
pub fn is_ram(span: Span) -> bool {
    [SRAM_REGION, CORE_COUPLED_RAM, SDRAM_REGION].iter().any(|region| region.covers(span))
}

/// Where a program keeps its block.
#[derive(Debug, Clone, Copy)]
pub struct Symbol {
    pub address: u32,
    /// Start-up code overwrites that memory, so no earlier program's block is left there.
    pub is_initialised: bool,
}

pub fn symbol(image: &Image) -> Option<Symbol> {
    let file = image.parsed()?;
    let symbol = file.symbols().find(|symbol| symbol.name() == Ok(SYMBOL) && !symbol.is_undefined())?;
    let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
    let is_initialised = section.is_some_and(|section| matches!(section.name(), Ok(".bss" | ".data" | "bss")));
    Some(Symbol { address: symbol.address() as u32, is_initialised })
}

/// The addresses in `run` at which a header stands.
pub fn candidates(run: &Run) -> impl Iterator<Item = u32> + '_ {
    let offsets = memchr::memmem::find_iter(&run.bytes, ID).filter(|&at| len_of(&run.bytes[at..]).is_ok());
    offsets.filter_map(|at| run.address.checked_add(at as u32)).filter(|address| address % 4 == 0)
}

/// The length of the block that starts with `header`, or why it is none.
pub fn len_of(header: &[u8]) -> Result<u32, String> {
    counts(header).map(|(up, down)| HEADER_LEN + (up + down) * DESCRIPTOR_LEN)
}

fn counts(header: &[u8]) -> Result<(u32, u32), String> {
    let counts = header.get(16..24).filter(|_| header.starts_with(ID)).ok_or("the ID `SEGGER RTT` is not there")?;
    let (up, down) = (word_of(&counts[..4]), word_of(&counts[4..]));
    match up <= MOST_CHANNELS && down <= MOST_CHANNELS && up + down > 0 {
        true => Ok((up, down)),
        false => Err(format!("it claims {up} up and {down} down channels")),
    }
}

impl Block {
    /// `bytes` are those of `span`.
    pub fn parse(span: Span, bytes: &[u8]) -> Result<Self, String> {
        let (up_count, _) = counts(bytes)?;
        if len_of(bytes)? != span.len || bytes.len() != span.len as usize {
            return Err("its channel counts changed".into());
        }
        let offsets = (HEADER_LEN..span.len).step_by(DESCRIPTOR_LEN as usize);
        let ring = |at: u32| Ring::parse(span.start.checked_add(at)?, &bytes[at as usize..]);
        let mut up: Vec<Ring> = offsets.map(ring).collect::<Option<_>>().ok_or("it is cut short")?;
        let down = up.split_off(up_count as usize);
        Ok(Self { span, up, down })
    }

    pub fn rings(&self, way: Way) -> &[Ring] {
        match way {
            Way::Up => &self.up,
            Way::Down => &self.down,
        }
    }

    /// A channel that is safe to use, or why it is not.
    pub fn ring(&self, way: Way, index: usize) -> Result<Ring, String> {
        let ring = *self.rings(way).get(index).filter(|ring| ring.is_set_up()).ok_or("is not set up")?;
        let Ring { buffer, size, write, read, .. } = ring;
        if !(2..=LARGEST_BUFFER).contains(&size) || buffer.checked_add(size).is_none() || !is_ram(ring.span()) {
            return Err(format!("has a buffer of {size} bytes at {}, which cannot be in RAM", hex(buffer)));
        }
        if ring.span().overlaps(self.span) {
            return Err("has a buffer that overlaps the control block".into());
        }
        if write >= size || read >= size {
            return Err(format!("has offsets {write} and {read} in a buffer of {size} bytes"));
        }
        Ok(ring)
    }
}

impl Ring {
    pub fn parse(address: u32, bytes: &[u8]) -> Option<Self> {
        let words: &[[u8; 4]; 6] = bytes.as_chunks().0.first_chunk()?;
        let [name_at, buffer, size, write, read, flags] = words.map(u32::from_le_bytes);
        Some(Self { descriptor: Span::new(address, DESCRIPTOR_LEN), name_at, buffer, size, write, read, flags })
    }

    pub fn is_set_up(&self) -> bool {
        self.size != 0
    }

    pub fn span(&self) -> Span {
        Span::new(self.buffer, self.size)
    }

    pub fn write_at(&self) -> u32 {
        self.descriptor.start + 12
    }

    pub fn read_at(&self) -> u32 {
        self.descriptor.start + 16
    }

    /// Where its mode is, which bits that has, and their value for a firmware that waits for room.
    pub fn waiting_mode(&self) -> (u32, u32, u32) {
        (self.descriptor.start + 20, 3, 2)
    }

    pub fn waits_when_full(&self) -> bool {
        self.flags & 3 == 2
    }

    /// What the firmware does with text that does not fit.
    pub fn mode(&self) -> &'static str {
        ["drop", "trim", "block", "unknown"][self.flags as usize & 3]
    }

    /// The bytes written and not yet read.
    pub fn pending(&self) -> u32 {
        let size = u64::from(self.size);
        (size + u64::from(self.write)).saturating_sub(self.read.into()).checked_rem(size).unwrap_or(0) as u32
    }

    pub fn room(&self) -> u32 {
        self.size.saturating_sub(1) - self.pending()
    }

    /// Whether text may not have fitted. A message that is dropped whole leaves room for a shorter one.
    pub fn is_full(&self) -> bool {
        self.room() <= if self.mode() == "drop" { (self.size / 4).min(128) } else { 0 }
    }

    /// Whether this can be `earlier` after the firmware has only written more.
    pub fn continues(&self, earlier: &Self) -> bool {
        (self.buffer, self.size, self.read) == (earlier.buffer, earlier.size, earlier.read)
            && self.pending() >= earlier.pending()
    }

    /// The memory of `len` bytes from the offset `from`, in order, and the offset after them.
    pub fn stretch(&self, from: u32, len: u32) -> (Vec<Span>, u32) {
        let first = len.min(self.size - from);
        let spans = [Span::new(self.buffer + from, first), Span::new(self.buffer, len - first)];
        (spans.into_iter().filter(|span| span.len > 0).collect(), (from + len) % self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ring_that_passes_stays_inside_its_buffer() {
        let edges = [0, 1, 2, 15, 16, 0x2000_0010, 0x2000_1000, 0x3FFF_FFF8, 0x4000_0000, u32::MAX];
        let mut passed = 0;
        for n in 0..edges.len().pow(4) {
            let [buffer, size, write, read] = [1, 10, 100, 1000].map(|unit| edges[n / unit % 10]);
            let words = [1, 0, 0, buffer, size, write, read, 0].map(u32::to_le_bytes).concat();
            let block = Block::parse(Span::new(0x2000_0000, 48), &[ID, &[0; 5], &words].concat()).expect("a block");
            let Ok(ring) = block.ring(Way::Up, 0) else { continue };
            let (spans, end) = ring.stretch(ring.read, ring.pending());
            assert!(spans.iter().all(|&span| ring.span().covers(span) && is_ram(span) && !span.overlaps(block.span)));
            assert_eq!((spans.iter().map(|span| span.len).sum::<u32>(), end), (ring.pending(), write));
            passed += 1;
        }
        assert!(passed > 20);
    }
}
