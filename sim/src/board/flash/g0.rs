//! The G071's flash controller, which programs double words and loads its options only when told to.
//! The other G0s and the L4, G4, WB and WL get it too, with its page number widened.

use super::Flash;
use super::controller::{Controller, KEYS, Lock, OPTION_KEYS, SEALED, flag};
use super::operations::{Busy, Failure};
use crate::model::Sector;

const ACR: u32 = 0x00;
const KEYR: u32 = 0x08;
const OPTKEYR: u32 = 0x0C;
const SR: u32 = 0x10;
const CR: u32 = 0x14;
const OPTIONS: std::ops::Range<u32> = 0x20..0x3C;

const EOP: u32 = 1;
const OPERR: u32 = 1 << 1;
const PROGERR: u32 = 1 << 3;
const WRPERR: u32 = 1 << 4;
const PGAERR: u32 = 1 << 5;
const SIZERR: u32 = 1 << 6;
const PGSERR: u32 = 1 << 7;
/// While one of these is left set, every operation fails.
const ERRORS: u32 = PROGERR | WRPERR | PGAERR | SIZERR | PGSERR;
const BSY: u32 = 1 << 16;
const CFGBSY: u32 = 1 << 18;

const PG: u32 = 1;
const PER: u32 = 1 << 1;
const MER: u32 = 1 << 2;
/// BKER, where the L4 and G4 have it and where the G0B1 does.
const SECOND_BANK: u32 = 1 << 11 | 1 << 13;
const STRT: u32 = 1 << 16;
const OPTSTRT: u32 = 1 << 17;
const EOPIE: u32 = 1 << 24;
const ERRIE: u32 = 1 << 25;
const OBL_LAUNCH: u32 = 1 << 27;
const OPTLOCK: u32 = 1 << 30;
const LOCK: u32 = 1 << 31;
const CR_STORED: u32 = 0x0700_01FF;

/// OPTR, then the start and end of PCROP area A, the two write-protected areas, and PCROP area B.
type Options = [u32; 7];
/// Each area is empty, since it starts after its end.
pub const FACTORY_OPTIONS: Options = [0xFFFF_FEAA, 0xFF, 0, 0x3F, 0x3F, 0xFF, 0];

#[derive(Debug, Default)]
pub struct G0 {
    acr: u32,
    sr: u32,
    cr: u32,
    option_registers: Options,
    programmed: Options,
    loaded: Options,
    lock: Lock,
    option_lock: Lock,
    /// The address and bytes of a first word that waits for its second.
    half: Option<(u32, [u8; 4])>,
    busy: Busy,
    is_launching: bool,
}

impl G0 {
    pub fn with(programmed: Options, loaded: Options) -> G0 {
        G0 { acr: 0x600, option_registers: loaded, programmed, loaded, ..G0::default() }
    }

    fn protection(&self) -> impl Fn(Sector) -> bool + use<> {
        let areas = [self.loaded[3], self.loaded[4]];
        move |page| areas.iter().any(|area| (area & 0x3F..=area >> 16 & 0x3F).contains(&page.number))
    }

    fn erase(&mut self, command: u32, flash: &mut Flash) -> Result<(), u32> {
        let count = flash.all_sectors().len();
        let bank_start = if command & SECOND_BANK != 0 && count > 64 { count / 2 } else { 0 };
        let page = bank_start + (command >> 3 & 0xFF) as usize % count.next_power_of_two();
        let pages = match self.cr & (PG | PER | MER) {
            _ if self.sr & ERRORS != 0 => return Err(PGSERR),
            MER => flash.all_sectors(),
            PER => flash.all_sectors().into_iter().skip(page).take(1).collect(),
            _ => return Err(PGSERR),
        };
        flash.erase_sectors(&pages, self.protection(), &mut self.busy).map_err(|_| WRPERR)
    }

