//! A GPIO port on which an output reads back, an input follows its pull-up, and an I2C pin follows its bus.

use super::{Peripheral, Words};
use crate::model::Family;

const MODER: u32 = 0x00;
const OTYPER: u32 = 0x04;
const PUPDR: u32 = 0x0C;
const IDR: u32 = 0x10;
const ODR: u32 = 0x14;
const BSRR: u32 = 0x18;
const AFRL: u32 = 0x20;
/// The F4 lacks it.
const BRR: u32 = 0x28;

const OUTPUT: u32 = 1;
const ALTERNATE: u32 = 2;
const ANALOG: u32 = 3;
const PULL_UP: u32 = 1;

#[derive(Debug)]
pub struct Gpio {
    words: Words,
    has_brr: bool,
    /// The level of the bus that a pin leads to.
    lines: [Option<bool>; 16],
}

impl Gpio {
    pub fn new(family: Family) -> Gpio {
        let mut words = Words::default();
        words[MODER] = if family == Family::F4 { 0 } else { u32::MAX };
        Gpio { words, has_brr: family != Family::F4, lines: [None; 16] }
    }

    pub fn set_line(&mut self, pin: u32, is_high: bool) {
        self.lines[pin as usize] = Some(is_high);
    }

    pub fn alternate_function(&self, pin: u32) -> Option<u32> {
        (self.two_bits(MODER, pin) == ALTERNATE).then(|| self.words[AFRL + pin / 8 * 4] >> (pin % 8 * 4) & 0xF)
    }

    fn is_high(&self, pin: u32) -> bool {
        let [is_set, is_open_drain] = [ODR, OTYPER].map(|offset| self.words[offset] >> pin & 1 == 1);
        match self.two_bits(MODER, pin) {
            ANALOG => false,
            OUTPUT if !(is_set && is_open_drain) => is_set,
            _ => self.lines[pin as usize].unwrap_or(self.two_bits(PUPDR, pin) == PULL_UP),
        }
    }

    fn two_bits(&self, offset: u32, pin: u32) -> u32 {
        self.words[offset] >> (2 * pin) & 3
    }
}

impl Peripheral for Gpio {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            IDR => (0..16).map(|pin| u32::from(self.is_high(pin)) << pin).sum(),
            _ => self.words[offset],
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            ODR => self.words[ODR] = value & 0xFFFF,
            // Setting wins over resetting.
            BSRR => self.words[ODR] = self.words[ODR] & !(value >> 16) | value & 0xFFFF,
            BRR if self.has_brr => self.words[ODR] &= !value,
            BRR => {}
            _ => self.words[offset] = value,
        }
    }
}
