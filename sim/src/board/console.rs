//! The probe's serial port, as a pseudo-terminal.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::{pty, termios};

use super::peripherals::Sent;
use crate::quirk::{Quirk, Quirks};

/// An STLINK-V3E keeps the first and the last of what it could not deliver.
const BACKLOG_HEAD: usize = 6 * 1024;
const BACKLOG_TAIL: usize = 2 * 1024;
/// Long enough for the backlog to arrive after the flush that a host does on opening.
const BACKLOG_DELAY: Duration = Duration::from_millis(5);
const TYPED_LIMIT: usize = 4096;
const FIRST_BAUD: u32 = 115_200;
/// A receiver samples the middle of each of ten bits, so it bears about this much error in the rate.
const BAUD_TOLERANCE_PERCENT: u64 = 4;

pub struct Console {
    master: File,
    path: PathBuf,
    opened_at: Option<Instant>,
    backlog: Vec<u8>,
    pub typed: VecDeque<u8>,
}

impl Console {
    pub fn create() -> io::Result<Console> {
        let (master, path) = new_terminal()?;
        Ok(Console { master, path, opened_at: None, backlog: Vec::new(), typed: VecDeque::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Passes on what the board sent and collects what the host typed, for a receiver at `baud`. Never blocks.
    pub fn exchange(&mut self, sent: &[Sent], baud: Option<u64>, quirks: &Quirks) {
        let state = state_of(&self.master);
        if state.contains(PollFlags::IN) {
            let mut typed = [0; 256];
            let len = self.master.read(&mut typed).unwrap_or(0);
            if self.typed.len() < TYPED_LIMIT && !quirks.contains(&Quirk::ConsoleUnwired) {
                let host_baud = self.host_baud();
                self.typed.extend(typed[..len].iter().map(|&byte| heard(byte, host_baud, baud)));
            }
        }
        if quirks.contains(&Quirk::GarbledConsole) {
            self.backlog.extend(sent.iter().map(|sent| garble(sent.byte)));
        } else if !sent.is_empty() {
            let host_baud = self.host_baud();
            self.backlog.extend(sent.iter().map(|sent| heard(sent.byte, sent.baud, host_baud)));
        }
        if quirks.contains(&Quirk::ConsoleUnwired) {
            self.backlog.clear();
        }
        if state.contains(PollFlags::HUP) {
            return self.keep_backlog();
        }
        if self.opened_at.is_none() && !quirks.contains(&Quirk::StaleConsole) {
            self.backlog.drain(..self.backlog.len().saturating_sub(sent.len()));
        }
        let open_for = self.opened_at.get_or_insert_with(Instant::now).elapsed();
        let delayed = quirks.contains(&Quirk::StaleConsole) && open_for < BACKLOG_DELAY;
        if !self.backlog.is_empty() && !delayed {
            // What a slow reader has no room for is lost, as on a real port.
            let _ = self.master.write_all(&self.backlog);
            self.backlog.clear();
        }
    }

    fn keep_backlog(&mut self) {
        if self.opened_at.take().is_some()
            && let Ok(port) = open_terminal(&self.path)
        {
            // A terminal would hand the last reader's unread bytes to the next one.
            let _ = termios::tcflush(&port, termios::QueueSelector::IFlush);
        }
        if self.backlog.len() > BACKLOG_HEAD + BACKLOG_TAIL {
            self.backlog.drain(BACKLOG_HEAD..self.backlog.len() - BACKLOG_TAIL);
        }
    }

    /// The two ends of a pseudo-terminal share their settings.
    fn host_baud(&self) -> Option<u64> {
        termios::tcgetattr(&self.master).ok().map(|settings| settings.output_speed().into())
    }
}

/// The device's end of a new pseudo-terminal, and the path of the host's.
pub(super) fn new_terminal() -> io::Result<(File, PathBuf)> {
    let master = open_terminal(Path::new("/dev/ptmx"))?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let path = PathBuf::from(OsStr::from_bytes(pty::ptsname(&master, Vec::new())?.as_bytes()));
    // Raw, or output is echoed back as input. Closing this first handle also starts the
    // hang-up state by which `state_of` shows that nobody listens.
    let port = open_terminal(&path)?;
    let mut settings = termios::tcgetattr(&port)?;
    settings.make_raw();
    settings.set_speed(FIRST_BAUD)?;
    termios::tcsetattr(&port, termios::OptionalActions::Now, &settings)?;
    Ok((master, path))
}

pub(super) fn state_of(master: &File) -> PollFlags {
    let mut watched = [PollFd::new(master, PollFlags::IN)];
    while poll(&mut watched, Some(&Timespec::default())) == Err(rustix::io::Errno::INTR) {}
    watched[0].revents()
}

fn open_terminal(path: &Path) -> io::Result<File> {
    let flags = (OFlags::NOCTTY | OFlags::NONBLOCK).bits() as i32;
    OpenOptions::new().read(true).write(true).custom_flags(flags).open(path)
}

/// A rate that is not known is taken to be right.
fn heard(byte: u8, sender_baud: Option<u64>, receiver_baud: Option<u64>) -> u8 {
    match sender_baud.zip(receiver_baud) {
        Some((sender, receiver)) if sender.abs_diff(receiver) * 100 > receiver * BAUD_TOLERANCE_PERCENT => garble(byte),
        _ => byte,
    }
}

/// What a receiver at too high a baud rate makes of text: a few values made of long runs of bits.
fn garble(byte: u8) -> u8 {
    const NOISE: [u8; 8] = [0x00, 0x80, 0xF8, 0x78, 0xE0, 0xFE, 0x1E, 0x98];
    NOISE[usize::from(byte % 8)]
}
