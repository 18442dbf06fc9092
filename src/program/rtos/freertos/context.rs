//! The registers that a port of FreeRTOS leaves on the stack of a task that is not running.

use crate::program::image::{Image, Run};
use crate::program::rtos::stack::{self, S16_TO_S31};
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

/// `None` unless `stack`, from the saved stack pointer on, has a sound frame of a task of this image.
pub fn saved_registers(stack: &Run, image: &Image) -> Option<Registers> {
    PORTS.into_iter().find_map(|(exc_return_at, r4_at)| {
        let has_fp = exc_return_at.map_or(Some(false), |at| stack::has_fp_state(stack, at))?;
        let frame_at = (r4_at + 8).max(exc_return_at.map_or(0, |at| at + 1)) + if has_fp { S16_TO_S31 } else { 0 };
        stack::registers(stack, frame_at, has_fp, stack::words(&stack.bytes, r4_at)?, image)
    })
}
