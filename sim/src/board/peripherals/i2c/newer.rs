//! The G0's I2C block as a master with 7-bit addresses, after RM0444.

use super::super::{Peripheral, Words};
use super::{Master, Step, Wires};

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const ISR: u32 = 0x18;
const ICR: u32 = 0x1C;
const RXDR: u32 = 0x24;
const TXDR: u32 = 0x28;

const PE: u32 = 1;
const TCIE: u32 = 1 << 6;
const ERRIE: u32 = 1 << 7;

const RD_WRN: u32 = 1 << 10;
const START: u32 = 1 << 13;
const STOP: u32 = 1 << 14;
const RELOAD: u32 = 1 << 24;
const AUTOEND: u32 = 1 << 25;

// From TXIS to TC, a flag's interrupt enable has the same place in CR1.
const TXE: u32 = 1;
const TXIS: u32 = 1 << 1;
const RXNE: u32 = 1 << 2;
const NACKF: u32 = 1 << 4;
const STOPF: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TCR: u32 = 1 << 7;
const ARLO: u32 = 1 << 9;
const BUSY: u32 = 1 << 15;
const CLEARABLE: u32 = 0x3F38;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Role {
    #[default]
    Idle,
    /// It has the bus, and no device has answered.
    Calling,
    Transmitter,
    Receiver,
}

#[derive(Debug, Default)]
pub struct Newer {
    words: Words,
    state: State,
    is_sda_low: bool,
}

/// All that clearing PE forgets.
#[derive(Debug, Default)]
struct State {
    role: Role,
    step: Option<Step>,
    flags: u32,
    /// How many of NBYTES have not been begun.
    left: u32,
    is_txdr_full: bool,
    /// A byte in the shift register, behind the one in RXDR.
    behind: Option<u8>,
    /// SDA fell while the block was on, which looks like another master's start condition.
    has_seen_start: bool,
}

impl Newer {
    fn has(&self, register: u32, bits: u32) -> bool {
        self.words[register] & bits == bits
    }

    fn nbytes(&self) -> u32 {
        self.words[CR2] >> 16 & 0xFF
    }

    /// TXIS asks for the next byte while the one before is still on the bus.
    fn isr(&self) -> u32 {
        let state = &self.state;
        let worked_out = [
            (TXE, !state.is_txdr_full),
            (TXIS, !state.is_txdr_full && state.role == Role::Transmitter && state.left > 0),
            (BUSY, self.has_bus() || state.has_seen_start),
        ];
        worked_out.iter().filter(|(_, is_set)| *is_set).fold(state.flags, |flags, (flag, _)| flags | flag)
    }

    fn go_on(&mut self) {
        let [starts, stops, reloads, ends] = [START, STOP, RELOAD, AUTOEND].map(|bit| self.has(CR2, bit));
        let state = &mut self.state;
        if state.step.is_some() || state.behind.is_some() {
            return;
        }
        state.step = match state.role {
            Role::Idle => (starts && !state.has_seen_start).then_some(Step::Start),
            Role::Calling => Some(Step::Stop),
            _ if stops => Some(Step::Stop),
            Role::Receiver if state.left > 0 => Some(Step::Receive),
            _ if state.left > 0 => {
                std::mem::take(&mut state.is_txdr_full).then_some(Step::Send(self.words[TXDR] as u8))
            }
            _ if state.flags & TC != 0 => starts.then_some(Step::Start),
            _ if starts && !reloads => Some(Step::Start),
            _ if ends && !reloads => Some(Step::Stop),
            _ => {
                state.flags |= if reloads { TCR } else { TC };
                None
            }
        };
        match state.step {
            Some(Step::Send(_) | Step::Receive) => state.left -= 1,
            Some(_) => (state.flags, state.left) = (state.flags & !(TC | TCR), 0),
            None => {}
        }
    }

