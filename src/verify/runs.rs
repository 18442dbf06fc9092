//! Whether a program that was just started runs.

use super::console::{
    failed_assertion, foreign_word, is_readable, last_words, matched, string_of, text_on, unmet_expectation,
};
use super::crash::crash;
use super::identity::vtor_is_own;
use super::resets::second_reset;
use super::target::{BOOTLOADER_STEP, was_reset};
use super::{Fact, Verdict, Wire, verified};
use crate::base::{Advice, ErrorKind, Failure, Span, hex};
use crate::cortexm::{CoreState, SRAM_REGION};
use crate::devicedb::Part;
use crate::program::image::{Format, Image};
use crate::session::Look;
use crate::session::ledger::{Ledger, Window};
use crate::session::watch::Watched;
use crate::session::watch::{LostLook, Origin};
use crate::streams::Heard;

pub(super) const SLEEP_STEP: &str =
    "If it sleeps, start it again with debug_in_sleep: true. Otherwise have it leave the SWD pins alone.";

/// What was found out about a program after its watch.
#[derive(Default)]
pub struct Aftermath {
    /// The claim that it gets on, if its core could be examined.
    pub progress: Option<Verdict>,
    pub is_ticking: bool,
    /// The vector table of another program, which this one has started.
    pub handed_to: Option<u32>,
}

/// The claim that `image`, which is on the target, runs.
pub fn image_runs(image: &Image, part: &Part, watched: &Watched, after: Aftermath, ledger: &Ledger) -> Verdict {
    let place = match (&watched.lost_look, watched.looks.last()) {
        (None, Some(look)) => seen_running(image, part, look, watched, &after),
        (Some(LostLook::ShutOut(lost)), look) if !look.is_some_and(|look| is_elsewhere(image, part, look)) => {
            heard_running(image, part, watched, &format!("the target allowed no last look ({})", lost.message))
        }
        _ => look_lost(watched),
    };
    let verdict = match (upset(watched, part, ledger), after.progress) {
        // For a RAM image, what runs after a reset is another program, and the reset is the cause.
        (Some(upset), _) => upset.and(place),
        (None, Some(progress)) if progress.is_verified() => place.and(progress).and(all_clear(watched)),
        (None, Some(progress)) if !matches!(place, Verdict::Failed(_)) => progress,
        (None, _) => place,
    };
    unmet_expectation(&watched.heard).into_iter().fold(verdict, Verdict::and)
}

/// The claim that whatever booted prints what was asked for, gets on and does not crash.
pub fn keeps_running(part: &Part, watched: &Watched, after: Aftermath, ledger: &Ledger) -> Verdict {
    let health = upset(watched, part, ledger).unwrap_or_else(|| match (after.progress, &watched.lost_look) {
        (Some(progress), _) => progress.and(all_clear(watched)),
        (None, None) => all_clear(watched),
        (None, Some(LostLook::ShutOut(_))) => heard_booting(watched),
        (None, Some(_)) => look_lost(watched),
    });
    // With no image to compare, nothing shows that what runs now is what our reset started.
    let disturbed = (ledger.since(watched.origin.moment()).is_broken() && health.is_verified())
        .then(|| Verdict::unverified("the target seems to have been reset again just after our reset", "Call again."));
    let heard = &watched.heard;
    let text =
        unmet_expectation(heard).or_else(|| heard.patterns.expect.is_some().then(|| text_on(Wire::Console, heard)));
    disturbed.into_iter().chain(text).fold(health, Verdict::and)
}

/// With no core to look at, only the text can show that a program came up.
fn heard_booting(watched: &Watched) -> Verdict {
    let doubt = match doubt_in_text(&watched.heard) {
        Some(doubt) => doubt,
        None if has_printed(watched) => return verified(Fact::KeptDebuggerOut),
        None => "it printed nothing readable".to_owned(),
    };
    let because = format!("the target was reset, but the program then kept the debugger out, and {doubt}");
    Verdict::unverified(because, Advice::about_sleep(SLEEP_STEP))
}

/// Text stands in for a look only if it has no last words, and was heard for long enough to have shown them or a reboot.
fn doubt_in_text(heard: &Heard) -> Option<String> {
    let is_cut_short = heard.trouble.is_some() && is_readable(&heard.text);
    last_words(&heard.text).map(|words| format!("its text says {words:?}")).or_else(|| {
        is_cut_short.then(|| "its text could not be read to the end, so a crash or a reset would not have shown".into())
    })
}

