//! From bytes to what a result shows: whole characters, no colour codes, chosen lines, or hex.

use std::time::Duration;

use crate::base::{Pattern, pattern, spaced_hex, strip_ansi};

/// Zephyr's log levels, the most severe first.
pub const LEVELS: &[&str] = &["err", "wrn", "inf", "dbg"];
/// No colour or cursor code is longer.
const LONGEST_CODE: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    /// Each line has its arrival time in front.
    Timed,
    Hex,
}

/// Which lines to keep. A line has to pass every test.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub pattern: Option<Pattern>,
    /// The least severe of [`LEVELS`] to keep.
    pub level: Option<String>,
    pub module: Option<String>,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        self.pattern.is_some() || self.level.is_some() || self.module.is_some()
    }

    /// `in_entry` carries the answer to the indented lines of a hex dump.
    fn keeps(&self, line: &str, in_entry: &mut bool) -> bool {
        if self.level.is_some() || self.module.is_some() {
            let rank = |level: &str| LEVELS.iter().position(|known| *known == level);
            *in_entry = match pattern!(r"<(err|wrn|inf|dbg)> (?:[^\s:/]+/)?([^\s:]+):").captures(line) {
                Some(entry) => {
                    let is_module = |name: &String| {
                        entry[2].strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                    };
                    self.level.as_ref().is_none_or(|least| rank(&entry[1]) <= rank(least))
                        && self.module.as_ref().is_none_or(is_module)
                }
                None => *in_entry && line.starts_with("  "),
            };
            if !*in_entry {
                return false;
            }
        }
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(line.trim_end_matches(['\r', '\n'])))
    }
}

#[derive(Debug, Clone)]
pub struct View {
    pub form: Form,
    pub filter: Filter,
    /// The most bytes of text in a result.
    pub limit: usize,
}

impl Default for View {
    fn default() -> Self {
        Self { form: Form::Text, filter: Filter::default(), limit: 16 << 10 }
    }
}

#[derive(Debug, Default)]
pub(super) struct Rendered {
    pub text: String,
    /// How many of the bytes it stands for.
    pub used: usize,
    /// The limit was reached. Otherwise any bytes left over are an unfinished character or line.
    pub is_full: bool,
    pub lines_left_out: usize,
}

impl View {
    /// As much from the beginning of `bytes` as makes `limit` bytes of text.
    pub(super) fn render(&self, bytes: &[u8], limit: usize, arrival: impl Fn(usize) -> Option<Duration>) -> Rendered {
        if self.form == Form::Hex {
            let used = bytes.len().min(limit / 3);
            return Rendered { text: spaced_hex(&bytes[..used]), used, is_full: used < bytes.len(), lines_left_out: 0 };
        }
        let (mut page, mut in_entry) = (Rendered::default(), false);
        for line in bytes[..whole_length(bytes)].split_inclusive(|&byte| byte == b'\n') {
            if self.filter.is_set() && !line.ends_with(b"\n") && line.len() < self.limit {
                break;
            }
            let text = decode(line);
            if !self.filter.keeps(&text, &mut in_entry) {
                page.lines_left_out += 1;
                page.used += line.len();
                continue;
            }
            let stamp = match self.form {
                Form::Timed => arrival(page.used).map_or("[?] ".into(), |at| format!("[{:.3}] ", at.as_secs_f64())),
                _ => String::new(),
            };
            let room = limit.saturating_sub(page.text.len() + stamp.len());
            if text.len() > room {
                page.is_full = true;
                if page.text.is_empty() {
                    let part = beginning(line, room);
                    page.text = stamp + &decode(part);
                    page.used += part.len();
                }
                break;
            }
            page.text.extend([stamp, text]);
            page.used += line.len();
        }
        page
    }
}

/// A beginning of `line` whose text fits `room`. An unreadable byte takes three.
fn beginning(line: &[u8], room: usize) -> &[u8] {
    let whole = |length: usize| &line[..whole_length(&line[..length.min(line.len())])];
    Some(whole(room)).filter(|part| decode(part).len() <= room).unwrap_or_else(|| whole(room / 3))
}

pub fn decode(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    if text.contains('\x1b') { strip_ansi(&text).into_owned() } else { text.into_owned() }
}

/// The length of `bytes` without a character or colour code that has only begun.
pub fn whole_length(bytes: &[u8]) -> usize {
    let mut tail = (bytes.len().saturating_sub(LONGEST_CODE)..bytes.len()).rev();
    let has_only_begun = |&at: &usize| match &bytes[at..] {
        [0x1B] => true,
        [0x1B, b'[', rest @ ..] => rest.iter().all(|byte| (b' '..=b'?').contains(byte)),
        rest => std::str::from_utf8(rest).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none()),
    };
    tail.find(has_only_begun).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_wherever_the_bytes_are_split() {
        let bytes = "a°\x1b[1;32m€\x1b[0m\r\n😀z".as_bytes();
        for split in 0..=bytes.len() {
            let first = View::default().render(&bytes[..split], 100, |_| None);
            let second = View::default().render(&bytes[first.used..], 100, |_| None);
            assert_eq!(first.text + &second.text, "a°€\r\n😀z", "at {split}");
        }
    }

    #[test]
    fn a_line_longer_than_a_page_comes_in_parts_that_fit() {
        for line in ["€".repeat(500).into_bytes(), vec![0xFF; 500]] {
            let (mut rest, mut whole) = (&line[..], String::new());
            while !rest.is_empty() {
                let page = View::default().render(rest, 256, |_| None);
                assert!(page.used > 0 && page.text.len() <= 256);
                whole += &page.text;
                rest = &rest[page.used..];
            }
            assert_eq!(whole, decode(&line));
        }
    }
}
