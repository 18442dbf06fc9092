//! A dead end, for the tests of `verify`.

use super::DeadEnd;
use crate::program::stack::Place;

impl DeadEnd {
    /// A loop, of which only the place is known.
    pub fn specimen(place: Place) -> Self {
        Self {
            place,
            callers: Vec::new(),
            is_named: false,
            is_masked: false,
            exception: None,
            is_default_handler: false,
            text: None,
            task: None,
            exit_code: None,
            depth: 0,
        }
    }
}
