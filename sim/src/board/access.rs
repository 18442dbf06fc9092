//! Reading and writing a board's memory: truthfully for tests, and as a debugger finds it.

use super::debug::is_private;
use super::peripherals::Peripherals;
use super::{Board, span};
use crate::events::{Event, WordChange};
use crate::quirk::Quirk;

/// More than the largest memory, so a longer range cannot be valid.
pub const LONGEST_READ: usize = 64 << 20;
const NAP_READS: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Effects {
    Apply,
    Skip,
}

impl Board {
    /// What the memory really holds. Nothing changes, whatever is read.
    pub fn peek(&mut self, address: u32, len: usize) -> Option<Vec<u8>> {
        let mapped = std::mem::replace(&mut self.bus().flash_mapped, true);
        let bytes = self.read(address, len, Effects::Skip);
        self.bus().flash_mapped = mapped;
        bytes
    }

    pub(super) fn peek_word(&mut self, address: u32) -> u32 {
        self.read_register(address, Effects::Skip).unwrap_or(0)
    }

    /// Sets memory, flash, ROM and option registers included, and logs nothing.
    pub fn poke(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        let in_flash = self.bus().flash.overwrite(address, bytes);
        let as_option = in_flash.or_else(|| self.bus().force_option(address, bytes));
        as_option.or_else(|| self.bus().overwrite_rom(address, bytes)).or_else(|| self.write(address, bytes))
    }

    pub(super) fn debugger_read(&mut self, address: u32, len: usize, sees_cache: bool) -> Option<Vec<u8>> {
        if self.is_secure(address, len) || self.is_hidden(address) {
            return None;
        }
        self.log_truth(Some((address, len)));
        if !is_private(address) && self.bus_sleeps() {
            return self.peek(address, len).map(|bytes| vec![0; bytes.len()]);
        }
        let ram = &self.model.rams[0];
        if self.data_cache_is_stale()
            && !sees_cache
            && let Some(span) = span(ram.base, ram.len as usize, address, len)
        {
            if self.stale_ram.is_none() {
                self.stale_ram = self.peek(ram.base, ram.len as usize);
            }
            return Some(self.stale_ram.as_ref()?[span].to_vec());
        }
        let bytes = self.read(address, len, Effects::Apply)?;
        Some(self.upset_by_read(address, bytes))
    }

    /// Whether system memory refuses a read now.
    pub(super) fn is_hidden(&self, address: u32) -> bool {
        let (base, len) = self.model.rom;
        self.has(Quirk::SizeHidden) && !self.debug.halted && address.wrapping_sub(base) < len
    }

    fn bus_sleeps(&mut self) -> bool {
        if self.debug.halted {
            return false;
        }
        self.reads_in_nap = if self.has(Quirk::Nap) { self.reads_in_nap.saturating_add(1) } else { 0 };
        (1..=NAP_READS).contains(&self.reads_in_nap) || self.has(Quirk::ZerosInSleep) && self.cpu.is_asleep()
    }

    pub(super) fn debugger_write(&mut self, address: u32, bytes: &[u8], change: Option<WordChange>) -> Option<()> {
        let memory = self.bus().memory_name(address);
        let in_ram = self.bus().ram(address, bytes.len()).is_some();
        const NVIC_ISPR0: u32 = 0xE000_E200;
        if in_ram && self.has(Quirk::LoadIgnored) || address == NVIC_ISPR0 && self.has(Quirk::PendingWriteIgnored) {
            return Some(());
        }
        if in_ram || memory == "registers" {
            self.record(Event::Write { address, bytes: bytes.len(), memory, change });
        }
        if let Some(stale) = &mut self.stale_ram
            && let Some(span) = span(self.model.rams[0].base, stale.len(), address, bytes.len())
        {
            stale[span].copy_from_slice(bytes);
        }
        self.write(address, bytes)
    }

    fn read(&mut self, address: u32, len: usize, effects: Effects) -> Option<Vec<u8>> {
        if len > LONGEST_READ {
            return None;
        }
        let mut bytes = vec![0; len];
        if self.bus().read_memory(address, &mut bytes).is_some() {
            return Some(bytes);
        }
        let end = address.checked_add(len as u32)?;
        bytes.clear();
        for word in (address & !3..end).step_by(4) {
            bytes.extend(self.read_register(word, effects)?.to_le_bytes());
        }
        Some(bytes.into_iter().skip(address as usize & 3).take(len).collect())
    }

    fn read_register(&mut self, address: u32, effects: Effects) -> Option<u32> {
        if is_private(address) {
            return Some(match effects {
                Effects::Apply => self.read_private(address),
                Effects::Skip => self.peek_private(address),
            });
        }
        let value = Peripherals::covers(address).then(|| self.bus().peek_register(address))?;
        if effects == Effects::Apply {
            let affected = self.bus().peripherals.after_read(address);
            if let Some(register) = affected {
                self.record(Event::ReadEffect { address, register });
            }
        }
        Some(value)
    }

    fn write(&mut self, mut address: u32, mut bytes: &[u8]) -> Option<()> {
        if !is_private(address) && !Peripherals::covers(address) {
            return self.bus().write(address, bytes);
        }
        while !bytes.is_empty() {
            let (in_word, rest) = bytes.split_at(bytes.len().min(4 - address as usize % 4));
            if is_private(address) {
                self.write_private_bytes(address, in_word)?;
            } else {
                self.bus().write(address, in_word)?;
            }
            (address, bytes) = (address.checked_add(in_word.len() as u32)?, rest);
        }
        Some(())
    }
}
