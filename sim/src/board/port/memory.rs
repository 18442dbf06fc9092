//! What an access through a memory access port meets: which bus it reaches, a chip asleep, and the quirks.

use super::{Miss, STICKYERR};
use crate::board::Board;
use crate::board::debug::{AIRCR, DHCSR, FP_CTRL, is_private};
use crate::board::flash::UNPROTECTED;
use crate::board::probe::false_bytes;
use crate::events::{Event, WordChange};
use crate::model::Family;
use crate::quirk::Quirk;

const CSW_CACHEABLE: u32 = 1 << 27;
const FP_CTRL_KEY: u32 = 2;
/// AIRCR's key, with VECTRESET or with SYSRESETREQ.
const RESETS_CORE: u32 = 0x05FA_0001;
const RESETS_SYSTEM: u32 = 0x05FA_0004;
/// On the N6's access port 0. Bit 17 says that the core's port is open.
const N6_DBGMCU_SR: u32 = 0x8000_10FC;

/// Accesses of one width, all through one access port.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub port: u32,
    pub csw: u32,
    pub address: u32,
    pub width: u32,
    pub advances: bool,
}

impl Transfer {
    fn address_at(self, offset: usize) -> u32 {
        self.address.wrapping_add(if self.advances { offset as u32 } else { 0 })
    }
}

impl Board {
    pub fn read_block(&mut self, transfer: Transfer, len: usize) -> Result<Vec<u8>, Miss> {
        // Reads come by the thousand. Catching up before each would make a busy host fall ever further behind.
        self.run_a_little();
        self.admit_access()?;
        if self.is_one_piece(transfer)
            && let Some(bytes) = self.port_read(transfer, transfer.address, len)
        {
            return Ok(bytes);
        }
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let address = transfer.address_at(bytes.len());
            let item = self.port_read(transfer, address, transfer.width as usize);
            bytes.extend(item.ok_or_else(|| self.bus_error(transfer.port, address))?);
        }
        Ok(bytes)
    }

    pub fn write_block(&mut self, transfer: Transfer, bytes: &[u8]) -> Result<(), Miss> {
        self.catch_up();
        self.run_a_little();
        self.admit_access()?;
        let is_in_ram = self.bus().ram(transfer.address, bytes.len()).is_some();
        let piece = if is_in_ram && transfer.advances { bytes.len().max(1) } else { transfer.width as usize };
        for (number, item) in bytes.chunks(piece).enumerate() {
            let address = transfer.address_at(number * piece);
            self.port_write(transfer.port, address, item).ok_or_else(|| self.bus_error(transfer.port, address))?;
        }
        Ok(())
    }

    /// Memory can be read all at once, since that changes nothing.
    fn is_one_piece(&self, transfer: Transfer) -> bool {
        transfer.advances
            && transfer.port == self.model.core.access_port
            && self.bus().memory_name(transfer.address) != "registers"
    }

    /// TAR stays at the address that failed, which is how a debugger finds it.
    fn bus_error(&mut self, port: u32, address: u32) -> Miss {
        self.port.ctrl_stat |= STICKYERR;
        if let Some(state) = self.port.access_ports.get_mut(port as usize) {
            state.tar = address;
        }
        Miss::Fault
    }

    /// The N6's is shut until its boot ROM has run.
    fn core_port_is_open(&self) -> bool {
        !(self.bus().peripherals.port_closed || self.model.family == Family::N6 && self.is_held_in_reset)
    }

    /// Where the core finds what this port has at `address`, if the port reaches anything there.
    fn core_address(&self, port: u32, address: u32) -> Option<u32> {
        match (self.model.family, port, address) {
            _ if port == self.model.core.access_port => self.core_port_is_open().then_some(address),
            // The D3 domain, and the debug bus.
            (Family::H7, 1, 0x3800_0000..0x3900_0000 | 0x5800_0000..0x5C00_0000) => Some(address),
            (Family::H7, 2, 0xE00E_0000..0xE010_0000) => Some(address - 0xE00E_0000 + 0x5C00_0000),
            (Family::N6, 0, 0x8000_1000..0x8000_2000) => Some(address - 0x8000_1000 + self.model.registers.dbgmcu),
            _ => None,
        }
    }

    fn port_read(&mut self, transfer: Transfer, address: u32, len: usize) -> Option<Vec<u8>> {
        if (self.model.family, transfer.port, address, len) == (Family::N6, 0, N6_DBGMCU_SR, 4) {
            return Some((u32::from(self.core_port_is_open()) << 17).to_le_bytes().into());
        }
        let address = self.core_address(transfer.port, address)?;
        let is_cores = transfer.port == self.model.core.access_port;
        if self.has(Quirk::SameWord) || is_cores && self.gives_false_data() {
            return Some(false_bytes(address, len));
        }
        if is_cores && self.sleeps_unclocked() && !is_private(address) {
            return None;
        }
        let is_protected = self.bus().read_protection() != UNPROTECTED;
        if is_protected && self.is_in_flash(address) {
            return None;
        }
        self.debugger_read(address, len, transfer.csw & CSW_CACHEABLE != 0)
    }

    fn port_write(&mut self, port: u32, address: u32, bytes: &[u8]) -> Option<()> {
        let address = self.core_address(port, address)?;
        // The core's own registers keep their clock, so that it can still be halted or reset.
        if port == self.model.core.access_port && self.sleeps_unclocked() && !is_private(address) {
            return None;
        }
        let is_protected = self.bus().read_protection() != UNPROTECTED;
        self.bus().flash.work.faults.is_barred = is_protected;
        let change = self.word_change(address, bytes);
        let value = change.map_or(0, |change| change.value);
        let asks = |bits: u32| address == AIRCR && value & (0xFFFF_0000 | bits) == bits;
        let is_dropped = match address {
            DHCSR => self.has(Quirk::ResumeIgnored) && self.would_resume(value),
            FP_CTRL => value & FP_CTRL_KEY == 0,
            _ => self.has(Quirk::ResetIgnored) && (asks(RESETS_SYSTEM) || asks(RESETS_CORE)),
        };
        if is_dropped {
            self.record(Event::Write { address, bytes: bytes.len(), memory: "registers", change });
            return Some(());
        }
        self.debugger_write(address, bytes, change)?;
        self.follow_flash_controller();
        // Only Armv7-M has VECTRESET.
        if asks(RESETS_CORE) && !asks(RESETS_SYSTEM) && matches!(self.model.family, Family::F4 | Family::H7) {
            self.reset_core_alone();
        }
        Some(())
    }

    fn is_in_flash(&self, address: u32) -> bool {
        self.bus().memory_name(address) == self.model.flash.name
    }

    pub(in crate::board) fn word_change(&mut self, address: u32, bytes: &[u8]) -> Option<WordChange> {
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        let old = (bytes.len() <= 4).then(|| self.peek(address, bytes.len()))??;
        Some(WordChange { was: number(&old), value: number(bytes) })
    }
}
