//! What a Rust program says as it panics.

use crate::base::pattern;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Panic {
    /// Its file and line.
    pub place: Option<(String, u32)>,
    pub message: String,
}

impl Panic {
    /// The first in `text`: from `core`, from defmt's own macros, or a test's `Err`.
    pub fn in_text(text: &str) -> Option<Self> {
        let said = &text[pattern!(r"panicked at|Test exited with Err|ERROR +test failed").find(text)?.start()..];
        // defmt adds the place of each log call, which for a panic of `core` is inside the panic handler.
        let logged_at = pattern!(r"(?m) \(([^()\n]+\.rs):(\d+)\)$");
        let own = pattern!(r"^panicked at ([^'\n]+?):(\d+):\d+:?\s*").captures(said);
        let rest = own.as_ref().map_or(said, |own| &said[own[0].len()..]);
        let place = own.or_else(|| logged_at.captures(said).filter(|_| said.starts_with("panicked")));
        let end = logged_at.find(rest).map_or(rest.len(), |found| found.start());
        Some(Self {
            place: place.and_then(|found| Some((found[1].to_owned(), found[2].parse().ok()?))),
            message: rest[..end].trim().to_owned(),
        })
    }
}
