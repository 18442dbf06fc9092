//! How far a program's heap and main stack have grown, where its memory shows that.

use super::image::{Image, ram_in_use};
use super::variables::DebugInfo;
use crate::base::{Span, word_of};

/// Where linker scripts say that newlib's heap starts.
const HEAP_STARTS: [&str; 2] = ["_end", "end"];
/// The pointer that `_sbrk` moves, in CubeMX's files and in libnosys.
const HEAP_ENDS: [&str; 3] = ["__sbrk_heap_end", "_sbrk::heap_end", "heap_end"];
/// Full newlib can give memory back, and then only this knows the most.
const HEAP_MOST: &str = "__malloc_max_sbrked_mem";
/// What start-up code usually fills a stack with.
const PAINTS: [u32; 8] =
    [0xA5A5_A5A5, 0xAAAA_AAAA, 0xC5C5_C5C5, 0xCCCC_CCCC, 0xCDCD_CDCD, 0xDEAD_BEEF, 0xEFEF_EFEF, 0xFEFE_FEFE];
/// Fewer could be a program's data.
const PAINTED_WORDS: usize = 8;
const STACK_LIMIT: u32 = 32 << 10;

/// The memory that tells.
pub struct Marks {
    heap_start: Option<u32>,
    heap_end: Option<u32>,
    heap_most: Option<u32>,
    /// From above the variables to the top of the main stack.
    pub stack: Option<Span>,
}

impl Marks {
    pub fn of(image: &Image, names: &DebugInfo) -> Self {
        let word = |name: &&str| names.span_of(name).ok().filter(|span| span.len == 4).map(|span| span.start);
        let heap_start = HEAP_STARTS.iter().find_map(|name| image.label(name));
        let stack = image.vector_table(|address| address).and_then(|table| {
            let (top, bank) = (table.initial_sp & !3, ram_in_use(&[], Some(table.initial_sp)).pop()?);
            let ends = image.data_symbols().into_iter().filter_map(|(_, span)| u32::try_from(span.end()).ok());
            let floors = ends.chain(heap_start).chain([bank.start, top.saturating_sub(STACK_LIMIT)]);
            Some(Span::between(floors.filter(|&floor| floor < top).max()?, top.into()).aligned(4))
        });
        Self { heap_start, heap_end: HEAP_ENDS.iter().find_map(word), heap_most: word(&HEAP_MOST), stack }
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.heap_end.into_iter().chain(self.heap_most).map(Span::word).chain(self.stack)
    }

    /// The most that `malloc` has taken from `_sbrk`.
    pub fn heap_bytes(&self, word: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        let by_pointer = || match word(self.heap_end?)? {
            // It is set at the first call.
            0 => Some(0),
            end => end.checked_sub(self.heap_start?),
        };
        self.heap_most.map_or_else(by_pointer, &word)
    }

    /// `bytes` are those of [`Self::stack`]. A frame can leave paint inside it, so the lowest paint above the heap counts.
    pub fn stack_bytes(&self, bytes: &[u8], heap_bytes: Option<u32>) -> Option<u32> {
        let stack = self.stack?;
        let heap_top = self.heap_start.zip(heap_bytes).map_or(0, |(start, len)| start.saturating_add(len));
        let skipped = if stack.contains(heap_top) { (heap_top - stack.start).div_ceil(4) } else { 0 };
        let words: Vec<u32> = bytes.chunks_exact(4).skip(skipped as usize).map(word_of).collect();
        let mut above = words.len();
        let paint = words.chunk_by(|one, next| one == next).find(|run| {
            above -= run.len();
            run.len() >= PAINTED_WORDS && PAINTS.contains(&run[0])
        });
        paint.and(u32::try_from(4 * above).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stack_ends_at_the_lowest_paint_that_is_not_the_heaps() {
        let runs = [(PAINTS[0], 10), (7, 2), (PAINTS[3], 20), (1, 3), (PAINTS[3], 9), (2, 6)];
        let bytes: Vec<u8> = runs.iter().flat_map(|(word, count)| word.to_le_bytes().repeat(*count)).collect();
        let stack = Some(Span::new(0x2000_0000, 200));
        let marks = Marks { heap_start: Some(0x2000_0000), heap_end: None, heap_most: None, stack };
        assert_eq!(marks.stack_bytes(&bytes, Some(48)), Some(4 * 18));
        assert_eq!(marks.stack_bytes(&[0; 200], Some(48)), None);
    }
}
