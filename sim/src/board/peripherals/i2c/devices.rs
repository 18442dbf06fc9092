//! What is on the bus of I2C1. No reset of the chip reaches these.

use std::fmt::Debug;

pub trait Device: Debug + Send {
    /// It has been addressed. This and `take` say whether it acknowledges.
    fn begin(&mut self, is_read: bool) -> bool;

    fn take(&mut self, byte: u8) -> bool;

    fn give(&mut self) -> u8;

    fn stop(&mut self) {}

    fn pass(&mut self, microseconds: u32);

    fn stretches_clock(&self) -> bool {
        false
    }
}

/// A 24C02: 256 bytes in pages of 8. It programs at the stop condition, and answers nobody meanwhile.
#[derive(Debug)]
pub struct Eeprom {
    cells: [u8; 256],
    pointer: u8,
    has_pointer: bool,
    to_program: Vec<(u8, u8)>,
    busy_microseconds: u32,
}

impl Eeprom {
    pub fn new() -> Eeprom {
        Eeprom { cells: [0xFF; 256], pointer: 0, has_pointer: false, to_program: Vec::new(), busy_microseconds: 0 }
    }
}

impl Device for Eeprom {
    fn begin(&mut self, _: bool) -> bool {
        self.has_pointer = false;
        self.to_program.clear();
        self.busy_microseconds == 0
    }

    fn take(&mut self, byte: u8) -> bool {
        if std::mem::replace(&mut self.has_pointer, true) {
            self.to_program.push((self.pointer, byte));
            self.pointer = self.pointer & !7 | self.pointer.wrapping_add(1) & 7;
        } else {
            self.pointer = byte;
        }
        true
    }

    fn give(&mut self) -> u8 {
        let byte = self.cells[usize::from(self.pointer)];
        self.pointer = self.pointer.wrapping_add(1);
        byte
    }

    fn stop(&mut self) {
        for (at, byte) in self.to_program.drain(..) {
            (self.cells[usize::from(at)], self.busy_microseconds) = (byte, 5000);
        }
    }

    fn pass(&mut self, microseconds: u32) {
        self.busy_microseconds = self.busy_microseconds.saturating_sub(microseconds);
    }
}

const ID: usize = 0xD0;
const SLOW_READING: usize = 0xE3;
const SETTINGS: std::ops::Range<usize> = 0xF4..0xF6;
const READING: usize = 0xF7;

/// The bench's own design, with the address and ID register of a BME280.
#[derive(Debug)]
pub struct Sensor {
    registers: [u8; 256],
    pointer: u8,
    has_pointer: bool,
    stretch_microseconds: u32,
}

impl Sensor {
    pub fn new() -> Sensor {
        let mut registers = [0xFF; 256];
        registers[ID] = 0x60;
        registers[SLOW_READING..][..2].copy_from_slice(&[0x66, 0x4C]);
        registers[SETTINGS].fill(0);
        registers[READING..][..8].copy_from_slice(&[0x65, 0x5A, 0xC0, 0x7E, 0xED, 0x00, 0x80, 0x01]);
        Sensor { registers, pointer: 0, has_pointer: false, stretch_microseconds: 0 }
    }

    fn next_register(&mut self) -> usize {
        let register = self.pointer.into();
        self.pointer = self.pointer.wrapping_add(1);
        register
    }
}

impl Device for Sensor {
    fn begin(&mut self, is_read: bool) -> bool {
        self.has_pointer = false;
        self.stretch_microseconds = if is_read && usize::from(self.pointer) == SLOW_READING { 150_000 } else { 0 };
        true
    }

    fn take(&mut self, byte: u8) -> bool {
        if !std::mem::replace(&mut self.has_pointer, true) {
            self.pointer = byte;
            return true;
        }
        let register = self.next_register();
        if SETTINGS.contains(&register) {
            self.registers[register] = byte;
        }
        SETTINGS.contains(&register)
    }

    fn give(&mut self) -> u8 {
        self.registers[self.next_register()]
    }

    fn pass(&mut self, microseconds: u32) {
        self.stretch_microseconds = self.stretch_microseconds.saturating_sub(microseconds);
    }

    fn stretches_clock(&self) -> bool {
        self.stretch_microseconds > 0
    }
}