pub fn has_printed(watched: &Watched) -> bool {
    is_readable(&watched.heard.text)
}

/// A crash or another reset during the watch.
pub fn upset(watched: &Watched, part: &Part, ledger: &Ledger) -> Option<Verdict> {
    watched
        .looks
        .iter()
        .chain(&watched.later_looks)
        .rev()
        .find_map(crash)
        .map(Verdict::from)
        .or_else(|| crash_before_reset(watched, part, ledger))
}

/// A fault that was seen on the way is the cause of a reset that follows it. With no reset, the program has handled it.
fn crash_before_reset(watched: &Watched, part: &Part, ledger: &Ledger) -> Option<Verdict> {
    Some(match (second_reset(watched, part, ledger)?, watched.crashes.iter().find_map(crash)) {
        (Verdict::Failed(mut reset), Some(crash)) => {
            reset.message = format!("{}; before that, {}", reset.message, crash.message);
            reset.next("Call run_until with from_reset and location \"fault\", to stop at the fault.").into()
        }
        (verdict, _) => verdict,
    })
}

/// The claim rests on the last look and on all that followed it.
fn all_clear(watched: &Watched) -> Verdict {
    // A slow console can keep the core busy with that line until the watch is over.
    if let Some(assertion) = failed_assertion(&watched.heard.text) {
        let because =
            format!("the program's last line is that the assertion {assertion:?} failed, so it is likely giving up");
        return Verdict::unverified(because, "Call diagnose, for the line.");
    }
    let looks = watched.last_look().into_iter().chain(&watched.later_looks);
    let during = looks.map(|look| look.during).fold(None, Window::around);
    verified(Fact::AllClear { watched: watched.lasted, last_look: during.map(|during| during.from) }).during(during)
}

pub fn samples_inside(image: &Image, part: &Part, look: &Look) -> usize {
    look.pc_samples.iter().filter(|&&pc| has_code(image, part, pc)).count()
}

/// Whether there are PC samples, and none is in `image`.
pub fn is_elsewhere(image: &Image, part: &Part, look: &Look) -> bool {
    !look.pc_samples.is_empty() && samples_inside(image, part, look) == 0
}

pub fn has_code(image: &Image, part: &Part, pc: u32) -> bool {
    (image.has_code_at(pc) || image.has_code_at(loaded_address(image, part, pc))) && !is_in_table(image, part, pc)
}

/// Every vector table begins with two words of data, so a core that is there runs something else, such as a flash loader.
fn is_in_table(image: &Image, part: &Part, pc: u32) -> bool {
    let table = image.vector_table(|address| part.fold(address));
    table.is_some_and(|table| Span::new(table.address, 8).contains(loaded_address(image, part, pc)))
}

/// `pc` in the view of flash that the image is loaded through.
pub fn loaded_address(image: &Image, part: &Part, pc: u32) -> u32 {
    let same_cell = |span: Span| {
        let offset = part.fold(pc).checked_sub(part.fold(span.start)).filter(|offset| *offset < span.len)?;
        Some(span.start + offset)
    };
    image.bytes.spans().find_map(same_cell).unwrap_or(pc)
}

fn look_lost(watched: &Watched) -> Verdict {
    let lost = watched
        .lost_look
        .as_ref()
        .map(|lost| lost.failure().clone())
        .unwrap_or_else(|| Failure::new(ErrorKind::Internal, "none was taken"));
    Verdict::unchecked("the program was started, but a last look at the core could not be had", lost)
}

