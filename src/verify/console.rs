//! What console text can and cannot show.

use std::collections::BTreeSet;

use super::{Verdict, verified};
use crate::base::pattern;
use crate::image::Image;
use crate::probe::Heard;

/// Shorter strings, such as `tick`, are in too many programs to tell one from another.
const TELLING_LENGTH: usize = 6;
const WORDS_CHECKED: usize = 1000;

/// More than half of it is unreadable, as at a wrong baud rate.
pub fn is_garbled(text: &str) -> bool {
    2 * text.chars().filter(is_noise).count() > text.chars().count()
}

pub(super) fn is_noise(c: &char) -> bool {
    *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_ascii_whitespace())
}

pub(super) fn is_readable(text: &str) -> bool {
    !is_garbled(text) && text.chars().any(|c| c.is_alphanumeric() || c.is_ascii_punctuation())
}

pub fn text_received(heard: &Heard) -> Verdict {
    if let Some(gap) = unmet_expectation(heard).or_else(|| (!is_readable(&heard.text)).then(|| no_text(heard))) {
        return gap;
    }
    let age = heard.newest_age.unwrap_or_default().as_secs_f64();
    let matched = if heard.expected.is_some() { ", matching `expect`" } else { "" };
    verified(format!(
        "{} bytes of readable text on this probe's console{matched}, the newest {age:.1} s old",
        heard.text.len()
    ))
}

/// `None` if nothing was expected, or it came in readable text.
pub(super) fn unmet_expectation(heard: &Heard) -> Option<Verdict> {
    let (pattern, matched) = heard.expected.as_ref()?;
    match (is_readable(&heard.text), matched) {
        (true, true) => None,
        (true, false) => Some(Verdict::unverified(
            format!("the console's text did not match `{pattern}` in time"),
            "Compare `console` with the pattern, or allow more seconds.",
        )),
        (false, _) => Some(no_text(heard)),
    }
}

fn no_text(heard: &Heard) -> Verdict {
    match &heard.trouble {
        Some(trouble) => Verdict::unchecked("no console text could be had", trouble.clone()),
        None if is_garbled(&heard.text) => Verdict::unverified(
            "the console's bytes are unreadable, which is no evidence",
            "Set STLINK_MCP_CONSOLE_BAUD to the firmware's rate, and check its clock set-up.",
        ),
        None => Verdict::unverified(
            "no text arrived on the console; a UART that is not wired to the probe looks the same",
            "Call board_state to see whether the program runs, or reset_target with console_seconds for its boot text.",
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
    let found = pattern!(r"(?i)\b(hard|bus|usage|mem\w*)[ _]?fault|\bpanic|\bassert\w* fail").find(text)?;
    Some(found.as_str())
}

fn is_in(image: &Image, text: &str) -> bool {
    image.bytes.runs().iter().any(|run| memchr::memmem::find(&run.bytes, text.as_bytes()).is_some())
}
