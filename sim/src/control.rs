//! A test's way to a board that goes through no stand-in, and so tells no lies.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::error::Doing;
use crate::link::{BackDoor, Link, Refusal, Reply, Request};
use crate::quirk::Quirk;
use crate::segment::Segment;
use crate::{Error, Mishap, lock};

/// What a core is really doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoreTruth {
    /// `running`, `sleeping`, `halted`, `locked up`, `in reset` or `off`.
    pub state: String,
    pub pc: u32,
    /// The active exception's number, or 0 in thread mode.
    pub exception: u32,
    pub vtor: u32,
    /// An N6 keeps every debugger out until its power is removed.
    pub is_port_shut: bool,
    /// The program uses the SWD pins for something else.
    pub has_taken_pins: bool,
}

/// The back door of a running bench.
#[derive(Clone, Debug)]
pub struct Control {
    dir: PathBuf,
    /// Kept between calls, which can come by the hundred thousand.
    link: Arc<Mutex<Option<Link>>>,
}

impl Control {
    pub(crate) fn of(dir: &Path) -> Control {
        Control { dir: dir.to_owned(), link: Arc::default() }
    }

    /// Finds the bench that runs in `dir`.
    pub fn connect(dir: impl AsRef<Path>) -> Result<Control, Error> {
        let control = Control::of(dir.as_ref());
        control.call(&Request::Probes)?;
        Ok(control)
    }

    pub fn set_quirk(&self, serial: &str, name: &str, on: bool) -> Result<(), Error> {
        self.act(serial, BackDoor::SetQuirk(Quirk::named(name)?, on)).map(drop)
    }

    /// Reads memory or registers, without the effects that a debugger's read would have.
    pub fn read_memory(&self, serial: &str, address: u32, len: usize) -> Result<Vec<u8>, Error> {
        match self.act(serial, BackDoor::Read { address, len })? {
            Reply::Bytes(bytes) => Ok(bytes),
            _ => Err(Refusal::BenchGone.into()),
        }
    }

    /// Writes RAM, registers or flash, which needs no erase. No `write` event is logged.
    pub fn write_memory(&self, serial: &str, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.act(serial, BackDoor::Write(Segment { address, bytes: bytes.to_vec() })).map(drop)
    }

    pub fn core(&self, serial: &str) -> Result<CoreTruth, Error> {
        match self.act(serial, BackDoor::Core)? {
            Reply::Core(truth) => Ok(truth),
            _ => Err(Refusal::BenchGone.into()),
        }
    }

    /// Presses the reset button.
    pub fn reset(&self, serial: &str) -> Result<(), Error> {
        self.act(serial, BackDoor::Reset).map(drop)
    }

    /// Removes power and restores it at once.
    pub fn power_cycle(&self, serial: &str) -> Result<(), Error> {
        self.set_powered(serial, false)?;
        self.set_powered(serial, true)
    }

    pub fn set_powered(&self, serial: &str, on: bool) -> Result<(), Error> {
        self.act(serial, BackDoor::SetPowered(on)).map(drop)
    }

    /// Unplugs, resets or reflashes the board now. A mishap of a tool needs [`Self::set_trap`].
    pub fn strike(&self, serial: &str, mishap: Mishap) -> Result<(), Error> {
        self.act(serial, BackDoor::Strike(mishap)).map(drop)
    }

    /// Lets the tools take `steps` more steps on this board, and strikes before the next.
    pub fn set_trap(&self, serial: &str, steps: u32, mishap: Mishap) -> Result<(), Error> {
        self.act(serial, BackDoor::SetTrap { steps, mishap }).map(drop)
    }

    /// How many steps the tools have taken on this board.
    pub fn steps(&self, serial: &str) -> Result<u64, Error> {
        match self.act(serial, BackDoor::Steps)? {
            Reply::Steps(steps) => Ok(steps),
            _ => Err(Refusal::BenchGone.into()),
        }
    }

    /// Whether a tool waits at a [`Mishap::Stall`].
    pub fn is_stalled(&self, serial: &str) -> Result<bool, Error> {
        Ok(matches!(self.act(serial, BackDoor::IsStalled)?, Reply::IsStalled(true)))
    }

    /// Runs the board for so many of its own milliseconds. Do this before each call on a seeded bench.
    pub fn let_pass(&self, serial: &str, milliseconds: u32) -> Result<(), Error> {
        self.act(serial, BackDoor::LetPass { milliseconds }).map(drop)
    }

    /// Has `truth` events tell of these addresses and lengths, at each read by a debugger and around each mishap.
    pub fn follow(&self, serial: &str, pieces: &[(u32, usize)]) -> Result<(), Error> {
        self.act(serial, BackDoor::Follow(pieces.to_vec())).map(drop)
    }

    /// Logs a `truth` event now.
    pub fn log_truth(&self, serial: &str) -> Result<(), Error> {
        self.act(serial, BackDoor::LogTruth).map(drop)
    }

    /// Takes away a trap that has not sprung, ends a stall, and plugs the probe in again.
    pub fn mend(&self, serial: &str) -> Result<(), Error> {
        self.act(serial, BackDoor::Mend).map(drop)
    }

    fn act(&self, serial: &str, action: BackDoor) -> Result<Reply, Error> {
        self.call(&Request::BackDoor { serial: serial.to_owned(), action })
    }

    fn call(&self, request: &Request) -> Result<Reply, Error> {
        let kept = lock(&self.link).take();
        let link = kept.map_or_else(|| Link::connect(&self.dir), Ok);
        let mut link = link.doing(format!("reach a bench in {}", self.dir.display()))?;
        let reply = link.call(request)?;
        *lock(&self.link) = Some(link);
        Ok(reply)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error::Refused(refusal.to_string())
    }
}
