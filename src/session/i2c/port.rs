//! The registers of one I2C block, through the run control that has the core halted.

use std::time::Duration;

use tokio::time::Instant;

use super::{Block, Trouble};
use crate::base::Failure;
use crate::session::Board;
use crate::session::hold::{self, TimeLimit};

/// How long a device may stretch the clock. Some sensors do so for a whole measurement.
const PATIENCE: Duration = Duration::from_secs(1);
const IWDG_RELOAD: u32 = 0xAAAA;
const IWDG_WINR: u32 = 0x10;
const FEEDING_INTERVAL: Duration = Duration::from_millis(10);

/// Bits of a status register, each with its name.
pub type Flags = [(u32, &'static str)];

/// The first of `flags` that `word` has.
pub fn first_in(flags: &Flags, word: u32) -> Option<&'static str> {
    flags.iter().find(|(bit, _)| word & bit != 0).map(|(_, name)| *name)
}

pub async fn word(board: &mut Board, address: u32) -> Result<u32, Failure> {
    TimeLimit::of(board).on(hold::of(board)?.control.word(address)).await
}

/// The independent watchdog at `base`, unless DBGMCU stops it or an early feed would trip it.
pub async fn watchdog_to_feed(board: &mut Board, base: Option<u32>) -> Option<u32> {
    let freezes = board.part().watchdog_freezes();
    let mut is_frozen = !freezes.is_empty();
    for &(register, bits) in freezes {
        is_frozen &= word(board, register).await.is_ok_and(|word| word & bits == bits);
    }
    let base = base.filter(|_| !is_frozen)?;
    // The register reads 0 on a part without a window.
    matches!(word(board, base.wrapping_add(IWDG_WINR)).await, Ok(0 | 0xFFF)).then_some(base)
}

/// The most that SCL can have been low at a time.
#[derive(Default)]
pub struct Pauses {
    pub longest: Duration,
    since: Option<Instant>,
}

pub struct Port<'a> {
    pub board: &'a mut Board,
    pub pauses: Pauses,
    base: u32,
    last_access_began: Instant,
    /// The watchdog's key register, and when it is next to be fed.
    watchdog: Option<(u32, Instant)>,
}

impl<'a> Port<'a> {
    /// Its reads also feed `watchdog`.
    pub fn new(board: &'a mut Board, block: &Block, watchdog: Option<u32>) -> Self {
        let now = Instant::now();
        let watchdog = watchdog.map(|key| (key, now));
        Self { board, pauses: Pauses::default(), base: block.base, last_access_began: now, watchdog }
    }

    async fn set_word(&mut self, address: u32, value: u32) -> Result<(), Failure> {
        self.last_access_began = Instant::now();
        TimeLimit::of(self.board).on(hold::of(self.board)?.control.write(address, &value.to_le_bytes())).await
    }

    pub async fn read(&mut self, offset: u32) -> Result<u32, Failure> {
        if let Some((key, _)) = self.watchdog.filter(|(_, due)| *due <= Instant::now()) {
            self.watchdog = Some((key, Instant::now() + FEEDING_INTERVAL));
            self.set_word(key, IWDG_RELOAD).await?;
        }
        self.last_access_began = Instant::now();
        word(self.board, self.base.wrapping_add(offset)).await
    }

    pub async fn write(&mut self, offset: u32, value: u32) -> Result<(), Failure> {
        self.set_word(self.base.wrapping_add(offset), value).await
    }

    /// The last access has let the clock go on.
    pub fn note_release(&mut self) {
        let pause = self.pauses.since.replace(self.last_access_began).map(|since| since.elapsed());
        self.pauses.longest = self.pauses.longest.max(pause.unwrap_or_default());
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
