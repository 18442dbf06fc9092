//! The chip's address map, as the core and the debugger see it.

use super::flash::{self, Controller, Flash};
use super::peripherals::Peripherals;
use super::span;
use crate::model::{Design, Family, Model};

/// Where the old program runs under the `start-ignored` quirk.
const OLD_PROGRAM_BASE: u32 = 0x1FF0_0000;
const OLD_PROGRAM_LEN: usize = 0x1_0000;
/// Where an F7 shows its flash a second time.
const FLASH_ALIAS: std::ops::Range<u32> = 0x0020_0000..0x0040_0000;
/// Slow, like the core, so that a circular stream costs little.
const MICROSECONDS_PER_DMA_ITEM: u32 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Watch {
    pub comparator: u32,
    pub address: u32,
    pub ignored_bits: u32,
    pub reads: bool,
    pub writes: bool,
}

#[derive(Debug)]
pub struct Bus {
    model: &'static Model,
    rams: Vec<Vec<u8>>,
    rom: Vec<u8>,
    pub flash: Flash,
    pub controller: Option<Box<dyn Controller>>,
    pub peripherals: Peripherals,
    /// What flash held before it was rewritten. While it is set, the core sees it in place of flash.
    pub old_program: Option<Vec<u8>>,
    /// Under `start-ignored`, the program in flash is kept when the controller is unlocked.
    pub keeps_old_program: bool,
    /// External flash is mapped only while a loader has set up its controller.
    pub flash_mapped: bool,
    pub has_flash_alias: bool,
    /// What address 0 shows on all but an H7 or N6: the memory that was booted from.
    pub boot_memory: u32,
    pub watches: Vec<Watch>,
    /// A bit for each comparator that has matched.
    pub watch_hits: u32,
    /// Follows `write`. It is the same again when RAM is, unless a register was written in between.
    pub digest: u64,
}

impl Bus {
    pub fn new(model: &'static Model, serial: &str) -> Bus {
        Bus {
            model,
            rams: model.rams.iter().map(|ram| vec![0; ram.len as usize]).collect(),
            rom: super::rom::contents(model, serial),
            flash: Flash::blank(&model.flash),
            peripherals: Peripherals::new(model),
            controller: model.registers.flash_controller.map(|(design, _)| flash::controller_of(design)),
            old_program: None,
            keeps_old_program: false,
            flash_mapped: !model.has_external_flash(),
            has_flash_alias: false,
            boot_memory: model.flash.base,
            watches: Vec::new(),
            watch_hits: 0,
            digest: 0,
        }
    }

    pub fn lose_ram(&mut self) {
        for ram in &mut self.rams {
            *ram = vec![0; ram.len()];
        }
    }

