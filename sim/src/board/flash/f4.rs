//! The F407's flash controller. The F2, the F7 and the other F4s get it too, with its sector number widened.

use super::Flash;
use super::controller::{Controller, KEYS, Lock, OPTION_KEYS, SEALED, flag};
use super::operations::{Busy, Failure};
use crate::model::Sector;

const ACR: u32 = 0x00;
const KEYR: u32 = 0x04;
const OPTKEYR: u32 = 0x08;
const SR: u32 = 0x0C;
const CR: u32 = 0x10;
const OPTCR: u32 = 0x14;

const EOP: u32 = 1;
const OPERR: u32 = 1 << 1;
const WRPERR: u32 = 1 << 4;
const PGAERR: u32 = 1 << 5;
const PGPERR: u32 = 1 << 6;
const PGSERR: u32 = 1 << 7;
const BSY: u32 = 1 << 16;

const PG: u32 = 1;
const SER: u32 = 1 << 1;
const MER: u32 = 1 << 2;
/// The top bit of SNB, on parts with two banks.
const SECOND_BANK: u32 = 1 << 7;
const STRT: u32 = 1 << 16;
const EOPIE: u32 = 1 << 24;
const ERRIE: u32 = 1 << 25;
const LOCK: u32 = 1 << 31;
const CR_STORED: u32 = 0x0300_037F;

const OPTLOCK: u32 = 1;
const OPTSTRT: u32 = 1 << 1;
const OPTION_BITS: u32 = 0x0FFF_FFEC;
pub const FACTORY_OPTIONS: u32 = 0x0FFF_AAEC;
/// No write may cross the end of one.
const ROW: u32 = 16;

#[derive(Debug, Default)]
pub struct F4 {
    acr: u32,
    sr: u32,
    cr: u32,
    optcr: u32,
    /// As they are programmed. OPTCR may hold others that are not yet.
    options: u32,
    lock: Lock,
    option_lock: Lock,
    busy: Busy,
}

impl F4 {
    pub fn with(options: u32) -> F4 {
        F4 { optcr: options, options, ..F4::default() }
    }

    fn protection(&self) -> impl Fn(Sector) -> bool + use<> {
        let options = self.options;
        move |sector| options >> (16 + sector.number % 12) & 1 == 0
    }

    /// EOP and OPERR are set only while their interrupts are enabled.
    fn conclude(&mut self, outcome: Result<(), u32>) {
        self.sr |= match outcome {
            Ok(()) => flag(self.cr & EOPIE != 0, EOP),
            Err(error) => error | flag(self.cr & ERRIE != 0, OPERR),
        };
    }

    fn erase(&mut self, command: u32, flash: &mut Flash) -> Result<(), u32> {
        let mut sectors = flash.all_sectors();
        let bank_start = if command & SECOND_BANK != 0 && sectors.len() > 12 { sectors.len() as u32 / 2 } else { 0 };
        sectors.retain(|sector| command & MER != 0 || sector.number == bank_start + (command >> 3 & 0xF));
        // A sector number that the part lacks counts as protected.
        if sectors.is_empty() {
            return Err(WRPERR);
        }
        flash.erase_sectors(&sectors, self.protection(), &mut self.busy).map_err(error_flag)
    }

    fn program(&mut self, address: u32, bytes: &[u8], flash: &mut Flash) -> Result<(), u32> {
        // A double word arrives as two words.
        let width = 1 << (self.cr >> 8 & 3).min(2);
        match () {
            () if self.cr & PG == 0 => Err(PGSERR),
            () if bytes.len() != width => Err(PGPERR),
            () if address % ROW + width as u32 > ROW => Err(PGAERR),
            () if flash.sector_at(address).is_none_or(self.protection()) => Err(WRPERR),
            () => flash.program_word(address, bytes, &mut self.busy).map_err(error_flag),
        }
    }
}

fn error_flag(failure: Failure) -> u32 {
    if failure == Failure::Protected { WRPERR } else { PGSERR }
}

impl Controller for F4 {
    fn peek(&self, offset: u32, flash: &Flash) -> u32 {
        match offset {
            ACR => self.acr,
            SR if flash.is_busy(&self.busy) => self.sr & !EOP | BSY,
            SR => self.sr,
            CR => self.cr | self.lock.bit(LOCK),
            OPTCR => self.optcr | self.option_lock.bit(OPTLOCK),
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, value: u32, flash: &mut Flash) -> Option<()> {
        match offset {
            ACR => self.acr = value,
            KEYR => self.lock.turn(value, KEYS)?,
            OPTKEYR => self.option_lock.turn(value, OPTION_KEYS)?,
            SR => self.sr &= !value,
            CR if self.lock.is_open() => {
                self.cr = value & CR_STORED;
                if value & STRT != 0 && value & (SER | MER) != 0 {
                    let outcome = self.erase(value, flash);
                    self.conclude(outcome);
                }
                if value & LOCK != 0 {
                    self.lock = Lock::Shut;
                    flash.end_work();
                }
            }
            OPTCR if self.option_lock.is_open() => {
                self.optcr = value & OPTION_BITS;
                let old = self.read_protection();
                if value & OPTSTRT != 0 && old != SEALED {
                    self.options = self.optcr;
                    flash.change_read_protection(old, self.read_protection(), &mut self.busy);
                }
                if value & OPTLOCK != 0 {
                    self.option_lock = Lock::Shut;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn store(&mut self, address: u32, bytes: &[u8], flash: &mut Flash) {
        let outcome = self.program(address, bytes, flash);
        self.conclude(outcome);
    }

    fn reset(&mut self, _lost_power: bool) {
        *self = F4::with(self.options);
    }

    fn force_option(&mut self, offset: u32, value: u32) -> bool {
        if offset == OPTCR {
            (self.options, self.optcr) = (value & OPTION_BITS, value & OPTION_BITS);
        }
        offset == OPTCR
    }

    fn read_protection(&self) -> u8 {
        (self.options >> 8) as u8
    }
}
