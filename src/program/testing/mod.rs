//! Unit tests on a target: what each framework prints, and what that adds up to.
//!
//! A [`Parser`] turns lines into [`Event`]s and believes nothing. A [`Suite`] holds them against the framework's own
//! summary, and a [`Transcript`] does that for every channel and framework at once.

mod cpputest;
mod defmt_test;
pub mod embedded_test;
mod googletest;
mod lines;
mod panic;
mod running;
mod suite;
mod transcript;
pub mod twister;
mod unity;
mod ztest;

pub use panic::Panic;
pub use running::{NameTrail, blamed_frame, is_in_panic, test_on_stack};
pub use suite::{Counts, Tally};
pub use transcript::{Channel, Transcript};

use serde::{Deserialize, Serialize};

use crate::program::image::{Image, named_symbols};

/// Of one test's name, file and message.
const TEXT_LIMIT: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framework {
    Unity,
    CppUTest,
    GoogleTest,
    Ztest,
    DefmtTest,
    EmbeddedTest,
}

impl Framework {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unity => "Unity",
            Self::CppUTest => "CppUTest",
            Self::GoogleTest => "GoogleTest",
            Self::Ztest => "ztest",
            Self::DefmtTest => "defmt-test",
            Self::EmbeddedTest => "embedded-test",
        }
    }

    /// The one that is linked into `image`, by its symbols.
    pub fn of(image: &Image) -> Option<Self> {
        let by_symbol = |name: &str| match name {
            "EMBEDDED_TEST_VERSION" => Some(Self::EmbeddedTest),
            "Unity" | "UnityEnd" => Some(Self::Unity),
            "_ZN7testing8UnitTest3RunEv" => Some(Self::GoogleTest),
            "DEFMT_TEST_COUNT" | "__defmt_test_entry" => Some(Self::DefmtTest),
            "_ztest_suite_node_list_start" | "z_ztest_run_test_suite" => Some(Self::Ztest),
            _ => name.starts_with("_ZN12TestRegistry11runAllTests").then_some(Self::CppUTest),
        };
        named_symbols(&image.parsed()?).find_map(|(name, _)| by_symbol(name))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Passed,
    Failed,
    Skipped,
}

/// One test that has ended. A framework that prints only a dot for it gives no name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Case {
    pub outcome: Outcome,
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

impl Case {
    pub fn new(outcome: Outcome, name: &str) -> Self {
        Self { outcome, name: clipped(name, TEXT_LIMIT), ..Self::default() }
    }

    fn unnamed(outcome: Outcome) -> Self {
        Self::new(outcome, "")
    }

    /// The first place that is given stands.
    fn place(&mut self, file: &str, line: &str) {
        if self.line.is_none() {
            self.file = Some(clipped(file_in(file), TEXT_LIMIT)).filter(|file| !file.is_empty());
            self.line = line.parse().ok();
        }
    }

    /// Adds a line to the message.
    pub fn say(&mut self, text: &str) {
        let text = text.trim();
        if !text.is_empty() && self.message.len() < TEXT_LIMIT {
            let joint = if self.message.is_empty() { "" } else { "\n" };
            self.message = clipped(&format!("{}{joint}{text}", self.message), TEXT_LIMIT);
        }
    }

    /// Such as `test_limit (motor.c:12)`.
    pub fn brief(&self) -> String {
        let file = self.file.as_deref().and_then(|file| file.rsplit(['/', '\\']).next());
        let place = file.zip(self.line).map(|(file, line)| format!(" ({}:{line})", clipped(file, 80)));
        clipped(&self.name, 120) + &place.unwrap_or_default()
    }
}

/// What a framework says at the end. A count that it does not give is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    pub counts: Option<Counts>,
    pub is_good: bool,
    /// It printed a mark for each test, and at least as many were seen. Which text is a mark is not certain.
    pub is_by_marks: bool,
    /// Another round of the same tests is to follow.
    pub has_sequel: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The line that opens a run, with the number of tests if it gives one.
    Began(Option<u64>),
    /// The user has asked for the tests to be repeated.
    Round,
    Started(String),
    Ended(Case),
    Summary(Summary),
}

/// One framework's reader.
trait Parser: Send + Sync {
    /// `line` has no line end and no colour. True if it is certainly this framework's.
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> bool;

    /// The output has ended.
    fn finish(&mut self, _events: &mut Vec<Event>) {}
}

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.len() <= limit {
        true => text.to_owned(),
        false => format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]),
    }
}

/// A line without the time stamps and log tags before it.
fn without_prefix(line: &str) -> &str {
    let mut rest = line;
    while let Some((_, after)) = rest.trim_start().strip_prefix('[').and_then(|tag| tag.split_once(']')) {
        rest = after;
    }
    rest.trim_start()
}

/// The path at the end of `text`, which may begin with other output. Only an absolute one can be told to hold spaces.
fn file_in(text: &str) -> &str {
    let text = without_prefix(text);
    match crate::base::pattern!(r"(?:^|\s)((?:/|[A-Za-z]:[/\\]).*)").captures(text).and_then(|found| found.get(1)) {
        Some(absolute) => absolute.as_str(),
        None => text.rsplit(' ').next().unwrap_or(text),
    }
}

/// The dots and exclamation marks that a line begins with, and the rest.
fn marks_in(line: &str) -> (&str, &str) {
    let line = without_prefix(line);
    let end = line.find(|c| !matches!(c, '.' | '!')).unwrap_or(line.len());
    // The last two may belong to a path.
    line.split_at(if line[end..].starts_with(['/', '\\']) { end.saturating_sub(2) } else { end })
}

/// How many marks `line` could hold, as a test's own text can stand between them.
fn possible_marks(line: &str) -> u64 {
    memchr::memchr2_iter(b'.', b'!', line.as_bytes()).count() as u64
}

/// A cheap test before a regular expression, as most lines are the tests' own.
fn has(line: &str, word: &str) -> bool {
    memchr::memmem::find(line.as_bytes(), word.as_bytes()).is_some()
}

fn number(digits: &str) -> u64 {
    digits.parse::<u32>().unwrap_or(u32::MAX).into()
}
