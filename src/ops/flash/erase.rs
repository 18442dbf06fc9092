//! Erasing flash: back up, erase, read back.

use super::change::Change;
use super::owed::Owed;
use super::{History, Region, backup, unreadable};
use crate::base::{Failure, Span};
use crate::program::image::Sparse;
use crate::reports::FlashChange;
use crate::session::Board;
use crate::verify::{self, Expected, Verdict};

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
    let backup = call.stage("backing up", 0.3, backup::take(target, region, spans, &mut history, None)).await?;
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
            call.stage("erasing", 0.7, change.erase_sectors(&Span::common(&starts.collect::<Vec<_>>(), &spans)))
                .await?;
        }
        let readable = Span::merge(change.backup.bytes.spans().chain(spans.iter().copied()), 0);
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
    let neighbours = beside.within(beside.used_units(blank, 1));
    let mut verdict = verify::holds(&Sparse::filled(spans, blank), &after, Expected::BlankFlash, |_| None);
    if !neighbours.is_empty() {
        verdict = verdict.and(verify::holds(&neighbours, &after, Expected::SectorsBeside, |_| None));
    }
    Ok(change.judged(verdict, &after))
}
