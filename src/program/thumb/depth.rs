//! How much a function has put on the stack at one of its instructions, by following its code from the start.

use std::collections::{HashSet, VecDeque};

use super::Bytes;
use super::instruction::{ALWAYS, Indexing, Instruction, Op, Operand, Operation, PC, SP};
use super::writer::block_length;
use crate::base::{Span, word_of};

/// Thumb code keeps its frame pointer here.
const FP: u8 = 7;

/// In bytes below the stack pointer of the function's entry.
#[derive(Clone, Copy)]
struct Depths {
    sp: u32,
    fp: Option<u32>,
}

/// `None` if no way to `pc` is found on which each change of the stack pointer is a constant.
pub fn pushed_at(function: Span, pc: u32, code: Bytes<'_>) -> Option<u32> {
    let mut seen = HashSet::new();
    let mut ways = VecDeque::from([(function.start, Depths { sp: 0, fp: None }, 0_u32)]);
    while let Some((at, depths, block)) = ways.pop_front() {
        if at == pc {
            return Some(depths.sp);
        }
        if !function.contains(at) || !seen.insert(at) {
            continue;
        }
        let instruction = Instruction::at(at, code)?;
        let (next, later) = (instruction.end(), block.saturating_sub(1));
        let leaves = match &instruction.op {
            &Op::Branch { condition, target } => {
                ways.push_back((target, depths, 0));
                condition == ALWAYS
            }
            &Op::BranchOnZero { target, .. } => {
                ways.push_back((target, depths, 0));
                false
            }
            Op::Switch => {
                ways.extend(cases(&instruction, code).into_iter().map(|case| (case, depths, 0)));
                true
            }
            Op::Load(load) => load.registers.contains(&PC),
            op => matches!(op, Op::Jump(_) | Op::Compute { to: Some(PC), .. }),
        };
        match instruction.op {
            _ if leaves => ways.extend((block > 0).then_some((next, depths, later))),
            Op::IfThen(state) => ways.push_back((next, depths, block_length(state))),
            ref op => {
                let bits = word_of(&code(Span::new(at, instruction.len))?);
                ways.extend(after(op, bits, depths).map(|depths| (next, depths, later)));
            }
        }
    }
    None
}

/// The targets of a TBB or TBH. Its table follows it, and ends where the first case begins.
fn cases(switch: &Instruction, code: Bytes<'_>) -> Vec<u32> {
    let is_wide = code(Span::new(switch.address, 4)).is_some_and(|bytes| word_of(&bytes) >> 20 & 1 == 1);
    let (table, width) = (switch.end(), if is_wide { 2 } else { 1 });
    let (mut at, mut end, mut cases) = (table, u32::MAX, Vec::new());
    while let Some(entry) = code(Span::new(at, width)).filter(|_| at < end) {
        let case = table.saturating_add(2 * word_of(&entry));
        // Padding leads into the table itself.
        if case <= at {
            break;
        }
        cases.push(case);
        (at, end) = (at.saturating_add(width), end.min(case));
    }
    cases
}

/// `bits` are the instruction's, with its first half in the lower one.
fn after(op: &Op, bits: u32, Depths { sp, fp }: Depths) -> Option<Depths> {
    let (floats, listed) = (4 * (bits >> 16 & 0xFF), 4 * (bits >> 16).count_ones());
    let with_sp = |sp: Option<u32>| Some(Depths { sp: sp?, fp });
    let depth_of = |operand| match operand {
        Operand::Register(SP) => Some(sp),
        Operand::Register(FP) => fp,
        _ => None,
    };
    match (bits & 0xFFFF, op) {
        // VPUSH, VPOP, and the wide PUSH and POP.
        (0xED2D | 0xED6D, _) => with_sp(sp.checked_add(floats)),
        (0xECBD | 0xECFD, _) => with_sp(sp.checked_sub(floats)),
        (0xE92D, _) => with_sp(sp.checked_add(listed)),
        (0xE8BD, _) => with_sp(sp.checked_sub(listed)),
        (_, Op::Load(it) | Op::Store(it)) if it.base == Operand::Register(SP) && it.indexing != Indexing::Offset => {
            let Operand::Number(by) = it.offset else { return None };
            with_sp(sp.checked_add_signed(by.cast_signed().checked_neg()?))
        }
        (_, &Op::Compute { operation, to: Some(to @ (SP | FP)), left, right, .. }) => {
            let depth = depth_of(left).and_then(|depth| match (operation, right) {
                (Operation::Add, Operand::Number(by)) => depth.checked_sub(by),
                (Operation::Subtract, Operand::Number(by)) => depth.checked_add(by),
                (Operation::Or, Operand::Number(0)) => Some(depth),
                _ => None,
            });
            if to == SP { with_sp(depth) } else { Some(Depths { sp, fp: depth }) }
        }
        _ => Some(Depths { sp, fp }),
    }
}
