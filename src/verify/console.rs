//! What console text can and cannot show.

use std::collections::BTreeSet;

use super::evidence::Matched;
use super::{Fact, Verdict, Wire, verified};
use crate::base::{Advice, ErrorKind, Failure, Pattern, When, pattern};
use crate::program::image::Image;
use crate::session::release::Freed;
use crate::streams::Heard;
use crate::streams::Matches;

/// Shorter strings, such as `tick`, are in too many programs to tell one from another.
const TELLING_LENGTH: usize = 6;
const WORDS_CHECKED: usize = 1000;

/// More than half of it is unreadable, as at a wrong baud rate.
pub fn is_garbled(text: &str) -> bool {
    has_noise_over(text, 2)
}

/// More than one character in `one_in` is unreadable.
pub(super) fn has_noise_over(text: &str, one_in: usize) -> bool {
    let is_noise = |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_ascii_whitespace());
    one_in * text.chars().filter(is_noise).count() > text.chars().count()
}

pub(super) fn is_readable(text: &str) -> bool {
    !is_garbled(text) && text.chars().any(|c| c.is_alphanumeric() || c.is_ascii_punctuation())
}

pub fn text_on(wire: Wire, heard: &Heard) -> Verdict {
    if let Some(gap) = unmet_expectation(heard).or_else(|| (!is_readable(&heard.text)).then(|| no_text(heard))) {
        return gap;
    }
    let page = &heard.page;
    if heard.patterns.expect.is_none() && page.shown.is_empty() {
        return Verdict::unverified(
            format!("text arrived, but none of its {} lines passed the filter", page.lines_left_out),
            format!("Allow more seconds, or read from cursor {} with no filter.", page.first),
        );
    }
    if page.has_old_text && heard.patterns.expect.is_none() && !is_readable(&heard.text_since_start) {
        return Verdict::unverified(
            "all the readable text is from before the last reset, load or opening",
            "Read on from `cursor`, or leave it out.",
        );
    }
    let (bytes, age) = (heard.text.len() as u64, heard.newest_age.unwrap_or_default());
    verified(Fact::Text { wire, bytes, matched: matched(heard), age, has_old: page.has_old_text })
}

/// For text that has met its expectation.
pub(super) fn matched(heard: &Heard) -> Matched {
    match (&heard.patterns.expect, heard.page.more_bytes) {
        (None, _) => Matched::NothingExpected,
        (Some(_), 0) => Matched::InText,
        (Some(_), _) => Matched::InTextOrRest,
    }
}

/// Whether `verdict` falls short because no text came, or not the text that was expected.
pub fn is_silence(heard: &Heard, verdict: &Verdict) -> bool {
    let is_missed = heard.patterns.expect.is_some() && heard.matches.expect.is_none();
    matches!(verdict, Verdict::Unverified(_)) && heard.trouble.is_none() && (heard.text.is_empty() || is_missed)
}

/// Whether nothing has the probes and ports any more.
pub fn free(freed: &Freed) -> Verdict {
    if let Some(obstacle) = &freed.obstacle {
        return obstacle.clone().into();
    }
    // Such a process would be found by its lock or its open port, where the system shows those.
    if let Some(peer) = freed.silent.first().filter(|_| !freed.saw_all_programs) {
        return Verdict::unverified(
            format!("another stlink-witness, {peer}, did not answer, and may have the port"),
            "Resume or end that process, and call again.",
        );
    }
    let port_free = if freed.saw_all_programs { Fact::PortFreeOfAll } else { Fact::PortFreeOfOurs };
    let probes = freed.probes.iter().map(|probe| Fact::ProbeFree(probe.serial.clone()));
    let facts = probes.chain(freed.ports.iter().cloned().map(port_free));
    facts.map(verified).reduce(Verdict::and).unwrap_or_else(|| verified(Fact::NothingOpen))
}

/// `None` unless `fail_on` matched.
pub(super) fn bad_news(matches: &Matches) -> Option<Verdict> {
    let message = format!("the firmware printed {:?}, which matches `fail_on`", matches.fail_on.as_ref()?.line);
    Some(Failure::new(ErrorKind::FailOnMatched, message).next("Read the text around that line for the cause.").into())
}

/// The next step after `pattern` did not match `text`, which the result has in `field`.
pub(super) fn step_after_miss(pattern: &Pattern, text: &str, field: &str) -> String {
    let step = format!("Compare `{field}` with the pattern, or allow more seconds.");
    pattern.explain_miss(text).into_iter().fold(step, |step, why| format!("{step} {why}"))
}

