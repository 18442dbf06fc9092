//! Erasing flash: back up, erase, read back.

use super::change::Change;
use super::{History, Region, backup, unreadable};
use crate::base::{Failure, Span};
use crate::image::Sparse;
use crate::probe::Target;
use crate::verify::{self, Verdict};

/// Erases `spans`, which are whole sectors. All of flash means all but a secure area.
pub async fn erase(
    target: &mut Target,
    region: &Region,
    spans: &[Span],
    accept_unreadable: bool,
) -> Result<Verdict, Failure> {
    let (errand, mut history) = (target.errand(), History::load(target));
    let backup = errand.stage("backing up", 0.3, backup::take(target, region, spans, &mut history, None)).await?;
    let is_all = region.whole().is_some_and(|whole| whole == spans);
    let mut change = Change::new(target, region, backup);
    let outcome = async {
        let doomed = Span::common(&change.backup.unreadable, spans);
        let secure = unreadable::secure_area(change.target, region, &doomed).await?;
        let spans = Span::subtract(spans.iter().copied(), if is_all { &secure } else { &[] });
        let journal = change.target.journal();
        unreadable::check_loss(&Span::common(&doomed, &spans), &secure, accept_unreadable, journal)?;
        journal.note("length_bytes", spans.iter().map(|span| span.len).sum::<u32>());
        if is_all && secure.is_empty() && !region.has_data_banks() {
            errand.stage("erasing", 0.7, change.erase_all()).await?;
        } else {
            let starts = region.possible_sectors().into_iter().map(|it| Span::new(it.start, region.write_unit()));
            errand
                .stage("erasing", 0.7, change.erase_sectors(&Span::common(&starts.collect::<Vec<_>>(), &spans)))
                .await?;
        }
        let readable = Span::merge(change.backup.bytes.spans().chain(spans.iter().copied()), 0);
        Ok((errand.stage("reading back", 0.99, change.read_back(&readable)).await?, spans))
    };
    let (after, spans) = match outcome.await {
        Ok(done) => done,
        Err(failure) => return Ok(change.unchecked(failure)),
    };
    history.erased(&after.bytes);
    history.owed = history.owed.without(&spans);
    history.save();

    let (blank, beside) = (region.part.blank(), change.backup.bytes.without(&spans));
    let neighbours = beside.within(beside.used_units(blank, 1));
    let mut verdict = verify::holds(&Sparse::filled(spans, blank), &after, "blank flash", |_| None);
    if !neighbours.is_empty() {
        verdict = verdict.and(verify::holds(&neighbours, &after, "the sectors beside it", |_| None));
    }
    Ok(change.judged(verdict, &after))
}
