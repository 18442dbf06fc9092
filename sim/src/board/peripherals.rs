//! The chip's registers. Clocks, reset flags, the watchdog and the console's USART act; every
//! other register stores what is written, which is enough for ordinary start-up code.

use std::collections::BTreeMap;

use super::uart::Uart;
use crate::events::ResetCause;
use crate::model::{Family, Model};

const F4_RCC_PLLCFGR: u32 = 0x4002_3804;
const F4_RCC_CFGR: u32 = 0x4002_3808;
const F4_CRYSTAL_HZ: u64 = 8_000_000;
const N6_RCC: u32 = 0x4602_8000;
const N6_RCC_APB4HENR: u32 = 0x4602_8278;
const N6_SYSCFG_BOOTSR: u32 = 0x4600_8100;
const BLOCK_LEN: u32 = 0x400;
const WATCHDOG_TICKS_PER_MS: u32 = 32;
/// A device ID that ST has given to no part.
pub const UNKNOWN_DEVICE_ID: u32 = 0x7A5;

#[derive(Debug)]
pub struct Peripherals {
    model: &'static Model,
    stored: BTreeMap<u32, u32>,
    reset_flags: u32,
    /// Ticks of the 32 kHz clock left until the watchdog fires, once it is started.
    watchdog: Option<u32>,
    pub uart: Uart,
    pub flash_boot: bool,
    pub unknown_part: bool,
    pub dbgmcu_unclocked: bool,
    /// The N6's access port shuts when the SYSCFG clock stops, until power is removed.
    pub port_closed: bool,
}

impl Peripherals {
    pub fn new(model: &'static Model) -> Peripherals {
        Peripherals {
            model,
            stored: BTreeMap::new(),
            reset_flags: 0,
            watchdog: None,
            uart: Uart::new(model),
            flash_boot: false,
            unknown_part: false,
            dbgmcu_unclocked: false,
            port_closed: false,
        }
    }

    pub fn covers(address: u32) -> bool {
        matches!(address, 0x4000_0000..0x6000_0000 | 0xE004_2000..0xE00F_F000)
    }

    pub fn reset(&mut self, cause: ResetCause) {
        let registers = &self.model.registers;
        if cause == ResetCause::Power {
            self.stored.clear();
            self.reset_flags = 0;
            self.port_closed = false;
        }
        self.stored.retain(|address, _| address.wrapping_sub(registers.dbgmcu) < BLOCK_LEN);
        self.stored.extend(registers.reset_values.iter().copied());
        self.stored.insert(registers.iwdg + 8, 0xFFF);
        self.watchdog = None;
        self.uart = Uart::new(self.model);
        // Every internal reset also drives the pin.
        let flags = &registers.reset_flags;
        self.reset_flags |= flags.pin
            | match cause {
                ResetCause::Power => flags.power,
                ResetCause::Pin => 0,
                ResetCause::Debugger | ResetCause::Software => flags.software,
                ResetCause::Watchdog => flags.watchdog,
            };
    }

    /// The word at an aligned address, without the effects of a read.
    pub fn peek(&self, address: u32) -> u32 {
        let address = self.fold(address);
        let registers = &self.model.registers;
        if let Some(value) = self.uart.peek(address.wrapping_sub(self.model.uart.base)) {
            return value;
        }
        if address == registers.dbgmcu {
            return registers.revision_id << 16 | 0x6000 | self.device_id();
        }
        let value = self.with_ready_bits(address, self.stored(address));
        if address == registers.reset_flags.address {
            return value | self.reset_flags;
        }
        value
    }

