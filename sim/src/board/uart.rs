//! The console's USART. Sending takes no time, so TXE is always set.

use std::collections::VecDeque;

use crate::model::{Family, Model};

const RECEIVER_ON: u32 = 1 << 2;
const TRANSMITTER_ON: u32 = 1 << 3;
// The status flags and their interrupt enables in CR1 have the same positions.
const RXNE: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TXE: u32 = 1 << 7;

/// Register offsets, which differ between ST's two generations of the block.
#[derive(Debug)]
struct Layout {
    status: u32,
    control: u32,
    receive: u32,
    transmit: u32,
    clear: Option<u32>,
    enable: u32,
    receive_name: &'static str,
}

const OLDER: Layout =
    Layout { status: 0, control: 0x0C, receive: 4, transmit: 4, clear: None, enable: 1 << 13, receive_name: "DR" };
const NEWER: Layout = Layout {
    status: 0x1C,
    control: 0,
    receive: 0x24,
    transmit: 0x28,
    clear: Some(0x20),
    enable: 1,
    receive_name: "RDR",
};

#[derive(Debug)]
pub struct Uart {
    layout: &'static Layout,
    control: u32,
    flags: u32,
    received: u8,
    pub sent: Vec<u8>,
}

impl Uart {
    pub fn new(model: &Model) -> Uart {
        Uart {
            layout: if model.family == Family::F4 { &OLDER } else { &NEWER },
            control: 0,
            flags: TXE | TC,
            received: 0,
            sent: Vec::new(),
        }
    }

    /// The register's value without any effect; `None` for one that only stores a value.
    pub fn peek(&self, offset: u32) -> Option<u32> {
        if offset == self.layout.status {
            // The newer block acknowledges TE and RE in bits 21 and 22.
            let acknowledged = u32::from(self.is_on(TRANSMITTER_ON)) << 21 | u32::from(self.is_on(RECEIVER_ON)) << 22;
            Some(self.flags | self.layout.clear.map_or(0, |_| acknowledged))
        } else if offset == self.layout.receive {
            Some(self.received.into())
        } else {
            None
        }
    }

    /// Applies the effect of a read, and names the register if it has one.
    pub fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        (offset == self.layout.receive).then(|| {
            self.flags &= !RXNE;
            self.layout.receive_name
        })
    }

    pub fn write(&mut self, offset: u32, value: u32) {
        if offset == self.layout.control {
            self.control = value;
        } else if offset == self.layout.transmit && self.is_on(TRANSMITTER_ON) {
            self.sent.push(value as u8);
            self.flags |= TC;
        } else if Some(offset) == self.layout.clear {
            self.flags &= !(value & TC);
        } else if offset == self.layout.status && self.layout.clear.is_none() {
            self.flags &= value | TXE;
        }
    }

    /// Takes the next typed byte once the last has been read. With the receiver off, input is lost.
    pub fn receive(&mut self, typed: &mut VecDeque<u8>) {
        if !self.is_on(RECEIVER_ON) {
            typed.clear();
        } else if self.flags & RXNE == 0
            && let Some(byte) = typed.pop_front()
        {
            self.received = byte;
            self.flags |= RXNE;
        }
    }

    pub fn interrupting(&self) -> bool {
        self.is_on(self.flags & (RXNE | TC | TXE))
    }

    fn is_on(&self, control_bits: u32) -> bool {
        self.control & self.layout.enable != 0 && self.control & control_bits != 0
    }
}
