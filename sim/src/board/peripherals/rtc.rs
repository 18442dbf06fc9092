//! The F4's calendar, in 24-hour form, and its backup registers.

use super::{Peripheral, Words};

const TR: u32 = 0x00;
const DR: u32 = 0x04;
const CR: u32 = 0x08;
const ISR: u32 = 0x0C;
const PRER: u32 = 0x10;
const WPR: u32 = 0x24;
const SSR: u32 = 0x28;
/// This register and those after it need no key.
const TAFCR: u32 = 0x40;

const INITS: u32 = 1 << 4;
const RSF: u32 = 1 << 5;
const INIT_AND_INITF: u32 = 3 << 6;
const INIT: u32 = 1 << 7;
const KEYS: [u8; 2] = [0xCA, 0x53];

#[derive(Debug)]
pub struct Rtc {
    words: Words,
    last_keys: [u8; 2],
    cycles_in_second: u64,
}

impl Rtc {
    pub fn new() -> Rtc {
        let mut words = Words::default();
        (words[DR], words[PRER]) = (0x2101, 0x007F_00FF);
        Rtc { words, last_keys: [0; 2], cycles_in_second: 0 }
    }

    fn is_being_set(&self) -> bool {
        self.words[ISR] & INIT != 0
    }

    fn dividers(&self) -> [u64; 2] {
        [self.words[PRER] >> 16 & 0x7F, self.words[PRER] & 0x7FFF].map(|field| u64::from(field) + 1)
    }

    fn decimal(&self, offset: u32, shift: u32, mask: u32) -> u32 {
        let digits = self.words[offset] >> shift & mask;
        digits / 16 * 10 + digits % 16
    }

    /// Counts a decimal field up, and says whether it started again.
    fn carries(&mut self, offset: u32, shift: u32, mask: u32, first: u32, last: u32) -> bool {
        let now = self.decimal(offset, shift, mask);
        let next = if now >= last { first } else { now + 1 };
        self.words[offset] = self.words[offset] & !(mask << shift) | (next / 10 * 16 + next % 10) << shift;
        now >= last
    }

    fn count_second(&mut self) {
        if self.carries(TR, 0, 0x7F, 0, 59) && self.carries(TR, 8, 0x7F, 0, 59) && self.carries(TR, 16, 0x3F, 0, 23) {
            let days = match self.decimal(DR, 8, 0x1F) {
                2 => 28 + u32::from(self.decimal(DR, 16, 0xFF).is_multiple_of(4)),
                4 | 6 | 9 | 11 => 30,
                _ => 31,
            };
            self.carries(DR, 13, 7, 1, 7);
            if self.carries(DR, 0, 0x3F, 1, days) && self.carries(DR, 8, 0x1F, 1, 12) {
                self.carries(DR, 16, 0xFF, 0, 99);
            }
        }
    }
}

impl Peripheral for Rtc {
    fn peek(&self, offset: u32) -> u32 {
        let [first_divider, second_divider] = self.dividers();
        match offset {
            ISR => {
                // The two alarms and the wake-up timer may be written while they are off.
                let writable = !self.words[CR] >> 8 & 7;
                let has_year = if self.words[DR] >> 16 == 0 { 0 } else { INITS };
                writable | has_year | if self.is_being_set() { INIT_AND_INITF } else { RSF }
            }
            SSR => (second_divider - 1).saturating_sub(self.cycles_in_second / first_divider) as u32,
            _ => self.words[offset],
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            WPR => self.last_keys = [self.last_keys[1], value as u8],
            ..TAFCR if self.last_keys != KEYS => {}
            TR | DR | PRER if !self.is_being_set() => {}
            _ => self.words[offset] = value,
        }
        if self.is_being_set() {
            self.cycles_in_second = 0;
        }
    }

    fn pass(&mut self, cycles: u64) {
        let second: u64 = self.dividers().iter().product();
        self.cycles_in_second += if self.is_being_set() { 0 } else { cycles };
        while self.cycles_in_second >= second {
            self.cycles_in_second -= second;
            self.count_second();
        }
    }
}
