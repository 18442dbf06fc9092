//! The F4's CAN controller. Every frame is acknowledged at once, and only loop-back mode receives any.

use std::collections::VecDeque;

use super::{Peripheral, Words};

const MCR: u32 = 0x00;
const MSR: u32 = 0x04;
const TSR: u32 = 0x08;
const RF0R: u32 = 0x0C;
const RF1R: u32 = 0x10;
const IER: u32 = 0x14;
const BTR: u32 = 0x1C;
const TX_MAILBOXES: u32 = 0x180;
const RX_MAILBOXES: u32 = 0x1B0;
const MAILBOXES_END: u32 = 0x1D0;
const FILTER_IS_LIST: u32 = 0x204;
const FILTER_IS_WIDE: u32 = 0x20C;
const FILTER_FIFO: u32 = 0x214;
const FILTER_IS_ACTIVE: u32 = 0x21C;
const FILTER_BANKS: u32 = 0x240;

// MSR acknowledges these two at the same positions.
const INRQ: u32 = 1;
const SLEEP: u32 = 2;
const ALL_EMPTY: u32 = 7 << 26;
const RELEASE: u32 = 1 << 5;
const LOOP_BACK: u32 = 1 << 30;
const TXRQ: u32 = 1;
const FIFO_DEPTH: usize = 3;

/// A mailbox: the identifier, the length and two words of data.
type Frame = [u32; 4];

#[derive(Debug)]
pub struct Can {
    words: Words,
    fifos: [VecDeque<Frame>; 2],
}

impl Can {
    pub fn new() -> Can {
        let mut words = Words::default();
        (words[MCR], words[BTR]) = (0x0001_0002, 0x0123_0000);
        Can { words, fifos: Default::default() }
    }

    fn send(&mut self, mailbox: u32) {
        let mut frame: Frame = [0, 4, 8, 12].map(|word| self.words[TX_MAILBOXES + 16 * mailbox + word]);
        frame[1] &= 0xF;
        // RQCP and TXOK.
        self.words[TSR] |= 3 << (8 * mailbox);
        if self.words[BTR] & LOOP_BACK != 0
            && let Some(bank) = (0..14).find(|&bank| self.accepts(bank, frame[0]))
        {
            let fifo = &mut self.fifos[(self.words[FILTER_FIFO] >> bank & 1) as usize];
            fifo.truncate(FIFO_DEPTH - 1);
            fifo.push_back(frame);
        }
    }

    fn accepts(&self, bank: u32, id: u32) -> bool {
        let is = |register: u32| self.words[register] >> bank & 1 == 1;
        let matches = |id: u32, [first, second]: [u32; 2]| match is(FILTER_IS_LIST) {
            true => id == first || id == second,
            false => (id ^ first) & second == 0,
        };
        let words = [0, 4].map(|word| self.words[FILTER_BANKS + 8 * bank + word]);
        // The standard identifier, RTR, IDE and the top three bits of the extension.
        let narrow_id = id >> 21 << 5 | (id & 2) << 3 | (id & 4) << 1 | id >> 18 & 7;
        is(FILTER_IS_ACTIVE)
            && match is(FILTER_IS_WIDE) {
                true => matches(id, words),
                false => words.iter().any(|word| matches(narrow_id, [word & 0xFFFF, word >> 16])),
            }
    }
}

impl Peripheral for Can {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            MSR if self.words[MCR] & INRQ != 0 => INRQ,
            MSR => self.words[MCR] & SLEEP,
            TSR => self.words[TSR] | ALL_EMPTY,
            RF0R | RF1R => self.fifos[usize::from(offset == RF1R)].len() as u32,
            RX_MAILBOXES..MAILBOXES_END => {
                let word = (offset - RX_MAILBOXES) as usize / 4;
                self.fifos[word / 4].front().map_or(0, |frame| frame[word % 4])
            }
            _ => self.words[offset],
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            // Clearing RQCP clears the mailbox's other flags too.
            TSR => self.words[TSR] &= !((value & 0x01_0101) * 0xF),
            RF0R | RF1R if value & RELEASE != 0 => drop(self.fifos[usize::from(offset == RF1R)].pop_front()),
            TX_MAILBOXES..RX_MAILBOXES if offset.is_multiple_of(16) => {
                self.words[offset] = value & !TXRQ;
                if value & TXRQ != 0 && self.words[MCR] & (INRQ | SLEEP) == 0 {
                    self.send((offset - TX_MAILBOXES) / 16);
                }
            }
            _ => self.words[offset] = value,
        }
    }

    fn interrupts(&self) -> u8 {
        // Each line's cause, and its bit in IER.
        let lines = [(self.words[TSR] != 0, 0), (!self.fifos[0].is_empty(), 1), (!self.fifos[1].is_empty(), 4)];
        (0..).zip(lines).map(|(line, (cause, bit))| u8::from(cause && self.words[IER] >> bit & 1 == 1) << line).sum()
    }
}
