//! What a write does to the flash beside the image.

use serde_json::{Value, json};

use super::placement::ranges;
use crate::base::{Span, hex};
use crate::image::{Run, Sparse};

/// Losses this close together are named as one range.
const RANGE_GAP: u32 = 256;

/// The bytes of `before` that are not blank and not the image's to replace.
pub fn in_use(before: &Sparse, image: &Sparse, blank: u8) -> Sparse {
    let without_image = before.clone().overlaid(&Sparse::filled(image.spans(), blank));
    without_image.within(without_image.used_units(blank, 1))
}

/// The `erased_beyond_image` field, and whether anything was lost.
pub fn losses(neighbours: &Sparse, after: &Sparse, checked_to: u32) -> (Value, bool) {
    let changed = |run: &Run| {
        let now = after.get(run.span()).unwrap_or_default();
        let bytes = (run.address..=u32::MAX).zip(&run.bytes).enumerate();
        bytes
            .filter(|(at, (_, byte))| now.get(*at) != Some(byte))
            .map(|(_, (address, _))| Span::new(address, 1))
            .collect::<Vec<_>>()
    };
    let lost: Vec<Span> = neighbours.runs().iter().flat_map(changed).collect();
    let (Some(first), Some(last)) = (lost.first(), lost.last()) else {
        return (json!({"bytes": 0, "checked_to": hex(checked_to)}), false);
    };
    let field = json!({
        "bytes": lost.len(),
        "from": hex(first.start),
        "to": hex(last.start),
        "checked_to": hex(checked_to),
        "ranges": ranges(&Span::merge(lost.iter().copied(), RANGE_GAP)),
        "note": "Data that shared a sector with the image; it is in the backup. keep_neighbours: true preserves such data.",
    });
    (field, true)
}
