//! The steps of a change to flash that has its backup, and the verdict on it.

use std::collections::BTreeSet;

use super::Region;
use super::backup::Backup;
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::program::image::Sparse;
use crate::reports::{FlashChange, ranges};
use crate::session::flash_io::{self, Attempt, Erase};
use crate::session::{Access, Board, ReadBack};
use crate::verify::Verdict;

/// More than any part has in one bank.
const MOST_SECTORS_IN_RUN: usize = 4096;

pub async fn read(target: &mut Board, access: Access, spans: Vec<Span>) -> Result<ReadBack, Failure> {
    flash_io::read(target, access, spans.into_iter().map(effects::clear).collect::<Result<_, _>>()?).await
}

pub struct Change<'a> {
    pub target: &'a mut Board,
    pub region: &'a Region,
    pub backup: Backup,
    pub complaint: Option<Failure>,
    pub report: &'a mut FlashChange,
    erased: Vec<String>,
}

impl<'a> Change<'a> {
    pub fn new(target: &'a mut Board, region: &'a Region, backup: Backup, report: &'a mut FlashChange) -> Self {
        report.unreadable = ranges(&backup.unreadable);
        Self { target, region, backup, report, complaint: None, erased: Vec::new() }
    }

    /// Returns what flash held in `watched` just before, as far as that could be read.
    pub async fn program(&mut self, bytes: &Sparse, watched: &[Span]) -> Result<Sparse, Failure> {
        if bytes.is_empty() {
            return Ok(Sparse::default());
        }
        let (attempt, before) = flash_io::program(self.target, self.region.write_access(), bytes, watched).await?;
        self.record(attempt);
        Ok(before)
    }

    pub async fn erase_all(&mut self) -> Result<(), Failure> {
        let attempt = flash_io::erase(self.target, self.region.write_access(), Erase::All).await?;
        self.record(attempt);
        Ok(())
    }

    /// Erases each sector that has one of `units` in it.
    pub async fn erase_sectors(&mut self, units: &[Span]) -> Result<(), Failure> {
        let access = self.region.write_access();
        let numbers = match self.region.sector_numbers(units) {
            _ if units.is_empty() => return Ok(()),
            Some(numbers) => numbers,
            // Only a write makes the programmer tell its numbers. It also uses up the units, so the erase must follow.
            None => {
                let blank = Sparse::filled(units.iter().copied(), self.region.part.blank());
                let (attempt, _) = flash_io::program(self.target, access, &blank, &[]).await?;
                let runs = self.record(attempt).into_iter();
                let announced = runs.flat_map(|(first, last)| (first..=last).take(MOST_SECTORS_IN_RUN));
                announced.collect::<BTreeSet<u32>>().into_iter().collect()
            }
        };
        if !numbers.is_empty() {
            let attempt = flash_io::erase(self.target, access, Erase::Sectors(numbers)).await?;
            self.record(attempt);
        }
        Ok(())
    }

    pub async fn read_back(&mut self, spans: &[Span]) -> Result<ReadBack, Failure> {
        read(self.target, self.region.write_access(), spans.to_vec()).await
    }

    fn record(&mut self, attempt: Attempt) -> Vec<(u32, u32)> {
        let named =
            |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        for name in attempt.erased_sectors.iter().map(named) {
            if !self.erased.contains(&name) && self.erased.len() < 32 {
                self.erased.push(name);
            }
        }
        self.report.programmer_erase = (!self.erased.is_empty()).then(|| format!("sectors {}", self.erased.join(", ")));
        self.report.programmer_output = attempt.output;
        self.complaint = self.complaint.take().or(attempt.complaint);
        attempt.erased_sectors
    }

    fn restore_step(&self) -> String {
        format!("flash_firmware with image_path {} puts the old contents back.", self.backup.path.display())
    }

    /// The change was begun, and what came of it could not be read.
    pub fn unchecked(self, failure: Failure) -> Verdict {
        if !flash_io::has_changed(self.target) {
            self.backup.unfinished.remove();
            return failure.into();
        }
        self.report.flash_state = Some(format!("Flash may have changed. {}", self.restore_step()));
        self.report.erased_beyond_image.0.note = Some("Whether any data beside it was lost was not checked.");
        match self.complaint {
            Some(complaint) => complaint.into(),
            None if failure.kind == ErrorKind::Cancelled => failure.into(),
            None => Verdict::unchecked("the write reported no error, but flash could not be read back", failure),
        }
    }

    /// All that was read back is right, but for `differing`, which is data that lies apart from the program.
    pub fn settings_differ(self, mut mismatch: Failure, differing: &[Span], after: &ReadBack) -> Verdict {
        self.backup.unfinished.remove();
        self.report.flash_state = Some(format!("Flash holds the program, with other data. {}", self.restore_step()));
        mismatch.message.push_str(
            ". Only data apart from the code differs, so it is likely that the new program has run and saved its settings",
        );
        let mut step =
            "If the program writes there, call reset_target to start it. To have a write verified, leave that \
                        data out of the image."
                .to_owned();
        let [before, now] = [&self.backup.bytes, &after.bytes].map(|bytes| bytes.within(differing.iter().copied()));
        if before == now {
            step.push_str(
                " If it does not, check write protection with read_option_bytes: those bytes are as they were.",
            );
        }
        mismatch.next(step).into()
    }

    /// The read-back decides. The programmer's complaint only explains a mismatch.
    pub fn judged(self, verdict: Verdict, after: &ReadBack) -> Verdict {
        self.backup.unfinished.remove();

        let Verdict::Failed(mut mismatch) = verdict else {
            let overruled = |complaint: Failure| format!("overruled by the read-back: {}", complaint.message);
            self.report.errors.extend(self.complaint.map(overruled));
            return verdict;
        };
        let state = match self.backup.bytes.within(after.bytes.spans()) == after.bytes {
            true => "What was read back is as it was before the call.".to_owned(),
            false => format!("Flash is partly changed, and may not boot. {}", self.restore_step()),
        };
        self.report.flash_state = Some(state);
        match self.complaint {
            Some(mut complaint) => {
                complaint.message = format!("{}; {}", complaint.message, mismatch.message);
                complaint.details.append(&mut mismatch.details);
                complaint.into()
            }
            None => {
                mismatch.message.push_str(", although the write reported success");
                mismatch
                    .next("Call again. If it lasts, check the supply, and write protection with read_option_bytes.")
                    .into()
            }
        }
    }
}
