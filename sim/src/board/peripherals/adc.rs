//! The F4's ADC, for regular channels that software starts. Every pin is at half the supply.

use super::{Peripheral, Words};

const SR: u32 = 0x00;
const CR1: u32 = 0x04;
const CR2: u32 = 0x08;
const SQR1: u32 = 0x2C;
const SQR3: u32 = 0x34;
const DR: u32 = 0x4C;

const EOC: u32 = 1 << 1;
const STRT: u32 = 1 << 4;
const EOCIE: u32 = 1 << 5;
const SCAN: u32 = 1 << 8;
const ADON: u32 = 1;
const CONT: u32 = 1 << 1;
const DMA: u32 = 1 << 8;
const EOCS: u32 = 1 << 10;
const ALIGN: u32 = 1 << 11;
const SWSTART: u32 = 1 << 30;

const SUPPLY_MILLIVOLTS: u32 = 3300;

#[derive(Debug, Default)]
pub struct Adc {
    words: Words,
    /// While a sequence goes on.
    next_rank: Option<u32>,
}

impl Adc {
    /// Converts until there is a result to read. The next waits for that, so nothing overruns.
    fn convert(&mut self) {
        while let Some(rank) = self.next_rank.filter(|_| self.words[SR] & EOC == 0) {
            let (cr1, cr2) = (self.words[CR1], self.words[CR2]);
            let millivolts = match self.words[SQR3 - rank / 6 * 4] >> (rank % 6 * 5) & 0x1F {
                16 => 760,  // The temperature sensor at 25 degrees.
                17 => 1210, // The internal reference.
                _ => SUPPLY_MILLIVOLTS / 2,
            };
            let bits = 12 - 2 * (cr1 >> 24 & 3);
            let width = if bits == 6 { 8 } else { 16 };
            self.words[DR] =
                ((millivolts << bits) / SUPPLY_MILLIVOLTS) << if cr2 & ALIGN == 0 { 0 } else { width - bits };
            let is_last = cr1 & SCAN == 0 || rank >= self.words[SQR1] >> 20 & 0xF;
            self.next_rank = if is_last { (cr2 & CONT != 0).then_some(0) } else { Some(rank + 1) };
            self.words[SR] |= if is_last || cr2 & (EOCS | DMA) != 0 { STRT | EOC } else { STRT };
        }
    }
}

impl Peripheral for Adc {
    fn peek(&self, offset: u32) -> u32 {
        self.words[offset]
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            SR => self.words[SR] &= value,
            DR => {}
            CR2 => {
                let starts = value & SWSTART != 0 && self.words[CR2] & ADON != 0;
                self.words[CR2] = value & !SWSTART;
                self.next_rank = self.next_rank.or(starts.then_some(0)).filter(|_| value & ADON != 0);
                self.convert();
            }
            _ => self.words[offset] = value,
        }
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        (offset == DR).then(|| self.words[SR] &= !EOC).map(|()| "DR")
    }

    fn pass(&mut self, _cycles: u64) {
        self.convert();
    }

    fn interrupts(&self) -> u8 {
        (self.words[SR] & EOC != 0 && self.words[CR1] & EOCIE != 0).into()
    }

    fn asks_for_dma(&self, is_write: bool) -> bool {
        !is_write && self.words[SR] & EOC != 0 && self.words[CR2] & DMA != 0
    }
}
