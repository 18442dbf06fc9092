//! An ST-LINK's USB commands, which work the debug port and add nothing of their own.

use super::Board;
use super::port::{Miss, Transfer};
use crate::link::{Refusal, Reply, UsbCommand, word_at, words};
use crate::model::OLD_FIRMWARE;
use crate::quirk::Quirk;

const GET_VERSION: u8 = 0xF1;
const DEBUG: u8 = 0xF2;
const GET_MODE: u8 = 0xF5;
const GET_VOLTAGE: u8 = 0xF7;
const GET_V3_VERSION: u8 = 0xFB;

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
    pub const START_TRACE: u8 = 0x40;
    pub const STOP_TRACE: u8 = 0x41;
    pub const COUNT_TRACE: u8 = 0x42;
    pub const SET_CLOCK: u8 = 0x43;
    pub const READ_PORT: u8 = 0x45;
    pub const WRITE_PORT: u8 = 0x46;
    pub const READ_16: u8 = 0x47;
    pub const WRITE_16: u8 = 0x48;
    pub const OPEN_PORT: u8 = 0x4B;
    pub const CLOSE_PORT: u8 = 0x4C;
    pub const WRITE_32_IN_PLACE: u8 = 0x50;
    pub const READ_32_IN_PLACE: u8 = 0x54;
    pub const SET_V3_CLOCK: u8 = 0x61;
    pub const LIST_V3_CLOCKS: u8 = 0x62;
}

const MASS_STORAGE_MODE: u8 = 1;
const ENTER_SWD: u8 = 0xA3;
/// The reading of the 1.2 V reference, and that of half a supply of 3.3 V.
const REFERENCE: u32 = 1200;
const HALF_SUPPLY: u32 = 1650;
const DEBUG_PORT: u32 = 0xFFFF;
const TRACE_BUFFER: usize = 4096;

const OK: u32 = 0x80;
const NO_ID: u32 = 0x09;
const ACCESS_FAULT: u32 = 0x11;
const NO_ANSWER: u32 = 0x16;
const NO_SUCH_PORT: u32 = 0x1D;

#[derive(Default)]
pub struct StLink {
    /// How the last block transfer failed.
    miss: Option<Miss>,
    /// The rate at which it listens to the SWO pin.
    trace_baud: Option<u64>,
    trace: Vec<u8>,
}

impl UsbCommand {
    /// Whether it reads or writes the target's memory, or pulls its reset pin.
    pub fn is_step(&self) -> bool {
        let UsbCommand::Command { command: [DEBUG, command, level, ..], .. } = *self else { return false };
        block_shape(command).is_some() || command == debug::DRIVE_RESET && level != 1
    }
}

/// A block transfer's width, whether it writes, and whether its address advances.
fn block_shape(command: u8) -> Option<(u32, bool, bool)> {
    Some(match command {
        debug::READ_8 => (1, false, true),
        debug::READ_16 => (2, false, true),
        debug::READ_32 => (4, false, true),
        debug::READ_32_IN_PLACE => (4, false, false),
        debug::WRITE_8 => (1, true, true),
        debug::WRITE_16 => (2, true, true),
        debug::WRITE_32 => (4, true, true),
        debug::WRITE_32_IN_PLACE => (4, true, false),
        _ => return None,
    })
}

fn status(miss: Option<Miss>) -> u32 {
    match miss {
        None => OK,
        Some(Miss::Fault) => ACCESS_FAULT,
        Some(Miss::NoAnswer) => NO_ANSWER,
    }
}

impl Board {
    /// Whether the probe keeps its client waiting for now.
    pub fn probe_blocks(&self) -> bool {
        self.has(Quirk::Hang) || self.bus().flash.is_stalled()
    }

    pub fn usb(&mut self, command: &UsbCommand) -> Result<Reply, Refusal> {
        if self.has(Quirk::StuckProbe) {
            return Err(Refusal::ProbeStuck);
        }
        let answer = match command {
            UsbCommand::ReadTrace { len } => {
                let len = self.stlink.trace.len().min(*len);
                Some(self.stlink.trace.drain(..len).collect())
            }
            UsbCommand::Command { command, data } => match command[0] {
                GET_VERSION | GET_V3_VERSION => Some(self.version(command[0])),
                GET_MODE => Some(vec![MASS_STORAGE_MODE]),
                GET_VOLTAGE => Some(words(&[REFERENCE, if self.powered { HALF_SUPPLY } else { 0 }])),
                DEBUG => self.debug_command(command, data),
                _ => None,
            },
        };
        answer.map(Reply::Bytes).ok_or(Refusal::Failed)
    }