    fn program(&mut self, address: u32, bytes: &[u8], flash: &mut Flash) -> Result<(), u32> {
        let half = self.half.take();
        if self.cr & (PG | PER | MER) != PG || self.sr & ERRORS != 0 {
            return Err(PGSERR);
        }
        let word: [u8; 4] = bytes.try_into().map_err(|_| SIZERR)?;
        let (start, both) = match half {
            None if address.is_multiple_of(8) => {
                self.half = Some((address, word));
                return Ok(());
            }
            Some((start, first)) if address == start + 4 => (start, [first, word].concat()),
            _ => return Err(PGAERR),
        };
        if flash.sector_at(start).is_none_or(self.protection()) {
            return Err(WRPERR);
        }
        // Zeros can be written over anything.
        if both != [0; 8] && flash.is_second_write(start) {
            return Err(PROGERR);
        }
        let programmed = flash.program_word(start, &both, &mut self.busy);
        programmed.map_err(|failure| if failure == Failure::Protected { WRPERR } else { PROGERR })
    }

    fn conclude(&mut self, outcome: Result<(), u32>) {
        let done = flag(self.cr & EOPIE != 0 && self.half.is_none(), EOP);
        self.sr |= outcome.map_or_else(|error| error | flag(self.cr & ERRIE != 0, OPERR), |()| done);
    }

    fn control(&mut self, value: u32, flash: &mut Flash) {
        self.cr = value & CR_STORED;
        if value & STRT != 0 {
            let outcome = self.erase(value, flash);
            self.conclude(outcome);
        }
        if self.option_lock.is_open() {
            if value & OPTSTRT != 0 && self.read_protection() != SEALED {
                self.programmed = self.option_registers;
                flash.change_read_protection(self.read_protection(), self.programmed[0] as u8, &mut self.busy);
            }
            self.is_launching = value & OBL_LAUNCH != 0;
            if value & (OPTLOCK | LOCK) != 0 {
                self.option_lock = Lock::Shut;
            }
        }
        if value & LOCK != 0 {
            self.lock = Lock::Shut;
            flash.end_work();
        }
    }
}

fn option_index(offset: u32) -> Option<usize> {
    OPTIONS.contains(&offset).then(|| (offset - OPTIONS.start) as usize / 4)
}

impl Controller for G0 {
    fn peek(&self, offset: u32, flash: &Flash) -> u32 {
        match offset {
            ACR => self.acr,
            SR if flash.is_busy(&self.busy) => self.sr & !EOP | BSY | CFGBSY,
            SR => self.sr | flag(self.half.is_some(), CFGBSY),
            CR => self.cr | self.lock.bit(LOCK) | self.option_lock.bit(OPTLOCK),
            _ => option_index(offset).map_or(0, |index| self.option_registers[index]),
        }
    }

    fn write(&mut self, offset: u32, value: u32, flash: &mut Flash) -> Option<()> {
        match (offset, option_index(offset)) {
            (ACR, _) => self.acr = value,
            (KEYR, _) => self.lock.turn(value, KEYS)?,
            (OPTKEYR, _) if self.lock.is_open() => self.option_lock.turn(value, OPTION_KEYS)?,
            (SR, _) => self.sr &= !value,
            (CR, _) if self.lock.is_open() => self.control(value, flash),
            (_, Some(index)) if self.option_lock.is_open() => self.option_registers[index] = value,
            _ => {}
        }
        Some(())
    }

    fn store(&mut self, address: u32, bytes: &[u8], flash: &mut Flash) {
        let outcome = self.program(address, bytes, flash);
        self.conclude(outcome);
    }

    fn reset(&mut self, lost_power: bool) {
        *self = G0::with(self.programmed, if lost_power || self.is_launching { self.programmed } else { self.loaded });
    }

    fn force_option(&mut self, offset: u32, value: u32) -> bool {
        let Some(index) = option_index(offset) else { return false };
        (self.option_registers[index], self.programmed[index], self.loaded[index]) = (value, value, value);
        true
    }

    fn read_protection(&self) -> u8 {
        self.loaded[0] as u8
    }

    fn asks_for_reset(&self) -> bool {
        self.is_launching
    }
}
