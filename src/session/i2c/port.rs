//! The registers of one I2C block, through the run control that has the core halted.

use std::time::Duration;

use tokio::time::Instant;

use super::{Block, Trouble};
use crate::base::Failure;
use crate::session::Board;
use crate::session::hold::{self, TimeLimit};

/// How long a device may stretch the clock. Some sensors do so for a whole measurement.
const PATIENCE: Duration = Duration::from_secs(1);

/// Bits of a status register, each with its name.
pub type Flags = [(u32, &'static str)];

/// The first of `flags` that `word` has.
pub fn first_in(flags: &Flags, word: u32) -> Option<&'static str> {
    flags.iter().find(|(bit, _)| word & bit != 0).map(|(_, name)| *name)
}

pub struct Port<'a> {
    pub board: &'a mut Board,
    base: u32,
}

impl<'a> Port<'a> {
    pub fn new(board: &'a mut Board, block: &Block) -> Self {
        Self { board, base: block.base }
    }

    /// At any address.
    pub async fn word(&mut self, address: u32) -> Result<u32, Failure> {
        TimeLimit::of(self.board).on(hold::of(self.board)?.control.word(address)).await
    }

    pub async fn read(&mut self, offset: u32) -> Result<u32, Failure> {
        self.word(self.base.wrapping_add(offset)).await
    }

    pub async fn write(&mut self, offset: u32, value: u32) -> Result<(), Failure> {
        let (address, bytes) = (self.base.wrapping_add(offset), value.to_le_bytes());
        TimeLimit::of(self.board).on(hold::of(self.board)?.control.write(address, &bytes)).await
    }

    /// Reads a register until `has_come` says so.
    pub async fn wait(&mut self, offset: u32, has_come: impl Fn(u32) -> Result<bool, Trouble>) -> Result<(), Trouble> {
        let end = Instant::now() + PATIENCE;
        loop {
            // Before the read, so that a stall of this machine is not taken for one of the bus.
            let is_late = Instant::now() > end;
            if has_come(self.read(offset).await?)? {
                return Ok(());
            }
            if is_late {
                return Err(Trouble::Stalled);
            }
        }
    }

    /// Whether each register has its value.
    pub async fn holds(&mut self, registers: &[(u32, u32)]) -> Result<bool, Failure> {
        for &(offset, value) in registers {
            if self.read(offset).await? != value {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
