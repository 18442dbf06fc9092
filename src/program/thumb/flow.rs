//! The code around an address: what leads up to it, and where it can go on to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Bytes;
use super::instruction::{ALWAYS, Instruction, LR, Op, Operand, SP};
use super::machine::Machine;
use crate::base::Span;

const LEAD_IN_BYTES: u32 = 96;
const SHORT_LOOP_BYTES: usize = 64;
const BODY_LIMIT: usize = 2000;
const HANDLER_STEPS: usize = 400;
/// A call may overwrite these.
const SCRATCH: [u8; 6] = [0, 1, 2, 3, 12, LR];

/// The instructions that a function can go on to from one address, stepping over its calls.
pub struct Body(BTreeMap<u32, Instruction>);

impl Body {
    pub fn from(start: u32, code: Bytes<'_>) -> Self {
        let (mut body, mut open) = (BTreeMap::new(), vec![start]);
        while let Some(address) = open.pop().filter(|_| body.len() < BODY_LIMIT) {
            if let Some(instruction) = Instruction::at(address, code).filter(|_| !body.contains_key(&address)) {
                open.extend(successors(&instruction));
                body.insert(address, instruction);
            }
        }
        Self(body)
    }

    pub fn contains(&self, address: u32) -> bool {
        self.0.contains_key(&address)
    }

    pub fn lowest(&self) -> Option<u32> {
        self.0.keys().next().copied()
    }

    /// Whether all of it is known, and none of it returns.
    pub fn never_returns(&self) -> bool {
        self.0.values().all(|it| !it.leaves() && successors(it).all(|next| self.contains(next))) && !self.0.is_empty()
    }

    pub fn may_unmask(&self) -> bool {
        self.0.values().any(|it| matches!(it.op, Op::Unmask | Op::SetMask(_)))
    }

    pub fn sleeps(&self) -> bool {
        self.0.values().any(|it| it.op == Op::Sleep)
    }

    pub fn callees(&self) -> impl Iterator<Item = u32> {
        self.0.values().filter_map(|it| if let Op::Call(Operand::Number(target)) = it.op { Some(target) } else { None })
    }

    /// Where the calls and branches in `function` go, tail calls too. A body can run on into the next function.
    pub fn targets_from(&self, function: Span) -> Vec<u32> {
        let own = self.0.values().filter(|it| function.contains(it.address));
        own.filter_map(|it| if let Op::Call(Operand::Number(callee)) = it.op { Some(callee) } else { target(it) })
            .collect()
    }

    /// From the target of each backward branch to its end.
    fn loops(&self) -> impl Iterator<Item = Range<u32>> {
        self.0.values().filter_map(|it| Some(target(it).filter(|&head| head < it.address)?..it.end()))
    }

    fn short_loop_around(&self, address: u32) -> Option<Range<u32>> {
        let around = self.loops().filter(|span| span.contains(&address) && span.len() <= SHORT_LOOP_BYTES);
        around.min_by_key(Range::len)
    }

    pub fn callees_in_loops(&self) -> BTreeSet<u32> {
        let inside = self.loops().flat_map(|span| self.0.range(span)).map(|(address, it)| (*address, it.clone()));
        Self(inside.collect()).callees().collect()
    }

    /// Where the short loop that holds `address` begins.
    pub(super) fn head_around(&self, address: u32) -> Option<u32> {
        self.short_loop_around(address).map(|span| span.start)
    }

    /// Whether `address` lies in a short loop that lets interrupts in on each round.
    pub fn unmasks_around(&self, address: u32) -> bool {
        self.short_loop_around(address).is_some_and(|span| self.0.range(span).any(|(_, it)| it.op == Op::Unmask))
    }

    /// The branches to `address`.
    pub fn branches_to(&self, address: u32) -> impl Iterator<Item = u32> {
        self.0.values().filter(move |it| target(it) == Some(address)).map(|it| it.address)
    }

    /// Whether it runs straight into a loop, with no branch, call or mask, and stores only to push.
    pub fn only_loops(&self) -> bool {
        self.never_returns()
            && self.0.values().all(|it| match &it.op {
                Op::Store(transfer) => transfer.base == Operand::Register(SP),
                Op::Branch { condition, .. } => *condition == ALWAYS,
                op => matches!(op, Op::Compute { .. } | Op::Sleep | Op::Nothing),
            })
    }
}

fn target(instruction: &Instruction) -> Option<u32> {
    match instruction.op {
        Op::Branch { target, .. } | Op::BranchOnZero { target, .. } => Some(target),
        _ => None,
    }
}

fn goes_on(instruction: &Instruction) -> bool {
    !instruction.leaves() && !matches!(instruction.op, Op::Branch { condition: ALWAYS, .. })
}

fn successors(instruction: &Instruction) -> impl Iterator<Item = u32> + use<> {
    target(instruction).into_iter().chain(goes_on(instruction).then_some(instruction.end()))
}

