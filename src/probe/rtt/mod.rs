//! SEGGER RTT through the programmer: plain reads, and one word written to free what was read.

mod access;
mod background;
mod channel;
mod find;
mod listen;
mod poll;
mod send;

pub use listen::{RttHeard, RttStart};
pub use send::RttExchange;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::Look;
use crate::base::{ErrorKind, Failure, hex};
use crate::rtt::{Block, defmt};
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
    /// Counts every sign of a reset, whichever call saw it.
    resets: u64,
    /// That count when the block was known to be the running program's own.
    vouched_at: Option<u64>,
    /// That count when new text showed that a running program uses the block.
    alive_at: Option<u64>,
    /// The first look in a poll that showed a reset. Reading the sign consumes it.
    reset_look: Option<Look>,
    is_cached: bool,
    /// The start that this call is to listen to.
    start: Option<RttStart>,
    background: Option<DropGuard>,
    /// Why reading between calls ended by itself.
    background_ended: Option<String>,
}

/// A program's defmt strings, with the fingerprint of its image.
pub type Strings = (u64, Arc<defmt::Table>);

impl Rtt {
    pub fn note_reset(&mut self) {
        self.resets += 1;
        // Not left to the next poll: what runs now may have no block.
        self.channels.values_mut().for_each(|channel| channel.mark_start("reset"));
    }

    /// The block is no longer known, as after a load.
    pub fn forget(&mut self, why: &str) {
        self.channels.values_mut().for_each(|channel| channel.begin_again(why));
        let (channels, start) = (std::mem::take(&mut self.channels), self.start.take());
        let ended = self.background.is_some().then(|| format!("the block was given up ({why})"));
        let background_ended = ended.or(self.background_ended.take());
        *self = Self { channels, start, background_ended, resets: self.resets, ..Self::default() };
    }

    /// False if it was not being read between calls.
    pub fn release(&mut self) -> bool {
        self.channels.values_mut().for_each(Channel::release);
        self.background.take().is_some()
    }

    fn channel(&mut self, index: usize) -> &mut Channel {
        self.channels.entry(index).or_default()
    }
}

fn invalid_block(address: u32, why: &str) -> Failure {
    Failure::new(ErrorKind::RttInvalid, format!("the RTT control block at {} cannot be used: {why}", hex(address)))
        .next("Check the address, and that the firmware has set RTT up and does not overwrite it.")
}
