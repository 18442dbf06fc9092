//! What a controller has the cells do, how long that takes, and how it goes wrong under the quirks.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Flash;
use crate::events::Event;
use crate::model::Sector;
use crate::timing::{self, Timing};

/// The core runs in turns. Words that it programs in one turn get the time that passed before it.
const LONGEST_BACKDATING: Duration = Duration::from_millis(10);
/// How long a run of programmed words waits to grow before it is logged.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Under `write-fails`. A controller cannot know where half-way is.
const BYTES_BEFORE_FAILURE: usize = 256;

#[derive(Debug, Default)]
pub struct Faults {
    pub is_ignored: bool,
    pub corrupts: bool,
    pub fails: bool,
    pub waits: bool,
    pub has_secure_area: bool,
    /// A debugger has been at a chip with read protection.
    pub is_barred: bool,
}

#[derive(Debug, Default)]
pub struct Work {
    pub timing: Timing,
    pub faults: Faults,
    /// What has happened and is not yet in the log.
    pub events: Vec<Event>,
    /// Neighbouring words make one event. With them is the time of the latest.
    run: Option<(Range<u32>, Instant)>,
    /// Since the last erase or lock.
    bytes_written: usize,
    has_waiting_word: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    Protected,
    Broken,
}

/// When a bank's operations end. The cells change at their start.
#[derive(Debug, Default)]
pub struct Busy(Option<Instant>);

impl Busy {
    fn extend(&mut self, backdating: Duration, duration: Duration) {
        let earliest = Instant::now() - backdating;
        self.0 = Some(self.0.map_or(earliest, |end| end.max(earliest)) + duration);
    }
}

impl Flash {
    pub fn is_busy(&self, busy: &Busy) -> bool {
        self.is_stalled() || busy.0.is_some_and(|end| Instant::now() < end)
    }

    pub fn is_stalled(&self) -> bool {
        self.work.faults.waits && self.work.has_waiting_word
    }

    pub fn sectors_in(&self, addresses: Range<u32>) -> Vec<Sector> {
        self.layout.all_sectors().filter(|sector| addresses.contains(&sector.address)).collect()
    }

    pub fn sector_at(&self, address: u32) -> Option<Sector> {
        self.layout.all_sectors().find(|sector| address.wrapping_sub(sector.address) < sector.len)
    }

    pub fn all_sectors(&self) -> Vec<Sector> {
        self.layout.all_sectors().collect()
    }

    fn is_out_of_bounds(&self, address: u32) -> bool {
        let Faults { is_barred, has_secure_area, .. } = self.work.faults;
        is_barred || has_secure_area && self.layout.first_secure_sector().is_some_and(|first| address >= first.address)
    }

    /// Erases all the sectors, or none if one is protected.
    pub fn erase_sectors(
        &mut self,
        sectors: &[Sector],
        is_protected: impl Fn(Sector) -> bool,
        busy: &mut Busy,
    ) -> Result<(), Failure> {
        if sectors.iter().any(|&sector| is_protected(sector) || self.is_out_of_bounds(sector.address)) {
            return Err(Failure::Protected);
        }
        self.wipe(sectors, busy);
        Ok(())
    }

    /// Taking read protection off erases everything, protected or not.
    pub fn change_read_protection(&mut self, old: u8, new: u8, busy: &mut Busy) {
        if old != super::UNPROTECTED && new == super::UNPROTECTED {
            self.wipe(&self.all_sectors(), busy);
            self.work.faults.is_barred = false;
        }
    }

    fn wipe(&mut self, sectors: &[Sector], busy: &mut Busy) {
        self.end_work();
        for &sector in sectors {
            if self.work.timing == Timing::Measured {
                busy.extend(Duration::ZERO, timing::erasing(sector.len as usize));
            }
            if !self.work.faults.is_ignored {
                self.erase(sector);
                let memory = self.layout.name;
                self.work.events.push(Event::Erase { address: sector.address, bytes: sector.len, memory });
            }
        }
    }

    /// Whether the ECC word at `address` has had its one write. That is logged, as the caller is about to make a second.
    pub fn is_second_write(&mut self, address: u32) -> bool {
        let is_second = !self.work.faults.is_ignored && self.programmed_words.contains(&address);
        if is_second {
            self.work.events.push(Event::Reprogram { address });
        }
        is_second
    }

    pub fn program_word(&mut self, address: u32, bytes: &[u8], busy: &mut Busy) -> Result<(), Failure> {
        if self.is_out_of_bounds(address) {
            return Err(Failure::Protected);
        }
        if self.work.faults.fails && self.work.bytes_written >= BYTES_BEFORE_FAILURE {
            return Err(Failure::Broken);
        }
        self.work.bytes_written += bytes.len();
        self.work.has_waiting_word = self.work.faults.waits;
        if self.work.timing == Timing::Measured {
            busy.extend(LONGEST_BACKDATING, timing::programming(bytes.len()));
        }
        if !self.work.faults.is_ignored {
            self.program(address, bytes);
            if self.work.run.as_ref().is_some_and(|(run, _)| run.end != address) {
                self.end_run();
            }
            let start = self.work.run.as_ref().map_or(address, |(run, _)| run.start);
            self.work.run = Some((start..address + bytes.len() as u32, Instant::now()));
        }
        Ok(())
    }

    /// The controller has been locked or reset, or starts an erase.
    pub fn end_work(&mut self) {
        self.end_run();
        (self.work.bytes_written, self.work.has_waiting_word) = (0, false);
    }

    pub fn end_run_if_paused(&mut self) {
        if self.work.run.as_ref().is_some_and(|(_, latest)| latest.elapsed() > LONGEST_PAUSE) {
            self.end_run();
        }
    }

    pub fn end_run(&mut self) {
        let Some((run, _)) = self.work.run.take() else { return };
        let (address, bytes, memory) = (run.start, run.len(), self.layout.name);
        self.work.events.push(Event::Write { address, bytes, memory, change: None });
        if self.work.faults.corrupts
            && let Some(cells) = self.cells(address, bytes)
            && let Some(last) = cells.iter().rposition(|&cell| cell != 0)
        {
            // Late in the image, and not in the blank bytes with which a debugger pads it.
            cells[last * 7 / 8] ^= 0x10;
        }
    }
}
