//! The F4's I2C block as a master with 7-bit addresses, after RM0090.

use super::super::{Peripheral, Words};
use super::{Master, Step, Wires};

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
pub const DR: u32 = 0x10;
const SR1: u32 = 0x14;
const SR2: u32 = 0x18;

const PE: u32 = 1;
const START: u32 = 1 << 8;
const STOP: u32 = 1 << 9;
const ACK: u32 = 1 << 10;
const POS: u32 = 1 << 11;
const SWRST: u32 = 1 << 15;

const ITERREN: u32 = 1 << 8;
const ITEVTEN: u32 = 1 << 9;
const ITBUFEN: u32 = 1 << 10;
const DMAEN: u32 = 1 << 11;
const LAST: u32 = 1 << 12;

const SB: u32 = 1;
const ADDR: u32 = 1 << 1;
const BTF: u32 = 1 << 2;
const RXNE: u32 = 1 << 6;
const TXE: u32 = 1 << 7;
const ARLO: u32 = 1 << 9;
const AF: u32 = 1 << 10;
const ERRORS: u32 = 0xDF00;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Role {
    #[default]
    Idle,
    /// It has the bus, and moves no data: before the address, and after a NAK.
    Waiting,
    Transmitter,
    Receiver,
}

#[derive(Debug, Default)]
pub struct Older {
    words: Words,
    state: State,
    is_line_low: bool,
}

/// All that clearing PE forgets.
#[derive(Debug, Default)]
struct State {
    role: Role,
    step: Option<Step>,
    flags: u32,
    to_send: Option<u8>,
    /// A byte in the shift register, behind the one in DR.
    behind: Option<u8>,
    /// The first half of the sequences that clear SB and ADDR.
    was_sr1_read: bool,
    /// ACK as it was at the end of the byte before, which is what counts under POS.
    earlier_ack: bool,
}

impl Older {
    fn has(&self, register: u32, bits: u32) -> bool {
        self.words[register] & bits == bits
    }

    fn sr1(&self) -> u32 {
        let state = &self.state;
        let is_empty = state.role == Role::Transmitter && state.to_send.is_none() && state.flags & ADDR == 0;
        state.flags | if is_empty { TXE } else { 0 }
    }

    /// A condition that is asked for goes ahead of data. A receiver clocks on until one is, even after its own NAK.
    fn go_on(&mut self) {
        let (starts, stops) = (self.has(CR1, PE | START), self.has(CR1, STOP));
        let state = &mut self.state;
        if state.step.is_some() || state.flags & ADDR != 0 {
            return;
        }
        state.step = match state.role {
            Role::Idle => (starts && !self.is_line_low).then_some(Step::Start),
            _ if stops => Some(Step::Stop),
            _ if starts && state.flags & SB == 0 => Some(Step::Start),
            Role::Waiting => None,
            Role::Transmitter => state.to_send.take().map(Step::Send),
            Role::Receiver => state.behind.is_none().then_some(Step::Receive),
        };
    }

    fn write_data(&mut self, byte: u8) {
        let state = &mut self.state;
        (state.flags, state.behind) = (state.flags & !(BTF | RXNE), None);
        if std::mem::take(&mut state.was_sr1_read) && state.flags & SB != 0 {
            (state.flags, state.step) = (state.flags & !SB, Some(Step::Address(byte)));
        } else if state.role == Role::Transmitter {
            state.to_send = Some(byte);
        }
    }

    fn end_data(&mut self, condition: u32, role: Role) {
        if self.state.role == Role::Transmitter {
            self.state.flags &= !BTF;
        }
        self.words[CR1] &= !condition;
        (self.state.role, self.state.to_send) = (role, None);
        self.state.flags = self.state.flags & !SB | if condition == START { SB } else { 0 };
    }

