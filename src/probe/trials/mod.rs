//! The experiments of `selftest`. Each puts one question to ST's tools, and none has a step that writes flash.

mod beside;
mod counter;
mod reading;
mod resetting;
mod server;

pub use counter::Counter;

use super::Target;
use crate::base::Failure;
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{CoreState, Dhcsr};

/// How an experiment came out, with what was seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Held(String),
    Broken(String),
    /// To a question where either answer is provided for.
    Answered(String),
    /// It does not apply here, or was not allowed.
    NotChecked(String),
    /// It was tried, and something else got in the way.
    Inconclusive(String),
}

pub type Tried = Result<Finding, Failure>;

impl Finding {
    /// `seen` says what was seen either way.
    fn held_if(holds: bool, seen: String) -> Self {
        if holds { Self::Held(seen) } else { Self::Broken(seen) }
    }
}

impl Target {
    /// A hot-plug chain that ran to its end.
    async fn whole_chain(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        let transcript = self.hot_plug(steps).await?;
        if transcript.is_bracketed() { Ok(transcript) } else { Err(self.explain(&transcript, "finish a chain")) }
    }

    /// One word, in a launch of its own.
    async fn lone_word(&mut self, address: u32) -> Result<u32, Failure> {
        let transcript = self.whole_chain(&[Step::word(address)]).await?;
        transcript.word_at(address).ok_or_else(|| self.explain(&transcript, "read a word"))
    }
}

fn is_locked_up(dhcsr: u32) -> bool {
    Dhcsr(dhcsr).state() == CoreState::LockedUp
}

fn is_halted(dhcsr: u32) -> bool {
    Dhcsr(dhcsr).state() == CoreState::Halted
}
