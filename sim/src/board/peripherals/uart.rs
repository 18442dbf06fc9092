//! A USART. Sending takes no time, so TXE is always set.

use std::collections::VecDeque;

use super::{Peripheral, Words};
use crate::model::Family;

const RECEIVER_ON: u32 = 1 << 2;
const TRANSMITTER_ON: u32 = 1 << 3;
const DMAR: u32 = 1 << 6;
const DMAT: u32 = 1 << 7;
const OVER8: u32 = 1 << 15;
// The status flags and their interrupt enables in CR1 have the same positions.
const RXNE: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TXE: u32 = 1 << 7;

/// Register offsets, which differ between ST's two generations of the block.
#[derive(Debug)]
struct Layout {
    status: u32,
    control: u32,
    third_control: u32,
    baud_rate: u32,
    prescaler: Option<u32>,
    receive: u32,
    transmit: u32,
    clear: Option<u32>,
    enable: u32,
    receive_name: &'static str,
}

const OLDER: Layout = Layout {
    status: 0,
    control: 0x0C,
    third_control: 0x14,
    baud_rate: 8,
    prescaler: None,
    receive: 4,
    transmit: 4,
    clear: None,
    enable: 1 << 13,
    receive_name: "DR",
};
const NEWER: Layout = Layout {
    status: 0x1C,
    control: 0,
    third_control: 8,
    baud_rate: 0x0C,
    prescaler: Some(0x2C),
    receive: 0x24,
    transmit: 0x28,
    clear: Some(0x20),
    enable: 1,
    receive_name: "RDR",
};

#[derive(Debug)]
pub struct Uart {
    layout: &'static Layout,
    words: Words,
    flags: u32,
    received: u8,
    sent: Option<u8>,
}

impl Uart {
    pub fn new(family: Family) -> Uart {
        let layout = if family == Family::F4 { &OLDER } else { &NEWER };
        Uart { layout, words: Words::default(), flags: TXE | TC, received: 0, sent: None }
    }

    pub fn take_sent(&mut self) -> Option<u8> {
        self.sent.take()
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

    pub fn baud(&self, hz: u64) -> u64 {
        const PRESCALERS: [u64; 12] = [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256];
        let prescaler =
            self.layout.prescaler.map_or(1, |offset| PRESCALERS[(self.words[offset] & 0xF).min(11) as usize]);
        let brr = u64::from(self.words[self.layout.baud_rate] & 0xFFFF);
        let cycles_per_bit = if self.words[self.layout.control] & OVER8 == 0 { brr } else { brr >> 4 << 3 | brr & 7 };
        hz.checked_div(prescaler * cycles_per_bit).unwrap_or(0)
    }

    fn is_on(&self, control_bits: u32) -> bool {
        let control = self.words[self.layout.control];
        control & self.layout.enable != 0 && control & control_bits != 0
    }
}

impl Peripheral for Uart {
    fn peek(&self, offset: u32) -> u32 {
        if offset == self.layout.status {
            // The newer block acknowledges TE and RE in bits 21 and 22.
            let acknowledged = u32::from(self.is_on(TRANSMITTER_ON)) << 21 | u32::from(self.is_on(RECEIVER_ON)) << 22;
            self.flags | self.layout.clear.map_or(0, |_| acknowledged)
        } else if offset == self.layout.receive {
            self.received.into()
        } else {
            self.words[offset]
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        self.words[offset] = value;
        if offset == self.layout.transmit && self.is_on(TRANSMITTER_ON) {
            self.sent = Some(value as u8);
            self.flags |= TC;
        } else if Some(offset) == self.layout.clear {
            self.flags &= !(value & TC);
        } else if offset == self.layout.status && self.layout.clear.is_none() {
            self.flags &= value | TXE;
        }
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        (offset == self.layout.receive).then(|| {
            self.flags &= !RXNE;
            self.layout.receive_name
        })
    }

    fn interrupts(&self) -> u8 {
        self.is_on(self.flags & (RXNE | TC | TXE)).into()
    }

    fn asks_for_dma(&self, is_write: bool) -> bool {
        let (is_ready, enable) =
            if is_write { (self.is_on(TRANSMITTER_ON), DMAT) } else { (self.flags & RXNE != 0, DMAR) };
        is_ready && self.words[self.layout.third_control] & enable != 0
    }
}