    fn take_in(&mut self, byte: u8) {
        if self.state.flags & RXNE == 0 {
            (self.words[RXDR], self.state.flags) = (byte.into(), self.state.flags | RXNE);
        } else {
            self.state.behind = Some(byte);
        }
    }
}

impl Master for Newer {
    fn step(&self) -> Option<Step> {
        self.state.step
    }

    fn has_bus(&self) -> bool {
        self.state.role != Role::Idle
    }

    fn sense(&mut self, _: bool, is_sda_low: bool) {
        let has_fallen = !std::mem::replace(&mut self.is_sda_low, is_sda_low) && self.has(CR1, PE);
        self.state.has_seen_start = is_sda_low && (has_fallen || self.state.has_seen_start);
        self.go_on();
    }

    fn finish(&mut self, step: Step, wires: &mut Wires, _: Option<u32>) {
        self.state.step = None;
        if matches!(step, Step::Address(_)) {
            self.words[CR2] &= !START;
        }
        match step {
            Step::Start => {
                wires.start();
                let byte = self.words[CR2] as u8 & !1 | u8::from(self.has(CR2, RD_WRN));
                (self.state.role, self.state.step) = (Role::Calling, Some(Step::Address(byte)));
            }
            Step::Address(byte) if wires.address(byte) => {
                self.state.role = if byte & 1 == 1 { Role::Receiver } else { Role::Transmitter };
                self.state.left = self.nbytes();
            }
            Step::Send(byte) if wires.send(byte) => {}
            Step::Address(_) | Step::Send(_) => {
                (self.state.role, self.state.flags) = (Role::Calling, self.state.flags | NACKF)
            }
            Step::Receive => {
                let wants_more = (self.state.left > 0 || self.has(CR2, RELOAD)) && !self.has(CR2, STOP);
                self.take_in(wires.receive(wants_more));
            }
            Step::Stop => {
                wires.stop();
                self.words[CR2] &= !STOP;
                (self.state.role, self.state.flags) = (Role::Idle, self.state.flags | STOPF);
            }
        }
        self.go_on();
    }

    fn lose_arbitration(&mut self) {
        self.words[CR2] &= !START;
        let state = &mut self.state;
        (state.role, state.step, state.flags) = (Role::Idle, None, state.flags | ARLO);
    }
}

impl Peripheral for Newer {
    fn peek(&self, offset: u32) -> u32 {
        if offset == ISR { self.isr() } else { self.words[offset] }
    }

    fn write(&mut self, offset: u32, value: u32) {
        match offset {
            // Writing 0 to START or STOP does nothing.
            CR2 => {
                self.words[CR2] = value | self.words[CR2] & (START | STOP);
                if self.state.flags & TCR != 0 && self.nbytes() != 0 {
                    (self.state.left, self.state.flags) = (self.nbytes(), self.state.flags & !TCR);
                }
            }
            ISR => self.state.is_txdr_full &= value & TXE == 0,
            ICR => self.state.flags &= !(value & CLEARABLE),
            TXDR if !self.state.is_txdr_full => (self.words[TXDR], self.state.is_txdr_full) = (value & 0xFF, true),
            TXDR | RXDR => {}
            _ => self.words[offset] = value,
        }
        if !self.has(CR1, PE) {
            self.words[CR2] &= !(START | STOP);
            self.state = State::default();
        }
        self.go_on();
    }

    fn after_read(&mut self, offset: u32) -> Option<&'static str> {
        if offset != RXDR {
            return None;
        }
        self.state.flags &= !RXNE;
        if let Some(byte) = self.state.behind.take() {
            self.take_in(byte);
        }
        self.go_on();
        Some("RXDR")
    }

    fn interrupts(&self) -> u8 {
        let others = [(TCIE, TCR), (ERRIE, ARLO)].into_iter().filter(|(enable, _)| self.has(CR1, *enable));
        let enabled = others.fold(self.words[CR1] & (TXIS | RXNE | NACKF | STOPF | TC), |all, (_, flag)| all | flag);
        (self.isr() & enabled != 0).into()
    }
}
