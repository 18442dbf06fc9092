//! The F4's SPI as a full-duplex master whose MISO is joined to its MOSI. A frame takes no time.

use super::{Peripheral, Words};

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const SR: u32 = 0x08;
const DR: u32 = 0x0C;

const MASTER_ON: u32 = 1 << 2 | 1 << 6;
const SIXTEEN_BITS: u32 = 1 << 11;
const RXDMAEN: u32 = 1;
const TXDMAEN: u32 = 1 << 1;
const RXNEIE: u32 = 1 << 6;
const TXEIE: u32 = 1 << 7;
const TXE: u32 = 1 << 1;

#[derive(Debug, Default)]
pub struct Spi {
    words: Words,
    has_received: bool,
}

impl Spi {
    fn is_on(&self) -> bool {
        self.words[CR1] & MASTER_ON == MASTER_ON
    }

    fn has(&self, cr2_bit: u32) -> bool {
        self.words[CR2] & cr2_bit != 0
    }
}

impl Peripheral for Spi {
    fn peek(&self, offset: u32) -> u32 {
        if offset == SR { TXE | u32::from(self.has_received) } else { self.words[offset] }
    }

    fn write(&mut self, offset: u32, value: u32) {
        if offset != DR {
            self.words[offset] = value;
        } else if self.is_on() && !self.has_received {
            // A frame that arrives before the last was read is lost.
            self.words[DR] = value & if self.words[CR1] & SIXTEEN_BITS == 0 { 0xFF } else { 0xFFFF };
            self.has_received = true;
        }
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        self.has_received &= offset != DR;
        (offset == DR).then_some("DR")
    }

    fn interrupts(&self) -> u8 {
        (self.has(TXEIE) || self.has_received && self.has(RXNEIE)).into()
    }

    fn asks_for_dma(&self, is_write: bool) -> bool {
        let awaits_reading = self.has_received && self.has(RXDMAEN);
        if is_write { self.is_on() && self.has(TXDMAEN) && !awaits_reading } else { awaits_reading }
    }
}
