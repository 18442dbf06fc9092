//! Whether a series of samples can be believed, and is of one undisturbed run of the program.

use super::{Fact, Gap, Verdict, crash, verified};
use crate::base::Failure;
use crate::cortexm::{CoreState, is_pc_sample};
use crate::session::Look;
use crate::session::Readout;
use crate::session::ledger::{self, Continuity, Ledger, Window};
use crate::session::readout::Burst;

/// What befell the program between two looks.
#[derive(Debug, Clone)]
pub enum Upset {
    /// With the sign of it.
    Reset(String),
    Crash(Failure),
    /// The program was no longer shown to be the one in use.
    Displaced(Gap),
}

/// The evidence of the samples so far.
#[derive(Debug, Default)]
pub struct SampleCheck {
    latest: Option<Look>,
    /// What was wrong with the program from the start. Its values are true all the same.
    trouble_before: Option<Failure>,
    upset: Option<Upset>,
    samples: usize,
    doubted: usize,
    first_doubt: Option<Gap>,
    /// When the samples were taken.
    during: Option<Window>,
}

impl SampleCheck {
    /// Takes in the core's state, as it was in the latest batch.
    pub fn observe(&mut self, readout: &Readout, ledger: &Ledger) {
        let (look, trouble) = (&readout.look, crash(&readout.look));
        let upset = match self.latest.replace(look.clone()) {
            Some(earlier) => {
                // Fault bits stay set, so only a change tells of a new fault.
                let state = |look: &Look, trouble: Option<&Failure>| {
                    (trouble.map(|trouble| trouble.kind), look.faults.map(|faults| (faults.cfsr, faults.hfsr)))
                };
                let is_new = state(look, trouble.as_ref()) != state(&earlier, crash(&earlier).as_ref());
                reset_in(Window::around(earlier.during, look.during), ledger)
                    .or(trouble.filter(|_| is_new).map(Upset::Crash))
            }
            None => {
                self.trouble_before = trouble;
                reset_in(look.during, ledger)
            }
        };
        self.upset = self.upset.take().or(upset);
    }

    /// Takes in the claim that the program is still the one in use.
    pub fn require(&mut self, in_use: Verdict) {
        self.upset = self.upset.take().or(doubt(in_use).map(Upset::Displaced));
    }

    /// Counts a sample, with the claim that its words are what the program sees.
    pub fn count(&mut self, claim: Verdict) {
        self.samples += 1;
        if let Verdict::Verified(evidence) = &claim {
            self.during = Window::around(self.during, evidence.during);
        }
        if let Some(doubt) = doubt(claim) {
            self.doubted += 1;
            self.first_doubt.get_or_insert(doubt);
        }
    }

    /// Counts each sample of a burst.
    pub fn count_burst(&mut self, burst: &Burst) {
        let (because, next_step, doubted) = match burst.readout.look.was_ever(CoreState::Halted) {
            true => ("the core was halted", "Let it run, and call again.", burst.words.len()),
            false => (
                "DWT_PCSR read zero: the trace unit is off, or this core gives no PC samples",
                "Check that the firmware leaves DEMCR.TRCENA set.",
                burst.words.iter().filter(|&&word| word == 0).count(),
            ),
        };
        self.samples += burst.words.len();
        self.doubted += doubted;
        self.during = Window::around(self.during, burst.readout.look.during);
        if doubted > 0 {
            self.first_doubt.get_or_insert(Gap::new(because.into(), Some(next_step.into())));
        }
    }

    pub fn latest(&self) -> Option<&Look> {
        self.latest.as_ref()
    }

    pub fn upset(&self) -> Option<&Upset> {
        self.upset.as_ref()
    }

    pub fn trouble_before(&self) -> Option<&Failure> {
        self.trouble_before.as_ref()
    }

    pub fn verdict(&self) -> Verdict {
        let samples = self.samples;
        match (&self.upset, &self.first_doubt) {
            (Some(Upset::Reset(sign)), _) => Verdict::unverified(
                format!("the target was reset during the sampling: {sign}"),
                "The samples are from before it. Look for a watchdog that is not fed, or a handler that resets.",
            ),
            (Some(Upset::Crash(crash)), _) => {
                Verdict::unchecked_with_details("the program failed during the sampling", crash.clone())
            }
            (Some(Upset::Displaced(Gap { because, next_step, .. })), _) => {
                Verdict::Unverified(Gap::new(format!("after {samples} sample(s), {because}"), next_step.clone()))
            }
            (None, Some(Gap { because, next_step, .. })) => Verdict::Unverified(Gap::new(
                format!("in {} of {samples} samples, {because}", self.doubted),
                next_step.clone(),
            )),
            (None, None) if samples == 0 || self.latest.is_none() => {
                Verdict::unverified("no sample was taken", "Call again.")
            }
            (None, None) => verified(Fact::Samples(samples)).during(self.during),
        }
    }
}

/// The claim that readings of DWT_PCSR show anything of the program.
pub fn has_addresses(words: impl Iterator<Item = u32>) -> Verdict {
    match words.filter(|&word| is_pc_sample(word)).count() {
        0 => Verdict::unverified(
            "no sample had an address, as when the core sleeps nearly all the time",
            "Give the program work to do, or take more samples.",
        ),
        places => verified(Fact::SampledAddresses(places)),
    }
}

fn doubt(claim: Verdict) -> Option<Gap> {
    match claim {
        Verdict::Verified(_) => None,
        Verdict::Unverified(gap) => Some(gap),
        Verdict::Failed(failure) => Some(Gap::new(failure.message, failure.next_step)),
    }
}

/// A trace unit that has gone off counts too, as it ends the PC samples that would tell more.
fn reset_in(window: Option<Window>, ledger: &Ledger) -> Option<Upset> {
    match ledger.continuity(window?) {
        Continuity::Broken(cause) => Some(Upset::Reset(cause.to_string())),
        Continuity::Unknown(gap @ ledger::Gap::TraceUnitOff) => Some(Upset::Reset(gap.to_string())),
        Continuity::Unbroken | Continuity::Unknown(_) => None,
    }
}
