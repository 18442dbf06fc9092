//! What PC samples alone show of a program.

use std::collections::BTreeMap;

use super::names;
use crate::cortexm::Exception;
use crate::program::code::Functions;
use crate::program::thumb::{Body, Bytes, Input, Loop, Spot};

/// One sample may fall in any short wait. A program that is stuck has more, even under frequent interrupts.
const SAMPLES_IN_A_WAIT: usize = 2;

#[derive(Debug, Clone)]
pub enum Glance {
    /// There is no sample, as of a core that sleeps.
    Unseen,
    /// A core that was in such a loop once is there for good.
    Endless(Loop),
    /// It may be busy on behalf of a function with the name of a dead end.
    Suspect,
    /// In a scheduler's loop that opens and shuts the door to interrupts until a thread is ready, as ThreadX's does.
    Idle,
    Waiting {
        head: u32,
        inputs: Vec<Input>,
    },
    Working,
}

impl Glance {
    /// `handler` is the one that the core was always found in.
    pub fn of(samples: &[u32], handler: Option<Exception>, code: Bytes<'_>, functions: Option<&Functions>) -> Self {
        let (mut loops, mut readers, mut spots) = (Vec::new(), Vec::new(), BTreeMap::new());
        for &pc in samples {
            match spots.entry(pc).or_insert_with(|| Spot::of_sample(pc & !1, code)).clone() {
                Spot::Endless(endless) => return Self::Endless(endless),
                Spot::Waiting(wait) => loops.push(wait),
                Spot::Reading(inputs) => readers.push((pc, inputs)),
                Spot::Working => {}
            }
        }
        if functions.is_some_and(|functions| names::may_run_under_dead_end(samples, functions, code)) {
            return Self::Suspect;
        }
        if handler == Some(Exception::PEND_SV) && samples.iter().any(|&pc| Body::from(pc, code).unmasks_around(pc)) {
            return Self::Idle;
        }
        // A sample in a function that a wait calls, or at the end of any, tells no more than the others.
        let is_called = |pc: &u32| loops.iter().any(|wait| wait.addresses.contains(pc));
        let count = loops.len() + readers.len();
        readers.retain(|(pc, inputs)| !is_called(pc) && !inputs.is_empty());
        let head = loops.first().map(|wait| wait.head).or(readers.first().map(|(pc, _)| *pc));
        match head.filter(|_| count >= SAMPLES_IN_A_WAIT.min(samples.len())) {
            None if samples.is_empty() => Self::Unseen,
            None => Self::Working,
            Some(head) => {
                let inputs = loops.iter().flat_map(|wait| &wait.deciding).chain(readers.iter().flat_map(|it| &it.1));
                let inputs: Vec<Input> = inputs.copied().collect();
                Self::Waiting { head, inputs: if inputs.is_empty() { vec![Input::UNKNOWN] } else { inputs } }
            }
        }
    }
}
