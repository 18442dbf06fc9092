//! Pure checks from observations to a verdict. Only this module can make [`Evidence`].

mod code;
mod console;
mod crash;
mod dump;
mod evidence;
mod fault;
mod health;
mod i2c;
mod i2c_shell;
mod identity;
mod memory;
mod power;
mod reply;
mod resets;
mod rtt;
mod runs;
mod sampling;
mod seal;
mod stop;
mod store;
mod swo;
mod target;
mod tasks;
mod test_run;
#[cfg(test)]
mod tests;

pub use code::{in_elf, listed_from, on_target};
pub use console::{failed_assertion, free, is_garbled, is_silence, text_on};
pub use crash::crash;
pub use dump::{despite_halt, dump_is_of, dump_words, dump_written, one_halt};
pub use evidence::{Evidence, Expected, Wire};
pub use fault::{fault_located, fault_status, stood_still};
pub use health::{OWN_TABLE_STEP, Wording, came_to_rest, dead_end_found, getting_on, in_boot_rom, seen_healthy};
pub use i2c::i2c_done;
pub use i2c_shell::{ShellReply, shell_read, shell_scanned, shell_wrote};
pub use identity::{
    OTHER_BUILD_STEP, halted_outside, in_use, is_in_loader, needs_reset_vector, other_layout, still_held, unrefuted,
    witnessed,
};
pub use memory::{Difference, holds, holds_but_for, words};
pub use power::{current_measured, unless_debugged};
pub use reply::replied;
pub use resets::{RESET_STEP, Resets, resets_again, second_reset};
pub use rtt::{rtt_received, rtt_replied};
pub use runs::{
    Aftermath, has_code, has_printed, image_runs, is_elsewhere, keeps_running, loaded_address, samples_inside, upset,
};
pub use sampling::{SampleCheck, Upset, has_addresses};
pub use seal::{Sealed, seal, still};
pub use stop::{StopClaim, breakpoints_kept, mishap, never_held, out_of_time, restarted, stopped};
pub use store::{doubts_before, stored, was_padded};
pub use swo::{is_swo_garbled, swo_received};
pub use target::{
    BOOTLOADER_STEP, OTHER_WRITER_STEP, changed_before_start, identified, listed, option_bytes, power_cycled, released,
    was_reset,
};
pub use tasks::tasks_agree;
pub use test_run::{Finish, RunSigns, program_ran, twister_passed};

use crate::base::{Advice, Detail, Failure};
use crate::program::blanks::Filled;
use crate::session::ledger::Window;
use evidence::Fact;

/// Evidence that could not be had.
#[derive(Debug, Clone)]
pub struct Gap {
    pub because: String,
    pub next_step: Option<Advice>,
    pub details: Vec<Detail>,
}

impl Gap {
    fn new(because: String, next_step: Option<Advice>) -> Self {
        Self { because, next_step, details: Vec::new() }
    }
}

#[must_use]
#[derive(Debug)]
pub enum Verdict {
    Verified(Evidence),
    Unverified(Gap),
    /// It was refused, or was seen not to happen.
    Failed(Failure),
}

impl Verdict {
    pub fn unverified(because: impl Into<String>, next_step: impl Into<Advice>) -> Self {
        Self::Unverified(Gap::new(because.into(), Some(next_step.into())))
    }

    /// The evidence was lost to `failure`.
    pub fn unchecked(what: &str, failure: Failure) -> Self {
        Self::Unverified(Gap::new(format!("{what}: {}", failure.message), failure.next_step))
    }

    /// The same, and the result also gets the failure's fields.
    pub fn unchecked_with_details(what: &str, mut failure: Failure) -> Self {
        let details = std::mem::take(&mut failure.details);
        Self::Unverified(Gap { details, ..Gap::new(format!("{what}: {}", failure.message), failure.next_step) })
    }

    /// Why it is not verified.
    pub fn shortfall(&self) -> Option<&str> {
        match self {
            Self::Verified(_) => None,
            Self::Unverified(gap) => Some(&gap.because),
            Self::Failed(failure) => Some(&failure.message),
        }
    }

    /// Its evidence also rests on what was observed in `window`.
    fn during(mut self, window: Option<Window>) -> Self {
        if let Self::Verified(evidence) = &mut self {
            evidence.during = Window::around(evidence.during, window);
        }
        self
    }

    pub fn is_verified(&self) -> bool {
        matches!(self, Self::Verified(_))
    }

    /// Where the target was seen to have more than its ELF.
    pub fn filled_in(&self) -> Option<&Filled> {
        let Self::Verified(evidence) = self else { return None };
        evidence.facts.iter().find_map(|fact| if let Fact::FilledIn(filled) = fact { Some(filled) } else { None })
    }

    /// Both claims at once: the worse verdict, or the evidence of the two.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Verified(first), Self::Verified(second)) => Self::Verified(Evidence {
                during: Window::around(first.during, second.during),
                facts: first.facts.into_iter().chain(second.facts).collect(),
            }),
            (failed @ Self::Failed(_), _) | (_, failed @ Self::Failed(_)) => failed,
            (gap @ Self::Unverified(_), _) | (_, gap) => gap,
        }
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn verified(fact: Fact) -> Verdict {
    Verdict::Verified(Evidence { facts: vec![fact], during: None })
}
