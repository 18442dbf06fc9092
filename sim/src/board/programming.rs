//! Erasing and programming flash, which ST's tools do with a loader that runs on the target.

use super::Board;
use super::debug::dfsr;
use super::rom::BRANCH_TO_SELF;
use crate::events::Event;
use crate::link::Refusal;
use crate::model::Family;
use crate::quirk::Quirk;
use crate::segment::Segment;

const LOADER_LEN: usize = 0x1000;
/// The N6's loader runs where its RAM images do.
const N6_LOADER_BASE: u32 = 0x3418_0400;
const THUMB: u32 = 1 << 24;

impl Board {
    /// Overwrites some RAM and leaves the core in it, so that only a reset starts a program again.
    pub(super) fn start_loader(&mut self) -> Result<(), Refusal> {
        self.disruptions += 1;
        let is_n6 = self.model.family == Family::N6;
        let base = if is_n6 { N6_LOADER_BASE } else { self.model.rams[0].base };
        self.halt(dfsr::HALTED);
        self.poke(base, &BRANCH_TO_SELF.repeat(LOADER_LEN / 2));
        let mut registers = self.cpu.registers();
        (registers.r[15], registers.xpsr, registers.primask) = (base, THUMB, 1);
        self.cpu.set_registers(&registers);
        self.true_registers = None;
        if is_n6 && self.has(Quirk::FlashBoot) {
            self.bus().peripherals.port_closed = true;
            return Err(Refusal::Failed);
        }
        self.bus().flash_mapped = true;
        Ok(())
    }

    /// Whether any of this range is flash that no debugger may touch.
    pub(super) fn is_secure(&self, address: u32, len: usize) -> bool {
        let (flash, end) = (&self.model.flash, u64::from(address) + len as u64);
        self.has(Quirk::SecureArea)
            && flash.contains(address)
            && flash.first_secure_sector().is_some_and(|first| end > first.address.into())
    }

    pub(super) fn erase(&mut self, numbers: &[u32]) -> Result<(), Refusal> {
        let layout = &self.model.flash;
        let count = layout.all_sectors().count();
        let is_barred = layout.all_sectors().any(|it| numbers.contains(&it.number) && self.is_secure(it.address, 1));
        if is_barred || numbers.iter().any(|&number| number as usize >= count) {
            return Err(Refusal::Failed);
        }
        if self.has(Quirk::WriteIgnored) {
            return Ok(());
        }
        if self.has(Quirk::StartIgnored) && !self.model.has_external_flash() {
            self.bus().keep_old_program();
        }
        let shift = if self.has(Quirk::BanksSwapped) { count as u32 / 2 } else { 0 };
        for sector in layout.all_sectors().filter(|it| numbers.contains(&((it.number + shift) % count as u32))) {
            self.bus().flash.erase(sector);
            self.record(Event::Erase { address: sector.address, bytes: sector.len, memory: layout.name });
        }
        Ok(())
    }

    /// Programs one file's segments. Those that share an ECC word count as one write to it.
    pub(super) fn program(&mut self, mut segments: Vec<Segment>) -> Result<(), Refusal> {
        let is_open = |Segment { address, bytes }: &Segment| {
            self.bus().flash.holds(*address, bytes.len()) && !self.is_secure(*address, bytes.len())
        };
        if !segments.iter().all(is_open) {
            return Err(Refusal::Failed);
        }
        if self.has(Quirk::WriteIgnored) {
            return Ok(());
        }
        self.check_ecc_words(&segments)?;
        if self.has(Quirk::WriteCorrupts)
            && let Some(Segment { bytes, .. }) = segments.iter_mut().max_by_key(|segment| segment.bytes.len())
        {
            // Late in the image, where a comparison of its start would not find it.
            let late = bytes.len() * 7 / 8;
            bytes.iter_mut().skip(late).take(1).for_each(|byte| *byte ^= 0x10);
        }
        if self.has(Quirk::WriteFails) {
            segments.truncate(1);
            segments.iter_mut().for_each(|first| first.bytes.truncate(first.bytes.len() / 2));
        }
        for Segment { address, bytes } in segments {
            self.bus().flash.program(address, &bytes);
            self.record(Event::Write { address, bytes: bytes.len(), memory: self.model.flash.name, change: None });
        }
        if self.has(Quirk::WriteFails) { Err(Refusal::Failed) } else { Ok(()) }
    }

    /// An H7 takes a second write and can no longer read the word. A G0 refuses it.
    fn check_ecc_words(&mut self, segments: &[Segment]) -> Result<(), Refusal> {
        for segment in segments {
            let words = self.bus().flash.programmed_words(segment.address, segment.bytes.len());
            for address in words {
                self.record(Event::Reprogram { address });
                if self.model.family != Family::H7 {
                    return Err(Refusal::Failed);
                }
                self.bus().flash.spoil(address);
            }
        }
        Ok(())
    }
}
