//! Which parts of flash a write can leave alone.

use super::Region;
use crate::base::Span;
use crate::image::Sparse;

/// The erase blocks in which a byte of `image` differs from `present`. One that was not read differs.
pub fn blocks_to_write(region: &Region, image: &Sparse, present: &Sparse) -> Vec<Span> {
    let mut units: Vec<Span> = Vec::new();
    for run in image.runs() {
        let old = present.get(run.span()).unwrap_or_default();
        for (at, (address, byte)) in (run.address..=u32::MAX).zip(&run.bytes).enumerate() {
            if old.get(at) != Some(byte) && !units.last().is_some_and(|last| last.contains(address)) {
                units.push(Span::new(address, 1).aligned(region.write_unit()));
            }
        }
    }
    let units = Span::merge(units, 0);
    Span::merge(region.erase_extent(units.clone()).into_iter().chain(units), 0)
}

/// The bytes that lie in none of `blocks`, which are in order and apart.
pub fn outside(bytes: &Sparse, blocks: &[Span]) -> Sparse {
    let starts = [0].into_iter().chain(blocks.iter().map(|block| block.end()));
    let ends = blocks.iter().map(|block| u64::from(block.start)).chain([1 << 32]);
    bytes.within(starts.zip(ends).filter_map(|(start, end)| Some(Span::between(start.try_into().ok()?, end))))
}
