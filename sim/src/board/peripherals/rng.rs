//! The random number generator, which always has a number while it is on.

use super::Peripheral;

const CR: u32 = 0;
const SR: u32 = 4;
const DR: u32 = 8;
const RNGEN: u32 = 1 << 2;
const IE: u32 = 1 << 3;

#[derive(Debug, Default)]
pub struct Rng {
    control: u32,
    number: Option<u32>,
}

impl Rng {
    fn generate(&mut self) {
        self.number = (self.control & RNGEN != 0).then(|| fastrand::u32(..));
    }
}

impl Peripheral for Rng {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            CR => self.control,
            SR => self.number.is_some().into(),
            DR => self.number.unwrap_or(0),
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        if offset == CR {
            self.control = value & (RNGEN | IE);
            self.generate();
        }
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        (offset == DR).then(|| self.generate()).map(|()| "DR")
    }

    fn interrupts(&self) -> u8 {
        (self.number.is_some() && self.control & IE != 0).into()
    }
}
