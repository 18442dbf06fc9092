//! The steps of a change to flash that has its backup, and the verdict on it.

use std::collections::BTreeSet;

use super::Region;
use super::backup::Backup;
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::image::Sparse;
use crate::probe::{Access, Attempt, ReadBack, Target};
use crate::verify::Verdict;

/// More than any part has in one bank.
const MOST_SECTORS_IN_RUN: usize = 4096;

pub async fn read(target: &mut Target, access: Access, spans: Vec<Span>) -> Result<ReadBack, Failure> {
    target.upload(access, spans.into_iter().map(effects::clear).collect::<Result<_, _>>()?).await
}

pub struct Change<'a> {
    pub target: &'a mut Target,
    pub region: &'a Region,
    pub backup: Backup,
    pub complaint: Option<Failure>,
    erased: Vec<String>,
}

impl<'a> Change<'a> {
    pub fn new(target: &'a mut Target, region: &'a Region, backup: Backup) -> Self {
        Self { target, region, backup, complaint: None, erased: Vec::new() }
    }

    /// Returns what flash held in `watched` just before, as far as that could be read.
    pub async fn program(&mut self, bytes: &Sparse, watched: &[Span]) -> Result<Sparse, Failure> {
        if bytes.is_empty() {
            return Ok(Sparse::default());
        }
        let (attempt, before) = self.target.download(self.region.write_access(), bytes, watched).await?;
        self.record(attempt);
        Ok(before)
    }

    pub async fn erase_all(&mut self) -> Result<(), Failure> {
        let attempt = self.target.erase(self.region.write_access(), None).await?;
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
                let (attempt, _) = self.target.download(access, &blank, &[]).await?;
                let runs = self.record(attempt).into_iter();
                let announced = runs.flat_map(|(first, last)| (first..=last).take(MOST_SECTORS_IN_RUN));
                announced.collect::<BTreeSet<u32>>().into_iter().collect()
            }
        };
        if !numbers.is_empty() {
            let attempt = self.target.erase(access, Some(numbers)).await?;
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
        let journal = self.target.journal();
        journal.note_some(
            "programmer_erase",
            (!self.erased.is_empty()).then(|| format!("sectors {}", self.erased.join(", "))),
        );
        journal.note("programmer_output", attempt.output);
        self.complaint = self.complaint.take().or(attempt.complaint);
        attempt.erased_sectors
    }

    fn restore_step(&self) -> String {
        format!("flash_firmware with image_path {} puts the old contents back.", self.backup.path.display())
    }

    /// The change was begun, and what came of it could not be read.
    pub fn unchecked(self, failure: Failure) -> Verdict {
        if !self.target.has_changed_flash() {
            self.backup.unfinished.remove();
            return failure.into();
        }
        self.target.journal().note("flash_state", format!("Flash may have changed. {}", self.restore_step()));
        self.target.journal().note("erased_beyond_image", "not checked");
        match self.complaint {
            Some(complaint) => complaint.into(),
            None if failure.kind == ErrorKind::Cancelled => failure.into(),
            None => Verdict::unchecked("ST's programmer reported no error, but flash could not be read back", failure),
        }
    }

    /// The read-back decides. The programmer's complaint only explains a mismatch.
    pub fn judged(self, verdict: Verdict, after: &ReadBack) -> Verdict {
        self.backup.unfinished.remove();
        let journal = self.target.journal();
        let Verdict::Failed(mut mismatch) = verdict else {
            journal.note_some("errors", self.complaint.map(|complaint| vec![complaint.message]));
            return verdict;
        };
        let state = match self.backup.bytes.within(after.bytes.spans()) == after.bytes {
            true => "What was read back is as it was before the call.".to_owned(),
            false => format!("Flash is partly changed, and may not boot. {}", self.restore_step()),
        };
        journal.note("flash_state", state);
        match self.complaint {
            Some(mut complaint) => {
                complaint.message = format!("{}; {}", complaint.message, mismatch.message);
                complaint.details.append(&mut mismatch.details);
                complaint.into()
            }
            None => {
                mismatch.message.push_str(", although ST's programmer reported success");
                mismatch
                    .next("Call again. If it lasts, check the supply, and write protection with read_option_bytes.")
                    .into()
            }
        }
    }
}
