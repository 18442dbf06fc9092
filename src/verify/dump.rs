//! What a halt and a dump file show.

use super::memory::cache_doubt;
use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::CoreState;
use crate::devicedb::Part;
use crate::program::dump::{Dump, image_hash};
use crate::program::image::Sparse;
use crate::session::AfterHalt;
use crate::session::Readout;
use crate::session::Saved;
use crate::session::Snapshot;

/// Filled bytes this close are named as one range.
const FILLED_GAP: u32 = 64;

/// The claim that a live snapshot is of one moment, and that the core was left as it was found.
pub fn one_halt(snapshot: &Snapshot) -> Verdict {
    let whole = match &snapshot.torn {
        Some(why) => Verdict::unverified(
            format!("what was read is not all of one moment: {why}"),
            "Freeze the watchdogs with run_until, and call again.",
        ),
        None => verified(Fact::OneHalt).during(snapshot.readout.look.during),
    };
    let look_again = "Call board_state to see how the core was left.";
    whole.and(match snapshot.after {
        AfterHalt::Untouched => verified(Fact::WasHalted),
        AfterHalt::Resumed(Some(CoreState::Halted)) => {
            Failure::new(ErrorKind::Halted, "the core was read, but is still halted after two tries to resume it")
                .next("It may be at a breakpoint instruction. reset_target starts the program again.")
                .into()
        }
        AfterHalt::Resumed(Some(CoreState::NotSeenRunning) | None) => {
            Verdict::unverified("the core was told to go on, but was not seen to", look_again)
        }
        AfterHalt::Resumed(Some(state)) => verified(Fact::Resumed(state)),
        AfterHalt::StopLost => {
            Verdict::unverified("the core stopped by itself just before the halt, and was resumed after it", look_again)
        }
    })
}

/// `progress`, which rests on `snapshot`, unless that halt has spoilt a healthy program or its own evidence.
pub fn despite_halt(progress: Verdict, snapshot: &Snapshot) -> Verdict {
    match one_halt(snapshot) {
        Verdict::Verified(_) => progress,
        doubt if snapshot.torn.is_some() => doubt,
        doubt => progress.and(doubt),
    }
}

/// The claim that the file holds `dump`, in which `ram` is the RAM that was found.
pub fn dump_written(dump: &Dump, read_back: &Saved, ram: &[Span]) -> Verdict {
    if read_back.dump != *dump {
        let failure = Failure::new(ErrorKind::FileUnusable, "the file reads back as another dump than was written");
        return failure.next("Give a path that nothing else writes to.").into();
    }
    if ram.is_empty() {
        return Verdict::unverified(
            "the dump has registers but no RAM, as no vector table, stack pointer or ELF led to RAM that could be read",
            "Give the program's elf_path, or call diagnose to see why there is no stack.",
        );
    }
    verified(Fact::DumpWritten(read_back.file_bytes))
}

/// The claim that the target ran the image with these `constant` bytes when the dump was saved.
pub fn dump_is_of(saved: &Saved, constant: &Sparse) -> Verdict {
    let Some(image) = &saved.dump.record.image else {
        return Verdict::unverified(
            "the dump was saved without an ELF, so nothing shows that the target ran this one",
            "Give save_dump an elf_path.",
        );
    };
    if image.sha256 != image_hash(constant) {
        return Verdict::unverified(
            format!("this ELF is another build than the {:.80} that the dump was saved with", image.file_name),
            "Give the ELF of that very build.",
        );
    }
    match &image.doubt {
        Some(doubt) => Verdict::unverified(
            format!("when the dump was saved, {doubt:.400}"),
            "Save a dump with the ELF that the target runs.",
        ),
        None => match &Span::merge(constant.differing_units(&saved.dump.memory, 1), FILLED_GAP)[..] {
            [] => verified(Fact::DumpOfImage),
            filled => verified(Fact::DumpOfImage)
                .and(verified(Fact::FilledInDump(Span::list(&filled[..filled.len().min(6)])))),
        },
    }
}

/// The claim that `spans`, as `readout` has them from a dump and `constant`, are what the program saw.
pub fn dump_words(saved: &Saved, readout: &Readout, spans: &[Span], constant: &Sparse, part: &Part) -> Verdict {
    if let Some(why) = &saved.dump.record.torn {
        return Verdict::unverified(format!("the dump is torn: {why:.400}"), "Save another, if the board is at hand.");
    }
    let spans = || spans.iter().copied().filter(|span| span.len > 0);
    let doubt_of = |span: Span| match readout.bytes(span) {
        Some(_) => cache_doubt(span, readout.data_cache_on, part),
        None => Some(Verdict::unverified(format!("{span} was not read"), "Call again.")),
    };
    let from_file = spans().find_map(doubt_of);
    let from_file = from_file.unwrap_or_else(|| verified(Fact::FromDump));
    if spans().all(|span| saved.dump.memory.get(span).is_some()) {
        return from_file;
    }
    match dump_is_of(saved, constant) {
        Verdict::Verified(_) => from_file.and(verified(Fact::ConstantsFromElf)),
        doubted => from_file.and(doubted),
    }
}
