//! Fault handlers in assembly, whose call-frame information omits what they do to the stack.
//!
//! A compiler describes a naked function as pushing nothing. Believed, that would make the saved
//! registers pass for the exception's frame. So the handler's instructions are read instead.

use super::registers::SP;
use super::{ExcReturn, Memory, Registers, Unwinder};
use crate::base::{Span, word_of};
use crate::cortexm::Exception;
use crate::program::code::Function;

const CODE_READ: u32 = 512;
const MOVED: &str = "the handler has moved the stack pointer in a way that the ELF does not describe";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// A bit for each register.
    Push(u32),
    /// In words.
    Reserve(u32),
    Release(u32),
    MovesMsp,
    MovesPsp,
    /// What follows may be skipped, to the end of the function.
    Fork,
    /// So many of the next instructions may be skipped.
    IfThen(u32),
    Jump,
    /// It loads a constant from this far after its own aligned PC.
    Literal(u32),
    Other,
}

/// `next` is the halfword after `first`, which only a 32-bit instruction uses.
fn effect(first: u32, next: u32) -> Effect {
    let (base, target) = (first & 0xF, next >> 8 & 0xF);
    match first {
        0xB400..=0xB5FF => Effect::Push(first & 0xFF | (first & 0x100) << 6),
        0xE92D => Effect::Push(next),
        0xF84D if next & 0xFFF == 0xD04 => Effect::Push(1 << (next >> 12)),
        0xB080..=0xB0FF => Effect::Reserve(first & 0x7F),
        0xED2D | 0xED6D => Effect::Reserve(next & 0xFF),
        0xB000..=0xB07F => Effect::Release(first & 0x7F),
        0xBC00..=0xBDFF => Effect::Release((first & 0x1FF).count_ones()),
        0xE8BD => Effect::Release(next.count_ones()),
        0xF85D if next & 0xFFF == 0xB04 => Effect::Release(1),
        0xECBD | 0xECFD => Effect::Release(next & 0xFF),
        0xF380..=0xF38F if next == 0x8808 => Effect::MovesMsp,
        0xF380..=0xF38F if next == 0x8809 => Effect::MovesPsp,
        // MOV and ADD, data processing, a load, and an access that writes its address back.
        _ if first & 0xFD87 == 0x4485 => Effect::MovesMsp,
        0xEA00..=0xEBFF if target == 13 => Effect::MovesMsp,
        0xF000..=0xF7FF if next & 0x8000 == 0 && target == 13 => Effect::MovesMsp,
        0xF850..=0xF85F | 0xF8D0..=0xF8DF if next >> 12 == 13 => Effect::MovesMsp,
        0xE800..=0xE9FF if base == 13 && first & 0x20 != 0 => Effect::MovesMsp,
        0xF800..=0xF87F if base == 13 && next & 0x900 == 0x900 => Effect::MovesMsp,
        0xD000..=0xDDFF => Effect::Fork,
        _ if first & 0xF500 == 0xB100 => Effect::Fork,
        0xF000..=0xF7FF if next & 0xD000 == 0x8000 && first & 0x380 != 0x380 => Effect::Fork,
        0xBF00..=0xBFFF if base != 0 => Effect::IfThen(4 - base.trailing_zeros()),
        0xE000..=0xE7FF | 0x4700..=0x477F => Effect::Jump,
        0xF000..=0xF7FF if next & 0xD000 == 0x9000 => Effect::Jump,
        0xF8DF if next >> 12 == 15 => Effect::Jump,
        0xF8DF => Effect::Literal(next & 0xFFF),
        0x4800..=0x4FFF => Effect::Literal(4 * (first & 0xFF)),
        _ => Effect::Other,
    }
}

/// What a handler has done to the stacks and the ELF does not tell.
#[derive(Debug, Default)]
pub(super) struct Undeclared {
    /// The register in each word that was pushed, the oldest first.
    words: Vec<Option<usize>>,
    lost_msp: bool,
    lost_psp: bool,
}

