//! What the flash controllers have in common.

use std::fmt::Debug;

use super::{Flash, f4, g0, h7};
use crate::model::Design;

pub const KEYS: [u32; 2] = [0x4567_0123, 0xCDEF_89AB];
pub const OPTION_KEYS: [u32; 2] = [0x0819_2A3B, 0x4C5D_6E7F];
/// The read protection bytes of levels 0 and 2. Any other is level 1.
pub const UNPROTECTED: u8 = 0xAA;
pub const SEALED: u8 = 0xCC;

/// Offsets are aligned, and count from the block's base.
pub trait Controller: Debug + Send {
    fn peek(&self, offset: u32, flash: &Flash) -> u32;

    /// `None` for a bus error.
    fn write(&mut self, offset: u32, value: u32, flash: &mut Flash) -> Option<()>;

    /// A write to flash itself, of at most a word.
    fn store(&mut self, address: u32, bytes: &[u8], flash: &mut Flash);

    fn reset(&mut self, lost_power: bool);

    /// Sets an option register as if it had been programmed and loaded. False for any other register.
    fn force_option(&mut self, offset: u32, value: u32) -> bool;

    fn read_protection(&self) -> u8;

    /// Whether it has been told to load the options, which resets the chip.
    fn asks_for_reset(&self) -> bool {
        false
    }
}

pub fn of(design: Design) -> Box<dyn Controller> {
    match design {
        Design::F4 => Box::new(f4::F4::with(f4::FACTORY_OPTIONS)),
        Design::H7 => Box::new(h7::H7::with(h7::FACTORY_OPTIONS)),
        Design::G0 => Box::new(g0::G0::with(g0::FACTORY_OPTIONS, g0::FACTORY_OPTIONS)),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lock {
    #[default]
    Shut,
    HasFirstKey,
    Open,
    /// By a wrong key, until the next reset.
    Jammed,
}

impl Lock {
    /// A wrong key is also a bus error.
    pub fn turn(&mut self, key: u32, [first, second]: [u32; 2]) -> Option<()> {
        *self = match *self {
            Lock::Open => Lock::Open,
            Lock::Shut if key == first => Lock::HasFirstKey,
            Lock::HasFirstKey if key == second => Lock::Open,
            _ => Lock::Jammed,
        };
        (*self != Lock::Jammed).then_some(())
    }

    pub fn is_open(self) -> bool {
        self == Lock::Open
    }

    /// `mask` while it is locked.
    pub fn bit(self, mask: u32) -> u32 {
        flag(!self.is_open(), mask)
    }
}

pub fn flag(is_set: bool, mask: u32) -> u32 {
    if is_set { mask } else { 0 }
}
