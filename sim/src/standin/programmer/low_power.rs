//! What a connect does to DBGMCU on the parts whose database entry has masks for it.

use super::Session;
use crate::link::ProbeInfo;
use crate::model::Family;
use crate::quirk::Quirk;

/// Offsets and masks, as ST's database gives them for a G0: the low-power modes, and the two watchdogs.
const MASKS: [(u32, u32); 2] = [(4, 0x7), (8, 0x1800)];

pub fn applies(probe: &ProbeInfo) -> bool {
    probe.has(Quirk::LowPowerDebug) || probe.has(Quirk::LowPowerDebugUndone)
}

impl Session<'_> {
    /// Sets the bits or clears them, whoever had set them. Returns each register as it was.
    pub(super) fn set_low_power_debug(&mut self, on: bool) -> Vec<(u32, u32)> {
        // Only these two have the watchdogs' bits at that place.
        let count = if matches!(self.model.family, Family::F4 | Family::G0) { 2 } else { 1 };
        let mut found = Vec::new();
        // The masks come from the database, so a part that is not in it has none.
        for (offset, mask) in MASKS.into_iter().take(if applies(self.probe) && self.identified { count } else { 0 }) {
            let register = self.model.registers.dbgmcu + offset;
            if let Ok(word) = self.link.read_word(register) {
                let _ = self.link.write_word(register, if on { word | mask } else { word & !mask });
                found.push((register, word));
            }
        }
        found
    }

    pub(super) fn restore_low_power_debug(&mut self, found: &[(u32, u32)]) {
        for &(register, word) in found.iter().filter(|_| self.probe.has(Quirk::LowPowerDebugUndone)) {
            let _ = self.link.write_word(register, word);
        }
    }
}
