//! The debug port and its memory access ports (ADIv5), for a debugger that works them itself.

mod memory;

use super::Board;
use super::flash::SEALED;
use crate::events::ResetCause;
use crate::model::Family;
use crate::quirk::Quirk;
pub use memory::Transfer;

const DPIDR_OR_ABORT: u32 = 0x00;
pub const CTRL_STAT: u32 = 0x04;
const STKERRCLR: u32 = 1 << 2;
pub const STICKYERR: u32 = 1 << 5;
/// Each is acknowledged in the bit above it.
const POWER_UP_REQUESTS: u32 = 0x5000_0000;

const CSW: u32 = 0x00;
const TAR: u32 = 0x04;
const DRW: u32 = 0x0C;
const BANKED: std::ops::Range<u32> = 0x10..0x20;
const BASE: u32 = 0xF8;
const IDR: u32 = 0xFC;
/// The size, single increments and the bus attributes. There are no packed transfers.
const CSW_WRITABLE: u32 = 0xFF00_0013;
const CSW_INCREMENT: u32 = 1 << 4;
const CSW_ENABLED: u32 = 1 << 6;
/// The ROM tables are not modelled.
const NO_ROM_TABLE: u32 = 2;
const APB_AP_ID: u32 = 0x5477_0002;

/// Why an access gave nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Miss {
    NoAnswer,
    Fault,
}

#[derive(Default)]
pub struct Port {
    /// Since power came, a debugger that works the port itself was the last to connect.
    pub is_connected: bool,
    ctrl_stat: u32,
    access_ports: [AccessPort; 3],
}

#[derive(Clone, Copy, Default)]
struct AccessPort {
    csw: u32,
    tar: u32,
}

impl Board {
    /// The sequence that wakes the port. False if the chip does not answer it.
    pub fn connect_port(&mut self) -> bool {
        self.catch_up();
        let is_sealed = self.bus().read_protection() == SEALED;
        self.port.is_connected = self.powered && !is_sealed && self.meet_running_target();
        self.port.ctrl_stat &= !STICKYERR;
        self.port.is_connected
    }

    pub fn port_answers(&self) -> bool {
        self.port.is_connected && self.powered && !self.bus().peripherals.swd_pins_taken()
    }

    /// NRST. The chip stays in reset until it is let go, and its debug registers work meanwhile.
    pub fn drive_reset(&mut self, is_low: bool) {
        if is_low == self.is_held_in_reset || is_low && self.has(Quirk::ResetIgnored) {
            return;
        }
        self.catch_up();
        self.is_held_in_reset = is_low;
        if is_low {
            self.reads_falsely = false;
            self.reset(ResetCause::Pin);
        } else if self.powered {
            self.restart(ResetCause::Pin);
        }
    }

    /// Writes `written`, if any, and gives the register's value.
    pub fn debug_port_register(&mut self, register: u32, written: Option<u32>) -> Result<u32, Miss> {
        if !self.port_answers() {
            return Err(Miss::NoAnswer);
        }
        let ctrl_stat = &mut self.port.ctrl_stat;
        match (register, written) {
            (DPIDR_OR_ABORT, None) => return Ok(self.model.core.debug_port_id),
            (CTRL_STAT, None) => return Ok(*ctrl_stat | (*ctrl_stat & POWER_UP_REQUESTS) << 1),
            (DPIDR_OR_ABORT, Some(value)) if value & STKERRCLR != 0 => *ctrl_stat &= !STICKYERR,
            (CTRL_STAT, Some(value)) => *ctrl_stat = *ctrl_stat & STICKYERR | value & POWER_UP_REQUESTS,
            _ => {}
        }
        Ok(0)
    }

    /// The same for an access port. One that does not exist reads as zeros.
    pub fn access_port_register(&mut self, port: u32, register: u32, written: Option<u32>) -> Result<u32, Miss> {
        self.admit_access()?;
        let (Some(id), Some(state)) = (self.access_port_id(port), self.port.access_ports.get_mut(port as usize)) else {
            return Ok(0);
        };
        match register {
            CSW => {
                state.csw = written.unwrap_or(state.csw) & CSW_WRITABLE;
                Ok(state.csw | CSW_ENABLED)
            }
            TAR => {
                state.tar = written.unwrap_or(state.tar);
                Ok(state.tar)
            }
            DRW => {
                let AccessPort { csw, tar } = *state;
                let width = 1 << (csw & 3).min(2);
                let value = self.move_item(Transfer { port, csw, address: tar, width, advances: false }, written)?;
                if csw & CSW_INCREMENT != 0 {
                    // The address wraps within 4 KB on a Cortex-M4, and elsewhere within the 1 KB that is promised.
                    let block = if self.model.family == Family::F4 { 0xFFF } else { 0x3FF };
                    self.port.access_ports[port as usize].tar = tar & !block | tar.wrapping_add(width) & block;
                }
                Ok(value)
            }
            _ if BANKED.contains(&register) => {
                let (csw, address) = (state.csw, state.tar & !0xF | register & 0xC);
                self.move_item(Transfer { port, csw, address, width: 4, advances: false }, written)
            }
            BASE => Ok(NO_ROM_TABLE),
            IDR => Ok(id),
            _ => Ok(0),
        }
    }

    /// After a bus error, nothing gets through until the debugger has cleared the flag.
    fn admit_access(&self) -> Result<(), Miss> {
        match () {
            () if !self.port_answers() => Err(Miss::NoAnswer),
            () if self.port.ctrl_stat & STICKYERR != 0 => Err(Miss::Fault),
            () => Ok(()),
        }
    }

    fn access_port_id(&self, port: u32) -> Option<u32> {
        match (self.model.family, port) {
            (Family::F4, 0) => Some(0x2477_0011),
            (Family::G0, 0) => Some(0x0477_0031),
            // The N6's own value is not known.
            (Family::H7, 0 | 1) | (Family::N6, 1) => Some(0x8477_0001),
            (Family::H7, 2) | (Family::N6, 0) => Some(APB_AP_ID),
            (Family::Plain, _) if port == self.model.core.access_port => Some(0x2477_0011),
            _ => None,
        }
    }

    /// A byte or halfword travels in the lanes of the word that its address selects.
    fn move_item(&mut self, transfer: Transfer, written: Option<u32>) -> Result<u32, Miss> {
        let address = transfer.address & !(transfer.width - 1);
        let mut word = written.unwrap_or(0).to_le_bytes();
        let lanes = &mut word[address as usize % 4..][..transfer.width as usize];
        let transfer = Transfer { address, ..transfer };
        match written {
            Some(_) => self.write_block(transfer, lanes)?,
            None => lanes.copy_from_slice(&self.read_block(transfer, lanes.len())?),
        }
        Ok(u32::from_le_bytes(word))
    }
}
