//! Fresh text, for the tests of `verify` to spoil.

use std::time::Duration;

use super::hear::Page;
use super::{Filter, Form, Heard, Matches, Patterns, View};
use crate::base::Pattern;
use crate::streams::Sealed;

impl Heard {
    pub fn specimen(text: &str) -> Self {
        let page = Page {
            shown: text.into(),
            view: View { form: Form::Text, filter: Filter::default(), limit: 1000 },
            first: 100,
            next: 100 + text.len() as u64,
            more_bytes: 0,
            unfinished_bytes: 0,
            lines_left_out: 0,
            marks: Vec::new(),
            has_old_text: false,
            log: None,
        };
        Self {
            text: text.into(),
            text_since_start: text.into(),
            buffered: Vec::new(),
            buffered_bytes: 0,
            lost_bytes: 0,
            newest_age: Some(Duration::from_millis(500)),
            patterns: Patterns::default(),
            matches: Matches::default(),
            trouble: None,
            page,
            _sealed: Sealed,
        }
    }

    pub fn expecting(mut self, pattern: &str) -> Self {
        let pattern = Pattern::new(pattern).unwrap();
        (self.matches.expect, self.patterns.expect) = (pattern.find(&self.text_since_start), Some(pattern));
        self
    }

    pub fn failing_on(mut self, pattern: &str) -> Self {
        let pattern = Pattern::new(pattern).unwrap();
        (self.matches.fail_on, self.patterns.fail_on) = (pattern.find(&self.text_since_start), Some(pattern));
        self
    }

    /// With `old` text from before the last reset in front.
    pub fn after(mut self, old: &str) -> Self {
        self.text.insert_str(0, old);
        self.page.shown.insert_str(0, old);
        self.page.first -= old.len() as u64;
        self.page.has_old_text = true;
        self
    }
}