    /// A V3's numbers do not fit the first form, in fields of 4, 6 and 6 bits, so it has a second.
    fn version(&self, command: u8) -> Vec<u8> {
        let firmware = if self.has(Quirk::OldFirmware) { OLD_FIRMWARE } else { self.model.probe.firmware };
        let mut numbers = firmware.split(char::is_alphabetic).filter_map(|number| number.parse::<u8>().ok());
        let [major, jtag, last] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        let ids = self.model.probe.usb_ids().map(u16::to_le_bytes);
        let minors = if major == 3 { 0 } else { u16::from(jtag) << 6 | u16::from(last) };
        match command {
            GET_VERSION => [&(u16::from(major) << 12 | minors).to_be_bytes(), ids.as_flattened()].concat(),
            _ => [&[major, 0, jtag, last, 0, 0, 0, 0], ids.as_flattened()].concat(),
        }
    }

    /// `None` for a command that is not modelled.
    fn debug_command(&mut self, command: &[u8; 16], data: &[u8]) -> Option<Vec<u8>> {
        let (first, second) = (word_at(command, 2), word_at(command, 6));
        if let Some((width, writes, advances)) = block_shape(command[1]) {
            // The top three bytes of CSW follow the port's number.
            let (port, csw) = (command[8].into(), word_at(command, 8) & !0xFF);
            let transfer = Transfer { port, csw, address: first, width, advances };
            let moved = match writes {
                true => self.write_block(transfer, data).map(|()| Vec::new()),
                false => self.read_block(transfer, (second & 0xFFFF) as usize),
            };
            self.stlink.miss = moved.as_ref().err().copied();
            return Some(moved.unwrap_or_default());
        }
        let outcome = |value: Result<u32, Miss>| words(&[status(value.err()), value.unwrap_or(0)]);
        Some(match command[1] {
            debug::ENTER if command[2] == ENTER_SWD => words(&[if self.connect_port() { OK } else { NO_ID }]),
            debug::OPEN_PORT if u32::from(command[2]) >= self.model.probe.access_ports => words(&[NO_SUCH_PORT]),
            debug::LEAVE | debug::SET_CLOCK | debug::SET_V3_CLOCK | debug::OPEN_PORT | debug::CLOSE_PORT => {
                words(&[OK])
            }
            debug::LIST_V3_CLOCKS => {
                let clocks = self.model.probe.swd_khz;
                words(&[&[OK, 0, clocks.len() as u32], clocks].concat())
            }
            // 0 pulls the pin low, 1 lets it go and 2 does both.
            debug::DRIVE_RESET => {
                self.drive_reset(command[2] != 1);
                self.drive_reset(command[2] == 0);
                words(&[OK])
            }
            debug::READ_ID => outcome(self.debug_port_register(0, None)),
            debug::LAST_STATUS => words(&[status(self.stlink.miss)]),
            debug::READ_PORT | debug::WRITE_PORT => {
                let written = (command[1] == debug::WRITE_PORT).then_some(second);
                outcome(match first & 0xFFFF {
                    DEBUG_PORT => self.debug_port_register(first >> 16, written),
                    port => self.access_port_register(port, first >> 16, written),
                })
            }
            debug::START_TRACE | debug::STOP_TRACE => {
                // What was sent before was sent to nobody.
                self.debug.traced.clear();
                self.stlink.trace.clear();
                self.stlink.trace_baud = (command[1] == debug::START_TRACE).then(|| word_at(command, 4).into());
                words(&[OK])
            }
            debug::COUNT_TRACE => {
                if let Some(baud) = self.stlink.trace_baud.filter(|_| self.stlink.trace.is_empty()) {
                    self.stlink.trace = self.take_packets(baud);
                }
                words(&[self.stlink.trace.len().min(TRACE_BUFFER) as u32])
            }
            _ => return None,
        })
    }
}
