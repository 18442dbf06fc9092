//! Back up, change, read back.

use std::path::Path;

use super::backup::{self, Backup};
use super::{Placed, Region, changes, neighbours};
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::image::{Image, Sparse};
use crate::probe::{Access, Attempt, ReadBack, Target};
use crate::verify::{self, Verdict};

/// Spans this close are read in one launch, which costs about as much as reading the gap.
const READ_GAP: u32 = 4 << 10;

/// Whether the target holds `expected`, which is part of `image`. Changes nothing.
pub async fn compare(
    target: &mut Target,
    access: Access,
    image: &Image,
    expected: &Sparse,
) -> Result<Verdict, Failure> {
    let read = read(target, access, Span::merge(expected.spans(), READ_GAP)).await?;
    Ok(verify::holds(expected, &read, "the image", |address| image.section_at(address)))
}

pub async fn write(
    target: &mut Target,
    placed: &Placed,
    source: &Path,
    keep_neighbours: bool,
) -> Result<Verdict, Failure> {
    let Placed { image, region, is_backup } = placed;
    let (errand, blank, unit) = (target.errand(), region.part.blank(), region.write_unit());
    let spans = Span::merge(image.bytes.spans().map(|span| span.aligned(unit)), 0);
    let backup = errand.stage("backing up", 0.25, backup::take(target, region, &spans, Some(source))).await?;

    // A blank write unit is left erased where that is ours to choose: ECC flash takes one write.
    let program = match (is_backup, keep_neighbours) {
        (true, _) => image.bytes.within(image.bytes.used_units(blank, unit)),
        (false, true) => {
            let merged = backup.bytes.within(region.erase_extent(spans.clone())).overlaid(&image.bytes);
            merged.within(merged.used_units(blank, unit))
        }
        (false, false) => Sparse::filled(spans.iter().copied(), blank).overlaid(&image.bytes),
    };
    let neighbours = neighbours::in_use(&backup.bytes, &image.bytes, blank);
    let wanted = Span::merge(image.bytes.spans().chain(neighbours.spans()), 0);
    let to_read: Vec<Span> = backup.bytes.spans().filter_map(|block| hull(&wanted, block)).collect();

    let changed = changes::blocks_to_write(region, &image.bytes, &backup.bytes);
    let unchanged = changes::outside(&image.bytes, &changed).len();
    let whole_write_restores = match keep_neighbours {
        true => backup.bytes.within(wanted).within(program.spans().chain(image.bytes.spans())),
        false => image.bytes.clone(),
    };
    let left_alone = changes::outside(&whole_write_restores, &changed);

    let mut change = Change { target, region, backup: &backup, complaint: None, erased: Vec::new() };
    let plan = Plan { image: &image.bytes, program: &program, to_read, blanks_too: *is_backup || keep_neighbours };
    let outcome = async {
        change.target.journal().note("unchanged_bytes", unchanged);
        let after = change.carry_out(&plan, &program.within(changed)).await?;
        if change.complaint.is_some() || verify::Difference::between(&left_alone, &after).is_none() {
            return Ok(after);
        }
        // The sectors are larger than we were told, or flash was not as the backup read it.
        change.target.journal().note("unchanged_bytes", 0);
        change.carry_out(&plan, &program).await
    };
    let after = match outcome.await {
        Ok(after) => after,
        Err(failure) => return Ok(change.unchecked(failure)),
    };

    let (losses, lost) =
        neighbours::losses(&neighbours, &after.bytes, backup.bytes.spans().last().map_or(0, Span::last));
    change.target.journal().note("erased_beyond_image", losses);
    if !change.target.has_changed_flash() {
        change.target.journal().note("write_note", "Flash held the image already, so nothing was erased or written.");
    }
    let mut verdict = verify::holds(&image.bytes, &after, "the image", |address| image.section_at(address));
    if verdict.is_verified() {
        change.target.recall_load(image).await;
    }
    if keep_neighbours && (lost || !neighbours.is_empty()) {
        verdict = verdict.and(verify::holds(&neighbours, &after, "its neighbours", |_| None));
    }
    Ok(change.judged(verdict, &after))
}

