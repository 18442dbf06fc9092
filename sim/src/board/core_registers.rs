//! The core registers that DCRSR selects.

use super::Board;
use crate::link::Registers;

const PC: u32 = 15;
const MSP: u32 = 17;
const PSP: u32 = 18;
/// PRIMASK, BASEPRI, FAULTMASK and CONTROL, a byte each.
const SPECIAL: u32 = 20;

impl Board {
    pub(super) fn core_register(&self, selector: u32) -> u32 {
        let mut core = self.cpu.registers();
        match self.unbanked(selector) {
            SPECIAL => {
                u32::from_le_bytes([core.primask, core.basepri, core.faultmask, core.control].map(|it| it as u8))
            }
            selector => self.place(&mut core, selector).map_or(0, |value| *value),
        }
    }

    pub(super) fn set_core_register(&mut self, selector: u32, value: u32) {
        let mut core = self.cpu.registers();
        let selector = self.unbanked(selector);
        if selector == SPECIAL {
            let implemented = if self.model.is_armv6m() { 0x0300_0001 } else { 0x0701_F001 };
            [core.primask, core.basepri, core.faultmask, core.control] =
                (value & implemented).to_le_bytes().map(u32::from);
        } else if let Some(place) = self.place(&mut core, selector) {
            *place = if matches!(selector, MSP | PSP) { value & !3 } else { value };
        }
        self.routine.has_set_primask |= selector == SPECIAL;
        if selector == PC {
            self.routine.has_set_pc = true;
            self.cpu.leave_lockup();
        }
        self.set_registers(&core);
    }

    /// An Armv8-M core here runs in the secure state, so its secure registers are the ones in use.
    fn unbanked(&self, selector: u32) -> u32 {
        match (self.model.is_armv8m(), selector) {
            (true, 0x1A) => MSP,
            (true, 0x1B) => PSP,
            (true, 0x22) => SPECIAL,
            _ => selector,
        }
    }

    fn place<'a>(&self, core: &'a mut Registers, selector: u32) -> Option<&'a mut u32> {
        match selector {
            0..16 => core.r.get_mut(selector as usize),
            16 => Some(&mut core.xpsr),
            MSP => Some(&mut core.msp),
            PSP => Some(&mut core.psp),
            _ if self.model.is_armv6m() => None,
            33 => Some(&mut core.fpscr),
            64..96 => core.s.get_mut(selector as usize - 64),
            _ => None,
        }
    }
}