    fn receive(&mut self, wires: &mut Wires, dma_left: Option<u32>) {
        let is_dmas_last = self.has(CR2, DMAEN | LAST) && dma_left == Some(1 + u32::from(self.state.flags & RXNE != 0));
        let ack = if self.has(CR1, POS) { self.state.earlier_ack } else { self.has(CR1, ACK) };
        let (byte, state) = (wires.receive(ack && !is_dmas_last), &mut self.state);
        if state.flags & RXNE == 0 {
            (self.words[DR], state.flags) = (byte.into(), state.flags | RXNE);
        } else {
            (state.behind, state.flags) = (Some(byte), state.flags | BTF);
        }
        if is_dmas_last {
            state.role = Role::Waiting;
        }
    }
}

impl Master for Older {
    fn step(&self) -> Option<Step> {
        self.state.step
    }

    fn has_bus(&self) -> bool {
        self.state.role != Role::Idle
    }

    fn sense(&mut self, is_scl_low: bool, is_sda_low: bool) {
        self.is_line_low = is_scl_low || is_sda_low;
        self.go_on();
    }

    fn finish(&mut self, step: Step, wires: &mut Wires, dma_left: Option<u32>) {
        match step {
            Step::Start => {
                wires.start();
                self.end_data(START, Role::Waiting);
            }
            Step::Stop => {
                wires.stop();
                self.end_data(STOP, Role::Idle);
            }
            Step::Address(byte) if wires.address(byte) => {
                self.state.role = if byte & 1 == 1 { Role::Receiver } else { Role::Transmitter };
                self.state.flags |= ADDR;
            }
            Step::Send(byte) if wires.send(byte) => {
                self.state.flags |= if self.state.to_send.is_none() { BTF } else { 0 }
            }
            Step::Address(_) | Step::Send(_) => {
                (self.state.role, self.state.flags) = (Role::Waiting, self.state.flags | AF)
            }
            Step::Receive => self.receive(wires, dma_left),
        }
        (self.state.step, self.state.earlier_ack) = (None, self.has(CR1, ACK));
        self.go_on();
    }

    fn lose_arbitration(&mut self) {
        self.words[CR1] &= !START;
        self.state = State { flags: self.state.flags & ERRORS | ARLO, ..State::default() };
    }
}

impl Peripheral for Older {
    fn peek(&self, offset: u32) -> u32 {
        match offset {
            SR1 => self.sr1(),
            SR2 => {
                let bits = [self.has_bus(), self.has_bus() || self.is_line_low, self.state.role == Role::Transmitter];
                (0..).zip(bits).map(|(place, bit)| u32::from(bit) << place).sum()
            }
            _ => self.words[offset],
        }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            CR1 if value & SWRST != 0 => {
                *self = Older::default();
                self.words[CR1] = SWRST;
            }
            CR1 if value & PE == 0 => (self.words[CR1], self.state) = (value & !(START | ACK | POS), State::default()),
            // ACK is held clear until the block is on.
            CR1 if !self.has(CR1, PE) => self.words[CR1] = value & !ACK,
            SR1 => self.state.flags &= value | !ERRORS,
            DR => {
                self.words[DR] = value & 0xFF;
                self.write_data(value as u8);
            }
            _ => self.words[offset] = value & 0xFFFF,
        }
        self.go_on();
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        let state = &mut self.state;
        let name = match offset {
            SR1 => "SR1",
            SR2 => "SR2",
            DR => "DR",
            _ => return None,
        };
        // Even an ADDR that was set after SR1 was read is cleared.
        if std::mem::replace(&mut state.was_sr1_read, offset == SR1) && offset == SR2 {
            state.flags &= !ADDR;
        }
        if offset == DR {
            state.flags &= !BTF;
            match state.behind.take() {
                Some(byte) => self.words[DR] = byte.into(),
                None => state.flags &= !RXNE,
            }
        }
        self.go_on();
        Some(name)
    }

    fn interrupts(&self) -> u8 {
        let events = SB | ADDR | BTF | if self.has(CR2, ITBUFEN) { TXE | RXNE } else { 0 };
        let raises = |enable: u32, flags: u32| u8::from(self.has(CR2, enable) && self.sr1() & flags != 0);
        raises(ITEVTEN, events) | raises(ITERREN, ERRORS) << 1
    }

    fn asks_for_dma(&self, is_write: bool) -> bool {
        self.has(CR2, DMAEN) && self.sr1() & if is_write { TXE } else { RXNE } != 0
    }
}
