//! Whether memory holds what it should, and whether words read from it can be believed.

use super::{Expected, Fact, Verdict, verified};
use crate::base::{Advice, Detail, ErrorKind, Failure, Span, hex};
use crate::cortexm::PRIVATE_BUS;
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::program::blanks::Filled;
use crate::program::image::Sparse;
use crate::session::ReadBack;
use crate::session::Readout;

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
        let is_equal = |run: &&crate::program::image::Run| read.bytes.get(run.span()) == Some(&run.bytes);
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
    what: Expected,
    section_at: impl Fn(u32) -> Option<&'a str>,
) -> Verdict {
    let total = expected.len();
    let Some(difference) = Difference::between(expected, read) else {
        return match total {
            0 => Verdict::unverified(
                format!("{what} has no bytes to compare"),
                "Give a file with code or constants in it.",
            ),
            _ => verified(Fact::Equal(total, what)),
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
        .with(Detail::FirstDifference(hex(first)))
        .with(Detail::DifferingBytes(bytes))
        .into()
}

/// The claim that the target holds `expected` everywhere but in the blanks that were `filled`.
pub fn holds_but_for(filled: Filled, expected: &Sparse, read: &ReadBack) -> Verdict {
    let rest = expected.without(&filled.bytes.spans().collect::<Vec<_>>());
    verified(Fact::FilledIn(filled)).and(holds(&rest, read, Expected::RestOfImage, |_| None))
}

/// The claim that the words of `spans`, as `readout` has them, are what the program sees there.
pub fn words(readout: &Readout, spans: &[Span], part: &Part) -> Verdict {
    let spans: Vec<Span> = spans.iter().filter(|span| span.len > 0).map(|span| span.aligned(4)).collect();
    let mut read = Vec::new();
    for &span in &spans {
        match readout.bytes(span) {
            Some(bytes) => read.push((span, bytes)),
            None => return Verdict::unverified(format!("{span} was not read"), "Call again."),
        }
    }
    let of_image = Some(&readout.witness[..]).filter(|readings| !readings.is_empty());
    let none_to_be_had = no_witness(part).filter(|_| !readout.is_of_a_halt());
    let bus = Bus { slept: readout.slept(), witness: readout.flash_witness.as_deref().or(of_image).or(none_to_be_had) };
    let cached = || spans.iter().find_map(|&span| cache_doubt(span, readout.data_cache_on, part));
    bus.doubt(&read, part).or_else(cached).unwrap_or_else(|| {
        verified(Fact::Words(Span::merge(spans.clone(), 0).iter().map(|span| span.len / 4).sum()))
            .during(readout.look.during)
    })
}

/// A part with no internal flash has no known word, so nothing shows that its bus was awake.
pub(super) fn no_witness(part: &Part) -> Option<&'static [u32]> {
    part.boot_address().is_none().then_some(&[])
}

/// What shows whether the system bus was awake during some reads.
pub(super) struct Bus<'a> {
    pub slept: bool,
    /// The readings of a word that should not be zero. `None` if none was needed.
    pub witness: Option<&'a [u32]>,
}

impl Bus<'_> {
    /// Why `read`, spans of whole words with their bytes, may be what a sleeping core gave.
    pub fn doubt(&self, read: &[(Span, &[u8])], part: &Part) -> Option<Verdict> {
        let read: Vec<&[u8]> = read.iter().filter(|(span, _)| span.start < PRIVATE_BUS).map(|read| read.1).collect();
        let all = |bytes: &[u8], word: u32| bytes.chunks(4).all(|read| read == word.to_le_bytes());
        let readings = self.witness.unwrap_or_default();
        let napped = readings.iter().any(|&word| word == ASLEEP_WORD || word != readings[0]);
        let gives_asleep_word = self.slept || napped || part.series.starts_with("STM32H7");
        if (gives_asleep_word && read.iter().any(|bytes| all(bytes, ASLEEP_WORD)))
            || (napped && read.iter().flat_map(|bytes| bytes.chunks(4)).any(|word| all(word, 0)))
        {
            return Some(asleep());
        }
        if read.is_empty() || !read.iter().all(|bytes| all(bytes, 0)) {
            return None;
        }
        let answered = readings.len() > 1 && readings[0] != 0;
        let because = match (self.slept, answered) {
            (true, false) => return Some(asleep()),
            (true, true) => "only zeros were read, which a sleeping core can give for any memory",
            (false, false) if self.witness.is_some() => {
                "only zeros were read, as from a sleeping core, and no known word showed that the bus was awake"
            }
            (false, _) => return None,
        };
        Some(Verdict::unverified(because, "Read it with a neighbour that is not zero, such as its whole struct."))
    }
}

pub(super) fn cache_doubt(span: Span, data_cache_on: bool, part: &Part) -> Option<Verdict> {
    (data_cache_on && part.may_cache(span)).then(|| {
        Verdict::unverified(
            "the data cache is on and this RAM is cacheable, so the program may see other values than were read",
            "Put the data in DTCM or an uncached region, or have the firmware clean the cache.",
        )
    })
}

pub(super) fn asleep() -> Verdict {
    Verdict::unverified(
        "what was read is what a sleeping core can give for any memory",
        Advice::about_sleep("Call reset_target with debug_in_sleep: true, or read while the core is awake."),
    )
}
