//! The ITM's stimulus ports, and what a probe makes of them on the SWO pin.

use super::Board;
use crate::model::Family;

const STIMULUS_PORTS: std::ops::Range<u32> = 0xE000_0000..0xE000_0080;
const ITM_TER: u32 = 0xE000_0E00;
const ITM_TCR: u32 = 0xE000_0E80;
const TPIU_ACPR: u32 = 0xE004_0010;
const TRACE_IOEN: u32 = 1 << 5;
/// What the probe holds between two reads.
const CAPACITY: usize = 1 << 16;

/// One byte that left the chip.
pub(super) struct Traced {
    port: u32,
    byte: u8,
    baud: u64,
}

impl Board {
    /// Sends a write to a stimulus port, if that is switched on. False for any other address.
    pub(super) fn stimulate(&mut self, address: u32, bytes: &[u8]) -> bool {
        if !STIMULUS_PORTS.contains(&address) {
            return false;
        }
        let port = (address - STIMULUS_PORTS.start) / 4;
        let enabled = self.peek_private(ITM_TCR) & self.peek_private(ITM_TER) >> port & 1 == 1;
        let control = self.bus().peripherals.peek(self.model.registers.dbgmcu + 4);
        let has_pin = self.model.family != Family::F4 || control & TRACE_IOEN != 0;
        if enabled && has_pin && !self.model.is_armv6m() && self.debug.traced.len() < CAPACITY {
            let divider = u64::from(self.peek_private(TPIU_ACPR)) + 1;
            let baud = self.bus().peripherals.core_hz() / divider;
            self.debug.traced.extend(bytes.iter().map(|&byte| Traced { port, byte, baud }));
        }
        true
    }

    /// What a probe listening at `baud` has had from `port` since it was last asked.
    pub(super) fn take_trace(&mut self, port: u32, baud: u64) -> Vec<u8> {
        let received = |sent: Traced| match sent.baud.abs_diff(baud) * 100 / sent.baud.max(1) {
            0..3 => Some(sent.byte),
            // Bits slip, and few bytes come through as text.
            3..25 if sent.byte.is_multiple_of(4) => Some(sent.byte >> 1),
            3..25 => Some(sent.byte | 0xF8),
            _ => None,
        };
        self.debug.traced.drain(..).filter(|sent| sent.port == port).filter_map(received).collect()
    }
}
