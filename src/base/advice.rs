//! A next step. The code that finds a trouble does not know the call, so it says what to advise in each kind of call.

use std::fmt;

/// Something about the call that makes a sentence useless.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// It has this argument already.
    Given(&'static str),
    Absent(&'static str),
    /// Its tool has no such argument.
    NotTaken(&'static str),
    /// It is a call of this tool.
    In(&'static str),
}

/// Its `Display` is the usual wording.
#[derive(Debug, Clone, Default)]
pub struct Advice(Vec<Sentence>);

#[derive(Debug, Clone)]
struct Sentence {
    usual: String,
    /// The first whose condition holds is said instead. It may be empty.
    instead: Vec<(When, String)>,
}

impl Advice {
    pub fn new(usual: impl Into<String>) -> Self {
        Self(vec![Sentence { usual: usual.into(), instead: Vec::new() }])
    }

    /// `usual` tells the caller to add `argument`. Where that cannot be done, `otherwise` is said.
    pub fn to_add(argument: &'static str, usual: impl Into<String>, otherwise: &str) -> Self {
        Self::new(usual).when(When::Given(argument), otherwise).when(When::NotTaken(argument), otherwise)
    }

    /// `usual` sends the caller to `board_state`.
    pub fn to_ask_the_board(usual: &str) -> Self {
        Self::new(usual).when(When::In("board_state"), "Call again. If it lasts, run `stlink-witness --check`.")
    }

    /// Points to what the stack shows, and then says `more`.
    pub fn to_read_notes(more: &str) -> Self {
        Self::new("Read `notes`.").when(When::In("diagnose"), "Read `findings`.").and(more)
    }

    /// `usual` is about `debug_in_sleep`.
    pub fn about_sleep(usual: &str) -> Self {
        let tried =
            "The sleep bits did not help. Check the wires, and that the program leaves the SWD pins and DBGMCU alone.";
        Self::new(usual).when(When::Given("debug_in_sleep"), tried)
    }

    /// `usual` is about `live`.
    pub fn about_live(usual: &str) -> Self {
        Self::new(usual).when(When::Absent("live"), "Call again. If it lasts, replug the probe.")
    }

    /// Replaces the last sentence in such a call.
    #[must_use]
    pub fn when(mut self, condition: When, instead: impl Into<String>) -> Self {
        if let Some(last) = self.0.last_mut() {
            last.instead.push((condition, instead.into()));
        }
        self
    }

    #[must_use]
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// The words for a call of which `holds` is true.
    pub fn fitted(&self, holds: impl Fn(When) -> bool) -> String {
        let fitting = |sentence: &'_ Sentence| {
            sentence.instead.iter().find(|(when, _)| holds(*when)).map_or(&sentence.usual, |(_, text)| text).clone()
        };
        self.0.iter().map(fitting).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

impl<T: Into<String>> From<T> for Advice {
    fn from(usual: T) -> Self {
        Self::new(usual)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.fitted(|_| false))
    }
}
