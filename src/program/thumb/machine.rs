//! A core on paper. A value may be unknown, and remembers which load it came from.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Bytes;
use super::instruction::{ALWAYS, Indexing, Instruction, LR, Op, Operand, Operation, PC, SP, Transfer};
use crate::base::{Span, word_of};
use crate::cortexm::CoreRegisters;
use crate::effects::has_registers;

/// Stand for a stack whose place is not known. No Cortex-M has memory there.
const UNKNOWN_STACK: u32 = 0xEEEE_8000;
const UNKNOWN_FRAME: u32 = 0xEEEE_C000;
/// R7 points at the frame in code that is not optimised.
const FRAME_POINTER: usize = 7;
/// How far from the stack pointer a local is taken to lie.
const FRAME_REACH: u32 = 256;

/// A load from outside the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Input {
    /// `None` if only the running program knows it.
    pub address: Option<u32>,
    /// The bits that are tested.
    pub mask: u32,
    /// An earlier reading is subtracted from it, as from a clock.
    pub is_timed: bool,
}

impl Input {
    pub const UNKNOWN: Self = Self { address: None, mask: u32::MAX, is_timed: false };

    pub fn register(&self) -> Option<u32> {
        self.address.filter(|&address| has_registers(Span::new(address, 1)))
    }

    pub fn variable(&self) -> Option<u32> {
        self.address.filter(|_| self.register().is_none())
    }
}

/// The load that a value was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Source {
    pub input: Input,
    pub is_local: bool,
    /// Something has been added to it or taken from it.
    pub is_stepped: bool,
    /// The address of another load that was added to it.
    addend: Option<u32>,
    /// How far it has moved to the left.
    shift: i32,
}

impl Source {
    /// Of two, the one more likely to be what a loop waits for.
    fn weight(&self) -> (bool, bool) {
        (!self.is_local, self.input.variable().is_none())
    }

    fn tested(mut self, bits: u32) -> Self {
        let by = self.shift.unsigned_abs();
        self.input.mask &= if self.shift < 0 { bits.checked_shl(by) } else { bits.checked_shr(by) }.unwrap_or(0);
        self
    }

