//! Whether a program that was just started runs.

use super::console::{foreign_word, is_readable, last_words, string_of, text_received, unmet_expectation};
use super::crash::{crash, never_left_handler, spins};
use super::resets::second_reset;
use super::target::{BOOTLOADER_STEP, was_reset};
use super::{Verdict, verified};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{CoreState, SRAM_REGION};
use crate::devicedb::Part;
use crate::image::{Format, Image};
use crate::probe::{Look, Origin, Watched};

const ALL_CLEAR: &str = "no fault, halt or second reset seen";

/// The claim that `image`, which is on the target, runs.
pub fn image_runs(image: &Image, part: &Part, watched: &Watched) -> Verdict {
    let code_at = |pc| image.bytes.get(Span::new(loaded_address(image, part, pc), 2))?.first_chunk().copied();
    let is_elsewhere = |look: &Look| !look.pc_samples.is_empty() && samples_inside(image, part, look) == 0;
    let mut verdict = match (&watched.last_look_lost, watched.looks.last()) {
        (None, Some(look)) => seen_running(image, part, look, watched),
        (Some(lost), look) if watched.target_allows_no_look && !look.is_some_and(is_elsewhere) => {
            heard_running(image, part, watched, &format!("the target allowed no last look ({})", lost.message))
        }
        _ => look_lost(watched),
    };
    if let Some(trouble) = trouble(watched, part, |samples| spins(samples, code_at)) {
        // For a RAM image, what runs after a reset is another program, and the reset is the cause.
        verdict = trouble.and(verdict);
    }
    unmet_expectation(&watched.heard).into_iter().fold(verdict, Verdict::and)
}

/// The claim that whatever booted prints what was asked for and does not crash.
pub fn keeps_running(part: &Part, watched: &Watched) -> Verdict {
    let never_moves = |samples: &[u32]| samples.len() > 1 && samples.iter().all(|pc| *pc == samples[0]);
    let health = trouble(watched, part, never_moves).unwrap_or_else(|| match watched.last_look_lost {
        None => verified(ALL_CLEAR),
        Some(_) if watched.target_allows_no_look => {
            verified("the program then kept the debugger out, so its core was not seen")
        }
        Some(_) => look_lost(watched),
    });
    // With no image to compare, nothing shows that what runs now is what our reset started.
    let disturbed = (watched.hints_at_reset && health.is_verified())
        .then(|| Verdict::unverified("the target seems to have been reset again just after our reset", "Call again."));
    let heard = &watched.heard;
    let text = unmet_expectation(heard).or_else(|| heard.patterns.expect.is_some().then(|| text_received(heard)));
    disturbed.into_iter().chain(text).fold(health, Verdict::and)
}

pub fn samples_inside(image: &Image, part: &Part, look: &Look) -> usize {
    look.pc_samples
        .iter()
        .filter(|&&pc| image.has_code_at(pc) || image.has_code_at(loaded_address(image, part, pc)))
        .count()
}

/// `pc` in the view of flash that the image is loaded through.
pub(super) fn loaded_address(image: &Image, part: &Part, pc: u32) -> u32 {
    let same_cell = |span: Span| {
        let offset = part.fold(pc).checked_sub(part.fold(span.start)).filter(|offset| *offset < span.len)?;
        Some(span.start + offset)
    };
    image.bytes.spans().find_map(same_cell).unwrap_or(pc)
}

fn trouble(watched: &Watched, part: &Part, is_trapped: impl Fn(&[u32]) -> bool) -> Option<Verdict> {
    if let Some(failure) = watched.looks.iter().rev().find_map(crash) {
        return Some(failure.into());
    }
    if let Some(verdict) = second_reset(watched, part) {
        return Some(verdict);
    }
    // The first look of a flash start can come before the interrupt does.
    let late_looks = &watched.looks[watched.looks.len().saturating_sub(2)..];
    let last = late_looks.last()?;
    match (never_left_handler(late_looks), never_left_handler(std::slice::from_ref(last))) {
        (_, Some(handler)) if is_trapped(&last.pc_samples) => Some(
            Failure::new(
                ErrorKind::UnhandledInterrupt,
                format!("the program spins in the handler of {handler}, as a default handler does"),
            )
            .next("Define that handler, or do not enable the interrupt.")
            .into(),
        ),
        (Some(handler), _) => Some(Verdict::unverified(
            format!("the core was in the handler of {handler} at every reading, and may be stuck there"),
            "Check that this handler exists, clears its flag and returns.",
        )),
        _ => None,
    }
}

