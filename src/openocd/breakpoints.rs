//! Breakpoints and watches as writes to the FPB, the DWT and RAM (Armv7-M ARM, C1.8 and C1.11; Armv8-M ARM, B14).

use super::step::Step;
use crate::base::Span;
use crate::cortexm::{Comparators, Cpu, FP_CTRL};

const FP_COMP0: u32 = 0xE000_2008;
const DWT_COMP0: u32 = 0xE000_1020;
/// In FP_CTRL. Nothing is written without the key.
const FP_KEY: u32 = 2;
const BKPT: u16 = 0xBE00;
/// Cleans a line of the data cache, and empties the instruction cache.
const DCCMVAU: u32 = 0xE000_EF64;
const ICIALLU: u32 = 0xE000_EF50;

/// The steps that set a point, and those that take it out again.
pub struct Setting {
    pub set: Vec<Step>,
    pub undo: Vec<Step>,
}

/// The words of the breakpoint comparators.
pub fn breakpoint_slots(units: Comparators) -> Span {
    Span::new(FP_COMP0, 4 * units.breakpoints as u32)
}

/// The register of each watch comparator that is zero in its low bits while it is free.
pub fn watch_slots(units: Comparators) -> impl Iterator<Item = u32> {
    (0..units.watches as u32).map(|number| DWT_COMP0 + 16 * number + 8)
}

pub fn switch_unit(is_on: bool) -> Step {
    Step::write(FP_CTRL, FP_KEY | u32::from(is_on))
}

/// `None` beyond the unit's reach.
pub fn hardware(units: Comparators, slot: u32, address: u32) -> Option<Setting> {
    let half = if address & 2 == 0 { 1 << 30 } else { 1 << 31 };
    let comparator = if units.reach(u32::MAX) { address } else { address & !3 | half };
    units
        .reach(address)
        .then(|| Setting { set: vec![Step::write(slot, comparator | 1)], undo: vec![Step::write(slot, 0)] })
}

/// `function` is the comparator's third register, whose MATCHED bit a read clears.
/// `None` for a size that one comparator cannot match.
pub fn watch(cpu: Cpu, function: u32, span: Span) -> Option<Setting> {
    const V7_WRITE: u32 = 6;
    const V8_WRITE_HALTS: u32 = 5 | 1 << 4;
    let power = span
        .len
        .checked_ilog2()
        .filter(|&power| span.len == 1 << power && power <= 2 && span.start.is_multiple_of(span.len))?;
    let mut set = vec![Step::write(function - 8, span.start)];
    match cpu.is_armv8() {
        true => set.push(Step::write(function, V8_WRITE_HALTS | power << 10)),
        false => set.extend([Step::write(function - 4, power), Step::write(function, V7_WRITE)]),
    }
    Some(Setting { set, undo: vec![Step::write(function, 0), Step::word(function)] })
}

pub fn software(address: u32, instruction: u16, is_cached: bool) -> Setting {
    let writing = |half| {
        let maintenance = [Step::write(DCCMVAU, address), Step::write(ICIALLU, 0)].into_iter().filter(|_| is_cached);
        [Step::WriteHalf(address, half)].into_iter().chain(maintenance).collect()
    };
    Setting { set: writing(BKPT), undo: writing(instruction) }
}

pub fn is_breakpoint(instruction: u16) -> bool {
    instruction == BKPT
}