/// The instructions that lie just before `address` and run into it, or jump a little past it as a loop's entry does.
pub(super) fn lead_in(address: u32, code: Bytes<'_>) -> Vec<Instruction> {
    // Thumb cannot be read backwards, but decoding falls into step within a few instructions.
    let in_step = (1..=LEAD_IN_BYTES / 2).rev().find_map(|halves| {
        let first = Instruction::at(address.checked_sub(2 * halves)?, code);
        let next = |it: &Instruction| Instruction::at(it.end(), code).filter(|_| it.end() < address);
        let run: Vec<Instruction> = std::iter::successors(first, next).collect();
        (run.last()?.end() == address).then_some(run)
    });
    let mut run = in_step.unwrap_or_default();
    let enters = |it: &Instruction| it.end() == address && target(it).is_some_and(|to| to.wrapping_sub(address) < 256);
    run.split_off(run.iter().rposition(|it| !goes_on(it) && !enters(it)).map_or(0, |last| last + 1))
}

/// Runs `instructions` in a row, whatever their branches say.
fn run_through(mut machine: Machine, instructions: &[Instruction], code: Bytes<'_>) -> Machine {
    for instruction in instructions {
        let after = machine.step(instruction, code, None).next.pop();
        match instruction.op {
            Op::Call(_) | Op::Other => SCRATCH.into_iter().for_each(|register| machine.set(register, None)),
            _ => machine = after.unwrap_or(machine),
        }
    }
    machine
}

/// A machine at `address` that knows the numbers which the code before it puts in registers.
pub(super) fn set_up_for(address: u32, code: Bytes<'_>) -> Machine {
    let (before, mut machine) = (run_through(Machine::at(0), &lead_in(address, code), code), Machine::at(address));
    (0..SP).for_each(|register| machine.set(register, before.register(register)));
    machine
}

/// Whether the code that runs straight into `address` masks interrupts.
pub fn is_masked_before(address: u32, code: Bytes<'_>) -> bool {
    let run = lead_in(address, code);
    let decides = |it: &Instruction| match it.op {
        Op::Mask | Op::Unmask | Op::SetMask(_) | Op::Call(_) => true,
        _ => target(it).is_some(),
    };
    run.iter().rposition(decides).is_some_and(|last| match run[last].op {
        Op::SetMask(from) => {
            run_through(Machine::at(0), &run[..last], code).register(from).is_some_and(|mask| mask != 0)
        }
        ref op => *op == Op::Mask,
    })
}

/// The first four arguments of the call that returns to `link` in `caller`, as far as the code before it tells.
/// `kept` has the registers that a call preserves.
pub fn arguments_at(link: u32, caller: &Body, kept: &[Option<u32>], code: Bytes<'_>) -> [Option<u32>; 4] {
    let mut run = lead_in(link, code);
    run.pop();
    // Calls that differ only in their arguments can share their last instructions.
    let joined = run.iter().rposition(|it| caller.branches_to(it.end()).next().is_some());
    let run = &run[joined.map_or(0, |last| last + 1)..];
    let mut machine = Machine::at(0);
    (4..12).zip(kept.iter().skip(4)).for_each(|(register, value)| machine.set(register, *value));
    let after_calls = run.iter().rposition(|it| matches!(it.op, Op::Call(_))).map_or(0, |last| last + 1);
    let machine = run_through(machine, &run[after_calls..], code);
    [0, 1, 2, 3].map(|register| machine.register(register))
}

/// The variables that the code just before `address` may have loaded, in order. `registers` are those at `address`,
/// and stand in for the earlier ones, so each answer has to be checked against its value.
pub fn loads_before(address: u32, registers: &[Option<u32>], code: Bytes<'_>, data: Bytes<'_>) -> Vec<u32> {
    let run = lead_in(address, code);
    let after_calls = run.iter().rposition(|it| matches!(it.op, Op::Call(_))).map_or(0, |last| last + 1);
    let (mut machine, mut loaded) = (Machine::at(0), Vec::new());
    (0..=SP).zip(registers).for_each(|(register, value)| machine.set(register, *value));
    // What moves SP has done so already.
    let keeps_frame = |it: &&Instruction| !matches!(it.op, Op::Compute { to: Some(SP), .. } | Op::Store(_));
    for instruction in run[after_calls..].iter().filter(keeps_frame) {
        let mut step = machine.step(instruction, code, Some(data));
        loaded.extend(step.loaded.and_then(|input| input.variable()));
        machine = step.next.pop().unwrap_or(machine);
    }
    loaded
}

/// The variables that the handler at `entry` counts up or down, such as a tick count.
pub fn counters_of(entry: u32, code: Bytes<'_>) -> Vec<u32> {
    let (mut open, mut seen, mut counters) = (vec![Machine::at(entry)], BTreeSet::new(), Vec::new());
    while let Some(machine) = open.pop().filter(|_| seen.len() < HANDLER_STEPS) {
        let is_new = seen.insert((machine.pc, machine.register(LR)));
        let Some(instruction) = Instruction::at(machine.pc, code).filter(|_| is_new) else { continue };
        let mut step = machine.step(&instruction, code, None);
        counters.extend(step.counted.filter(|counter| step.wrote_variable && !counters.contains(counter)));
        if step.next.is_empty() && matches!(instruction.op, Op::Store(_) | Op::Other) {
            let mut past = machine;
            past.pc = instruction.end();
            step.next.push(past);
        }
        open.extend(step.next);
    }
    counters
}
