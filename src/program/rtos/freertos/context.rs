//! The registers that a port of FreeRTOS leaves on the stack of a task that is not running.

use crate::cortexm::{XPSR_PADDED, XPSR_THUMB};
use crate::program::image::{Image, Run};
use crate::program::stack::Registers;

/// Where each port puts EXC_RETURN and R4 to R11, in words. Assembly code decides that, so it is not in DWARF.
const PORTS: [(Option<usize>, usize); 5] = [
    // Cortex-M4F and M7.
    (Some(8), 0),
    // Armv8-M, after PSPLIM, and with TrustZone after the secure context too.
    (Some(1), 2),
    (Some(2), 3),
    // The newer Cortex-M0 port.
    (Some(0), 1),
    // Cortex-M3, and the older Cortex-M0 port.
    (None, 0),
];
const RETURN_TO_TASK: u32 = 0xFFFF_FF8C;
const NO_FP_STATE: u32 = 1 << 4;
const S16_TO_S31: usize = 16;
const FRAME: usize = 8;
const FP_FRAME: usize = 26;
const THUMB_AND_EXCEPTION: u32 = 0x0100_01FF;

/// `None` unless `stack`, from the saved stack pointer on, has a sound frame of a task of this image.
pub fn saved_registers(stack: &Run, image: &Image) -> Option<Registers> {
    let words: Vec<u32> = stack.bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    PORTS.into_iter().find_map(|(exc_return_at, r4_at)| {
        let has_fp = match exc_return_at {
            Some(at) => words.get(at).filter(|&word| word & RETURN_TO_TASK == RETURN_TO_TASK)? & NO_FP_STATE == 0,
            None => false,
        };
        let frame_at = (r4_at + 8).max(exc_return_at.map_or(0, |at| at + 1)) + if has_fp { S16_TO_S31 } else { 0 };
        let &[r0, r1, r2, r3, r12, lr, pc, xpsr] = words.get(frame_at..)?.first_chunk()?;
        if xpsr & THUMB_AND_EXCEPTION != XPSR_THUMB || !image.has_code_at(pc & !1) {
            return None;
        }
        let &[r4, r5, r6, r7, r8, r9, r10, r11] = words.get(r4_at..)?.first_chunk()?;
        let above = frame_at + if has_fp { FP_FRAME } else { FRAME } + usize::from(xpsr & XPSR_PADDED != 0);
        let sp = stack.address.checked_add(4 * above as u32)?;
        let core = [r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12, sp, lr, pc & !1].map(Some);
        Some(Registers { core, xpsr: Some(xpsr), msp: None, psp: Some(sp) })
    })
}
