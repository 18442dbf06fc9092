//! The H743's flash controller: a set of registers for each bank, and words of 32 bytes.

use super::Flash;
use super::controller::{Controller, KEYS, Lock, OPTION_KEYS, SEALED, flag};
use super::operations::{Busy, Failure};
use crate::model::Sector;

/// Bank 2's registers follow by this much. Those that the banks share appear in both sets.
const SET: u32 = 0x100;
const ACR: u32 = 0x00;
const KEYR: u32 = 0x04;
const OPTKEYR: u32 = 0x08;
const CR: u32 = 0x0C;
const SR: u32 = 0x10;
const CCR: u32 = 0x14;
const OPTCR: u32 = 0x18;
const OPTCCR: u32 = 0x24;

const LOCK: u32 = 1;
const PG: u32 = 1 << 1;
const SER: u32 = 1 << 2;
const BER: u32 = 1 << 3;
const FW: u32 = 1 << 6;
const START: u32 = 1 << 7;
const CR_STORED: u32 = 0x1FEF_873E;

const BSY: u32 = 1;
const WBNE: u32 = 1 << 1;
const QW: u32 = 1 << 2;
const EOP: u32 = 1 << 16;
const WRPERR: u32 = 1 << 17;
const PGSERR: u32 = 1 << 18;
const STRBERR: u32 = 1 << 19;
const INCERR: u32 = 1 << 21;
const OPERR: u32 = 1 << 22;

const OPTSTART: u32 = 1 << 1;
const MER: u32 = 1 << 4;
const OPTCHANGEERR: u32 = 1 << 30;

const FIRST_BANK: u32 = 0x0800_0000;
const BANK_SPAN: u32 = 0x10_0000;
const WORD: usize = 32;

/// OPTSR, BOOT, and then PRAR, SCAR and WPSN of each bank.
type Options = [u32; 8];
pub const FACTORY_OPTIONS: Options = [0x0BC6_AAF0, 0x1FF0_0800, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF];

#[derive(Debug, Default)]
pub struct H7 {
    acr: u32,
    banks: [Bank; 2],
    current: Options,
    to_program: Options,
    option_lock: Lock,
    has_change_failed: bool,
}

#[derive(Debug, Default)]
struct Bank {
    sr: u32,
    cr: u32,
    lock: Lock,
    /// The address of a word that is being filled, and the bytes that it has so far.
    buffer: Option<(u32, [Option<u8>; WORD])>,
    busy: Busy,
}

/// Which option a register holds, and whether it is the copy that is still to be programmed.
fn option_at(offset: u32) -> Option<(usize, bool)> {
    match offset % SET {
        at @ (0x1C | 0x20) => Some((0, at == 0x20)),
        at @ (0x40 | 0x44) => Some((1, at == 0x44)),
        at @ 0x28..0x40 => Some((2 + 3 * bank_of(offset) + (at as usize - 0x28) / 8, at % 8 == 4)),
        _ => None,
    }
}

fn bank_of(offset: u32) -> usize {
    usize::from(offset >= SET)
}

fn number_in_bank(sector: Sector) -> u32 {
    sector.address % BANK_SPAN / sector.len
}

impl H7 {
    pub fn with(options: Options) -> H7 {
        let banks = std::array::from_fn(|_| Bank { cr: 0x30, ..Bank::default() });
        H7 { acr: 0x37, banks, current: options, to_program: options, ..H7::default() }
    }

    fn protection(&self, bank: usize) -> impl Fn(Sector) -> bool + use<> {
        let unprotected = self.current[4 + 3 * bank];
        move |sector| unprotected >> number_in_bank(sector) & 1 == 0
    }

    /// One sector, or with none named the whole bank.
    fn erase(&mut self, index: usize, number: Option<u32>, flash: &mut Flash) {
        let start = FIRST_BANK + BANK_SPAN * index as u32;
        let mut sectors = flash.sectors_in(start..start + BANK_SPAN);
        sectors.retain(|&sector| number.is_none_or(|number| number == number_in_bank(sector)));
        let (protection, bank) = (self.protection(index), &mut self.banks[index]);
        bank.sr |= flash.erase_sectors(&sectors, protection, &mut bank.busy).map_or(WRPERR, |()| EOP);
    }

    /// Programs the buffer, with ones for the bytes that it lacks. A second write spoils the word's ECC.
    fn empty_buffer(&mut self, index: usize, flash: &mut Flash) {
        let bank = &mut self.banks[index];
        let Some((address, bytes)) = bank.buffer.take() else { return };
        let is_second = flash.is_second_write(address);
        bank.sr |= match flash.program_word(address, &bytes.map(|byte| byte.unwrap_or(0xFF)), &mut bank.busy) {
            Ok(()) if is_second => {
                flash.spoil(address);
                EOP
            }
            Ok(()) => EOP,
            Err(Failure::Protected) => WRPERR,
            Err(Failure::Broken) => OPERR,
        };
    }

