//! Writing an image: back up, change, read back.

use std::path::Path;

use super::change::{self, Change};
use super::owed::Owed;
use super::plan::Plan;
use super::salvage::Contents;
use super::{History, Placed, backup, neighbours, unreadable};
use crate::base::{Failure, Span};
use crate::program::image::{Image, Sparse};
use crate::reports::{FlashChange, ranges};
use crate::session::{Access, Board, ReadBack, flash_io, loaded};
use crate::verify::{self, Expected, Verdict};

/// Spans this close are read in one batch, which costs about as much as reading the gap.
const READ_GAP: u32 = 4 << 10;
/// The second write covers the whole image, and the third what that one erased beside it.
const MOST_REPAIRS: usize = 2;
const WITHHELD_NOTE: &str = "An interrupted write through this probe erased data beside its image, on a chip that is \
                             not known to be this one. If it is this board's, give that file to flash_firmware.";

/// The losses that the caller has agreed to.
#[derive(Debug, Clone, Copy)]
pub struct Losses {
    pub neighbours: bool,
    pub unreadable: bool,
}

/// What the target has in place of `expected`.
pub async fn read_over(target: &mut Board, access: Access, expected: &Sparse) -> Result<ReadBack, Failure> {
    change::read(target, access, Span::merge(expected.spans(), READ_GAP)).await
}

/// Whether the target holds `expected`, which is part of `image`. Changes nothing.
pub async fn compare(target: &mut Board, access: Access, image: &Image, expected: &Sparse) -> Result<Verdict, Failure> {
    let read = read_over(target, access, expected).await?;
    let verdict = verify::holds(expected, &read, Expected::Image, |address| image.section_at(address));
    if let Verdict::Failed(_) = verdict {
        target.saw_mismatch(image);
    }
    Ok(verdict)
}

pub async fn write(
    target: &mut Board,
    placed: &Placed,
    source: &Path,
    accepted: Losses,
    report: &mut FlashChange,
) -> Result<Verdict, Failure> {
    let Placed { image, region, .. } = placed;
    let (call, mut history) = (target.call(), History::load(target));
    let units = Span::merge(image.bytes.spans().map(|span| span.aligned(region.write_unit())), 0);
    let backup = call
        .stage(
            "backing up",
            0.25,
            backup::take(target, region, &region.blocks(&units), &units, &mut history, Some(source)),
        )
        .await?;
    let owed = Owed::load(target);
    let plan = Plan::new(placed, &backup, &history, owed.bytes(), !accepted.neighbours);
    report.neighbours_withheld = owed.to_others(&plan.kept, &backup, region.part.blank());
    report.neighbours_note = report.neighbours_withheld.first().map(|_| WITHHELD_NOTE);
    let (written, change) = (plan.changed.clone(), Change::new(target, region, backup, report));
    let mut write = Write { placed, source, accepted, change, history, owed, plan, written };
    match write.carry_out().await {
        Ok(after) => Ok(write.judge(&after).await),
        Err(failure) => Ok(write.change.unchecked(failure)),
    }
}

struct Write<'a> {
    placed: &'a Placed,
    source: &'a Path,
    accepted: Losses,
    change: Change<'a>,
    history: History,
    owed: Owed,
    plan: Plan,
    /// The sectors that are erased and programmed.
    written: Vec<Span>,
}