/// Erases `span`, which is all of flash or whole sectors.
pub async fn erase(
    target: &mut Target,
    region: &Region,
    span: Span,
    sectors: Option<Vec<u32>>,
) -> Result<Verdict, Failure> {
    let errand = target.errand();
    let backup = errand.stage("backing up", 0.3, backup::take(target, region, &[span], None)).await?;
    let mut change = Change { target, region, backup: &backup, complaint: None, erased: Vec::new() };
    let blocks: Vec<Span> = backup.bytes.spans().collect();
    let outcome = async {
        let attempt = errand.stage("erasing", 0.7, change.target.erase(region.write_access(), sectors)).await?;
        change.record(attempt);
        errand.stage("reading back", 0.99, change.read_back(&blocks)).await
    };
    let after = match outcome.await {
        Ok(after) => after,
        Err(failure) => return Ok(change.unchecked(failure)),
    };
    let blank = Sparse::filled([span], region.part.blank());
    let neighbours = neighbours::in_use(&backup.bytes, &blank, region.part.blank());
    let mut verdict = verify::holds(&blank, &after, "blank flash", |_| None);
    if !neighbours.is_empty() {
        verdict = verdict.and(verify::holds(&neighbours, &after, "the sectors beside it", |_| None));
    }
    Ok(change.judged(verdict, &after))
}

async fn read(target: &mut Target, access: Access, spans: Vec<Span>) -> Result<ReadBack, Failure> {
    target.upload(access, spans.into_iter().map(effects::clear).collect::<Result<_, _>>()?).await
}

/// From the first to the last of `spans` inside `block`.
fn hull(spans: &[Span], block: Span) -> Option<Span> {
    let mut inside = spans.iter().filter_map(|span| span.intersection(block));
    let first = inside.next()?;
    Some(Span::between(first.start, inside.next_back().unwrap_or(first).end()))
}

/// What a write is to leave in flash.
struct Plan<'a> {
    image: &'a Sparse,
    /// All that is programmed where flash holds none of the image.
    program: &'a Sparse,
    to_read: Vec<Span>,
    /// The image has blank bytes that `program` leaves out.
    blanks_too: bool,
}

/// A change to flash that has its backup.
struct Change<'a> {
    target: &'a mut Target,
    region: &'a Region,
    backup: &'a Backup,
    complaint: Option<Failure>,
    erased: Vec<String>,
}

impl Change<'_> {
    /// Programs `part` of the plan, and reads all of it back.
    async fn carry_out(&mut self, plan: &Plan<'_>, part: &Sparse) -> Result<ReadBack, Failure> {
        let errand = self.target.errand();
        errand.stage("writing", 0.7, self.program(part)).await?;
        let after = errand.stage("reading back", 0.9, self.read_back(&plan.to_read)).await?;
        if plan.blanks_too && self.erase_leftovers(plan.image, plan.program, &after).await? {
            return self.read_back(&plan.to_read).await;
        }
        Ok(after)
    }

    async fn program(&mut self, bytes: &Sparse) -> Result<Vec<(u32, u32)>, Failure> {
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let attempt = self.target.download(self.region.write_access(), bytes).await?;
        Ok(self.record(attempt))
    }

    async fn read_back(&mut self, spans: &[Span]) -> Result<ReadBack, Failure> {
        read(self.target, self.region.write_access(), spans.to_vec()).await
    }

    /// A sector that is to be all blank was not written, so it was not erased either.
    /// True if there was one.
    async fn erase_leftovers(
        &mut self,
        image: &Sparse,
        programmed: &Sparse,
        after: &ReadBack,
    ) -> Result<bool, Failure> {
        let (blank, unit) = (self.region.part.blank(), self.region.write_unit());
        let dirty = after.bytes.within(image.spans()).overlaid(&Sparse::filled(programmed.spans(), blank));
        let leftovers = after.bytes.within(dirty.used_units(blank, unit));
        let write_took = verify::Difference::between(programmed, after)
            .is_none_or(|difference| !image.spans().any(|span| span.contains(difference.first)));
        if leftovers.is_empty() || self.complaint.is_some() || !write_took {
            return Ok(false);
        }
        let known = self.region.sectors();
        let sectors: Vec<u32> = if known.is_empty() {
            // Only a write makes the programmer tell which sectors these addresses are in.
            let announced = self.program(&leftovers).await?;
            announced.into_iter().flat_map(|(first, last)| (first..=last).take(4096)).collect()
        } else {
            let is_dirty = |sector: &Span| leftovers.spans().any(|span| span.overlaps(*sector));
            (0..).zip(known).filter(|(_, sector)| is_dirty(sector)).map(|(number, _)| number).collect()
        };
        let sectors: std::collections::BTreeSet<u32> = sectors.into_iter().collect();
        if !sectors.is_empty() {
            let attempt = self.target.erase(self.region.write_access(), Some(sectors.into_iter().collect())).await?;
            self.record(attempt);
        }
        Ok(true)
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
    fn unchecked(self, failure: Failure) -> Verdict {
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
    fn judged(self, verdict: Verdict, after: &ReadBack) -> Verdict {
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
