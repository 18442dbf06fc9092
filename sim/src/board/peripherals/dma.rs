//! The F4's DMA streams. A stream serves the peripheral that it points at, whatever channel it names.

use super::{Peripheral, Peripherals, Words, downcast, downcast_mut};
use crate::model::Block;

const STREAMS: u32 = 8;
const LIFCR: u32 = 0x08;
const FIRST_STREAM: u32 = 0x10;
const STREAM_LEN: u32 = 0x18;
// From the start of a stream, where its control register is.
const NDTR: u32 = 0x04;
const PAR: u32 = 0x08;
const M0AR: u32 = 0x0C;

const EN: u32 = 1;
const CIRC: u32 = 1 << 8;
const PINC: u32 = 1 << 9;
const MINC: u32 = 1 << 10;
// Each flag's interrupt enable is one bit lower in the control register.
const ERROR: u32 = 1 << 3;
const HALF: u32 = 1 << 4;
const COMPLETE: u32 = 1 << 5;

/// One item for the bus to move.
pub struct Transfer {
    pub from: u32,
    pub to: u32,
    pub len: usize,
    slot: usize,
    stream: u32,
}

#[derive(Debug)]
pub struct Dma {
    words: Words,
    /// NDTR as it was when each stream started.
    items: [u32; STREAMS as usize],
    copies_memory: bool,
}

impl Dma {
    pub fn new(block: &Block) -> Dma {
        Dma { words: Words::default(), items: Default::default(), copies_memory: block.name == "DMA2" }
    }

    fn raise(&mut self, stream: u32, flag: u32) {
        let (offset, shift) = flags_of(stream);
        self.words[offset] |= flag << shift;
    }

    fn count(&mut self, stream: u32, has_succeeded: bool) {
        let (control, items) = (control_of(stream), self.items[stream as usize]);
        if !has_succeeded {
            self.words[control] &= !EN;
            return self.raise(stream, ERROR);
        }
        let left = self.words[control + NDTR] - 1;
        self.words[control + NDTR] = left;
        if left == items / 2 {
            self.raise(stream, HALF);
        }
        if left == 0 {
            self.raise(stream, COMPLETE);
            if self.words[control] & CIRC == 0 {
                self.words[control] &= !EN;
            } else {
                self.words[control + NDTR] = items;
            }
        }
    }
}

impl Peripheral for Dma {
    fn peek(&self, offset: u32) -> u32 {
        self.words[offset]
    }

    fn write(&mut self, offset: u32, value: u32) {
        let Some(in_streams) = offset.checked_sub(FIRST_STREAM) else {
            if let Some(flags) = offset.checked_sub(LIFCR) {
                self.words[flags] &= !value;
            }
            return;
        };
        let stream = in_streams / STREAM_LEN;
        if stream >= STREAMS {
            return;
        }
        let is_running = self.words[control_of(stream)] & EN != 0;
        match in_streams % STREAM_LEN {
            NDTR | PAR | M0AR if is_running => return,
            0 if is_running && value & EN == 0 => self.raise(stream, COMPLETE),
            0 if !is_running => self.items[stream as usize] = self.words[offset + NDTR],
            _ => {}
        }
        self.words[offset] = value;
    }

    fn interrupts(&self) -> u8 {
        let is_asserted = |stream: &u32| {
            let (offset, shift) = flags_of(*stream);
            self.words[offset] >> shift & self.words[control_of(*stream)] << 1 & (ERROR | HALF | COMPLETE) != 0
        };
        (0..STREAMS).filter(is_asserted).map(|stream| 1 << stream).sum()
    }
}

impl Peripherals {
    /// The next item of each stream that can move one now.
    pub fn transfers(&self) -> Vec<Transfer> {
        let clocked = self.slots.iter().enumerate().filter(|(_, slot)| slot.hz.is_some());
        let controllers = clocked.filter_map(|(index, slot)| Some((index, downcast::<Dma>(slot)?)));
        controllers
            .flat_map(|(index, dma)| (0..STREAMS).filter_map(move |stream| self.transfer(index, dma, stream)))
            .collect()
    }

    /// How many items the stream that serves the register at `address` has yet to move.
    pub(super) fn items_left(&self, address: u32) -> Option<u32> {
        self.slots.iter().filter_map(downcast::<Dma>).find_map(|dma| {
            let serves = |&control: &u32| dma.words[control] & EN != 0 && dma.words[control + PAR] == address;
            Some(dma.words[(0..STREAMS).map(control_of).find(serves)? + NDTR])
        })
    }

    pub fn finish(&mut self, transfer: &Transfer, has_succeeded: bool) {
        // The transfer itself may have written to its controller.
        let control = control_of(transfer.stream);
        if let Some(dma) = downcast_mut::<Dma>(&mut self.slots[transfer.slot])
            && dma.words[control + NDTR] > 0
        {
            dma.count(transfer.stream, has_succeeded);
        }
        self.follow_interrupts();
    }

    fn transfer(&self, slot: usize, dma: &Dma, stream: u32) -> Option<Transfer> {
        let [control, left, peripheral, memory] = [0, NDTR, PAR, M0AR].map(|at| dma.words[control_of(stream) + at]);
        if control & EN == 0 || left == 0 {
            return None;
        }
        let len: u32 = 1 << (control >> 11 & 3).min(2);
        let done = dma.items[stream as usize].wrapping_sub(left).wrapping_mul(len);
        let moved = |start: u32, increment: u32| start.wrapping_add(if control & increment == 0 { 0 } else { done });
        let (peripheral, memory) = (moved(peripheral, PINC), moved(memory, MINC));
        let asks = |is_write: bool| {
            self.slot(peripheral).is_some_and(|slot| slot.hz.is_some() && slot.peripheral.asks_for_dma(is_write))
        };
        let (from, to) = match control >> 6 & 3 {
            0 if asks(false) => (peripheral, memory),
            1 if asks(true) => (memory, peripheral),
            2 if dma.copies_memory => (peripheral, memory),
            _ => return None,
        };
        Some(Transfer { from, to, len: len as usize, slot, stream })
    }
}

fn control_of(stream: u32) -> u32 {
    FIRST_STREAM + STREAM_LEN * stream
}

/// The status register that has a stream's flags, and where in it they start.
fn flags_of(stream: u32) -> (u32, u32) {
    (stream / 4 * 4, [0, 6, 16, 22][stream as usize % 4])
}