    /// Applies the effect of a read, and names the register if it has one.
    pub fn after_read(&mut self, address: u32) -> Option<&'static str> {
        self.uart.after_read(self.fold(address).wrapping_sub(self.model.uart.base))
    }

    pub fn write(&mut self, address: u32, mut value: u32) {
        let address = self.fold(address);
        let registers = &self.model.registers;
        self.uart.write(address.wrapping_sub(self.model.uart.base), value);
        if self.dbgmcu_unclocked && address.wrapping_sub(registers.dbgmcu) < BLOCK_LEN {
            return;
        }
        if address == registers.iwdg {
            return self.write_watchdog_key(value);
        }
        if address == registers.reset_flags.address {
            if value & registers.reset_flags.clear != 0 {
                self.reset_flags = 0;
            }
            value &= 0xFFFF;
        }
        // Each of the N6's RCC registers has a twin that sets bits and one that clears them.
        let (address, value) = match (self.model.family, address.wrapping_sub(N6_RCC)) {
            (Family::N6, 0x800..0x1000) => (address - 0x800, self.stored(address - 0x800) | value),
            (Family::N6, 0x1000..0x1800) => (address - 0x1000, self.stored(address - 0x1000) & !value),
            _ => (address, value),
        };
        if self.model.family == Family::N6 && address == N6_RCC_APB4HENR && value & 1 == 0 {
            self.port_closed = true;
        }
        self.stored.insert(address, value);
    }

    pub fn device_id(&self) -> u32 {
        if self.unknown_part { UNKNOWN_DEVICE_ID } else { self.model.banner.device_id }
    }

    /// Lets a millisecond pass, and says whether the watchdog fired.
    pub fn tick_watchdog(&mut self, halted: bool) -> bool {
        let Some(left) = self.watchdog else {
            return false;
        };
        let (offset, freeze) = self.model.registers.watchdog_freeze;
        if halted && self.stored(self.model.registers.dbgmcu + offset) & freeze != 0 {
            return false;
        }
        self.watchdog = Some(left.saturating_sub(WATCHDOG_TICKS_PER_MS));
        self.watchdog == Some(0)
    }

    pub fn core_hz(&self) -> u64 {
        let internal = self.model.core.reset_hz;
        if self.model.family != Family::F4 {
            return internal;
        }
        let (config, pll) = (self.stored(F4_RCC_CFGR), u64::from(self.stored(F4_RCC_PLLCFGR)));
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

    /// PA13 or PA14 is no longer in its debug function.
    pub fn swd_pins_taken(&self) -> bool {
        let gpioa = self.model.registers.gpioa;
        self.stored(gpioa) >> 26 & 0xF != 0b1010 || self.stored(gpioa + 0x24) >> 20 & 0xFF != 0
    }

    pub fn debug_clock_runs_in_sleep(&self) -> bool {
        // The G0 has no DBG_SLEEP bit, as its debug clock does not stop in Sleep.
        self.model.family == Family::G0 || self.stored(self.model.registers.dbgmcu + 4) & 1 == 1
    }

    fn stored(&self, address: u32) -> u32 {
        self.stored.get(&address).copied().unwrap_or(0)
    }

    fn fold(&self, address: u32) -> u32 {
        match (self.model.family, address >> 28) {
            (Family::N6, 5) => address - 0x1000_0000,
            _ => address,
        }
    }

    fn write_watchdog_key(&mut self, key: u32) {
        let iwdg = self.model.registers.iwdg;
        let divider = 4 << (self.stored(iwdg + 4) & 7).min(6);
        if key == 0xCCCC || key == 0xAAAA && self.watchdog.is_some() {
            self.watchdog = Some(((self.stored(iwdg + 8) & 0xFFF) + 1) * divider);
        }
    }

    /// Oscillators, clock switches and regulators are ready as soon as they are asked for.
    fn with_ready_bits(&self, address: u32, value: u32) -> u32 {
        let follow = |enables: u32, shift: u32| value & !(enables << shift) | (value & enables) << shift;
        match (self.model.family, address) {
            (Family::F4, 0x4002_3800) => follow(0x0501_0001, 1), // RCC_CR
            (Family::F4, F4_RCC_CFGR) => follow(3, 2),
            (Family::F4, 0x4002_3870 | 0x4002_3874) => follow(1, 1), // RCC_BDCR, RCC_CSR
            (Family::F4, 0x4000_7004) => value | 1 << 14,            // PWR_CSR
            (Family::F4, 0x4002_3C0C) => 0,                          // FLASH_SR
            // The other USARTs send into nothing, and are always ready to.
            (Family::F4, 0x4001_1000 | 0x4001_1400 | 0x4000_4800 | 0x4000_4C00 | 0x4000_5000) => 0xC0,
            (Family::H7, 0x5802_4400) => follow(0x1501_1080, 1) | (value & 1) << 2, // RCC_CR
            (Family::H7, 0x5802_4410) | (Family::G0, 0x4002_1008) => follow(7, 3),  // RCC_CFGR
            (Family::H7, 0x5802_4470 | 0x5802_4474) => follow(1, 1),                // RCC_BDCR, RCC_CSR
            (Family::H7, 0x5802_4804 | 0x5802_4818) => value | 1 << 13,             // PWR_CSR1, PWR_D3CR
            (Family::G0, 0x4002_1000) => follow(0x0101_0000, 1) | (value & 0x100) << 2, // RCC_CR
            (Family::G0, 0x4002_105C | 0x4002_1060) => follow(1, 1),                // RCC_BDCR, RCC_CSR
            (Family::N6, 0x4602_8004) => self.stored(N6_RCC),                       // RCC_SR
            (Family::N6, N6_SYSCFG_BOOTSR) => u32::from(!self.flash_boot && self.stored(N6_RCC_APB4HENR) & 1 == 1) << 1,
            _ => value,
        }
    }
}