    fn control(&mut self, index: usize, value: u32, flash: &mut Flash) {
        self.banks[index].cr = value & CR_STORED;
        if value & FW != 0 {
            self.empty_buffer(index, flash);
        }
        if value & PG == 0 {
            self.banks[index].buffer = None;
        }
        if value & START != 0 && value & (SER | BER) != 0 {
            self.erase(index, (value & BER == 0).then_some(value >> 8 & 7), flash);
        }
        if value & LOCK != 0 {
            self.banks[index].lock = Lock::Shut;
            flash.end_work();
        }
    }

    fn control_options(&mut self, value: u32, flash: &mut Flash) {
        let old = self.read_protection();
        if value & OPTSTART != 0 && old == SEALED {
            self.has_change_failed = true;
        } else if value & OPTSTART != 0 {
            self.current = self.to_program;
            flash.change_read_protection(old, self.read_protection(), &mut self.banks[0].busy);
        }
        if value & MER != 0 && self.banks.iter().all(|bank| bank.lock.is_open()) {
            (0..2).for_each(|index| self.erase(index, None, flash));
        }
        if value & LOCK != 0 {
            self.option_lock = Lock::Shut;
        }
    }
}

impl Controller for H7 {
    fn peek(&self, offset: u32, flash: &Flash) -> u32 {
        let bank = &self.banks[bank_of(offset)];
        match (offset % SET, option_at(offset)) {
            (ACR, _) => self.acr,
            (CR, _) => bank.cr | bank.lock.bit(LOCK),
            (SR, _) if flash.is_busy(&bank.busy) => bank.sr & !EOP | BSY | QW,
            (SR, _) => bank.sr | flag(bank.buffer.is_some(), WBNE),
            (OPTCR, _) => self.option_lock.bit(LOCK),
            (_, Some((index, true))) => self.to_program[index],
            (_, Some((index, false))) => self.current[index] | flag(index == 0 && self.has_change_failed, OPTCHANGEERR),
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, value: u32, flash: &mut Flash) -> Option<()> {
        let index = bank_of(offset);
        match (offset % SET, option_at(offset)) {
            (ACR, _) => self.acr = value,
            (KEYR, _) => self.banks[index].lock.turn(value, KEYS)?,
            (OPTKEYR, _) => self.option_lock.turn(value, OPTION_KEYS)?,
            (CR, _) if self.banks[index].lock.is_open() => self.control(index, value, flash),
            (CCR, _) => self.banks[index].sr &= !value,
            (OPTCR, _) if self.option_lock.is_open() => self.control_options(value, flash),
            (OPTCCR, _) => self.has_change_failed &= value & OPTCHANGEERR == 0,
            (_, Some((option, true))) if self.option_lock.is_open() => self.to_program[option] = value,
            _ => {}
        }
        Some(())
    }

    fn store(&mut self, address: u32, bytes: &[u8], flash: &mut Flash) {
        let index = usize::from(address >= FIRST_BANK + BANK_SPAN);
        let is_protected = flash.sector_at(address).is_none_or(self.protection(index));
        let (bank, at) = (&mut self.banks[index], address as usize % WORD);
        let start = address - at as u32;
        let refusal = match bank.buffer {
            _ if bank.cr & PG == 0 || bank.sr & (INCERR | PGSERR) != 0 => PGSERR,
            _ if is_protected => WRPERR,
            Some((filling, _)) if filling != start => INCERR,
            _ => flag(at + bytes.len() > WORD, INCERR),
        };
        if refusal != 0 {
            bank.sr |= refusal;
            bank.buffer = None;
            return;
        }
        let (_, buffer) = bank.buffer.get_or_insert((start, [None; WORD]));
        for (place, &byte) in buffer[at..].iter_mut().zip(bytes) {
            bank.sr |= flag(place.replace(byte).is_some(), STRBERR);
        }
        if buffer.iter().all(Option::is_some) {
            self.empty_buffer(index, flash);
        }
    }

    fn reset(&mut self, _lost_power: bool) {
        *self = H7::with(self.current);
    }

    fn force_option(&mut self, offset: u32, value: u32) -> bool {
        let Some((index, _)) = option_at(offset) else { return false };
        (self.current[index], self.to_program[index]) = (value, value);
        true
    }

    fn read_protection(&self) -> u8 {
        (self.current[0] >> 8) as u8
    }
}