fn look_lost(watched: &Watched) -> Verdict {
    let lost = watched.last_look_lost.clone().unwrap_or_else(|| Failure::new(ErrorKind::Internal, "none was taken"));
    Verdict::unchecked("the program was started, but a last look at the core could not be had", lost)
}

fn seen_running(image: &Image, part: &Part, look: &Look, watched: &Watched) -> Verdict {
    let (inside, total) = (samples_inside(image, part, look), look.pc_samples.len());
    if total == 0 || (look.state() == CoreState::NotSeenRunning && inside > 0) {
        return heard_running(
            image,
            part,
            watched,
            &format!("the core was {} and gave no usable PC sample", look.state().name()),
        );
    }
    let has_text = is_readable(&watched.heard.text);
    if inside == total || (inside > 0 && has_text) {
        let text = match (has_text, &watched.heard.patterns.expect) {
            (false, _) => "",
            (true, None) => "console text arrived after the start; ",
            (true, Some(_)) => "console text after the start matched `expect`; ",
        };
        return verified(format!("{text}{inside} of {total} PC samples inside the image; {ALL_CLEAR}"));
    }
    let pc = look.pc_samples[0];
    if inside > 0 {
        let because = format!("only {inside} of {total} PC samples were inside the image, and it printed nothing");
        return Verdict::unverified(because, "Check that VTOR points at its vector table, or have it print a banner.");
    }
    if image.format != Format::Elf && look.pc_samples.iter().all(|&pc| SRAM_REGION.contains(pc) || pc < 0x1_0000) {
        let because = format!("the core runs at {}, in RAM, and this file does not say what code goes there", hex(pc));
        return Verdict::unverified(because, "Give the ELF instead.");
    }
    let (place, step) = match &watched.origin {
        _ if part.is_boot_rom(pc) => ("in the system bootloader", BOOTLOADER_STEP),
        Origin::Ram => {
            ("outside it", "Check that the program sets VTOR to its own table, and does not reset the target.")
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
    let step = "Have it print a banner, or set the DBGMCU sleep bits and leave the SWD pins alone.";
    let Some(string) = is_readable(text).then(|| string_of(image, text)).flatten() else {
        let heard = if is_readable(text) {
            "its console text holds no string of this image"
        } else {
            "it printed nothing readable"
        };
        return Verdict::unverified(format!("{unseen}, and {heard}"), step);
    };
    let doubt = match &watched.origin {
        Origin::Reset(restart) if !image.has_code_at(loaded_address(image, part, restart.stopped.pc)) => {
            Some("another program boots first, and the text may be that one's".to_owned())
        }
        Origin::Reset(_) => None,
        Origin::Ram => foreign_word(image, text)
            .map(|word| format!("its text has {word:?}, which is not in this image: the target may have rebooted")),
    };
    let crashed = || {
        last_words(text).filter(|_| watched.last_look_lost.is_some()).map(|words| format!("its text says {words:?}"))
    };
    if let Some(doubt) = doubt.or_else(crashed) {
        return Verdict::unverified(
            format!("{unseen}, and {doubt}"),
            "Have it set the DBGMCU sleep bits and stay awake for a moment after it starts.",
        );
    }
    let string: String = string.chars().take(60).collect();
    let unchecked = if watched.last_look_lost.is_some() { "faults and the PC were" } else { "the PC was" };
    let heard = verified(format!(
        "console text after the start holds this image's string {string:?}; {unseen}, so {unchecked} not seen"
    ));
    // An older build prints the same strings, and would still be running if the reset had not happened.
    match &watched.origin {
        Origin::Reset(restart) => was_reset(restart, part).and(heard),
        Origin::Ram => heard,
    }
}
