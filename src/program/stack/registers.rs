//! A core's registers as one frame sees them. What a call has overwritten is `None`.

use crate::cortexm::XPSR_THUMB;

pub(super) const SP: usize = 13;
pub(super) const LR: usize = 14;
pub(super) const PC: usize = 15;
/// In DWARF's numbering.
const S0: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers {
    /// R0 to R12, SP, LR and PC.
    pub core: [Option<u32>; 16],
    pub xpsr: Option<u32>,
    pub msp: Option<u32>,
    pub psp: Option<u32>,
    /// S0 to S31, which only the innermost frame can have.
    pub fpu: [Option<u32>; 32],
}

impl Registers {
    /// From names such as `R0`, `SP` and `XPSR`, in either case.
    pub fn from_named<'a>(named: impl IntoIterator<Item = (&'a str, u32)>) -> Self {
        let mut registers = Self::default();
        for (name, value) in named {
            let slot = match name.to_ascii_uppercase().as_str() {
                "SP" => registers.core.get_mut(SP),
                "LR" => registers.core.get_mut(LR),
                "PC" => registers.core.get_mut(PC),
                "XPSR" => Some(&mut registers.xpsr),
                "MSP" => Some(&mut registers.msp),
                "PSP" => Some(&mut registers.psp),
                name if name.starts_with('S') => name[1..].parse().ok().and_then(|n: usize| registers.fpu.get_mut(n)),
                name => name.strip_prefix('R').and_then(|n| registers.core.get_mut(n.parse::<usize>().ok()?)),
            };
            if let Some(slot) = slot {
                *slot = Some(value);
            }
        }
        registers
    }

    pub fn sp(&self) -> Option<u32> {
        self.core[SP]
    }

    pub fn lr(&self) -> Option<u32> {
        self.core[LR]
    }

    pub fn pc(&self) -> Option<u32> {
        self.core[PC]
    }

    /// Whether xPSR and the PC are as those of running code are: Thumb state, no reserved bit, even.
    pub(super) fn has_thumb_state(&self) -> bool {
        self.xpsr.is_some_and(|xpsr| xpsr & 0x01C0_0000 == XPSR_THUMB) && self.pc().is_some_and(|pc| pc & 1 == 0)
    }

    /// By DWARF's number.
    pub(super) fn numbered(&self, number: u16) -> Option<u32> {
        match usize::from(number) {
            number @ S0.. => *self.fpu.get(number - S0)?,
            number => *self.core.get(number)?,
        }
    }
}
