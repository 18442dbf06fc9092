//! Whether a series of samples can be believed, and is of one undisturbed run of the program.

use super::{Gap, Verdict, crash, verified};
use crate::base::Failure;
use crate::cortexm::{CoreState, DEMCR_TRCENA, is_pc_sample};
use crate::devicedb::Part;
use crate::probe::{Burst, Look, Readout};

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
}

impl SampleCheck {
    /// Takes in the core's state, as it was in the latest launch.
    pub fn observe(&mut self, readout: &Readout, part: &Part) {
        let (look, trouble) = (&readout.look, crash(&readout.look));
        let upset = match self.latest.replace(look.clone()) {
            Some(earlier) => {
                // Fault bits stay set, so only a change tells of a new fault.
                let state = |look: &Look, trouble: Option<&Failure>| {
                    (trouble.map(|trouble| trouble.kind), look.faults.map(|faults| (faults.cfsr, faults.hfsr)))
                };
                let is_new = state(look, trouble.as_ref()) != state(&earlier, crash(&earlier).as_ref());
                reset_between(&earlier, look, part).map(Upset::Reset).or(trouble.filter(|_| is_new).map(Upset::Crash))
            }
            None => {
                self.trouble_before = trouble;
                // The first reading can be of a reset long ago.
                look.dhcsr.reset_since_last_read().then(|| Upset::Reset(RESET_BIT.into()))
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
        if doubted > 0 {
            self.first_doubt.get_or_insert(Gap { because: because.into(), next_step: Some(next_step.into()) });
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
                Verdict::unchecked("the program failed during the sampling", crash.clone())
            }
            (Some(Upset::Displaced(Gap { because, next_step })), _) => Verdict::Unverified(Gap {
                because: format!("after {samples} sample(s), {because}"),
                next_step: next_step.clone(),
            }),
            (None, Some(Gap { because, next_step })) => Verdict::Unverified(Gap {
                because: format!("in {} of {samples} samples, {because}", self.doubted),
                next_step: next_step.clone(),
            }),
            (None, None) if samples == 0 || self.latest.is_none() => {
                Verdict::unverified("no sample was taken", "Call again.")
            }
            (None, None) => verified(format!(
                "every word of {samples} sample(s) arrived from this probe between two sound reads of CPUID, with no reset seen"
            )),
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
        places => {
            verified(format!("they fell on {places} address(es), and each burst with one showed this ELF in use"))
        }
    }
}

const RESET_BIT: &str = "the core's reset bit was set";

fn doubt(claim: Verdict) -> Option<Gap> {
    match claim {
        Verdict::Verified(_) => None,
        Verdict::Unverified(gap) => Some(gap),
        Verdict::Failed(failure) => Some(Gap { because: failure.message, next_step: failure.next_step }),
    }
}

pub fn reset_between(earlier: &Look, look: &Look, part: &Part) -> Option<String> {
    let flags = part.reset_flags().zip(earlier.reset_flags.zip(look.reset_flags));
    let cause = flags.and_then(|(known, (before, after))| {
        known.appeared(before, after).or(known.pin_appeared(before, after).then_some("a reset"))
    });
    let tracing_ended = earlier.demcr & !look.demcr & DEMCR_TRCENA != 0;
    (cause.map(|cause| format!("the RCC's flags show {cause}")))
        .or(look.shows_reset().then(|| RESET_BIT.into()))
        .or(tracing_ended.then(|| "DEMCR.TRCENA was cleared, unless the program itself did that".into()))
}
