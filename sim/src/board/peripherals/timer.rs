//! A timer that counts its internal clock up or down, with update and compare flags.

use super::{Peripheral, Words};
use crate::model::Block;

const CR1: u32 = 0x00;
const DIER: u32 = 0x0C;
const SR: u32 = 0x10;
const EGR: u32 = 0x14;
const CNT: u32 = 0x24;
const PSC: u32 = 0x28;
const ARR: u32 = 0x2C;
const CCR1: u32 = 0x34;

const CEN: u32 = 1;
const UDIS: u32 = 1 << 1;
const URS: u32 = 1 << 2;
const OPM: u32 = 1 << 3;
const DIR: u32 = 1 << 4;
// These have the same positions in DIER, SR and EGR.
const UPDATE: u32 = 1;
const COMPARES: u32 = 0x1E;

#[derive(Debug)]
pub struct Timer {
    words: Words,
    largest: u32,
    channels: u32,
    has_compare_interrupt: bool,
    /// PSC takes effect only at an update.
    divider: u64,
    cycles_since_count: u64,
}

impl Timer {
    pub fn new(largest: u32, block: &Block) -> Timer {
        let mut words = Words::default();
        words[ARR] = largest;
        let channels = match block.name {
            "TIM6" | "TIM7" => 0,
            "TIM10" | "TIM11" | "TIM13" | "TIM14" => 1,
            "TIM9" | "TIM12" => 2,
            _ => 4,
        };
        let has_compare_interrupt = block.interrupts.len() > 1;
        Timer { words, largest, channels, has_compare_interrupt, divider: 1, cycles_since_count: 0 }
    }

    fn update(&mut self, sets_flag: bool) {
        if self.words[CR1] & UDIS == 0 {
            self.divider = u64::from(self.words[PSC]) + 1;
            self.words[SR] |= u32::from(sets_flag);
        }
    }

    /// Counts, but not past the next update. Returns how many of the counts it used.
    fn count(&mut self, counts: u64) -> u64 {
        let (now, top) = (u64::from(self.words[CNT]), u64::from(self.words[ARR]));
        let is_down = self.words[CR1] & DIR != 0;
        // A counter that is already past ARR goes all the way round.
        let last = if now > top { self.largest.into() } else { top };
        let to_wrap = if is_down { now + 1 } else { last - now + 1 };
        let used = counts.min(to_wrap);
        let next = match (used == to_wrap, is_down) {
            (true, true) => top,
            (true, false) => 0,
            (false, true) => now - used,
            (false, false) => now + used,
        };
        for channel in 0..self.channels {
            let compare = u64::from(self.words[CCR1 + 4 * channel]);
            let distance = if is_down { now.checked_sub(compare) } else { compare.checked_sub(now) };
            if compare == next || distance.is_some_and(|distance| (1..used).contains(&distance)) {
                self.words[SR] |= 2 << channel;
            }
        }
        self.words[CNT] = next as u32;
        if used == to_wrap && (is_down || now <= top) {
            self.update(true);
            if self.words[CR1] & OPM != 0 {
                self.words[CR1] &= !CEN;
            }
        }
        used
    }
}

impl Peripheral for Timer {
    fn peek(&self, offset: u32) -> u32 {
        self.words[offset]
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            SR => self.words[SR] &= value,
            EGR if value & UPDATE != 0 => {
                self.words[CNT] = if self.words[CR1] & DIR == 0 { 0 } else { self.words[ARR] };
                self.cycles_since_count = 0;
                self.update(self.words[CR1] & URS == 0);
            }
            EGR => self.words[SR] |= value & COMPARES,
            PSC => self.words[PSC] = value & 0xFFFF,
            CNT | ARR => self.words[offset] = value & self.largest,
            _ => self.words[offset] = value,
        }
    }

    fn pass(&mut self, cycles: u64) {
        let mut cycles = cycles + self.cycles_since_count;
        let mut rounds = 0;
        while self.words[CR1] & CEN != 0 && self.words[ARR] != 0 {
            if rounds == 2 {
                // By now every flag is set, and more whole periods would change nothing.
                cycles %= self.divider * (u64::from(self.words[ARR]) + 1);
            }
            let divider = self.divider;
            if cycles < divider {
                self.cycles_since_count = cycles;
                return;
            }
            cycles -= self.count(cycles / divider) * divider;
            rounds += 1;
        }
    }

    fn interrupts(&self) -> u8 {
        let asked = self.words[SR] & self.words[DIER];
        u8::from(asked & UPDATE != 0) | u8::from(asked & COMPARES != 0) << u8::from(self.has_compare_interrupt)
    }
}
