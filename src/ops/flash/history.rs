//! What we have written to the flash behind a probe, kept in a file for later calls and other processes.
//!
//! Anyone may have written since, so it counts only as far as a read of flash bears it out. Without the file
//! nothing is ours, and everything is kept.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Placed, Region, boot};
use crate::base::{Span, files};
use crate::program::image::{Run, Sparse};
use crate::session::Board;

const FILE_LIMIT: u64 = 256 << 20;
/// Someone else's data can equal ours in a few bytes, so one that differs takes those around it along.
const LEAST_MATCH: u32 = 32;

#[derive(Debug, Default)]
pub struct History {
    path: PathBuf,
    /// The bytes of our images that flash still holds.
    written: Sparse,
    programs: Vec<Program>,
    /// What is left of programs that later ones replaced.
    remains: Vec<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Program {
    start: u32,
    spans: Vec<Span>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    written: Vec<Run>,
    programs: Vec<Program>,
    remains: Vec<Span>,
}

impl History {
    pub fn load(target: &Board) -> Self {
        let name = format!("{}-{}", target.serial().file_stem(), target.part().id);
        let path = target.settings().data_folder.join("written").join(name);
        let file = files::read(&path, FILE_LIMIT).unwrap_or_default();
        let sound = file.split_first_chunk().filter(|(sum, body)| crc32fast::hash(body).to_le_bytes() == **sum);
        let Stored { written, programs, remains } =
            sound.and_then(|(_, body)| postcard::from_bytes(body).ok()).unwrap_or_default();
        Self { path, written: Sparse::from_runs(written).unwrap_or_default(), programs, remains }
    }

    /// An outdated file is worse than none.
    pub fn save(&self) {
        let stored = Stored {
            written: self.written.runs().to_vec(),
            programs: self.programs.clone(),
            remains: self.remains.clone(),
        };
        let file = postcard::to_stdvec(&stored).map(|body| [&crc32fast::hash(&body).to_le_bytes(), &body[..]].concat());
        if !file.is_ok_and(|file| files::write_whole(&self.path, &file).is_ok()) {
            let _ = std::fs::remove_file(&self.path);
        }
    }

    pub fn ours(&self) -> Vec<Span> {
        self.written.spans().collect()
    }

    /// Forgets what `flash` shows to be gone. Where someone else has written, no part of the sector is a tail any more.
    pub fn observe(&mut self, region: &Region, flash: &Sparse) {
        let gone = self.written.differing_units(flash, LEAST_MATCH);
        self.written = self.written.without(&gone);
        self.disown(&region.erase_extent(&gone));
    }

    /// What is left of the programs that `placed`, or an image before it, replaces. Data that we wrote is not.
    pub fn tail(&self, placed: &Placed) -> Vec<Span> {
        let replaced = self.programs.iter().filter(|old| old.is_replaced_by(placed)).flat_map(|old| old.spans.clone());
        Span::common(&Span::merge(replaced.chain(self.remains.iter().copied()), 0), &self.ours())
    }

    /// `after` was read once `placed` had been written. A backup's bytes are not made ours by restoring them.
    pub fn wrote(&mut self, placed: &Placed, after: &Sparse) {
        let image = &placed.image.bytes;
        self.remains = self.tail(placed);
        self.programs.retain(|old| !old.is_replaced_by(placed));
        self.disown(&image.spans().collect::<Vec<_>>());
        if !placed.is_backup {
            self.written = self.written.joined(&image.within(after.spans()));
            self.programs
                .extend(boot::program_span(placed).map(|span| Program { start: span.start, spans: vec![span] }));
        }
        self.erased(after);
    }

    /// Forgets what our own change took, as `after` shows it.
    pub fn erased(&mut self, after: &Sparse) {
        let gone = self.written.differing_units(after, 1);
        self.written = self.written.without(&gone);
        self.disown(&gone);
    }

    fn disown(&mut self, spans: &[Span]) {
        for owned in self.programs.iter_mut().map(|program| &mut program.spans).chain([&mut self.remains]) {
            *owned = Span::subtract(std::mem::take(owned), spans);
        }
        self.programs.retain(|program| !program.spans.is_empty());
    }
}

impl Program {
    fn is_replaced_by(&self, placed: &Placed) -> bool {
        !placed.is_backup && boot::program_span(placed).is_some_and(|new| new.contains(self.start))
    }
}
