//! Claims about a listing of instructions or symbols.

use super::{Expected, Fact, OTHER_BUILD_STEP, Verdict, holds, verified};
use crate::devicedb::Part;
use crate::program::code::Excerpt;
use crate::program::image::{Image, Run, Sparse};
use crate::session::Readout;
use crate::session::decoder::Decoded;

/// The claim that the ELF has these instructions, which is none about a board.
pub fn in_elf(decoded: &Decoded) -> Verdict {
    verified(Fact::Decoded(decoded.span.len))
}

/// The claim that the ELF has these symbols, which is none about a board either.
pub fn listed_from(image: &Image) -> Verdict {
    verified(Fact::Symbols(image.elf().map_or(0, <[u8]>::len)))
}

/// The claim that the target has the instructions too, where they run. `readout` has them as its image.
pub fn on_target(excerpt: &Excerpt, readout: &Readout, part: &Part) -> Verdict {
    let read = match &readout.image {
        Ok(read) => read,
        Err(failure) => return Verdict::unchecked("the listing is the ELF's alone", failure.clone()),
    };
    let expected = Sparse::from_runs([Run { address: excerpt.span.start, bytes: excerpt.bytes.clone() }]);
    let is_cached = readout.data_cache_on && part.may_cache(excerpt.span);
    match holds(&expected.unwrap_or_default(), read, Expected::Listing, |_| Some(&excerpt.section)) {
        Verdict::Verified(_) if is_cached => Verdict::unverified(
            "the bytes read back equal, but the data cache is on and this RAM is cacheable, so they may be old ones",
            "Call core_registers with elf_path, to see whether the core runs in this program.",
        ),
        Verdict::Failed(_) if is_cached => Verdict::unverified(
            "the target's bytes differ, but the data cache is on and may hold code that was copied there",
            "Check that this is the ELF that the target runs, and that it cleans the cache after copying code.",
        ),
        Verdict::Failed(failure) => failure.next(format!("The listing is the ELF's. {OTHER_BUILD_STEP}")).into(),
        verdict => verdict,
    }
}
