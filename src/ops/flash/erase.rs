//! Erasing flash: back up, erase, read back, and put back what was not to go.

use super::change::Change;
use super::owed::Owed;
use super::{History, Region, backup, unreadable};
use crate::base::{Failure, Span};
use crate::program::image::Sparse;
use crate::reports::FlashChange;
use crate::session::Board;
use crate::verify::{self, Expected, Verdict};

const WRITTEN_BACK: &str =
    "The erase also took data outside the range, so the sectors are not as described. That data was written again.";

/// Erases `spans`, which are whole sectors. All of flash means all but a secure area.
pub async fn erase(
    target: &mut Board,
    region: &Region,
    spans: &[Span],
    accept_unreadable: bool,
    report: &mut FlashChange,
    erased_bytes: &mut Option<u32>,
) -> Result<Verdict, Failure> {
    let (call, mut history) = (target.call(), History::load(target));
    let blocks = region.blocks_at_risk(spans);
    let backup =
        call.stage("backing up", 0.3, backup::take(target, region, &blocks, spans, &mut history, None)).await?;
    let is_all = region.whole().is_some_and(|whole| whole == spans);
    let mut change = Change::new(target, region, backup, report);
    let outcome = async {
        let doomed = Span::common(&change.backup.unreadable, spans);
        let secure = unreadable::secure_area(change.target, region, &doomed).await?;
        let spans = Span::subtract(spans.iter().copied(), if is_all { &secure } else { &[] });

        unreadable::check_loss(&Span::common(&doomed, &spans), &secure, accept_unreadable, change.report)?;
        *erased_bytes = Some(spans.iter().map(|span| span.len).sum());
        if is_all && secure.is_empty() && !region.has_data_banks() {
            call.stage("erasing", 0.7, change.erase_all()).await?;
        } else {
            let starts = region.possible_sectors().into_iter().map(|it| Span::new(it.start, region.write_unit()));
            // The true sectors may be smaller, and so have other starts.
            let in_use = change.backup.bytes.used_units(region.part.blank(), region.write_unit());
            let units = Span::merge(starts.chain(in_use.into_iter().filter(|_| !is_all)), 0);
            call.stage("erasing", 0.7, change.erase_sectors(&Span::common(&units, &spans))).await?;
        }
        let readable = Span::merge(change.backup.bytes.spans().chain(spans.iter().copied()), 0);
        let after = call.stage("reading back", 0.9, change.read_back(&readable)).await?;
        let beside = change.backup.bytes.without(&spans);
        let lost = lost_units(&beside, &after.bytes, region);
        if lost.is_empty() {
            return Ok((after, spans));
        }
        // The write erases these sectors again, so it has all that was in them.
        let in_use = beside.within(region.erase_extent(&lost)).used_units(region.part.blank(), region.write_unit());
        change.report.write_note = Some(WRITTEN_BACK);
        change.program(&beside.within(in_use), &[]).await?;
        Ok((call.stage("reading back", 0.99, change.read_back(&readable)).await?, spans))
    };
    let (after, spans) = match outcome.await {
        Ok(done) => done,
        Err(failure) => return Ok(change.unchecked(failure)),
    };
    history.erased(&after.bytes);
    history.save();
    Owed::load(change.target).replace(&spans, &Sparse::default());

    let (blank, beside) = (region.part.blank(), change.backup.bytes.without(&spans));
    // Further away, only an erase is our doing: the program may have run in between, and stored something.
    let at_stake = beside.within(region.blocks(&spans).into_iter().chain(lost_units(&beside, &after.bytes, region)));
    let neighbours = at_stake.within(at_stake.used_units(blank, 1));
    let mut verdict = verify::holds(&Sparse::filled(spans, blank), &after, Expected::BlankFlash, |_| None);
    if !neighbours.is_empty() {
        verdict = verdict.and(verify::holds(&neighbours, &after, Expected::SectorsBeside, |_| None));
    }
    Ok(change.judged(verdict, &after))
}

/// The write units that held data and are now blank.
fn lost_units(before: &Sparse, after: &Sparse, region: &Region) -> Vec<Span> {
    let (blank, unit) = (region.part.blank(), region.write_unit());
    let changed = before.differing_units(after, unit);
    Span::subtract(changed.iter().copied(), &after.within(changed.iter().copied()).used_units(blank, unit))
}
