//! What a write did to the flash beside the image.

use crate::base::Span;
use crate::program::image::Sparse;
use crate::reports::{Hex, LostNeighbours, ranges};

/// Losses this close together are named as one range.
const RANGE_GAP: u32 = 256;

/// The neighbours outside the sectors that were to be `written` which have been erased all the same.
/// Any other change out there is the firmware's own.
pub fn erased_outside(neighbours: &Sparse, written: &[Span], after: &Sparse, blank: u8) -> Vec<Span> {
    let changed = neighbours.without(written).differing_units(after, 1);
    let is_blank = |span: &Span| {
        let around = Span::new(span.start, 1).aligned(RANGE_GAP);
        after.within([around]).iter().all(|(_, byte)| byte == blank)
    };
    changed.into_iter().filter(is_blank).collect()
}

pub fn losses(neighbours: &Sparse, after: &Sparse, checked_to: u32) -> LostNeighbours {
    let lost = neighbours.differing_units(after, 1);
    let (Some(first), Some(last)) = (lost.first(), lost.last()) else { return LostNeighbours::default() };
    LostNeighbours {
        bytes: lost.iter().map(|span| span.len).sum(),
        from: Some(Hex(first.start)),
        to: Some(Hex(last.last())),
        checked_to: Some(Hex(checked_to)),
        ranges: ranges(&Span::merge(lost.iter().copied(), RANGE_GAP)),
        note: Some("Data that shared a sector with the image; it is in the backup."),
    }
}
