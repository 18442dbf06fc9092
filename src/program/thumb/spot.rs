//! What a core at one address is doing, found by running it on paper until it repeats itself.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::instruction::{Instruction, SP};
use super::machine::{Input, Machine, Step};
use super::{Body, Bytes, flow};

/// Far more than one round of any wait takes, with its branches, and quick to go through.
const STATES_LIMIT: usize = 1500;
/// Instructions in a function such as `HAL_GetTick`, when it is not optimised.
const READER_LENGTH: usize = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Spot {
    /// A loop that does nothing and has no way out.
    Endless(Loop),
    /// A loop that does nothing until something that it reads changes.
    Waiting(Loop),
    /// A function that only reads these and returns. Its caller may be waiting.
    Reading(Vec<Input>),
    Working,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loop {
    /// Where it begins, in its outermost function.
    pub head: u32,
    pub addresses: BTreeSet<u32>,
    /// The loads that its branches turn on.
    pub deciding: Vec<Input>,
    /// R4 to R11 and SP at its head.
    pub kept: [Option<u32>; 9],
    /// The addresses at which it counts its own rounds.
    pub counters: Vec<u32>,
    /// It lets interrupts in on each round, as a scheduler's idle loop does.
    pub unmasks: bool,
    pub sleeps: bool,
    /// It only tests a register that it never changes, and is known to go round: a variable was loaded just once.
    pub is_stale: bool,
}

impl Loop {
    pub fn sp(&self) -> Option<u32> {
        self.kept[8]
    }
}

impl Spot {
    /// From a PC sample, with no register known.
    pub fn of_sample(pc: u32, code: Bytes<'_>) -> Self {
        let spot = Self::of(Machine::at(pc), code, None);
        let is_whole = |spot: &Self| matches!(spot, Self::Reading(inputs) if !inputs.is_empty() && inputs.iter().all(|it| it.address.is_some()));
        let better = match &spot {
            // A compiler loads the addresses and masks that a loop uses before it.
            Self::Waiting(found) => Some(Self::of(flow::set_up_for(found.head, code), code, None))
                .filter(|better| matches!(better, Self::Waiting(_))),
            // The sample may have come after the load, or after that of its address.
            Self::Reading(_) if !is_whole(&spot) => {
                let earlier = flow::lead_in(pc, code).into_iter().rev().take(READER_LENGTH);
                let spots = earlier.map(|it| Self::of(Machine::at(it.address), code, None));
                spots.take_while(|spot| matches!(spot, Self::Reading(_))).find(is_whole)
            }
            // What looks like work may be the loop's own count, kept through a pointer that was loaded before it.
            Self::Working => Body::from(pc, code)
                .head_around(pc)
                .map(|head| Self::of(flow::set_up_for(head, code), code, None))
                .filter(|better| matches!(better, Self::Waiting(wait) if wait.addresses.contains(&pc))),
            Self::Reading(_) | Self::Endless(_) => None,
        };
        better.unwrap_or(spot)
    }

    /// `data` is the memory of a halted core. Its registers are never read, and count as unknown.
    pub fn of(start: Machine, code: Bytes<'_>, data: Option<Bytes<'_>>) -> Self {
        let run = Run::from(start, code, data);
        if let Some(cycle) = run.cycle() {
            return run.classify(&cycle);
        }
        let only_returns = !run.meets_work && !run.steps.iter().any(|step| step.wrote_variable);
        let inputs = distinct(run.steps.iter().filter_map(|step| step.loaded));
        if only_returns && run.steps.len() == run.states.len() { Self::Reading(inputs) } else { Self::Working }
    }
}

/// The states that a machine can reach without doing any work.
struct Run {
    states: Vec<Rc<Machine>>,
    /// One for each state, up to the limit.
    steps: Vec<Step>,
    edges: Vec<(usize, usize)>,
    /// Some way ends otherwise than in a return.
    meets_work: bool,
}

impl Run {
    fn from(start: Machine, code: Bytes<'_>, data: Option<Bytes<'_>>) -> Self {
        let start = Rc::new(start);
        let mut numbers = HashMap::from([(start.clone(), 0)]);
        let mut run = Self { states: vec![start], steps: Vec::new(), edges: Vec::new(), meets_work: false };
        while let Some(state) = run.states.get(run.steps.len()).filter(|_| run.steps.len() < STATES_LIMIT) {
            let mut step = Instruction::at(state.pc, code).map(|it| state.step(&it, code, data)).unwrap_or_default();
            run.meets_work |= step.next.is_empty() && !step.returned;
            for next in std::mem::take(&mut step.next).into_iter().map(Rc::new) {
                let number = *numbers.entry(next.clone()).or_insert_with(|| {
                    run.states.push(next);
                    run.states.len() - 1
                });
                run.edges.push((run.steps.len(), number));
            }
            run.steps.push(step);
        }
        run
    }

    /// The states of the first loop through the starting address.
    fn cycle(&self) -> Option<Vec<usize>> {
        let (mut forward, mut backward) = (vec![Vec::new(); self.states.len()], vec![Vec::new(); self.states.len()]);
        for &(from, to) in &self.edges {
            forward[from].push(to);
            backward[to].push(from);
        }
        let reached = |links: &[Vec<usize>], from: usize| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![from]);
            while let Some(state) = open.pop() {
                open.extend(links[state].iter().filter(|&&next| seen.insert(next)));
            }
            seen
        };
        let at_start = (0..self.steps.len()).filter(|&state| self.states[state].pc == self.states[0].pc);
        at_start.take(8).find_map(|state| {
            let ahead = Some(reached(&forward, state)).filter(|ahead| ahead.contains(&state))?;
            Some(ahead.intersection(&reached(&backward, state)).copied().collect())
        })
    }

    fn classify(&self, cycle: &[usize]) -> Spot {
        let steps = || cycle.iter().map(|&state| &self.steps[state]);
        let deciders = || steps().filter_map(|step| step.decided_by);
        let counters: Vec<u32> = steps().filter_map(|step| step.counted).collect();
        let counts_to_an_end = deciders().any(|source| source.input.address.is_some_and(|at| counters.contains(&at)));
        let states = cycle.iter().map(|&state| &*self.states[state]);
        let rank = |state: &&Machine| {
            let is_branched_to = steps().any(|step| step.back_to == Some(state.pc));
            (std::cmp::Reverse(state.register(SP)), !is_branched_to, state.pc)
        };
        let outermost = states.clone().min_by_key(rank);
        let is_conditional = steps().any(|step| step.is_conditional);
        let only_tests = is_conditional && !steps().any(|step| step.wrote_register);
        let found = Loop {
            is_stale: only_tests && !steps().any(|step| step.is_open),
            head: outermost.map_or(0, |state| state.pc),
            addresses: states.map(|state| state.pc).collect(),
            deciding: distinct(deciders().filter(|source| !source.is_local).map(|source| source.input)),
            kept: [4, 5, 6, 7, 8, 9, 10, 11, SP].map(|number| outermost.and_then(|state| state.register(number))),
            counters,
            sleeps: steps().any(|step| step.slept),
            unmasks: steps().any(|step| step.unmasked),
        };
        let has_effect = steps().any(|step| step.wrote_variable || step.loaded.is_some());
        match () {
            () if counts_to_an_end => Spot::Working,
            () if !found.deciding.is_empty() => Spot::Waiting(found),
            () if has_effect => Spot::Working,
            // It turns on a local or a register, which an interrupt or the loop itself may change.
            () if only_tests || deciders().next().is_some() => Spot::Waiting(found),
            () if is_conditional => Spot::Working,
            () => Spot::Endless(found),
        }
    }
}

fn distinct(inputs: impl Iterator<Item = Input>) -> Vec<Input> {
    inputs.collect::<BTreeSet<_>>().into_iter().collect()
}