impl Undeclared {
    /// The registers as the handler found them. `link` is EXC_RETURN, if it is still known.
    pub fn undo(&self, now: &Registers, link: Option<u32>, memory: &Memory) -> Result<Registers, &'static str> {
        let on_psp = link.and_then(ExcReturn::from_lr).map(ExcReturn::on_process_stack);
        if self.lost_psp && on_psp != Some(false) || self.lost_msp && on_psp != Some(true) {
            return Err(MOVED);
        }
        let (mut entry, mut sp) = (*now, now.sp().ok_or(MOVED)?);
        if self.lost_msp {
            entry.core[..SP].fill(None);
            return Ok(entry);
        }
        for register in self.words.iter().rev() {
            if let Some(number) = *register {
                entry.core[number] = memory.word(sp);
            }
            sp = sp.wrapping_add(4);
        }
        entry.core[SP] = Some(sp);
        Ok(entry)
    }
}

impl Unwinder<'_> {
    /// The first function of the fault or NMI handler that `registers` are in, or under.
    pub(super) fn handler_of(&self, registers: &Registers) -> Option<&Function> {
        let active = Exception::active(registers.xpsr?).filter(|&active| active.is_fault() || active == Exception::NMI);
        let entry = *self.vectors.get(active?.0 as usize)? & !1;
        self.function_at(entry).filter(|function| function.span.start == entry)
    }

    /// Up to `pc`, or without one up to the jump by which the handler left. `None` if there is nothing.
    pub(super) fn undeclared(&self, handler: &Function, pc: Option<u32>) -> Option<Undeclared> {
        let Span { start, len } = handler.span;
        let mut end = pc.unwrap_or(u32::MAX).min(start.saturating_add(len.min(CODE_READ)));
        let halfword = |at| self.code(Span::new(at, 2)).map(word_of);
        let (mut found, mut address, mut has_forked, mut in_block) = (Undeclared::default(), start, false, 0_u32);
        while address < end {
            let first = halfword(address)?;
            let after = address.checked_add(if first >= 0xE800 { 4 } else { 2 })?;
            let effect = effect(first, halfword(after - 2).unwrap_or_default());
            let is_optional = has_forked || in_block > 0;
            in_block = in_block.saturating_sub(1);
            match effect {
                Effect::Push(_) | Effect::Reserve(_) | Effect::Release(_) | Effect::MovesMsp
                    if self.declares_a_frame(handler, address) || self.declares_a_frame(handler, after) =>
                {
                    return None;
                }
                Effect::Push(_) | Effect::Reserve(_) | Effect::Release(_) if is_optional => found.lost_msp = true,
                Effect::Push(mask) => found.words.extend((0..15).rev().filter(|bit| mask >> bit & 1 == 1).map(Some)),
                Effect::Reserve(words) => found.words.extend((0..words).map(|_| None)),
                Effect::Release(words) => match found.words.len().checked_sub(words as usize) {
                    Some(left) => found.words.truncate(left),
                    None => found.lost_msp = true,
                },
                Effect::MovesMsp => found.lost_msp = true,
                Effect::MovesPsp => found.lost_psp = true,
                Effect::IfThen(count) => in_block = count,
                Effect::Jump if !is_optional && pc.is_none() => break,
                Effect::Fork | Effect::Jump => has_forked = true,
                Effect::Literal(offset) => end = end.min((address & !3).saturating_add(4 + offset)),
                Effect::Other => {}
            }
            address = after;
        }
        (!found.words.is_empty() || found.lost_msp || found.lost_psp).then_some(found)
    }

    /// Whether the ELF says that the function has anything on the stack at `at`.
    fn declares_a_frame(&self, function: &Function, at: u32) -> bool {
        let unwound = self.apply_rules(function, at, &Registers::from_named([("SP", 0)]), &Memory::default());
        unwound.is_some_and(|caller| caller.ok().and_then(|caller| caller.sp()) != Some(0))
    }
}