fn seen_running(image: &Image, part: &Part, look: &Look, watched: &Watched, after: &Aftermath) -> Verdict {
    let (inside, total) = (samples_inside(image, part, look), look.pc_samples.len());
    let has_text = has_printed(watched);
    let seen = |fact| match has_text {
        true => verified(fact).and(verified(Fact::PrintedAfterStart(matched(&watched.heard)))),
        false => verified(fact),
    };
    if let Some(table) = after.handed_to {
        return seen(Fact::HandedOver(table));
    }

    match watched.halted_at.filter(|_| total == 0) {
        Some(pc) if has_code(image, part, pc) => return seen(Fact::HaltedInside),
        Some(pc) => return elsewhere(image, part, &[pc], watched),
        None if total == 0 && after.is_ticking && vtor_is_own(image, part, look) => {
            return after_true_start(watched, part, seen(Fact::SleepsBetweenInterrupts));
        }
        None => {}
    }
    if total == 0 || (look.state() == CoreState::NotSeenRunning && inside > 0) {
        return heard_running(
            image,
            part,
            watched,
            &format!("the core was {} and gave no usable PC sample", look.state().name()),
        );
    }
    // A GDB server consumes the sign of a reset, after which the samples are of the program in flash.
    let ends_outside = look.pc_samples.last().filter(|&&pc| inside > 0 && !has_code(image, part, pc));
    if let (Origin::Ram(_), Some(&pc), Some(None)) = (&watched.origin, ends_outside, look.exceptions.last()) {
        let because = format!("the last PC sample, {}, was outside the image and in no handler", hex(pc));
        return Verdict::unverified(because, "Call board_state, to see whether a reset has ended the program.");
    }
    if inside == total || (inside > 0 && has_text) {
        return seen(Fact::PcInside { inside, total });
    }
    if inside > 0 {
        let because = format!("only {inside} of {total} PC samples were inside the image, and it printed nothing");
        return Verdict::unverified(because, "Check that VTOR points at its vector table, or have it print a banner.");
    }
    elsewhere(image, part, &look.pc_samples, watched)
}

/// None of `samples` is in the image.
fn elsewhere(image: &Image, part: &Part, samples: &[u32], watched: &Watched) -> Verdict {
    let pc = samples.first().copied().unwrap_or_default();
    if image.format != Format::Elf && samples.iter().all(|&pc| SRAM_REGION.contains(pc) || pc < 0x1_0000) {
        let because = format!("the core runs at {}, in RAM, and this file does not say what code goes there", hex(pc));
        return Verdict::unverified(because, "Give the ELF to board_state, as `elf_path`.");
    }
    let (place, step) = match &watched.origin {
        _ if part.is_boot_rom(pc) => ("in the system bootloader", BOOTLOADER_STEP),
        Origin::Ram(_) => {
            ("outside it", "Check that the program sets VTOR to its own table, and does not reset the target.")
        }
        Origin::Reset(_) if watched.looks.last().is_some_and(|look| look.constant_handler().is_some()) => {
            ("in another program's interrupt handler", "Check that the program sets SCB->VTOR to its own table.")
        }
        Origin::Reset(_) => {
            ("outside it", "Check that it is linked at the boot address, or that the bootloader there starts it.")
        }
    };
    Failure::new(ErrorKind::NotStarted, format!("the image is not running: the core is at {}, {place}", hex(pc)))
        .next(step)
        .into()
}

/// With no PC to go by, only the image's own words can show that it is the one running.
fn heard_running(image: &Image, part: &Part, watched: &Watched, unseen: &str) -> Verdict {
    let text = &watched.heard.text;
    let Some(string) = is_readable(text).then(|| string_of(image, text)).flatten() else {
        let heard = if is_readable(text) {
            "its console text holds no string of this image that is long enough to tell it from another (6 characters)"
        } else {
            "it printed nothing readable"
        };
        return Verdict::unverified(format!("{unseen}, and {heard}"), Advice::about_sleep(SLEEP_STEP));
    };
    let doubt = match &watched.origin {
        Origin::Reset(restart) if !image.has_code_at(loaded_address(image, part, restart.stopped.pc)) => {
            Some("another program boots first, and the text may be that one's".to_owned())
        }
        // With no look at the end, nothing else would show that someone has written flash.
        Origin::Reset(_) => foreign_word(image, text)
            .filter(|_| watched.lost_look.is_some())
            .map(|word| format!("its text has {word:?}, which is not in this image: another program may be running")),
        Origin::Ram(_) => foreign_word(image, text)
            .map(|word| format!("its text has {word:?}, which is not in this image: the target may have rebooted")),
    };
    if let Some(doubt) = doubt.or_else(|| watched.lost_look.as_ref().and_then(|_| doubt_in_text(&watched.heard))) {
        return Verdict::unverified(format!("{unseen}, and {doubt}"), Advice::about_sleep(SLEEP_STEP));
    }
    let (string, had_look) = (string.chars().take(60).collect(), watched.lost_look.is_none());
    let heard = verified(Fact::OwnString { string, unseen: unseen.to_owned(), had_look, watched: watched.lasted });
    after_true_start(watched, part, heard)
}

/// For a claim with no PC to go by. An older build does the same, and would still be running if the reset had not happened.
fn after_true_start(watched: &Watched, part: &Part, runs: Verdict) -> Verdict {
    match &watched.origin {
        Origin::Reset(restart) => was_reset(restart, part).and(runs),
        Origin::Ram(_) => runs,
    }
}