    fn shifted(self, by: i32) -> Self {
        Self { shift: (self.shift + by).clamp(-32, 32), ..self }.tested(u32::MAX)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Value {
    number: Option<u32>,
    source: Option<Source>,
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self { number: Some(number), source: None }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Flags {
    negative: Option<bool>,
    zero: Option<bool>,
    carry: Option<bool>,
    overflow: Option<bool>,
    source: Option<Source>,
}

impl Flags {
    fn hold(&self, condition: u8) -> Option<bool> {
        let holds = match condition >> 1 {
            0 => self.zero?,
            1 => self.carry?,
            2 => self.negative?,
            3 => self.overflow?,
            4 => self.carry? && !self.zero?,
            5 => self.negative? == self.overflow?,
            6 => self.negative? == self.overflow? && !self.zero?,
            _ => return Some(true),
        };
        Some(holds != (condition & 1 == 1))
    }

    /// The load that `condition` turns on.
    fn decider(&self, condition: u8) -> Option<Source> {
        match condition >> 1 {
            7 => None,
            2 => self.source.map(|source| source.tested(1 << 31)),
            _ => self.source,
        }
    }
}

/// What one instruction did.
#[derive(Debug, Clone, Default)]
pub(super) struct Step {
    /// Two, after a branch that could go either way. None, after work, a return to an unknown caller or a missing byte.
    pub next: Vec<Machine>,
    pub returned: bool,
    /// The target of a backward branch.
    pub back_to: Option<u32>,
    pub is_conditional: bool,
    /// It is not known whether its condition holds.
    pub is_open: bool,
    pub decided_by: Option<Source>,
    pub loaded: Option<Input>,
    pub wrote_variable: bool,
    pub wrote_register: bool,
    /// The address of a counter that it stored.
    pub counted: Option<u32>,
    pub unmasked: bool,
    pub slept: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Machine {
    pub(super) pc: u32,
    registers: [Value; 15],
    flags: Flags,
    if_then: u8,
    /// Most states share this with the one before.
    written: Arc<BTreeMap<(u32, u32), Value>>,
}

/// The registers' numbers tell nearly all states apart, and hashing the rest took most of a run's time.
impl Hash for Machine {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.pc, self.registers.map(|value| value.number.unwrap_or(0))).hash(hasher);
    }
}

impl Machine {
    /// Knows nothing but where it is.
    pub(super) fn at(pc: u32) -> Self {
        let mut machine = Self { pc, ..Self::default() };
        machine.registers[usize::from(SP)] = UNKNOWN_STACK.into();
        machine.registers[FRAME_POINTER] = UNKNOWN_FRAME.into();
        machine
    }

    pub fn halted(core: &CoreRegisters) -> Self {
        let flag = |bit: u32| Some(core.xpsr >> bit & 1 == 1);
        Self {
            pc: core.pc() & !1,
            registers: std::array::from_fn(|number| core.general[number].into()),
            flags: Flags { negative: flag(31), zero: flag(30), carry: flag(29), overflow: flag(28), source: None },
            if_then: (core.xpsr >> 8 & 0xFC | core.xpsr >> 25 & 3) as u8,
            written: Arc::default(),
        }
    }

    pub(super) fn register(&self, number: u8) -> Option<u32> {
        self.value(Operand::Register(number)).number
    }

    pub(super) fn set(&mut self, register: u8, number: Option<u32>) {
        self.put(register, Value { number, source: None });
    }

    /// Runs one instruction. With no `data`, every load but that of a literal gives an unknown value.
    pub(super) fn step(&self, instruction: &Instruction, code: Bytes<'_>, data: Option<Bytes<'_>>) -> Step {
        let mut after = Self { pc: instruction.end(), ..self.clone() };
        let in_block = self.if_then != 0;
        after.if_then = if self.if_then & 7 == 0 { 0 } else { self.if_then & 0xE0 | self.if_then << 1 & 0x1F };
        let (holds, decided_by, is_conditional) = match instruction.op {
            Op::BranchOnZero { register, if_zero, .. } => {
                let Value { number, source } = self.value(Operand::Register(register));
                (number.map(|number| (number == 0) == if_zero), source, true)
            }
            _ if in_block => (self.flags.hold(self.if_then >> 4), self.flags.decider(self.if_then >> 4), true),
            Op::Branch { condition, .. } => {
                (self.flags.hold(condition), self.flags.decider(condition), condition != ALWAYS)
            }
            _ => (Some(true), None, false),
        };
        let mut step = Step { decided_by, is_conditional, is_open: holds.is_none(), ..Step::default() };
        step.wrote_register = !matches!(
            instruction.op,
            Op::Compute { to: None, .. } | Op::Branch { .. } | Op::BranchOnZero { .. } | Op::Sleep | Op::Nothing
        );
        if holds != Some(true) {
            step.next.push(after.clone());
        }
        if holds != Some(false) && after.execute(instruction, in_block, code, data, &mut step).is_some() {
            step.next.push(after);
        }
        step
    }

    /// `None` if the run ends here.
    fn execute(
        &mut self,
        instruction: &Instruction,
        in_block: bool,
        code: Bytes<'_>,
        data: Option<Bytes<'_>>,
        step: &mut Step,
    ) -> Option<()> {
        match instruction.op {
            Op::Compute { operation, to, left, right, sets_flags } => {
                let (left, right) = (self.value(left), self.value(right));
                let result = compute(operation, left, right);
                // In an IT block, the narrow forms leave the flags alone.
                if sets_flags && !(in_block && instruction.len == 2 && to.is_some()) {
                    self.flags = flags_after(self.flags, operation, left, right, result);
                }
                match to {
                    Some(PC) => self.jump(result, step)?,
                    Some(to) => self.put(to, result),
                    None => {}
                }
            }
            Op::SetTop(register, half) => {
                self.set(register, self.register(register).map(|low| low & 0xFFFF | half << 16))
            }
            Op::Load(ref transfer) => self.load(transfer, code, data, step)?,
            Op::Store(ref transfer) => self.store(transfer, step)?,
            Op::Branch { target, .. } | Op::BranchOnZero { target, .. } => {
                (self.pc, step.back_to) = (target, Some(target).filter(|&target| target <= instruction.address));
            }
            Op::Jump(register) => self.jump(self.value(Operand::Register(register)), step)?,
            Op::Call(target) => {
                self.pc = self.value(target).number? & !1;
                self.set(LR, Some(instruction.end() | 1));
            }
            Op::IfThen(state) => self.if_then = state,
            Op::Unmask => step.unmasked = true,
            Op::SetMask(register) => step.unmasked = self.register(register).is_none_or(|mask| mask == 0),
            Op::Sleep => step.slept = true,
            Op::Mask | Op::Nothing => {}
            Op::Switch | Op::Other => return None,
        }
        Some(())
    }

    fn jump(&mut self, to: Value, step: &mut Step) -> Option<()> {
        // The top of the address space holds the values that end an exception.
        let target = to.number.filter(|target| target >> 24 != 0xFF);
        step.returned = target.is_none();
        self.pc = target? & !1;
        Some(())
    }

    fn load(&mut self, transfer: &Transfer, code: Bytes<'_>, data: Option<Bytes<'_>>, step: &mut Step) -> Option<()> {
        let (first, size) = (self.index(transfer), transfer.size);
        let extended = |bytes: Vec<u8>| {
            let spare = if transfer.is_signed { 32 - 8 * size } else { 0 };
            ((word_of(&bytes) << spare).cast_signed() >> spare).cast_unsigned()
        };
        for (item, &register) in (0..).zip(&transfer.registers) {
            let address = first.map(|first| first.wrapping_add(item * size));
            let input = Input { address, mask: u32::MAX >> (32 - 8 * size), is_timed: false };
            let is_local = address.is_some_and(|address| self.is_local(address));
            let source = Source { input, is_local, is_stepped: false, addend: None, shift: 0 };
            let value = match (address.and_then(|address| self.written.get(&(address, size))), transfer.base) {
                (Some(&written), _) => Value { source: written.source.or(Some(source)), ..written },
                (None, Operand::Number(_)) => extended(code(Span::new(address?, size))?).into(),
                (None, _) => {
                    step.loaded = Some(input).filter(|_| !is_local);
                    let number = match input.variable().zip(data) {
                        Some((address, data)) => Some(extended(data(Span::new(address, size))?)),
                        None => None,
                    };
                    Value { number, source: Some(source) }
                }
            };
            if register == PC { self.jump(value, step)? } else { self.put(register, value) }
        }
        Some(())
    }

    /// A store is work, unless it is to the stack or only keeps a variable of the loop.
    fn store(&mut self, transfer: &Transfer, step: &mut Step) -> Option<()> {
        let first = self.index(transfer)?;
        for (item, &register) in (0..).zip(&transfer.registers) {
            let address = first.wrapping_add(item * transfer.size);
            let mut value = self.value(Operand::Register(register));
            value.number = value.number.map(|number| number & u32::MAX >> (32 - 8 * transfer.size));
            let is_reading = value.source.is_some_and(|source| !source.is_local && source.input.variable().is_none());
            if !self.is_local(address) {
                if is_reading || has_registers(Span::new(address, 1)) {
                    return None;
                }
                step.wrote_variable = true;
            }
            // A counter is left as it was, so that a wait that counts its rounds still repeats itself.
            if value.source.is_some_and(|source| {
                source.is_stepped && [source.input.address, source.addend].contains(&Some(address))
            }) {
                step.counted = Some(address);
            } else {
                Arc::make_mut(&mut self.written).insert((address, transfer.size), value);
            }
        }
        Some(())
    }

    /// The address of a transfer, whose base is moved on if the instruction says so.
    fn index(&mut self, transfer: &Transfer) -> Option<u32> {
        let base = self.value(transfer.base).number;
        let moved = base.zip(self.value(transfer.offset).number).map(|(base, offset)| base.wrapping_add(offset));
        if let (Operand::Register(register), Indexing::Before | Indexing::After) = (transfer.base, transfer.indexing) {
            self.set(register, moved);
        }
        if transfer.indexing == Indexing::After { base } else { moved }
    }

    fn is_local(&self, address: u32) -> bool {
        let is_above = |sp: u32| address.wrapping_sub(sp).wrapping_add(64) < FRAME_REACH + 64;
        address >> 16 == UNKNOWN_STACK >> 16 || self.register(SP).is_some_and(is_above)
    }

    fn put(&mut self, register: u8, value: Value) {
        if let Some(slot) = self.registers.get_mut(usize::from(register)) {
            *slot = value;
        }
    }

    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Number(number) => number.into(),
            Operand::Register(number) => self.registers.get(usize::from(number)).copied().unwrap_or_default(),
            Operand::Shifted(number, shift, by) => compute(shift, self.value(Operand::Register(number)), by.into()),
        }
    }
}

