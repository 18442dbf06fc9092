//! The program that `selftest --run` loads. It runs at any address, on every Cortex-M core.

use crate::base::Span;
use crate::cortexm::SRAM_REGION;
use crate::devicedb::{Part, Provenance, Sourced};
use crate::program::image::{Run, Sparse, VectorTable};

const CODE: [u16; 12] = [
    0xB672, //       cpsid i
    0x2000, //       movs  r0, #0
    0xA104, //       adr   r1, count
    0x684A, //       ldr   r2, [r1, #4]    where the letter goes
    0x2377, //       movs  r3, #'w'
    0x3001, // loop: adds  r0, #1
    0x6008, //       str   r0, [r1]
    0x0604, //       lsls  r4, r0, #24
    0xD1FB, //       bne   loop
    0x7013, //       strb  r3, [r2]        every 256th time
    0xE7F9, //       b     loop
    0xBF00, //       nop
];
/// The core gets here only if its PC is set.
const DETOURS: [u16; 8] = [
    0x2013, // call:  movs  r0, #SYS_ERRNO
    0xBEAB, //        bkpt  0xAB
    0x0005, //        movs  r5, r0          keeps the answer
    0xE7EC, //        b     loop
    0xDE00, // fault: udf
    0x6001, // store: str   r1, [r0]
    0xE7FE, // rest:  b     rest            also the handler of NMI and HardFault
    0xBF00, //        nop
];
const ENTRY: u32 = 0x10;
const LOOP: Span = Span::new(0x1A, 12);
const COUNT: u32 = 0x28;
const SCRATCH: u32 = 0x30;
const UNHEARD: u32 = 0x34;
/// With the code, it fits the smallest STM32's 2 KB.
const FILLER: Span = Span::new(0x48, 1024);
const ITM_STIMULUS: u32 = 0xE000_0000;

/// The places in [`DETOURS`], by their offsets in the program.
#[derive(Debug, Clone, Copy)]
pub(super) enum Detour {
    Call = 0x38,
    Fault = 0x40,
    Store = 0x42,
    Rest = 0x44,
}

#[derive(Debug, Clone, Copy)]
pub struct Counter {
    pub address: Sourced<u32>,
    /// The core's clock after a reset, if the program is to send over SWO.
    pub(super) swo_clock_hz: Option<u32>,
}

impl Counter {
    pub(super) const ITM_PORT: u8 = 1;
    pub(super) const SYS_ERRNO: u32 = 0x13;

    pub fn new(part: &Part, swo_clock_hz: Option<u32>) -> Self {
        Self { address: part.vector_table_addr.unwrap_or(Provenance::Assumed.of(SRAM_REGION.start)), swo_clock_hz }
    }

    /// A board file can name any address, and a GDB server would program flash for one that lies there.
    pub(super) fn is_in_ram(self) -> bool {
        let start = self.address.value;
        start.is_multiple_of(4) && SRAM_REGION.contains(start) && SRAM_REGION.contains(self.filler().last())
    }

    pub(super) fn vectors(self) -> VectorTable {
        VectorTable { address: self.address.value, initial_sp: self.at(FILLER.end() as u32), reset: self.at(ENTRY) | 1 }
    }

    pub(super) fn bytes(self, has_itm: bool) -> Sparse {
        let port = ITM_STIMULUS + 4 * u32::from(Self::ITM_PORT);
        let letter_to = if has_itm && self.swo_clock_hz.is_some() { port } else { self.at(UNHEARD) };
        let (vectors, handler) = (self.vectors(), self.place_of(Detour::Rest) | 1);
        let table = [vectors.initial_sp, vectors.reset, handler, handler];
        let mut bytes: Vec<u8> = table.into_iter().flat_map(u32::to_le_bytes).collect();
        bytes.extend(CODE.into_iter().flat_map(u16::to_le_bytes));
        bytes.extend([0, letter_to, 0, 0].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(DETOURS.into_iter().flat_map(u16::to_le_bytes));
        bytes.extend((0..FILLER.len).map(|index| (index % 251) as u8));
        Sparse::from_runs([Run { address: vectors.address, bytes }]).unwrap_or_default()
    }

    pub(super) fn main_loop(self) -> Span {
        Span::new(self.at(LOOP.start), LOOP.len)
    }

    pub(super) fn place_of(self, detour: Detour) -> u32 {
        self.at(detour as u32)
    }

    pub(super) fn count(self) -> u32 {
        self.at(COUNT)
    }

    /// A word that the program leaves alone.
    pub(super) fn scratch(self) -> u32 {
        self.at(SCRATCH)
    }

    /// Bytes to read in bulk, so that none of the user's get into a transcript.
    pub(super) fn filler(self) -> Span {
        Span::new(self.at(FILLER.start), FILLER.len)
    }

    fn at(self, offset: u32) -> u32 {
        self.address.value + offset
    }
}
