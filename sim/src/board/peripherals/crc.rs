//! The F4's CRC unit.

use super::Peripheral;

const DR: u32 = 0;
const IDR: u32 = 4;
const CR: u32 = 8;
const POLYNOMIAL: u32 = 0x04C1_1DB7;

#[derive(Debug)]
pub struct Crc {
    remainder: u32,
    spare_byte: u8,
}

impl Crc {
    pub fn new() -> Crc {
        Crc { remainder: u32::MAX, spare_byte: 0 }
    }
}

impl Peripheral for Crc {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            DR => self.remainder,
            IDR => self.spare_byte.into(),
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            DR => {
                self.remainder = (0..32).fold(self.remainder ^ value, |crc, _| (crc << 1) ^ ((crc >> 31) * POLYNOMIAL))
            }
            IDR => self.spare_byte = value as u8,
            CR if value & 1 == 1 => self.remainder = u32::MAX,
            _ => {}
        }
    }
}
