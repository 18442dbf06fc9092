//! Whether a write to a running target took.

use super::memory::{Bus, cache_doubt, no_witness};
use super::{Fact, Verdict, verified};
use crate::devicedb::Part;
use crate::program::variables::Patch;
use crate::session::store::Stored;

/// The claim that the target held `patch`, which is of whole words, after the write. `kept` is the
/// earlier reading that other bits were written back from, with a mask of those bits.
pub fn stored(stored: &Stored, patch: &Patch, kept: Option<&Patch>, is_ram: bool, part: &Part) -> Verdict {
    let Some(after) = &stored.after else {
        return Verdict::unverified(
            "the write was sent, but the register is write-only, so nothing can be read back",
            "Read the register that it acts on.",
        );
    };
    let bus = Bus { slept: stored.asleep, witness: stored.witness.as_deref().or(no_witness(part)) };
    // An earlier value that is not zero vouches for zeros only if the witness read true throughout.
    let before = stored.before.as_deref().filter(|_| is_steady(stored));
    let read: Vec<_> = before.into_iter().chain([&after[..]]).map(|bytes| (stored.span, bytes)).collect();
    if let Some(doubt) = bus.doubt(&read, part).or_else(|| cache_doubt(stored.span, stored.data_cache_on, part)) {
        return doubt;
    }
    if kept.zip(stored.before.as_ref()).is_some_and(|(kept, before)| !kept.is_in(before)) {
        return Verdict::unverified(
            "the bits beside it changed between our read and our write, which may have put their older values back",
            "Read the whole variable or register, and set it right.",
        );
    }
    if patch.is_in(after) {
        let already = stored.before.as_ref().is_some_and(|before| patch.is_in(before));
        return verified(if already { Fact::WrittenUnchanged } else { Fact::Written }).during(Some(stored.during));
    }
    let own_bits = |bytes: &[u8]| bytes.iter().zip(&patch.mask).map(|(byte, mask)| byte & mask).collect::<Vec<_>>();
    let unchanged = stored.before.as_ref().is_some_and(|before| own_bits(before) == own_bits(after));
    let (because, step) = match (is_ram, unchanged) {
        (true, false) => ("the firmware overwrote it at once", "Write what the firmware computes it from."),
        (true, true) => (
            "it has its old value, so the firmware overwrote it at once or the write did not take",
            "Write what the firmware computes it from, and check that this RAM is on and not write-protected.",
        ),
        (false, _) => (
            "its bits are read-only or clear themselves, its clock is off, or the firmware overwrote it at once",
            "Compare `before` and `after` with the reference manual before writing again.",
        ),
    };
    Verdict::unverified(format!("the value written was not read back: {because}"), step)
}

/// Whether bytes beside `patch` became padding, as they would if the programmer made whole words of single bytes.
pub fn was_padded(stored: &Stored, patch: &Patch) -> bool {
    let Some((before, after)) = stored.before.as_ref().zip(stored.after.as_ref()) else { return false };
    let beside: Vec<(u8, u8)> = (0..patch.mask.len())
        .filter(|&at| patch.mask[at] == 0)
        .filter_map(|at| Some((*before.get(at)?, *after.get(at)?)))
        .collect();
    let is_padding = |padding: u8| beside.iter().all(|(_, now)| *now == padding);
    // With padding already beside it, only the loss of its own earlier bytes shows.
    let own_bytes = patch.mask.iter().filter(|&&mask| mask != 0).count();
    let lost = beside.iter().any(|(then, now)| then != now)
        || own_bytes > 1 && !beside.is_empty() && !patch.is_in(after) && before != after;
    lost && (is_padding(0) || is_padding(0xFF))
}

/// Whether the reading from before the write may be a sleeping core's, and not the earlier value.
pub fn doubts_before(stored: &Stored, part: &Part) -> bool {
    let bus = Bus { slept: stored.asleep, witness: stored.witness.as_deref() };
    !is_steady(stored)
        && stored.before.as_ref().is_some_and(|before| bus.doubt(&[(stored.span, before)], part).is_some())
}

fn is_steady(stored: &Stored) -> bool {
    stored.witness.as_ref().is_some_and(|readings| readings.len() > 1 && !readings.contains(&0))
}