fn compute(operation: Operation, left: Value, right: Value) -> Value {
    let number = left.number.zip(right.number).and_then(|(left, right)| match operation {
        Operation::Add => Some(left.wrapping_add(right)),
        Operation::Subtract => Some(left.wrapping_sub(right)),
        Operation::And => Some(left & right),
        Operation::AndNot => Some(left & !right),
        Operation::Or => Some(left | right),
        Operation::Xor => Some(left ^ right),
        Operation::ShiftLeft => Some(left.checked_shl(right & 0xFF).unwrap_or(0)),
        Operation::ShiftRight => Some(left.checked_shr(right & 0xFF).unwrap_or(0)),
        Operation::Other => None,
    });
    let weight = |value: Value| value.source.map(|source| source.weight());
    let is_left = weight(left) >= weight(right);
    let (own, other) = if is_left { (left, right) } else { (right, left) };
    let source = own.source.map(|mut source| match (operation, other.number) {
        (Operation::And, Some(bits)) => source.tested(bits),
        (Operation::AndNot, Some(bits)) => source.tested(if is_left { !bits } else { bits }),
        (Operation::ShiftLeft, Some(by)) if is_left => source.shifted(by.min(32).cast_signed()),
        (Operation::ShiftRight, Some(by)) if is_left => source.shifted(-by.min(32).cast_signed()),
        (Operation::Add | Operation::Subtract, _) => {
            // What was taken from a clock is then compared with a limit, which is one more subtraction.
            source.input.is_timed |= source.is_stepped && operation == Operation::Subtract;
            source.is_stepped |= operation == Operation::Add || other.source.is_none_or(|other| other.is_local);
            source.addend = other.source.and_then(|other| other.input.address).filter(|_| operation == Operation::Add);
            source
        }
        _ => source,
    });
    Value { number, source }
}

fn flags_after(before: Flags, operation: Operation, left: Value, right: Value, result: Value) -> Flags {
    let both = left.number.zip(right.number);
    let signed = both.map(|(left, right)| (left.cast_signed(), right.cast_signed()));
    let (carry, overflow) = match operation {
        Operation::Add => {
            (both.map(|(a, b)| a.checked_add(b).is_none()), signed.map(|(a, b)| a.checked_add(b).is_none()))
        }
        Operation::Subtract => (both.map(|(a, b)| a >= b), signed.map(|(a, b)| a.checked_sub(b).is_none())),
        _ => (None, before.overflow),
    };
    let (negative, zero) = (result.number.map(|number| number >> 31 == 1), result.number.map(|number| number == 0));
    Flags { negative, zero, carry, overflow, source: result.source }
}
