//! What a write is to leave in flash, and which sectors that takes.

use super::backup::Backup;
use super::owed::still_missing;
use super::{History, Placed};
use crate::base::Span;
use crate::program::image::Sparse;

/// Flash with a wider write unit has ECC, and a unit then takes only one write.
const WIDEST_UNIT_WITHOUT_ECC: u32 = 4;

pub struct Plan {
    /// The data beside the image in the backup's blocks, without what is left of our earlier programs.
    pub neighbours: Sparse,
    /// Those of them that an earlier write erased and did not put back.
    pub recovered: Sparse,
    /// The rest of the image's sectors, if its data is to be kept.
    pub kept: Vec<Span>,
    /// What each sector gets if it is written.
    pub program: Sparse,
    /// The sectors that do not hold that yet.
    pub changed: Vec<Span>,
    /// All that is to be in flash, or was.
    pub of_interest: Vec<Span>,
}

impl Plan {
    pub fn new(placed: &Placed, backup: &Backup, history: &History, owed: &Sparse, keep_neighbours: bool) -> Self {
        let Placed { image, region, is_backup } = placed;
        let (image, blank, unit) = (&image.bytes, region.part.blank(), region.write_unit());
        let spans: Vec<Span> = image.spans().collect();
        let units = Span::merge(spans.iter().map(|span| span.aligned(unit)), 0);

        let kept = Span::subtract(region.erase_extent(&units).into_iter().filter(|_| keep_neighbours), &spans);
        let recovered = still_missing(&owed.within(kept.iter().copied()), backup, blank);
        let beside = backup.bytes.without(&spans).without(&history.tail(placed)).joined(&recovered);
        let neighbours = beside.within(beside.used_units(blank, 1));

        let wanted = if keep_neighbours { neighbours.joined(image) } else { image.clone() };
        // A blank unit is left erased, for the firmware to write. Without ECC that gains nothing, and splits the image.
        let whole_units = units.iter().copied().filter(|_| unit <= WIDEST_UNIT_WITHOUT_ECC && !is_backup);
        let program = Sparse::filled(wanted.used_units(blank, unit).into_iter().chain(whole_units), blank);

        let unread = Span::common(&spans, &backup.unreadable);
        let differing = image.differing_units(&backup.bytes, unit).into_iter().chain(unread).chain(recovered.spans());
        let in_use = backup.bytes.used_units(blank, unit).into_iter().chain(spans).chain(recovered.spans());
        Self {
            program: program.overlaid(&wanted),
            changed: region.erase_extent(&Span::merge(differing, 0)),
            of_interest: Span::merge(in_use, 0),
            neighbours,
            recovered,
            kept,
        }
    }
}
