//! Which memory a data cache can hide from the debugger.

use super::Part;
use crate::base::Span;
use crate::cortexm::EXTERNAL_MEMORY;

/// Tightly coupled memory is never cached, and neither is anything but RAM and external memory.
const CACHEABLE: [Span; 2] = [Span::new(0x2002_0000, 0x0FFE_0000), Span::new(0x3002_0000, 0x0FFE_0000)];
const CACHEABLE_ON_H7: Span = Span::new(0x3000_0000, 0x2_0000);
/// Most F7 parts have only 64 KB of DTCM.
const CACHEABLE_ON_F7: Span = Span::new(0x2001_0000, 0x1_0000);

impl Part {
    pub fn may_cache(&self, span: Span) -> bool {
        let on_f7 = (self.series == "STM32F7").then_some(CACHEABLE_ON_F7);
        CACHEABLE.into_iter().chain([CACHEABLE_ON_H7, EXTERNAL_MEMORY]).chain(on_f7).any(|range| range.overlaps(span))
    }
}
