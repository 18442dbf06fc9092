//! The power controller, whose regulator is always ready.

use super::{Peripheral, Words};
use crate::model::Family;

#[derive(Debug)]
pub struct Power {
    words: Words,
    family: Family,
}

impl Power {
    pub fn new(family: Family) -> Power {
        Power { words: Words::default(), family }
    }
}

impl Peripheral for Power {
    fn peek(&self, offset: u32) -> u32 {
        let ready = match (self.family, offset) {
            (Family::F4, 0x04) => 1 << 14,        // CSR
            (Family::H7, 0x04 | 0x18) => 1 << 13, // CSR1, D3CR
            _ => 0,
        };
        self.words[offset] | ready
    }

    fn write(&mut self, offset: u32, value: u32) {
        self.words[offset] = value;
    }
}
