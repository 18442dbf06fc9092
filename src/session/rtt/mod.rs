//! SEGGER RTT: plain reads, and one word written to free what was read.

mod access;
mod background;
mod channel;
mod find;
mod listen;
mod poll;
mod send;
mod tap;

pub use background::keep_reading;
pub use find::{attach, channels, is_attached, is_defmt_channel, is_vouched_for};
pub use listen::{RttHeard, RttStart, capture, decode, listen_to_start};
pub(super) use listen::{hear_start, note_cleared, stale_id, start_address};
pub use send::{RttExchange, converse};
pub use tap::Tap;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::ledger::Moment;
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::program::rtt::{Block, defmt};
use channel::Channel;

/// What is kept of a probe's RTT between calls. The streams outlast the program, so cursors stay good.
#[derive(Default)]
pub(super) struct Rtt {
    address: Option<u32>,
    /// As it was last read.
    block: Option<Block>,
    /// Channel names, by their address.
    names: BTreeMap<u32, Option<String>>,
    channels: BTreeMap<usize, Channel>,
    /// When the block was known to be the running program's own.
    vouched_at: Option<Moment>,
    /// When new text showed that a running program uses the block.
    alive_at: Option<Moment>,
    is_cached: bool,
    /// The start that this call is to listen to.
    pub start: Option<RttStart>,
    background: Option<DropGuard>,
    /// Why reading between calls ended by itself.
    background_ended: Option<String>,
}

/// What a call that uses RTT has to report.
#[derive(Debug, Clone, Default)]
pub struct RttLog {
    pub control_block: Option<u32>,
    pub scanned: Vec<Span>,
    /// Why reading between calls ended by itself.
    pub reading_ended: Option<String>,
    /// How often the target's buffer was found full.
    pub times_full: u32,
    pub waits_when_full: bool,
    pub frames_lost: u64,
}

/// A program's defmt strings, with the fingerprint of its image.
pub type Strings = (u64, Arc<defmt::Table>);

impl Rtt {
    pub fn mark_reset(&mut self) {
        // Not left to the next poll: what runs now may have no block.
        self.channels.values_mut().for_each(|channel| channel.mark_start("reset"));
    }

    /// The block is no longer known, as after a load.
    pub fn forget(&mut self, why: &str) {
        self.channels.values_mut().for_each(|channel| channel.begin_again(why));
        let (channels, start) = (std::mem::take(&mut self.channels), self.start.take());
        let ended = self.background.is_some().then(|| format!("the block was given up ({why})"));
        let background_ended = ended.or(self.background_ended.take());
        *self = Self { channels, start, background_ended, ..Self::default() };
    }

    /// False if it was not being read between calls.
    pub fn release(&mut self) -> bool {
        self.channels.values_mut().for_each(Channel::release);
        self.background.take().is_some()
    }

    fn channel(&mut self, index: usize) -> &mut Channel {
        self.channels.entry(index).or_insert_with(|| Channel::new(index))
    }
}

fn invalid_block(address: u32, why: &str) -> Failure {
    Failure::new(ErrorKind::RttInvalid, format!("the RTT control block at {} cannot be used: {why}", hex(address)))
        .next("Check the address, and that the firmware has set RTT up and does not overwrite it.")
}
