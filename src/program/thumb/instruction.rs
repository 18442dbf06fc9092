//! Instructions, reduced to what decides whether a loop ends.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv7::{self, InstDecoder, Opcode, Operand as Raw, RegShift, RegShiftStyle, ShiftStyle};

use super::Bytes;
use crate::base::{Span, word_of};

pub const SP: u8 = 13;
pub const LR: u8 = 14;
pub const PC: u8 = 15;
/// The condition code that always holds.
pub const ALWAYS: u8 = 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Add,
    Subtract,
    And,
    AndNot,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    /// Its result is not worked out.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Number(u32),
    Register(u8),
    Shifted(u8, Operation, u32),
}

/// A load or a store of consecutive items.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transfer {
    pub registers: Vec<u8>,
    pub size: u32,
    pub is_signed: bool,
    /// A number, for a literal beside the code.
    pub base: Operand,
    pub offset: Operand,
    pub indexing: Indexing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Indexing {
    Offset,
    Before,
    After,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Op {
    Compute {
        operation: Operation,
        to: Option<u8>,
        left: Operand,
        right: Operand,
        sets_flags: bool,
    },
    /// MOVT.
    SetTop(u8, u32),
    Load(Transfer),
    Store(Transfer),
    Branch {
        condition: u8,
        target: u32,
    },
    BranchOnZero {
        register: u8,
        if_zero: bool,
        target: u32,
    },
    /// BX, which is mostly a return.
    Jump(u8),
    Call(Operand),
    /// TBB or TBH.
    Switch,
    /// The first condition and the mask, as ITSTATE holds them.
    IfThen(u8),
    Mask,
    Unmask,
    /// A write to PRIMASK, BASEPRI or FAULTMASK, which masks unless the register holds 0.
    SetMask(u8),
    Sleep,
    Nothing,
    /// Anything else. A loop with one of these is taken to do work.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction {
    pub address: u32,
    pub len: u32,
    pub op: Op,
}

impl Instruction {
    pub fn at(address: u32, code: Bytes<'_>) -> Option<Self> {
        let len = if word_of(&code(Span::new(address, 2))?) >> 11 >= 0b11101 { 4 } else { 2 };
        let bytes = code(Span::new(address, len))?;
        let decoded = || InstDecoder::armv7_thumb().decode(&mut U8Reader::new(&bytes)).ok();
        let op = special_register(word_of(&bytes)).or_else(|| reduce(&decoded()?, address));
        Some(Self { address, len, op: op.unwrap_or(Op::Other) })
    }

    pub fn end(&self) -> u32 {
        self.address.wrapping_add(self.len)
    }

    /// A return, or another jump whose target only the running program knows.
    pub fn leaves(&self) -> bool {
        match &self.op {
            Op::Jump(_) | Op::Switch | Op::Compute { to: Some(PC), .. } => true,
            Op::Load(transfer) => transfer.registers.contains(&PC),
            _ => false,
        }
    }
}

/// MRS and MSR, which the decoder knows only as an A-profile core has them (Armv7-M ARM, B5.2).
fn special_register(halves: u32) -> Option<Op> {
    let (first, second) = (halves & 0xFFFF, halves >> 16);
    if first == 0xF3EF && second >> 12 == 8 {
        let (to, none) = (Some((second >> 8 & 15) as u8), Operand::Number(0));
        return Some(Op::Compute { operation: Operation::Other, to, left: none, right: none, sets_flags: false });
    }
    let is_mask = (16..=19).contains(&(second & 0xFF));
    (first >> 4 == 0xF38 && second >> 12 == 8).then_some(if is_mask {
        Op::SetMask(first as u8 & 15)
    } else {
        Op::Other
    })
}

fn reduce(raw: &armv7::Instruction, address: u32) -> Option<Op> {
    let [first, second, third, _] = raw.operands;
    let pc = address.wrapping_add(4);
    // The decoder counts a narrow conditional branch from the next instruction, and the others from the PC.
    let is_narrow_conditional = !raw.wide && (raw.condition as u8 != ALWAYS || raw.opcode != Opcode::B);
    let target = |halves: i32| pc.wrapping_add_signed((halves - i32::from(is_narrow_conditional)).wrapping_mul(2));
    let stack = |list: u16, direction: i32, indexing| {
        let offset = Operand::Number((direction * 4 * list.count_ones() as i32).cast_unsigned());
        let registers = (0..16).filter(|number| list >> number & 1 == 1).collect();
        Transfer { registers, size: 4, is_signed: false, base: Operand::Register(SP), offset, indexing }
    };
    let single = |size, is_signed| transfer(vec![register(first)?], size, is_signed, second, pc);
    let pair = || transfer(vec![register(first)?, register(second)?], 4, false, third, pc);
    Some(match (raw.opcode, first, second) {
        (Opcode::B, Raw::BranchThumbOffset(by), _) => Op::Branch { condition: raw.condition as u8, target: target(by) },
        (Opcode::BL, Raw::BranchThumbOffset(by), _) => Op::Call(Operand::Number(target(by))),
        (Opcode::CBZ | Opcode::CBNZ, _, Raw::BranchThumbOffset(by)) => {
            Op::BranchOnZero { register: register(first)?, if_zero: raw.opcode == Opcode::CBZ, target: target(by) }
        }
        (Opcode::BLX, ..) => Op::Call(Operand::Register(register(first)?)),
        (Opcode::BX, ..) => Op::Jump(register(first)?),
        (Opcode::TBB | Opcode::TBH, ..) => Op::Switch,
        (Opcode::IT, Raw::Imm32(condition), Raw::Imm32(mask)) => Op::IfThen((condition << 4 | mask) as u8),
        (Opcode::CPS(true), ..) => Op::Mask,
        (Opcode::CPS(false), ..) => Op::Unmask,
        (Opcode::WFI | Opcode::WFE, ..) => Op::Sleep,
        (Opcode::NOP | Opcode::YIELD | Opcode::SEV | Opcode::ISB | Opcode::DSB | Opcode::DMB, ..) => Op::Nothing,
        (Opcode::MOVT, _, Raw::Imm32(half)) => Op::SetTop(register(first)?, half),
        (Opcode::PUSH, Raw::RegList(list), _) => Op::Store(stack(list, -1, Indexing::Before)),
        (Opcode::POP, Raw::RegList(list), _) => Op::Load(stack(list, 1, Indexing::After)),
        (Opcode::LDM(..), _, Raw::RegList(list)) if list >> PC == 1 => Op::Jump(LR),
        (Opcode::LDR, ..) => Op::Load(single(4, false)?),
        (Opcode::LDRH | Opcode::LDRSH, ..) => Op::Load(single(2, raw.opcode == Opcode::LDRSH)?),
        (Opcode::LDRB | Opcode::LDRSB, ..) => Op::Load(single(1, raw.opcode == Opcode::LDRSB)?),
        (Opcode::LDRD, ..) => Op::Load(pair()?),
        (Opcode::STR, ..) => Op::Store(single(4, false)?),
        (Opcode::STRH, ..) => Op::Store(single(2, false)?),
        (Opcode::STRB, ..) => Op::Store(single(1, false)?),
        (Opcode::STRD, ..) => Op::Store(pair()?),
        _ => computation(raw, pc)?,
    })
}

fn computation(raw: &armv7::Instruction, pc: u32) -> Option<Op> {
    use Operation::{Add, And, AndNot, Or, Other, ShiftLeft, ShiftRight, Subtract, Xor};
    let [first, second, third, fourth] = raw.operands;
    let (source, number) = (operand(second)?, Operand::Number);
    // With two operands, the first is a source too.
    let (left, right) = operand(third).map_or((operand(first)?, source), |third| (source, third));
    let (operation, left, right) = match (raw.opcode, source) {
        (Opcode::ADD | Opcode::CMN, _) => (Add, left, right),
        (Opcode::SUB | Opcode::CMP, _) => (Subtract, left, right),
        (Opcode::RSB, _) => (Subtract, right, left),
        (Opcode::AND | Opcode::TST, _) => (And, left, right),
        (Opcode::BIC, _) => (AndNot, left, right),
        (Opcode::ORR, _) => (Or, left, right),
        (Opcode::EOR | Opcode::TEQ, _) => (Xor, left, right),
        (Opcode::LSL, _) => (ShiftLeft, left, right),
        (Opcode::LSR, _) => (ShiftRight, left, right),
        (Opcode::MOV, _) => (Or, source, number(0)),
        (Opcode::MVN, _) => (Xor, source, number(u32::MAX)),
        (Opcode::ADR, Operand::Number(offset)) => (Add, number(pc & !3), number(offset)),
        (Opcode::UXTB, _) if third == Raw::Nothing => (And, source, number(0xFF)),
        (Opcode::UXTH, _) if third == Raw::Nothing => (And, source, number(0xFFFF)),
        (Opcode::UBFX, Operand::Register(from)) => {
            let (Raw::Imm12(lowest), Raw::Imm12(width)) = (third, fourth) else { return None };
            let mask = u32::MAX.checked_shr(32_u32.checked_sub(width.into())?)?;
            (And, Operand::Shifted(from, ShiftRight, lowest.into()), number(mask))
        }
        (Opcode::ASR | Opcode::ADC | Opcode::SBC | Opcode::ORN | Opcode::MUL | Opcode::UDIV | Opcode::SDIV, _) => {
            (Other, left, right)
        }
        (Opcode::SXTB | Opcode::SXTH | Opcode::CLZ | Opcode::RBIT | Opcode::REV, _) => (Other, source, number(0)),
        _ => return None,
    };
    let only_compares = matches!(raw.opcode, Opcode::CMP | Opcode::CMN | Opcode::TST | Opcode::TEQ);
    let to = Some(register(first)?).filter(|_| !only_compares);
    Some(Op::Compute { operation, to, left, right, sets_flags: raw.s || only_compares })
}

fn transfer(registers: Vec<u8>, size: u32, is_signed: bool, place: Raw, pc: u32) -> Option<Transfer> {
    let signed =
        |offset: u16, adds| Operand::Number(if adds { offset.into() } else { u32::from(offset).wrapping_neg() });
    let (base, offset, indexing) = match place {
        Raw::RegDeref(base) => (base, Operand::Number(0), Indexing::Offset),
        Raw::RegDerefPreindexOffset(base, by, adds, false) => (base, signed(by, adds), Indexing::Offset),
        Raw::RegDerefPreindexOffset(base, by, adds, true) => (base, signed(by, adds), Indexing::Before),
        Raw::RegDerefPostindexOffset(base, by, adds, _) => (base, signed(by, adds), Indexing::After),
        Raw::RegDerefPreindexReg(base, by, true, false) => (base, Operand::Register(by.number()), Indexing::Offset),
        Raw::RegDerefPreindexRegShift(base, by, true, false) => (base, shifted(by)?, Indexing::Offset),
        _ => return None,
    };
    let base = if base.number() == PC { Operand::Number(pc & !3) } else { Operand::Register(base.number()) };
    Some(Transfer { registers, size, is_signed, base, offset, indexing })
}

fn register(raw: Raw) -> Option<u8> {
    if let Raw::Reg(register) = raw { Some(register.number()) } else { None }
}

fn operand(raw: Raw) -> Option<Operand> {
    match raw {
        Raw::Imm12(number) => Some(Operand::Number(number.into())),
        Raw::Imm32(number) => Some(Operand::Number(number)),
        Raw::RegShift(shift) => shifted(shift),
        _ => register(raw).map(Operand::Register),
    }
}

fn shifted(shift: RegShift) -> Option<Operand> {
    let RegShiftStyle::RegImm(shift) = shift.into_shift() else { return None };
    let operation = match shift.stype() {
        ShiftStyle::LSL => Operation::ShiftLeft,
        ShiftStyle::LSR => Operation::ShiftRight,
        _ => Operation::Other,
    };
    Some(Operand::Shifted(shift.shiftee().number(), operation, shift.imm().into()))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn decode(address: u32, bytes: &[u8]) -> Option<Instruction> {
        Instruction::at(address, &|span| {
            Some(bytes.get((span.start - address) as usize..)?.get(..span.len as usize)?.to_vec())
        })
    }

    /// The decoder counts each form of branch in a way of its own.
    #[test]
    fn every_form_of_branch_leads_where_the_assembler_sent_it() {
        let backwards = ["b.n", "b.w", "bne.n", "blo.w", "bl"].map(|form| format!("{form} back\n"));
        let forwards =
            ["b.n", "b.w", "bhi.n", "bmi.w", "bl", "cbz r1,", "cbnz r2,"].map(|form| format!("{form} ahead\n"));
        let folder = tempfile::tempdir().unwrap();
        let source =
            format!(".syntax unified\n.thumb\nback: nop\n{}{}nop\nahead:\n", backwards.concat(), forwards.concat());
        std::fs::write(folder.path().join("branches.s"), source).unwrap();
        let script = "arm-none-eabi-as -mcpu=cortex-m4 branches.s -o o && arm-none-eabi-objcopy -O binary o bin";
        assert!(Command::new("sh").args(["-c", script]).current_dir(folder.path()).status().unwrap().success());
        let bytes = std::fs::read(folder.path().join("bin")).unwrap();

        let next = |it: &Instruction| decode(it.end(), &bytes[it.end() as usize..]);
        let target = |it: Instruction| match it.op {
            Op::Branch { target, .. } | Op::BranchOnZero { target, .. } | Op::Call(Operand::Number(target)) => {
                Some(target)
            }
            _ => None,
        };
        let targets: Vec<u32> = std::iter::successors(decode(0, &bytes), next).filter_map(target).collect();
        assert_eq!(targets, [vec![0; backwards.len()], vec![bytes.len() as u32; forwards.len()]].concat());
    }

    #[test]
    fn any_bytes_decode_and_run_without_a_panic() {
        let mut rng = fastrand::Rng::with_seed(1);
        for first in 0..=u16::MAX {
            for _ in 0..if first >> 11 >= 0b11101 { 24 } else { 1 } {
                let bytes = [first.to_le_bytes(), rng.u16(..).to_le_bytes()].concat();
                let instruction = decode(0xFFFF_FFF0, &bytes).unwrap();
                let anything = |span: Span| Some(vec![0xFF; span.len as usize]);
                let core = crate::cortexm::CoreRegisters { general: [rng.u32(..); 16], ..Default::default() };
                assert!(
                    super::super::Machine::halted(&core).step(&instruction, &anything, Some(&anything)).next.len() <= 2
                );
            }
        }
    }
}
