//! An STM32's JTAG chain: the boundary-scan TAP, and after it the debug port's.

use crate::board::{Board, CTRL_STAT, STICKYERR};
use crate::model::JtagIds;

const ABORT: u64 = 0x8;
const DPACC: u64 = 0xA;
const APACC: u64 = 0xB;
const IDCODE: u64 = 0xE;
const BOUNDARY_IDCODE: u64 = 0x1;
/// JTAG has one answer for an access that worked and one that failed.
const ACCEPTED: u64 = 0b010;
const SELECT: u32 = 0x8;
const STKERRCLR: u32 = 1 << 2;

/// The states of IEEE 1149.1. Those of a scan come twice, for data and for instructions.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Reset,
    Idle,
    Select,
    Capture,
    Shift,
    FirstExit,
    Pause,
    SecondExit,
    Update,
}

#[derive(Clone, Copy, Default)]
struct Register {
    bits: u64,
    len: u32,
}

impl Register {
    /// Returns the bit that falls out.
    fn shift(&mut self, bit: bool) -> bool {
        let out = self.bits & 1 == 1;
        self.bits = self.bits >> 1 | u64::from(bit) << self.len.saturating_sub(1);
        out
    }
}

pub struct Chain {
    ids: JtagIds,
    state: State,
    is_instruction: bool,
    /// Of the boundary-scan TAP and of the debug port.
    instructions: [u64; 2],
    registers: [Register; 2],
    select: u32,
    /// What the last access read, which the next scan brings out.
    result: u32,
    is_live: bool,
    /// How many accesses to memory have been made. The caller takes them.
    pub steps: u32,
}

impl Chain {
    pub fn new(ids: JtagIds) -> Chain {
        Chain {
            ids,
            state: State::Reset,
            is_instruction: false,
            instructions: [BOUNDARY_IDCODE, IDCODE],
            registers: Default::default(),
            select: 0,
            result: 0,
            is_live: false,
            steps: 0,
        }
    }

    /// A chip that does not drive the line leaves it high.
    pub fn tdo(&self) -> bool {
        !self.is_live || self.registers[1].bits & 1 == 1
    }

    pub fn reset(&mut self, board: &mut Board) {
        (self.state, self.instructions) = (State::Reset, [BOUNDARY_IDCODE, IDCODE]);
        if !board.port_answers() {
            board.connect_port();
        }
    }

    /// A rising edge of TCK.
    pub fn clock(&mut self, tms: bool, tdi: bool, board: &mut Board) {
        if self.state == State::Shift {
            self.registers.iter_mut().fold(tdi, |bit, register| register.shift(bit));
        }
        let before = self.state;
        self.state = match (before, tms) {
            (State::Reset, true) => State::Reset,
            (State::Reset | State::Idle | State::Update, false) => State::Idle,
            (State::Select, true) if self.is_instruction => State::Reset,
            (State::Idle | State::Update | State::Select, true) => {
                self.is_instruction = before == State::Select;
                State::Select
            }
            (State::Select, false) => State::Capture,
            (State::Capture | State::Shift | State::SecondExit, false) => State::Shift,
            (State::Capture | State::Shift, true) => State::FirstExit,
            (State::FirstExit | State::Pause, false) => State::Pause,
            (State::Pause, true) => State::SecondExit,
            (State::FirstExit | State::SecondExit, true) => State::Update,
        };
        match self.state {
            State::Reset => self.reset(board),
            State::Capture => self.capture(board),
            State::Update if self.is_instruction => self.instructions = self.registers.map(|register| register.bits),
            State::Update if matches!(self.instructions[1], DPACC | APACC) => self.access(board),
            _ => {}
        }
    }

    fn capture(&mut self, board: &Board) {
        self.is_live = board.port_answers() && !board.unplugged;
        let (id, bypass) = (|id: u32| Register { bits: id.into(), len: 32 }, Register { bits: 0, len: 1 });
        self.registers = match self.instructions {
            _ if self.is_instruction => [5, 4].map(|len| Register { bits: 1, len }),
            [boundary, port] => [
                if boundary == BOUNDARY_IDCODE { id(self.ids.boundary_scan) } else { bypass },
                match port {
                    IDCODE => id(self.ids.debug_port),
                    ABORT | DPACC | APACC => Register { bits: u64::from(self.result) << 3 | ACCEPTED, len: 35 },
                    _ => bypass,
                },
            ],
        };
    }

    /// The scan has a bit that asks for a read, two bits of address and the data.
    fn access(&mut self, board: &mut Board) {
        let bits = self.registers[1].bits;
        let (address, written) = ((bits as u32 & 6) << 1, (bits & 1 == 0).then_some((bits >> 3) as u32));
        let result = match (self.instructions[1], address, written) {
            _ if board.unplugged => Ok(0),
            (APACC, ..) => {
                let register = self.select & 0xF0 | address;
                self.steps += u32::from((0x0C..0x20).contains(&register));
                board.access_port_register(self.select >> 24, register, written)
            }
            (_, SELECT, _) => {
                self.select = written.unwrap_or(self.select);
                Ok(self.select)
            }
            // Here the error flag is cleared by writing it, where SWD has a bit in ABORT.
            (_, CTRL_STAT, Some(value)) if value & STICKYERR != 0 => {
                board.debug_port_register(0, Some(STKERRCLR)).and(board.debug_port_register(CTRL_STAT, written))
            }
            (_, CTRL_STAT, _) => board.debug_port_register(CTRL_STAT, written),
            _ => Ok(0),
        };
        self.result = result.unwrap_or(0);
    }
}
