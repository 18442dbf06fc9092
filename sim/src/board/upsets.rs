//! What goes wrong when a debugger reads one byte of flash.

use super::Board;
use crate::events::ResetCause;
use crate::quirk::Quirk;

/// Beyond the test programs, and inside the first sector of an F4.
const OFFSET: u32 = 0x3000;

impl Board {
    /// `bytes`, which were read from `address`, as the debugger gets them.
    pub(super) fn upset_by_read(&mut self, address: u32, mut bytes: Vec<u8>) -> Vec<u8> {
        if let Some(byte) = bytes.get_mut((self.model.flash.base + OFFSET).wrapping_sub(address) as usize) {
            if self.has(Quirk::ReadFlickers) {
                *byte = self.steps as u8;
            }
            if self.has(Quirk::ReadResets) {
                self.reset(ResetCause::Pin);
            }
        }
        bytes
    }
}
