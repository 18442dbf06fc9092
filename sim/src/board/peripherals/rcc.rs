//! Clocks and reset flags. Oscillators and switches are ready as soon as they are asked for.

use super::{Peripheral, Words};
use crate::events::ResetCause;
use crate::model::{Bit, Block, Clock, Family, Model};

const CR: u32 = 0x00;
const F4_PLLCFGR: u32 = 0x04;
const F4_CFGR: u32 = 0x08;
const F4_BDCR: u32 = 0x70;
const F4_CSR: u32 = 0x74;
const G0_OBLRSTF: u32 = 1 << 25;
const F4_CRYSTAL_HZ: u64 = 8_000_000;
const LSE_HZ: u64 = 32_768;
const LSI_HZ: u64 = 32_000;

#[derive(Debug)]
pub struct Rcc {
    model: &'static Model,
    base: u32,
    words: Words,
    reset_flags: u32,
}

/// What only the loss of power clears.
#[derive(Default)]
pub struct Lasting {
    reset_flags: u32,
    /// The F4's BDCR, which keeps its RTC going.
    backup_domain: Option<u32>,
}

impl Rcc {
    pub fn new(model: &'static Model, block: &Block) -> Rcc {
        Rcc { model, base: block.base, words: Words(vec![0; block.len as usize / 4]), reset_flags: 0 }
    }

    pub fn lasting(&self) -> Lasting {
        let backup_domain = (self.model.family == Family::F4).then(|| self.words[F4_BDCR]);
        Lasting { reset_flags: self.reset_flags, backup_domain }
    }

    pub fn come_out_of_reset(&mut self, lasting: Lasting, cause: ResetCause) {
        let flags = &self.model.registers.reset_flags;
        let flag = match cause {
            ResetCause::Power => flags.power,
            ResetCause::Pin | ResetCause::Core => 0,
            ResetCause::Debugger | ResetCause::Software => flags.software,
            ResetCause::Options => G0_OBLRSTF,
            ResetCause::Watchdog => flags.watchdog,
        };
        // Every internal reset also drives the pin.
        self.reset_flags = lasting.reset_flags | flags.pin | flag;
        if let Some(value) = lasting.backup_domain {
            self.words[F4_BDCR] = value;
        }
    }

    pub fn is_set(&self, (address, mask): Bit) -> bool {
        self.words[address - self.base] & mask != 0
    }

    /// Only the F4's clock tree is modelled. The others keep the rates that a reset leaves, which are
    /// true until a program changes the tree. The N6's boot ROM may already have.
    pub fn knows_its_rates(&self) -> bool {
        let is_clear = |bits: &[(u32, u32)]| bits.iter().all(|&(offset, mask)| self.words[offset] & mask == 0);
        match self.model.family {
            Family::F4 => true,
            // HSIDIV, SW, the bus dividers and the USART's source.
            Family::H7 => is_clear(&[(CR, 0x18), (0x10, 7), (0x18, 0xF0F), (0x1C, 0x70), (0x54, 7)]),
            Family::G0 => is_clear(&[(CR, 0x3800), (0x08, 0x7F07), (0x54, 0xC)]),
            Family::N6 | Family::Plain => false,
        }
    }

    pub fn core_hz(&self) -> u64 {
        let internal = self.model.core.reset_hz;
        if self.model.family != Family::F4 {
            return internal;
        }
        let (config, pll) = (self.words[F4_CFGR], u64::from(self.words[F4_PLLCFGR]));
        let system = match config & 3 {
            0 => internal,
            1 => F4_CRYSTAL_HZ,
            _ => {
                let source = if pll >> 22 & 1 == 1 { F4_CRYSTAL_HZ } else { internal };
                let (m, n, p) = (pll & 0x3F, pll >> 6 & 0x1FF, 2 * (pll >> 16 & 3) + 2);
                source * n / m.max(1) / p
            }
        };
        const AHB_SHIFTS: [u32; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 6, 7, 8, 9];
        system >> AHB_SHIFTS[(config >> 4 & 0xF) as usize]
    }

    pub fn hz(&self, block: &Block) -> u64 {
        let shift = match (self.model.family, block.clock) {
            (_, Clock::Lsi) => return LSI_HZ,
            (_, Clock::Rtc) => return self.rtc_hz(),
            (Family::F4, Clock::Apb1) => (self.words[F4_CFGR] >> 10 & 7).saturating_sub(3),
            (Family::F4, Clock::Apb2) => (self.words[F4_CFGR] >> 13 & 7).saturating_sub(3),
            _ => 0,
        };
        // Timers run at twice the speed of a divided bus.
        self.core_hz() >> shift.saturating_sub(block.is_timer().into())
    }

    fn rtc_hz(&self) -> u64 {
        let crystal_divider = u64::from(self.words[F4_CFGR] >> 16 & 0x1F);
        match self.words[F4_BDCR] >> 8 & 3 {
            1 if self.words[F4_BDCR] & 1 == 1 => LSE_HZ,
            2 if self.words[F4_CSR] & 1 == 1 => LSI_HZ,
            3 if self.words[CR] >> 16 & 1 == 1 && crystal_divider >= 2 => F4_CRYSTAL_HZ / crystal_divider,
            _ => 0,
        }
    }

    fn holds_reset_flags(&self, offset: u32) -> bool {
        self.base + offset == self.model.registers.reset_flags.address
    }
}

impl Peripheral for Rcc {
    fn peek(&self, offset: u32) -> u32 {
        let value = self.words[offset];
        let follow = |enables: u32, shift: u32| value & !(enables << shift) | (value & enables) << shift;
        let with_ready_bits = match (self.model.family, offset) {
            (Family::F4, CR) => follow(0x0501_0001, 1),
            (Family::H7, CR) => follow(0x1501_1080, 1) | (value & 1) << 2,
            (Family::G0, CR) => follow(0x0101_0000, 1) | (value & 0x100) << 2,
            (Family::F4, F4_CFGR) => follow(3, 2),
            (Family::H7, 0x10) | (Family::G0, 0x08) => follow(7, 3), // CFGR
            (Family::F4 | Family::H7, 0x70 | 0x74) | (Family::G0, 0x5C | 0x60) => follow(1, 1), // BDCR, CSR
            (Family::N6, 0x04) => self.words[CR],                    // SR
            _ => value,
        };
        with_ready_bits | if self.holds_reset_flags(offset) { self.reset_flags } else { 0 }
    }

    fn write(&mut self, offset: u32, mut value: u32) {
        if self.holds_reset_flags(offset) {
            if value & self.model.registers.reset_flags.clear != 0 {
                self.reset_flags = 0;
            }
            value &= 0xFFFF;
        }
        // Each of the N6's registers has a twin that sets bits and one that clears them.
        match offset {
            0x800..0x1000 => self.words[offset - 0x800] |= value,
            0x1000..0x1800 => self.words[offset - 0x1000] &= !value,
            _ => self.words[offset] = value,
        }
    }
}