    pub fn memory_name(&self, address: u32) -> &'static str {
        let address = self.fold(address);
        let mut rams = self.model.rams.iter();
        if self.model.flash.contains(address) {
            self.model.flash.name
        } else if let Some(ram) = rams.find(|ram| address.wrapping_sub(ram.base) < ram.len) {
            ram.name
        } else if address.wrapping_sub(self.model.rom.0) < self.model.rom.1
            || address.wrapping_sub(OLD_PROGRAM_BASE) < OLD_PROGRAM_LEN as u32
        {
            "rom"
        } else if Peripherals::covers(address) || address >> 20 == 0xE00 {
            "registers"
        } else {
            "unmapped"
        }
    }

    pub fn ram(&mut self, address: u32, len: usize) -> Option<&mut [u8]> {
        let address = self.fold(address);
        let mut banks = self.model.rams.iter().zip(&mut self.rams);
        banks.find_map(|(ram, bytes)| {
            let span = span(ram.base, bytes.len(), address, len)?;
            Some(&mut bytes[span])
        })
    }

    /// With another unique ID, the board stands for another chip.
    pub fn overwrite_rom(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        let span = span(self.model.rom.0, self.rom.len(), address, bytes.len())?;
        self.rom[span].copy_from_slice(bytes);
        Some(())
    }

    /// Reads a range that lies in one memory. Registers are not memory.
    pub fn read_memory(&mut self, address: u32, into: &mut [u8]) -> Option<()> {
        let address = self.fold(address);
        if let Some(ram) = self.ram(address, into.len()) {
            into.copy_from_slice(ram);
            return Some(());
        }
        if self.flash.holds(address, into.len()) {
            return self.flash_mapped.then(|| self.flash.read(address, into))?;
        }
        let old_program = self.old_program.as_deref().unwrap_or_default();
        copy_out(old_program, OLD_PROGRAM_BASE, address, into)
            .or_else(|| copy_out(&self.rom, self.model.rom.0, address, into))
    }

    /// Memory as the core sees it.
    pub fn fetch(&mut self, address: u32, into: &mut [u8]) -> Option<()> {
        if let Some(old) = &self.old_program
            && copy_out(old, self.model.flash.base, self.fold(address), into).is_some()
        {
            return Some(());
        }
        self.read_memory(address, into)
    }

    pub fn core_read(&mut self, address: u32, into: &mut [u8]) -> Option<()> {
        self.check_watches(address, into.len(), |watch| watch.reads);
        self.read(address, into)
    }

    /// Lets the peripherals have some time, in which DMA moves its data.
    pub fn pass(&mut self, microseconds: u32, is_halted: bool) {
        self.peripherals.pass(microseconds, is_halted);
        for _ in 0..microseconds.div_ceil(MICROSECONDS_PER_DMA_ITEM) {
            let transfers = self.peripherals.transfers();
            if transfers.is_empty() {
                break;
            }
            for transfer in transfers {
                let item = &mut [0; 4][..transfer.len];
                // Only the core is wired to its coupled memory.
                let is_reachable = [transfer.from, transfer.to].iter().all(|&at| self.memory_name(at) != "ccm");
                let has_moved = is_reachable
                    && self.read(transfer.from, item).and_then(|()| self.write(transfer.to, item)).is_some();
                self.peripherals.finish(&transfer, has_moved);
            }
        }
    }

    fn read(&mut self, address: u32, into: &mut [u8]) -> Option<()> {
        if !Peripherals::covers(address) {
            return self.fetch(address, into);
        }
        let word = self.peek_register(address & !3).to_le_bytes();
        self.peripherals.after_read(address & !3);
        copy_out(&word, address & !3, address, into)
    }

    /// The word at an aligned address among the peripherals, without the effects of a read.
    pub fn peek_register(&self, address: u32) -> u32 {
        let word = match (self.controller_offset(address), &self.controller) {
            (Some(offset), Some(controller)) => controller.peek(offset, &self.flash),
            _ => self.peripherals.peek(address),
        };
        let fixed = self.model.registers.fixed_bits.iter().filter(|bits| bits.address == address);
        fixed.fold(word, |word, bits| word & !bits.mask | bits.value)
    }

    fn controller_offset(&self, address: u32) -> Option<u32> {
        let (design, base) = self.model.registers.flash_controller?;
        let len = if design == Design::H7 { 0x200 } else { 0x100 };
        Some(address.wrapping_sub(base) & !3).filter(|&offset| offset < len)
    }

    /// Sets some bytes of an option register for good. `None` for any other address.
    pub fn force_option(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        let offset = self.controller_offset(address)?;
        let word = super::merge(self.peek_register(address & !3), address, bytes)?;
        self.controller.as_mut()?.force_option(offset, word).then_some(())
    }

    pub fn read_protection(&self) -> u8 {
        self.controller.as_ref().map_or(flash::UNPROTECTED, |controller| controller.read_protection())
    }

    pub fn core_write(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        self.check_watches(address, bytes.len(), |watch| watch.writes);
        self.write(address, bytes)
    }

    /// Writes RAM, or at most one register. A write to flash goes to its controller.
    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        if let Some(ram) = self.ram(address, bytes.len()) {
            let weigh = |bytes: &[u8]| {
                let weighted = bytes.iter().zip(u64::from(address)..).map(|(&byte, at)| u64::from(byte) * at);
                weighted.fold(0, u64::wrapping_add)
            };
            let change = weigh(bytes).wrapping_sub(weigh(ram));
            ram.copy_from_slice(bytes);
            self.digest = self.digest.wrapping_add(change);
        } else if Peripherals::covers(address) {
            self.digest = self.digest.wrapping_add(1);
            let word = super::merge(self.peek_register(address & !3), address, bytes)?;
            self.write_register(address & !3, word)?;
        } else {
            let address =
                Some(self.fold(address)).filter(|&at| self.flash_mapped && self.flash.holds(at, bytes.len()))?;
            self.digest = self.digest.wrapping_add(1);
            if let Some(controller) = &mut self.controller {
                for (word, at) in bytes.chunks(4).zip((address..).step_by(4)) {
                    controller.store(at, word, &mut self.flash);
                }
            }
        }
        Some(())
    }

    fn write_register(&mut self, address: u32, value: u32) -> Option<()> {
        let Some(offset) = self.controller_offset(address) else {
            self.peripherals.write(address, value);
            return Some(());
        };
        if self.keeps_old_program && value == flash::KEYS[1] {
            self.keep_old_program();
        }
        self.controller.as_mut()?.write(offset, value, &mut self.flash)
    }

    /// Copies the program now in flash, unless an older one is kept already.
    pub fn keep_old_program(&mut self) {
        let mut program = vec![0; OLD_PROGRAM_LEN];
        if self.old_program.is_none() && self.flash.read(self.model.flash.base, &mut program).is_some() {
            self.old_program = Some(program);
        }
    }

    /// Where the kept copy has the instruction at `pc`. Thumb branches are relative, so it runs there.
    pub fn in_old_program(&self, pc: u32) -> Option<u32> {
        let len = self.old_program.as_ref()?.len();
        let offset = pc.wrapping_sub(self.model.flash.base);
        ((offset as usize) < len).then(|| OLD_PROGRAM_BASE + offset)
    }

    fn check_watches(&mut self, address: u32, len: usize, applies: fn(&Watch) -> bool) {
        for watch in self.watches.iter().filter(|watch| applies(watch)) {
            let mut touched = (0..len as u32).map(|offset| address.wrapping_add(offset));
            self.watch_hits |=
                u32::from(touched.any(|byte| byte & !watch.ignored_bits == watch.address)) << watch.comparator;
        }
    }

    /// Maps an alias to the address that the model lists.
    fn fold(&self, address: u32) -> u32 {
        match (self.model.family, address >> 24) {
            _ if self.has_flash_alias && FLASH_ALIAS.contains(&address) => {
                address - FLASH_ALIAS.start + self.model.flash.base
            }
            (Family::F4 | Family::G0 | Family::Plain, 0) => address + self.boot_memory,
            (Family::N6, 0x08 | 0x20 | 0x24) => address + 0x1000_0000,
            _ => address,
        }
    }
}

fn copy_out(memory: &[u8], base: u32, address: u32, into: &mut [u8]) -> Option<()> {
    into.copy_from_slice(&memory[span(base, memory.len(), address, into.len())?]);
    Some(())
}
