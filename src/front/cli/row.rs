//! A target's text on its way to a terminal.

use crate::base::{is_unprintable, pattern, strip_ansi};

/// The line being printed. Nothing may go back over it, or a device could hide what it has said.
#[derive(Default)]
pub struct Row {
    has_text: bool,
    /// A carriage return has come, and what it means depends on what follows.
    is_returning: bool,
    /// The start of a colour code.
    held: String,
}

impl Row {
    /// As [`Self::harmless`], with colour and cursor codes left out and not spelt out.
    pub fn plain(&mut self, text: &str) -> String {
        let mut text = std::mem::take(&mut self.held) + text;
        if memchr::memchr(0x1B, text.as_bytes()).is_none() {
            return self.harmless(&text);
        }
        let unfinished = pattern!(r"\x1b(\[[0-?]{0,24})?$").find(&text).map_or(text.len(), |found| found.start());
        self.held = text.split_off(unfinished);
        self.harmless(&strip_ansi(&text))
    }

    pub fn has_text(&self) -> bool {
        self.has_text
    }

    pub fn harmless(&mut self, text: &str) -> String {
        let mut shown = String::new();
        for c in text.chars() {
            let was_returning = std::mem::replace(&mut self.is_returning, c == '\r');
            match c {
                '\r' => continue,
                '\n' if was_returning => shown.push('\r'),
                _ if was_returning && self.has_text => shown.push('\n'),
                _ => {}
            }
            self.has_text = c != '\n';
            match is_unprintable(c) && !matches!(c, '\n' | '\t') {
                true => shown.extend(c.escape_unicode()),
                false => shown.push(c),
            }
        }
        shown
    }
}
