//! The stack of a task that is not running: what is unused, and the frame that the core pushed.

use super::Ram;
use crate::base::Span;
use crate::cortexm::{XPSR_PADDED, XPSR_THUMB};
use crate::program::image::{Image, Run};
use crate::program::stack::Registers;

/// How much of a stack is read for its callers.
const PIECE: u32 = 1024;
const UNUSED_LIMIT: u32 = 64 << 10;
const RETURN_TO_TASK: u32 = 0xFFFF_FF8C;
pub const NO_FP_STATE: u32 = 1 << 4;
pub const S16_TO_S31: usize = 16;
const FRAME: usize = 8;
const FP_FRAME: usize = 26;
const THUMB_AND_EXCEPTION: u32 = 0x0100_01FF;

/// The stack from the saved stack pointer on.
pub fn in_use(top: u32, end: Option<u32>, ram: &Ram) -> Option<Run> {
    let used = Span::between(top, end.unwrap_or(u32::MAX).min(top.saturating_add(PIECE)).into());
    Some(Run { address: top, bytes: (used.len > 0).then(|| ram.stack(used))??.to_vec() })
}

/// The whole words from `base` up that still have the kernel's fill.
pub fn unused(base: u32, top: u32, fill: u8, ram: &Ram) -> Option<u32> {
    let scanned = Span::new(base, top.saturating_sub(base).min(UNUSED_LIMIT));
    let bytes = if scanned.len == 0 { &[] } else { ram.settled(scanned)? };
    Some(bytes.iter().take_while(|&&byte| byte == fill).count() as u32 & !3)
}

pub fn words<const N: usize>(bytes: &[u8], at: usize) -> Option<[u32; N]> {
    let words: &[[u8; 4]; N] = bytes.as_chunks().0.get(at..)?.first_chunk()?;
    Some(words.map(u32::from_le_bytes))
}

/// What the EXC_RETURN in that word says. `None` if the word is not one.
pub fn has_fp_state(stack: &Run, at: usize) -> Option<bool> {
    let [word] = words(&stack.bytes, at)?;
    (word & RETURN_TO_TASK == RETURN_TO_TASK).then_some(word & NO_FP_STATE == 0)
}

/// `None` unless a sound frame of a task of this image starts at the word `frame_at`. `saved` is R4 to R11.
pub fn registers(stack: &Run, frame_at: usize, has_fp: bool, saved: [u32; 8], image: &Image) -> Option<Registers> {
    let [r0, r1, r2, r3, r12, lr, pc, xpsr] = words(&stack.bytes, frame_at)?;
    if xpsr & THUMB_AND_EXCEPTION != XPSR_THUMB || !image.has_code_at(pc & !1) {
        return None;
    }
    let [r4, r5, r6, r7, r8, r9, r10, r11] = saved;
    let above = frame_at + if has_fp { FP_FRAME } else { FRAME } + usize::from(xpsr & XPSR_PADDED != 0);
    let sp = stack.address.checked_add(4 * above as u32)?;
    let core = [r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12, sp, lr, pc & !1].map(Some);
    Some(Registers { core, xpsr: Some(xpsr), psp: Some(sp), ..Registers::default() })
}
