//! Whether memory holds what it should, and whether words read from it can be believed.

use super::{Verdict, verified};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::image::Sparse;
use crate::probe::{ReadBack, Readout};

/// Tightly coupled memory is never cached, and neither is anything but RAM and external memory.
const CACHEABLE: [Span; 2] = [Span::new(0x2002_0000, 0x0FFE_0000), Span::new(0x3002_0000, 0x0FFE_0000)];
const CACHEABLE_ON_H7: Span = Span::new(0x3000_0000, 0x2_0000);
/// Most F7 parts have only 64 KB of DTCM.
const CACHEABLE_ON_F7: Span = Span::new(0x2001_0000, 0x1_0000);
const EXTERNAL_MEMORY: Span = Span::new(0x6000_0000, 0x4000_0000);

/// How a read-back departs from what was expected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Difference {
    pub first: u32,
    pub bytes: usize,
    only_zeros: bool,
}

impl Difference {
    /// A byte that was not read counts as different.
    pub fn between(expected: &Sparse, read: &ReadBack) -> Option<Self> {
        let is_equal = |run: &&crate::image::Run| read.bytes.get(run.span()) == Some(&run.bytes);
        let unequal_runs = expected.runs().iter().filter(|run| !is_equal(run));
        let bytes = unequal_runs.flat_map(|run| (run.address..=u32::MAX).zip(&run.bytes));
        let found = bytes.map(|(address, byte)| (address, *byte, read.bytes.byte(address)));
        found.filter(|(_, byte, found)| *found != Some(*byte)).fold(None, |so_far, (first, _, found)| {
            let Self { first, bytes, only_zeros } = so_far.unwrap_or(Self { first, bytes: 0, only_zeros: true });
            Some(Self { first, bytes: bytes + 1, only_zeros: only_zeros && found == Some(0) })
        })
    }
}

/// Compares every byte. `what` names the expected bytes, and `section_at` a place in them.
pub fn holds<'a>(
    expected: &Sparse,
    read: &ReadBack,
    what: &str,
    section_at: impl Fn(u32) -> Option<&'a str>,
) -> Verdict {
    let total = expected.len();
    let Some(difference) = Difference::between(expected, read) else {
        return match total {
            0 => Verdict::unverified(
                format!("{what} has no bytes to compare"),
                "Give a file with code or constants in it.",
            ),
            _ => verified(format!("read back all {total} bytes of {what} and found them equal")),
        };
    };
    if read.asleep && difference.only_zeros {
        return asleep();
    }
    let Difference { first, bytes, .. } = difference;
    let section = section_at(first).map(|name| format!(" in {name}")).unwrap_or_default();
    let message =
        format!("{bytes} of the {total} bytes of {what} differ on the target, the first at {}{section}", hex(first));
    Failure::new(ErrorKind::VerifyMismatch, message)
        .with("first_difference", hex(first))
        .with("differing_bytes", bytes)
        .into()
}

/// The claim that the words of `spans`, as `readout` has them, are what the program sees there.
pub fn words(readout: &Readout, spans: &[Span], part: &Part) -> Verdict {
    let spans: Vec<Span> = spans.iter().filter(|span| span.len > 0).map(|span| span.aligned(4)).collect();
    let doubt_of = |&span: &Span| match readout.bytes(span) {
        Some(bytes) => doubt(span, bytes, readout.slept(), readout.data_cache_on, part),
        None => Some(Verdict::unverified(format!("{span} was not read"), "Call again.")),
    };
    spans.iter().find_map(doubt_of).unwrap_or_else(|| {
        let count: u32 = Span::merge(spans, 0).iter().map(|span| span.len / 4).sum();
        verified(format!("all {count} words arrived from this probe, between two sound reads of CPUID"))
    })
}

/// Why `bytes`, the whole words of `span`, may not be what the program sees there.
pub(super) fn doubt(span: Span, bytes: &[u8], slept: bool, data_cache_on: bool, part: &Part) -> Option<Verdict> {
    let all = |word: u32| bytes.chunks(4).all(|read| read == word.to_le_bytes());
    let in_core = span.start >= 0xE000_0000;
    if !in_core && (all(ASLEEP_WORD) || (slept && all(0))) {
        return Some(asleep());
    }
    (data_cache_on && is_cacheable(span, part)).then(|| {
        Verdict::unverified(
            "the data cache is on and this RAM is cacheable, so the program may see other values than were read",
            "Put the data in DTCM or an uncached region, or have the firmware clean the cache.",
        )
    })
}

pub(super) fn is_cacheable(span: Span, part: &Part) -> bool {
    let on_f7 = (part.series == "STM32F7").then_some(CACHEABLE_ON_F7);
    CACHEABLE.into_iter().chain([CACHEABLE_ON_H7, EXTERNAL_MEMORY]).chain(on_f7).any(|range| range.overlaps(span))
}

pub(super) fn asleep() -> Verdict {
    Verdict::unverified(
        "what was read is what a sleeping core can give for any memory",
        "Have the firmware set the DBGMCU sleep bits, or read while it is awake.",
    )
}
