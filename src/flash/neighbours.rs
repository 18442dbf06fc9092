//! What a write did to the flash beside the image.

use serde_json::{Value, json};

use super::placement::ranges;
use crate::base::{Span, hex};
use crate::image::Sparse;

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

/// The `erased_beyond_image` field.
pub fn losses(neighbours: &Sparse, after: &Sparse, checked_to: u32) -> Value {
    let lost = neighbours.differing_units(after, 1);
    let (Some(first), Some(last)) = (lost.first(), lost.last()) else {
        return json!({"bytes": 0, "checked_to": hex(checked_to)});
    };
    json!({
        "bytes": lost.iter().map(|span| span.len).sum::<u32>(),
        "from": hex(first.start),
        "to": hex(last.last()),
        "checked_to": hex(checked_to),
        "ranges": ranges(&Span::merge(lost.iter().copied(), RANGE_GAP)),
        "note": "Data that shared a sector with the image; it is in the backup.",
    })
}
