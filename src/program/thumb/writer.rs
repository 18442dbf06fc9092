//! Which store has just written an address, by going back from the stop along every way that leads there.

use super::instruction::{ALWAYS, Indexing, Instruction, LR, Op, Operand, Operation, PC, Transfer};
use crate::base::{Span, hex, word_of};
use crate::program::code::{Excerpt, PieceKind};

/// The registers as they were after an instruction, as far as later ones have left them.
type Known = [Option<u32>; 16];

#[derive(Debug, PartialEq, Eq)]
pub struct Writer {
    pub address: u32,
    /// The registers show that it stores there, and it has no condition.
    pub is_certain: bool,
}

/// The last store that may have written `watched`, on each way of up to `reach` instructions to the PC.
pub fn writers(elf: &[u8], registers: [u32; 16], watched: Span, reach: usize) -> Vec<Writer> {
    let (mut found, mut ways) = (Vec::new(), vec![(registers[usize::from(PC)], registers.map(Some))]);
    for _ in 0..reach {
        for (at, known) in std::mem::take(&mut ways) {
            for (instruction, may_be_skipped) in leading_to(elf, at, &known) {
                let target = if let Op::Store(store) = &instruction.op { Some(target_of(store, &known)) } else { None };
                let address = instruction.address;
                match target {
                    Some(Some(span)) if span.overlaps(watched) => {
                        found.push(Writer { address, is_certain: !may_be_skipped });
                        if !may_be_skipped {
                            continue;
                        }
                    }
                    Some(None) => found.push(Writer { address, is_certain: false }),
                    _ => {}
                }
                ways.push((address, before(&instruction.op, known)));
            }
        }
    }
    found
}

/// The instructions of the function at `address`, each with whether it is in an IT block.
fn function_at(elf: &[u8], address: u32) -> Vec<(Instruction, bool)> {
    let Ok(excerpt) = Excerpt::find(elf, &hex(address)) else { return Vec::new() };
    let code = |span: Span| {
        let offset = span.start.checked_sub(excerpt.span.start)? as usize;
        Some(excerpt.bytes.get(offset..)?.get(..span.len as usize)?.to_vec())
    };
    let (pieces, mut block) = (excerpt.pieces.iter().filter(|piece| piece.kind == PieceKind::Instruction), 0_u32);
    let decoded = pieces.filter_map(|piece| {
        let mut instruction = Instruction::at(piece.span.start, &code)?;
        let bits = word_of(&code(piece.span)?);
        instruction.op = float_store(bits).or_else(|| multiple_store(bits)).map_or(instruction.op, Op::Store);
        let in_block = block > 0;
        block = if let Op::IfThen(state) = instruction.op { block_length(state) } else { block.saturating_sub(1) };
        Some((instruction, in_block))
    });
    decoded.collect()
}

pub(super) fn block_length(it_state: u8) -> u32 {
    4_u32.saturating_sub(it_state.trailing_zeros())
}

/// VSTR, which the decoder leaves out.
fn float_store(code: u32) -> Option<Transfer> {
    let offset = 4 * (code >> 16 & 0xFF);
    (code & 0x0E00_FF30 == 0x0A00_ED00).then(|| Transfer {
        registers: vec![0],
        size: if code >> 24 & 1 == 1 { 8 } else { 4 },
        is_signed: false,
        base: Operand::Register((code & 0xF) as u8),
        offset: Operand::Number(if code >> 7 & 1 == 1 { offset } else { offset.wrapping_neg() }),
        indexing: Indexing::Offset,
    })
}

/// STM, by which structures are copied.
fn multiple_store(code: u32) -> Option<Transfer> {
    let (base, list, moves_base) = match code {
        _ if code & 0xF800 == 0xC000 => (code >> 8 & 7, code & 0xFF, true),
        _ if code & 0xFFD0 == 0xE880 => (code & 0xF, code >> 16, code >> 5 & 1 == 1),
        _ => return None,
    };
    Some(Transfer {
        registers: (0..16).filter(|number| list >> number & 1 == 1).collect(),
        size: 4,
        is_signed: false,
        base: Operand::Register(base as u8),
        offset: Operand::Number(if moves_base { 4 * list.count_ones() } else { 0 }),
        indexing: if moves_base { Indexing::After } else { Indexing::Offset },
    })
}

fn is_return(op: &Op) -> bool {
    matches!(op, Op::Jump(LR)) || matches!(op, Op::Load(load) if load.registers.contains(&PC))
}

/// Each instruction after which the one at `at` can come.
fn leading_to(elf: &[u8], at: u32, known: &Known) -> Vec<(Instruction, bool)> {
    let (function, mut found) = (function_at(elf, at), Vec::new());
    if let (Some((first, _)), Some(link)) = (function.first(), known[usize::from(LR)])
        && first.address == at
    {
        let calls_it = |(call, _): &(Instruction, bool)| {
            call.end() == link & !1
                && matches!(call.op, Op::Call(to) if value_of(to, known).is_some_and(|to| to & !1 == at))
        };
        found.extend(function_at(elf, (link & !1).wrapping_sub(2)).into_iter().filter(calls_it));
    }
    for (instruction, in_block) in function {
        let is_before = instruction.end() == at;
        let leads = match instruction.op {
            Op::Call(Operand::Number(callee)) if is_before => {
                found.extend(function_at(elf, callee).into_iter().filter(|(it, _)| is_return(&it.op)));
                false
            }
            Op::Branch { target, .. } | Op::BranchOnZero { target, .. } if target == at => true,
            Op::Branch { condition: ALWAYS, .. } | Op::Jump(_) | Op::Switch | Op::Call(_) => is_before && in_block,
            ref op => is_before && (in_block || !is_return(op)),
        };
        found.extend(leads.then_some((instruction, in_block)));
    }
    found
}

fn value_of(operand: Operand, known: &Known) -> Option<u32> {
    let register = |number: u8| *known.get(usize::from(number))?;
    match operand {
        Operand::Number(number) => Some(number),
        Operand::Register(number) => register(number),
        Operand::Shifted(number, Operation::ShiftLeft, by) => register(number)?.checked_shl(by),
        Operand::Shifted(..) => None,
    }
}

fn target_of(store: &Transfer, after: &Known) -> Option<Span> {
    let (base, offset) = (value_of(store.base, after)?, value_of(store.offset, after)?);
    let start = match store.indexing {
        Indexing::Offset => base.wrapping_add(offset),
        Indexing::Before => base,
        Indexing::After => base.wrapping_sub(offset),
    };
    Some(Span::new(start, store.size * store.registers.len() as u32))
}

/// What is known before `op`, if `known` is after it.
fn before(op: &Op, mut known: Known) -> Known {
    let moved_base = |transfer: &Transfer| match transfer.base {
        Operand::Register(base) if transfer.indexing != Indexing::Offset => Some(base),
        _ => None,
    };
    let changed: Vec<u8> = match op {
        Op::Compute { to, .. } => to.iter().copied().collect(),
        Op::SetTop(register, _) => vec![*register],
        Op::Load(load) => load.registers.iter().copied().chain(moved_base(load)).collect(),
        Op::Store(store) => moved_base(store).into_iter().collect(),
        Op::Call(_) => vec![LR],
        Op::Other => (0..16).collect(),
        _ => Vec::new(),
    };
    (0..).zip(&mut known).filter(|(number, _)| changed.contains(number)).for_each(|(_, value)| *value = None);
    known
}