/// `None` if what was expected came in readable text, and `fail_on` was seen not to.
pub(super) fn unmet_expectation(heard: &Heard) -> Option<Verdict> {
    let is_deaf = heard.trouble.is_some() || is_garbled(&heard.text);
    let unwatched = || (heard.patterns.fail_on.is_some() && is_deaf).then(|| no_text(heard));
    bad_news(&heard.matches).or_else(|| missed(heard)).or_else(unwatched)
}

fn missed(heard: &Heard) -> Option<Verdict> {
    let pattern = heard.patterns.expect.as_ref()?;
    match (is_readable(&heard.text), heard.matches.expect.is_some()) {
        (true, true) => None,
        (true, false) if heard.page.has_old_text => Some(Verdict::unverified(
            format!("the text since the last reset, load or opening did not match `{pattern}` in time"),
            (pattern.explain_miss(&heard.text_since_start))
                .unwrap_or("Older text does not count: `marks` shows where it ends. Use `match` to search it.".into()),
        )),
        (true, false) => Some(Verdict::unverified(
            format!("the console's text did not match `{pattern}` in time"),
            step_after_miss(pattern, &heard.text, "console"),
        )),
        (false, _) => Some(no_text(heard)),
    }
}

fn no_text(heard: &Heard) -> Verdict {
    match &heard.trouble {
        Some(trouble) => Verdict::unchecked("no console text could be had", trouble.clone()),
        None if is_garbled(&heard.text) => Verdict::unverified(
            "the console's bytes are unreadable, which is no evidence",
            "The baud rate may be wrong: give capture_console the firmware's `baud` and `framing`, or set \
             STLINK_MCP_CONSOLE_BAUD, and check the firmware's clock set-up.",
        ),
        None if heard.page.unfinished_bytes > 0 => Verdict::unverified(
            "no text arrived but part of a line or character",
            "Call again for the rest, or with no filter.",
        ),
        None => Verdict::unverified(
            "no text arrived on the console; a UART that is not wired to the probe looks the same",
            Advice::new("Call board_state to see whether the program runs, or reset_target with console_seconds for its boot text.")
                .when(When::In("reset_target"), "Call diagnose, which checks the UART's clock and pins."),
        ),
    }
}

/// The longest string of the image that the text holds. Conversions such as `%d` split a string.
pub(super) fn string_of(image: &Image, text: &str) -> Option<String> {
    let printable = |byte: &u8| byte.is_ascii_graphic() || *byte == b' ';
    let strings = image.bytes.runs().iter().flat_map(|run| run.bytes.split(|byte| !printable(byte)));
    let pieces = strings
        .filter_map(|string| std::str::from_utf8(string).ok())
        .flat_map(|string| pattern!(r"%[-+ #0-9.*]*[hlzjt]*[a-zA-Z%]").split(string).map(str::trim));
    let telling =
        pieces.filter(|piece| piece.len() >= TELLING_LENGTH && piece.contains(|c: char| c.is_ascii_alphabetic()));
    let longest = telling.filter(|piece| text.contains(piece)).max_by_key(|piece| piece.len()).map(str::to_owned);
    // Rust packs its strings with nothing between them, and code can end in a printable byte.
    longest.or_else(|| whole_line_of(image, text))
}

fn whole_line_of(image: &Image, text: &str) -> Option<String> {
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= TELLING_LENGTH).take(32);
    lines.filter(|line| line.contains(char::is_alphabetic)).find(|line| is_in(image, line)).map(str::to_owned)
}

/// A word of the text that the image could not have printed. Hex digits are not words.
pub(super) fn foreign_word<'a>(image: &Image, text: &'a str) -> Option<&'a str> {
    let words = pattern!(r"[A-Z]?[a-z]{4,}|[A-Z]{4,}").find_iter(text).map(|word| word.as_str());
    let distinct: BTreeSet<&str> = words.filter(|word| !word.chars().all(|c| c.is_ascii_hexdigit())).collect();
    distinct.into_iter().take(WORDS_CHECKED).find(|word| !is_in(image, word))
}

/// What a fault handler or a failed assertion would print.
pub(super) fn last_words(text: &str) -> Option<&str> {
    let found = pattern!(r"(?i)\b(hard|bus|usage|mem\w*)[ _]?fault|\bpanic|\bassert.* fail").find(text)?;
    Some(found.as_str())
}

/// The condition that newlib's `assert` has printed as the last line of `text`.
pub fn failed_assertion(text: &str) -> Option<String> {
    Some(pattern!(r#"assertion "(.{1,200})" failed: [^\n]*\s*$"#).captures(text)?[1].to_owned())
}

fn is_in(image: &Image, text: &str) -> bool {
    image.bytes.runs().iter().any(|run| memchr::memmem::find(&run.bytes, text.as_bytes()).is_some())
}
