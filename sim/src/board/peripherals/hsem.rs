//! The H7's hardware semaphores, with the Cortex-M7 as their only user.

use super::{Peripheral, Words};

/// Below this lie the 32 semaphores. From here, a read of each also tries to take it.
const READ_LOCKS: u32 = 0x80;
const IER: u32 = 0x100;
const ICR: u32 = 0x104;
const ISR: u32 = 0x108;
const MISR: u32 = 0x10C;
const CR: u32 = 0x140;
const KEYR: u32 = 0x144;

const LOCK: u32 = 1 << 31;
const CORE_ID: u32 = 0xFF00;
const THIS_CORE: u32 = 3 << 8;

#[derive(Debug, Default)]
pub struct Hsem {
    words: Words,
}

impl Hsem {
    fn release(&mut self, offset: u32) {
        if std::mem::take(&mut self.words[offset]) != 0 {
            self.words[ISR] |= 1 << (offset / 4);
        }
    }
}

impl Peripheral for Hsem {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            READ_LOCKS..IER if self.words[offset - READ_LOCKS] == 0 => LOCK | THIS_CORE,
            READ_LOCKS..IER => self.words[offset - READ_LOCKS],
            MISR => self.words[ISR] & self.words[IER],
            _ => self.words[offset],
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        let is_from_this_core = value & CORE_ID == THIS_CORE;
        match offset {
            ..READ_LOCKS if is_from_this_core && value & LOCK != 0 && self.words[offset] == 0 => {
                self.words[offset] = value & (LOCK | 0xFFFF);
            }
            ..READ_LOCKS if value & LOCK == 0 && value | LOCK == self.words[offset] => self.release(offset),
            CR if is_from_this_core && value >> 16 == self.words[KEYR] >> 16 => {
                (0..READ_LOCKS).step_by(4).for_each(|offset| self.release(offset));
            }
            ICR => self.words[ISR] &= !value,
            IER | KEYR => self.words[offset] = value,
            _ => {}
        }
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        (READ_LOCKS..IER).contains(&offset).then(|| {
            self.words[offset - READ_LOCKS] = self.peek(offset);
            "RLR"
        })
    }

    fn interrupts(&self) -> u8 {
        (self.peek(MISR) != 0).into()
    }
}
