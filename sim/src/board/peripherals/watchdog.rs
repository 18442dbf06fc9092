//! The independent watchdog.

use super::{Peripheral, Words};

const KR: u32 = 0;
const PR: u32 = 4;
const RLR: u32 = 8;
const START: u32 = 0xCCCC;
const RELOAD: u32 = 0xAAAA;

#[derive(Debug)]
pub struct Watchdog {
    words: Words,
    /// Once it is started.
    cycles_left: Option<u64>,
}

impl Watchdog {
    pub fn new() -> Watchdog {
        let mut words = Words::default();
        words[RLR] = 0xFFF;
        Watchdog { words, cycles_left: None }
    }

    pub fn has_fired(&self) -> bool {
        self.cycles_left == Some(0)
    }
}

impl Peripheral for Watchdog {
    fn peek(&self, offset: u32) -> u32 {
        self.words[offset]
    }

    fn write(&mut self, offset: u32, value: u32) {
        if offset != KR {
            self.words[offset] = value;
        } else if value == START || value == RELOAD && self.cycles_left.is_some() {
            let divider = 4 << (self.words[PR] & 7).min(6);
            self.cycles_left = Some((u64::from(self.words[RLR] & 0xFFF) + 1) * divider);
        }
    }

    fn pass(&mut self, cycles: u64) {
        self.cycles_left = self.cycles_left.map(|left| left.saturating_sub(cycles));
    }
}
