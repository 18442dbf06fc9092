//! An ST-LINK/V2's USB commands, and the debug port and memory access port behind them.

use std::path::Path;

use super::wire::words;
use crate::link::{Attach, ConnectMode, Link, ProbeInfo, Request, Tool};
use crate::model::Model;

/// Vendor 0x0483, product 0x3748.
pub const USB_IDS: [u8; 4] = [0x83, 0x04, 0x48, 0x37];
/// V2J30S7, in fields of 4, 6 and 6 bits.
const FIRMWARE: u16 = 2 << 12 | 30 << 6 | 7;
/// Readings of the 1.2 V reference and of half the target's supply, which is 3.3 V.
const VOLTAGES: [u32; 2] = [1200, 1650];
const MASS_STORAGE_MODE: u8 = 1;

const GET_VERSION: u8 = 0xF1;
const DEBUG: u8 = 0xF2;
const GET_MODE: u8 = 0xF5;
const GET_VOLTAGE: u8 = 0xF7;

/// The second byte of a `DEBUG` command.
mod debug {
    pub const READ_32: u8 = 0x07;
    pub const WRITE_32: u8 = 0x08;
    pub const READ_8: u8 = 0x0C;
    pub const WRITE_8: u8 = 0x0D;
    pub const LEAVE: u8 = 0x21;
    pub const ENTER: u8 = 0x30;
    pub const READ_ID: u8 = 0x31;
    pub const DRIVE_RESET: u8 = 0x3C;
    pub const LAST_STATUS: u8 = 0x3E;
    pub const SET_CLOCK: u8 = 0x43;
    pub const READ_PORT: u8 = 0x45;
    pub const WRITE_PORT: u8 = 0x46;
    pub const READ_16: u8 = 0x47;
    pub const WRITE_16: u8 = 0x48;
    pub const OPEN_PORT: u8 = 0x4B;
    pub const CLOSE_PORT: u8 = 0x4C;
}

const RESET_RELEASED: u32 = 1;
const OK: u32 = 0x80;
const ACCESS_FAULT: u32 = 0x11;

const DEBUG_PORT: u32 = 0xFFFF;
const DPIDR: u32 = 0x00;
const CTRL_STAT: u32 = 0x04;
const SW_DP_ID: u32 = 0x2BA0_1477;
/// Both power-up requests, and their acknowledgements.
const POWERED_UP: u32 = 0xF000_0000;

const CSW: u32 = 0x00;
const TAR: u32 = 0x04;
const DRW: u32 = 0x0C;
const BANKED: std::ops::Range<u32> = 0x10..0x20;
const IDR: u32 = 0xFC;
const AHB_AP_ID: u32 = 0x2477_0011;
const CSW_INCREMENT: u32 = 1 << 4;
const CSW_PACKED: u32 = 1 << 5;
const CSW_ENABLED: u32 = 1 << 6;

pub struct Probe {
    link: Link,
    /// The core's. No other access port answers.
    access_port: u32,
    csw: u32,
    tar: u32,
    /// Of the last block transfer.
    status: u32,
}

impl Probe {
    pub fn open(bench: &Path, info: &ProbeInfo) -> Option<Probe> {
        let mut link = Link::connect(bench).ok()?;
        // As with a GDB server, the core stays as it is when the client leaves.
        link.call(&Request::Open { serial: info.serial.clone(), tool: Tool::GdbServer, shared: true }).ok()?;
        let access_port = Model::named(&info.model).ok()?.core.access_port;
        Some(Probe { link, access_port, csw: 0, tar: 0, status: OK })
    }

    /// `None` for a command that is not modelled.
    pub fn answer(&mut self, command: &[u8], data: &[u8]) -> Option<Vec<u8>> {
        match command[0] {
            GET_VERSION => Some([&FIRMWARE.to_be_bytes()[..], &USB_IDS].concat()),
            GET_MODE => Some(vec![MASS_STORAGE_MODE]),
            GET_VOLTAGE => Some(words(&VOLTAGES)),
            DEBUG => self.debug(command[1], word_at(command, 2), word_at(command, 6), data),
            _ => None,
        }
    }

    fn debug(&mut self, command: u8, first: u32, second: u32, data: &[u8]) -> Option<Vec<u8>> {
        let status = |worked: bool| if worked { OK } else { ACCESS_FAULT };
        Some(match command {
            debug::ENTER => {
                let attach = Attach { jtag: false, mode: ConnectMode::HotPlug, access_port: self.access_port };
                words(&[status(self.link.attach(attach).is_ok())])
            }
            debug::LEAVE | debug::SET_CLOCK | debug::OPEN_PORT | debug::CLOSE_PORT => words(&[OK]),
            debug::DRIVE_RESET if first & 0xFF == RESET_RELEASED => words(&[OK]),
            debug::READ_ID => words(&[OK, SW_DP_ID]),
            debug::LAST_STATUS => words(&[self.status]),
            // This firmware's block transfers go through access port 0.
            debug::READ_8 | debug::READ_16 | debug::READ_32 => {
                let len = (second & 0xFFFF) as usize;
                let bytes = (self.access_port == 0).then(|| self.link.read(first, len).ok()).flatten();
                self.status = status(bytes.is_some());
                bytes.unwrap_or_default()
            }
            debug::WRITE_8 | debug::WRITE_16 | debug::WRITE_32 => {
                self.status = status(self.access_port == 0 && self.link.write(first, data).is_ok());
                Vec::new()
            }
            debug::READ_PORT | debug::WRITE_PORT => {
                let written = (command == debug::WRITE_PORT).then_some(second);
                let value = self.port_register(first & 0xFFFF, first >> 16, written);
                words(&[status(value.is_some()), value.unwrap_or(0)])
            }
            _ => return None,
        })
    }

    /// Writes `written`, if any, and gives the register's value. `None` for a bus fault.
    fn port_register(&mut self, port: u32, register: u32, written: Option<u32>) -> Option<u32> {
        match (port, register) {
            (DEBUG_PORT, DPIDR) => Some(SW_DP_ID),
            (DEBUG_PORT, CTRL_STAT) => Some(POWERED_UP),
            _ if port != self.access_port => Some(0),
            (_, CSW) => {
                self.csw = written.unwrap_or(self.csw) & !CSW_PACKED | CSW_ENABLED;
                Some(self.csw)
            }
            (_, TAR) => {
                self.tar = written.unwrap_or(self.tar);
                Some(self.tar)
            }
            (_, DRW) => {
                let (address, len) = (self.tar, 1 << (self.csw & 3));
                if self.csw & CSW_INCREMENT != 0 {
                    self.tar = address.wrapping_add(len);
                }
                self.transfer(address, len as usize, written)
            }
            _ if BANKED.contains(&register) => self.transfer(self.tar & !0xF | register & 0xC, 4, written),
            (_, IDR) => Some(AHB_AP_ID),
            _ => Some(0),
        }
    }

    /// A byte or halfword travels in the lanes of the word that its address selects.
    fn transfer(&mut self, address: u32, len: usize, written: Option<u32>) -> Option<u32> {
        let mut word = written.unwrap_or(0).to_le_bytes();
        let lanes = word.get_mut(address as usize % 4..)?.get_mut(..len)?;
        match written {
            Some(_) => self.link.write(address, lanes).ok()?,
            None => lanes.copy_from_slice(self.link.read(address, len).ok()?.get(..len)?),
        }
        Some(u32::from_le_bytes(word))
    }
}

pub fn word_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