impl Write<'_> {
    async fn carry_out(&mut self) -> Result<ReadBack, Failure> {
        let Placed { image, region, .. } = self.placed;
        let call = self.change.target.call();
        let doomed = Span::common(&self.change.backup.unreadable, &self.written);
        let secure = unreadable::secure_area(self.change.target, region, &doomed).await?;
        unreadable::check_loss(&doomed, &secure, self.accepted.unreadable, self.change.report)?;

        call.stage("writing", 0.7, self.first_write(&doomed)).await?;
        let mut after = call.stage("reading back", 0.9, self.read_back()).await?;
        for _ in 0..MOST_REPAIRS {
            let mut astray = image.bytes.without(&self.written).differing_units(&after.bytes, 1);
            astray.extend(self.erased_outside(&after).into_iter().filter(|_| !self.accepted.neighbours));
            if astray.is_empty() || self.change.complaint.is_some() {
                break;
            }
            // The sectors are larger than we were told, or flash was not as the backup read it.
            let wider = region.erase_extent(&Span::merge(astray.into_iter().chain(image.bytes.spans()), 0));
            let wider = Span::subtract(wider, &region.erase_extent(&self.left_unread()));
            self.written = Span::merge(wider.into_iter().chain(self.written.iter().copied()), 0);
            self.program(&[]).await?;
            after = self.read_back().await?;
        }
        Ok(after)
    }

    async fn first_write(&mut self, doomed: &[Span]) -> Result<(), Failure> {
        if !doomed.is_empty() {
            // Their sectors may get nothing to program, and would then stay as they are.
            self.note_owed();
            self.change.erase_sectors(doomed).await?;
            return self.program(&[]).await.map(drop);
        }
        // The old program may have run since the backup, and stored something.
        let watched: Vec<Span> =
            self.change.backup.bytes.spans().filter_map(|block| hull(&self.written, block)).collect();
        let latest = self.program(&watched).await?;
        let earlier = &self.change.backup;
        if earlier.bytes.within(latest.spans()) == latest {
            return Ok(());
        }
        let contents =
            Contents { bytes: earlier.bytes.joined(&latest), unreadable: earlier.unreadable.clone(), sound: None };
        let backup =
            backup::save(self.change.target, self.change.region, contents, &mut self.history, Some(self.source))?;
        std::mem::replace(&mut self.change.backup, backup).unfinished.remove();
        let owed = self.owed.bytes().without(&self.written).joined(&self.plan.recovered);
        let plan = Plan::new(self.placed, &self.change.backup, &self.history, &owed, !self.accepted.neighbours);
        let done = std::mem::replace(&mut self.plan, plan).program.within(self.written.iter().copied());
        if done != self.plan.program.within(self.written.iter().copied()) {
            self.program(&[]).await?;
        }
        Ok(())
    }

    async fn program(&mut self, watched: &[Span]) -> Result<Sparse, Failure> {
        self.change.report.unchanged_bytes = self.placed.image.bytes.without(&self.written).len();
        self.note_owed();
        self.change.program(&self.plan.program.within(self.written.iter().copied()), watched).await
    }

    /// If this write is cut short after its erase, the next one is to put the neighbours back.
    fn note_owed(&mut self) {
        let at_stake = self.plan.neighbours.within(self.written.iter().copied().filter(|_| !self.accepted.neighbours));
        self.owed.replace(&self.written, &at_stake);
    }

    fn left_unread(&self) -> Vec<Span> {
        Span::subtract(self.change.backup.unreadable.iter().copied(), &self.written)
    }

    fn erased_outside(&self, after: &ReadBack) -> Vec<Span> {
        neighbours::erased_outside(&self.plan.neighbours, &self.written, &after.bytes, self.placed.region.part.blank())
    }

    async fn read_back(&mut self) -> Result<ReadBack, Failure> {
        let backup = &self.change.backup;
        let blocks = Span::merge(backup.bytes.spans().chain(backup.unreadable.iter().copied()), 0);
        let readable = Span::subtract(blocks, &self.left_unread());
        let spans: Vec<Span> = readable.into_iter().filter_map(|block| hull(&self.plan.of_interest, block)).collect();
        // Blocks that were not written are read again too: the old program or another tool may have changed them since.
        let is_untouched = self.change.complaint.is_none() && !flash_io::has_changed(self.change.target);
        let after = match backup.sound.clone().filter(|_| is_untouched) {
            Some(earlier) => earlier,
            None => self.change.read_back(&spans).await?,
        };
        let leftovers = self.leftovers(&after);
        if leftovers.is_empty() {
            return Ok(after);
        }
        self.change.erase_sectors(&leftovers).await?;
        self.change.read_back(&spans).await
    }

    /// A sector that is to be all blank was not written, so it was not erased either.
    fn leftovers(&self, after: &ReadBack) -> Vec<Span> {
        let Placed { image, region, .. } = self.placed;
        let programmed = self.plan.program.within(self.written.iter().copied());
        if self.change.complaint.is_some() || verify::Difference::between(&programmed, after).is_some() {
            return Vec::new();
        }
        let to_be_blank =
            image.bytes.within(self.written.iter().copied()).without(&programmed.spans().collect::<Vec<_>>());
        to_be_blank.differing_units(&after.bytes, region.write_unit())
    }

    async fn judge(mut self, after: &ReadBack) -> Verdict {
        let image = &self.placed.image;
        let at_stake = self.plan.neighbours.within(self.written.iter().copied().chain(self.erased_outside(after)));
        let checked_to = self.change.backup.bytes.spans().last().map_or(0, Span::last);
        self.change.report.erased_beyond_image.0 = neighbours::losses(&at_stake, &after.bytes, checked_to);
        if !flash_io::has_changed(self.change.target) {
            self.change.report.write_note = Some("Flash held the image already, so nothing was erased or written.");
        }
        let mut verdict = verify::holds(&image.bytes, after, Expected::Image, |address| image.section_at(address));
        if verdict.is_verified() {
            loaded::keep(self.change.target, image).await;
        }
        if !self.accepted.neighbours && !at_stake.is_empty() {
            verdict = verdict.and(verify::holds(&at_stake, after, Expected::Neighbours, |_| None));
        }
        if verify::Difference::between(&at_stake, after).is_none() {
            let sectors = self.placed.region.erase_extent(&image.bytes.spans().collect::<Vec<_>>());
            self.owed.replace(&Span::merge(sectors.into_iter().chain(self.written.clone()), 0), &Sparse::default());
            self.change.report.neighbours_recovered = ranges(&Span::merge(self.plan.recovered.spans(), READ_GAP));
        }
        self.history.wrote(self.placed, &after.bytes);
        self.history.save();
        let differing = image.bytes.differing_units(&after.bytes, 1);
        match verdict {
            Verdict::Failed(mismatch)
                if !differing.is_empty()
                    && self.change.complaint.is_none()
                    && image.is_apart_from_program(&differing)
                    && (self.accepted.neighbours || verify::Difference::between(&at_stake, after).is_none()) =>
            {
                self.change.settings_differ(mismatch, &differing, after)
            }
            verdict => self.change.judged(verdict, after),
        }
    }
}

/// From the first to the last of `spans` inside `block`.
fn hull(spans: &[Span], block: Span) -> Option<Span> {
    let mut inside = spans.iter().filter_map(|span| span.intersection(block));
    let first = inside.next()?;
    Some(Span::between(first.start, inside.next_back().unwrap_or(first).end()))
}
