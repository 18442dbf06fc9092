//! Where registers lie, and the other addresses that reach them.

use crate::base::Span;
use crate::cortexm::Cpu;

const PERIPHERALS: Span = Span::new(0x4000_0000, 0x2000_0000);
const EXTERNAL_DEVICES: Span = Span::new(0xA000_0000, 0x4000_0000);
pub const SYSTEM: Span = Span::new(0xE000_0000, 0x2000_0000);

/// A word for each bit of the first megabyte of peripherals.
const BIT_BAND: Span = Span::new(0x4200_0000, 0x200_0000);

/// Each window, and the start of its twin in the other security state.
const SECURITY_TWINS: [(Span, u32); 3] = [
    (Span::new(0x4000_0000, 0x1000_0000), 0x5000_0000),
    (Span::new(0x5000_0000, 0x1000_0000), 0x4000_0000),
    (Span::new(0xE002_E000, 0x1000), 0xE000_E000),
];

/// Whether only the part's SVD file can tell what is in `span`.
pub fn needs_svd(span: Span) -> bool {
    PERIPHERALS.overlaps(span) || EXTERNAL_DEVICES.overlaps(span)
}

/// Whether `span` reaches beyond plain memory.
pub fn has_registers(span: Span) -> bool {
    needs_svd(span) || SYSTEM.overlaps(span)
}

/// `span` and then its aliases. Other cores have peripherals of their own at those addresses.
pub fn views(span: Span, cpu: Option<Cpu>) -> Vec<Span> {
    let mut views = vec![span];
    views.extend(bit_band_target(span, cpu));
    if cpu.is_none_or(Cpu::is_armv8) {
        views.extend(SECURITY_TWINS.iter().filter_map(|&(window, twin)| {
            window.intersection(span).map(|inside| Span::new(inside.start - window.start + twin, inside.len))
        }));
    }
    views
}

/// The whole words behind the part of `span` that is in the bit-band alias.
pub fn bit_band_target(span: Span, cpu: Option<Cpu>) -> Option<Span> {
    let has_bit_band = cpu.is_none_or(|cpu| matches!(cpu.name, "Cortex-M3" | "Cortex-M4"));
    let inside = BIT_BAND.intersection(span).filter(|_| has_bit_band)?;
    let byte = |alias: u32| PERIPHERALS.start + (alias - BIT_BAND.start) / 32;
    Some(Span::between(byte(inside.start), u64::from(byte(inside.last())) + 1).aligned(4))
}

/// The same for both views of a register.
pub fn identity(address: u32, cpu: Option<Cpu>) -> u32 {
    if cpu.is_some_and(Cpu::is_armv8) && PERIPHERALS.contains(address) { address & !0x1000_0000 } else { address }
}
