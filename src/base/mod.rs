//! Vocabulary that every layer shares: failures, addresses, names and user files.

mod advice;
mod call;
pub mod captures;
pub mod drafts;
mod failure;
pub mod files;
pub mod local_socket;
pub mod locks;
mod mask;
pub mod meters;
mod names;
mod roots;
pub mod settings;
mod span;
mod text_pattern;
pub mod toml_file;

pub use advice::{Advice, When};
pub use call::{Call, Printed, Progress, Topic};
pub use failure::{Detail, ErrorKind, Failure};
pub use mask::Mask;
pub use names::{DeviceId, EngineKind, Interface, ProbeSerial, nearest};
pub use roots::Roots;
pub use span::{Span, check_unambiguous, hex, parse_address, word_of};
pub use text_pattern::{Match, Pattern};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The version in Cargo.toml. A release build adds the commits since the tag, as in `0.1.0+12.g1a2b3c4`.
pub const VERSION: &str = env!("STLINK_WITNESS_VERSION");

/// Locks past poisoning: a panic costs one call, and the data behind our locks stays usable.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compiles a regular expression that is written in the source, once.
macro_rules! pattern {
    ($source:literal) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a valid literal"));
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// Removes terminal colour and cursor codes.
pub fn strip_ansi(text: &str) -> std::borrow::Cow<'_, str> {
    pattern!(r"\x1b\[[0-?]*[ -/]*[@-~]").replace_all(text, "")
}

/// Whether `c` steers a terminal, reorders or hides text, or is forbidden in XML.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || !c.is_ascii() && pattern!(r"[\p{Cf}\p{Zl}\p{Zp}\x{FFFE}\x{FFFF}]").is_match(c.encode_utf8(&mut [0; 4]))
}

/// Spells out those characters. The escapes are JSON's, so JSON stays valid.
pub fn printable(line: &str) -> String {
    let spelt = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    line.chars().map(|c| if is_unprintable(c) { spelt(c) } else { c.to_string() }).collect()
}

/// What logs and reports have in place of text that was typed at a device.
pub fn typed_note(length: usize) -> String {
    format!("[{length} typed bytes]")
}

/// Bytes as `01 a0 ff`.
pub fn spaced_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

/// The last `count` lines that are not blank, each cut to a readable length.
pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<String> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.trim_end().chars().take(200).collect())
        .collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A message as a sentence of its own.
pub fn sentence(message: &str) -> String {
    let mut letters = message.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
