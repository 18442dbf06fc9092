//! What a wait for text looks for, and what it found.

use crate::base::{Match, Pattern};

#[derive(Debug, Clone, Default)]
pub struct Patterns {
    /// Ends the wait well.
    pub expect: Option<Pattern>,
    /// Ends it badly, whether or not `expect` came.
    pub fail_on: Option<Pattern>,
}

#[derive(Debug, Clone, Default)]
pub struct Matches {
    pub expect: Option<Match>,
    pub fail_on: Option<Match>,
}

impl Patterns {
    pub fn is_set(&self) -> bool {
        self.expect.is_some() || self.fail_on.is_some()
    }

    pub fn find(&self, text: &str) -> Matches {
        let find = |pattern: &Option<Pattern>| pattern.as_ref()?.find(text);
        Matches { expect: find(&self.expect), fail_on: find(&self.fail_on) }
    }
}

impl Matches {
    pub fn any(&self) -> bool {
        self.expect.is_some() || self.fail_on.is_some()
    }

    pub fn or(self, other: Self) -> Self {
        Self { expect: self.expect.or(other.expect), fail_on: self.fail_on.or(other.fail_on) }
    }
}
