//! What the kernel's heap says of itself, and of the blocks that it gave out.

use super::layout::Layout;
use crate::base::Span;
use crate::program::rtos::{Heap, Ram, Task, stack};

/// A link and a size lie before each block of heap_4.
const HEADER: u32 = 8;
const TAKEN: u32 = 1 << 31;

impl Layout {
    pub(super) fn heap(&self, ram: &Ram) -> Option<Heap> {
        let [free, least_free_bytes, end] =
            [self.heap_free, self.heap_least_free, self.heap_end].map(|span| ram.number(span?));
        let bytes = self.heap.map(|heap| heap.len.into()).filter(|&len| len > 0);
        (end != Some(0)).then_some(Heap { object: None, free_bytes: free?, least_free_bytes, bytes })
    }

    /// A deleted object keeps its looks until its memory is used again.
    pub(super) fn is_freed(&self, address: u32, ram: &Ram) -> bool {
        self.size_word(address, ram).is_some_and(|size| size & TAKEN == 0)
    }

    /// Most configurations do not record where a stack ends, but its block or its variable does.
    pub(super) fn add_stack_sizes(&self, tasks: &mut [Task], symbols: &[(String, Span)], ram: &Ram) {
        let bases: Vec<u32> = tasks.iter().map(|task| task.stack_base).collect();
        for task in tasks.iter_mut().filter(|task| task.stack_bytes.is_none()) {
            let base = task.stack_base;
            let of_block = self.size_word(base, ram).and_then(|size| size.checked_sub(TAKEN + HEADER));
            let of_block = of_block.filter(|&len| self.heap.is_some_and(|heap| heap.covers(Span::new(base, len))));
            let of_variable = || symbols.iter().find(|(_, span)| span.start == base).map(|(_, span)| span.len);
            let is_its_own =
                |&len: &u32| bases.iter().filter(|&&other| Span::new(base, len).contains(other)).count() == 1;
            task.stack_bytes = of_block.or_else(of_variable).filter(is_its_own);
        }
    }

    fn size_word(&self, block: u32, ram: &Ram) -> Option<u32> {
        let header = Span::new(block.checked_sub(HEADER)?, HEADER);
        self.heap_end.and(self.heap).filter(|heap| heap.covers(header))?;
        stack::words(ram.at_hand(header)?, 1).map(|[size]| size)
    }
}
