//! The ITM's stimulus ports, and what a probe makes of them on the SWO pin.

use super::Board;
use super::debug::{DEMCR, TRCENA};
use crate::model::Family;

const STIMULUS_PORTS: std::ops::Range<u32> = 0xE000_0000..0xE000_0080;
const ITM_TER: u32 = 0xE000_0E00;
const ITM_TCR: u32 = 0xE000_0E80;
const TPIU_ACPR: u32 = 0xE004_0010;
const TRACE_IOEN: u32 = 1 << 5;
const TRACE_MODE: u32 = 3 << 6;
const H7_TRACECLKEN: u32 = 1 << 20;
const H7_SWO_FUNNEL: u32 = 0x5C00_4000;
/// Offsets in the block that drives the pin.
const PRESCALER: u32 = 0x010;
const PROTOCOL: u32 = 0x0F0;
const FORMATTER: u32 = 0x304;
const NRZ: u32 = 2;
/// What the probe holds between two reads.
const CAPACITY: usize = 1 << 17;

/// One byte that left the chip.
pub(super) struct Traced {
    port: u32,
    byte: u8,
    baud: u64,
    /// The header of a packet, which ST's viewer does not show.
    is_header: bool,
}

impl Traced {
    fn received_at(&self, baud: u64) -> Option<u8> {
        match self.baud.abs_diff(baud) * 100 / self.baud.max(1) {
            0..3 => Some(self.byte),
            // Bits slip, and few bytes come through as text.
            3..25 if self.byte.is_multiple_of(4) => Some(self.byte >> 1),
            3..25 => Some(self.byte | 0xF8),
            _ => None,
        }
    }
}

impl Board {
    /// Sends a write to a stimulus port, if that is switched on. False for any other address.
    pub(super) fn stimulate(&mut self, address: u32, bytes: &[u8]) -> bool {
        if !STIMULUS_PORTS.contains(&address) {
            return false;
        }
        let port = (address - STIMULUS_PORTS.start) / 4;
        let enabled = self.peek_private(ITM_TCR) & self.peek_private(ITM_TER) >> port & 1 == 1;
        if let Some(divider) = self.trace_divider().filter(|_| enabled && self.debug.traced.len() < CAPACITY) {
            let baud = self.bus().peripherals.core_hz() / divider;
            let header = (port << 3) as u8 | bytes.len().min(3) as u8;
            self.debug.traced.push(Traced { port, byte: header, baud, is_header: true });
            self.debug.traced.extend(bytes.iter().map(|&byte| Traced { port, byte, baud, is_header: false }));
        }
        true
    }

    /// By how much the core's clock is divided on the pin, if anything that a probe can read gets there.
    fn trace_divider(&mut self) -> Option<u64> {
        let (base, family) = (self.model.trace_port()?, self.model.family);
        let control = self.peek_word(self.model.registers.dbgmcu + 4);
        if family == Family::F4 && control & TRACE_IOEN == 0 {
            return None;
        }
        // ST's viewer is known to set only the registers of an F4, and not all of them.
        if !self.port.is_connected {
            return Some(u64::from(self.peek_private(TPIU_ACPR)) + 1);
        }
        let is_routed = match family {
            Family::F4 => control & TRACE_MODE == 0 && self.peek_word(base + FORMATTER) & 2 == 0,
            Family::H7 => control & H7_TRACECLKEN != 0 && self.peek_word(H7_SWO_FUNNEL) & 1 == 1,
            _ => true,
        };
        let is_sent = is_routed && self.peek_private(DEMCR) & TRCENA != 0 && self.peek_word(base + PROTOCOL) & 3 == NRZ;
        is_sent.then(|| u64::from(self.peek_word(base + PRESCALER) & 0x1FFF) + 1)
    }

    /// What a probe listening at `baud` has had from `port` since it was last asked.
    pub(super) fn take_trace(&mut self, port: u32, baud: u64) -> Vec<u8> {
        let sent = self.debug.traced.drain(..).filter(|sent| sent.port == port && !sent.is_header);
        sent.filter_map(|sent| sent.received_at(baud)).collect()
    }

    /// The same for all ports, as ITM packets.
    pub(super) fn take_packets(&mut self, baud: u64) -> Vec<u8> {
        self.debug.traced.drain(..).filter_map(|sent| sent.received_at(baud)).collect()
    }
}
