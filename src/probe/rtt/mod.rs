//! SEGGER RTT through the programmer: plain reads, and one word written to free what was read.

mod background;
mod channel;
mod find;
mod listen;
mod poll;
mod send;

pub use listen::{RttHeard, RttStart};

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::{ImageReads, Lease, Look, Readout, Target};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::effects::{ClearedRead, Consent, Registry};
use crate::rtt::{Block, defmt};
use crate::svd::RegisterMap;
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
    }

    /// The block is no longer known, as after a load.
    pub fn forget(&mut self, why: &str) {
        self.channels.values_mut().for_each(|channel| channel.begin_again(why));
        let (channels, start) = (std::mem::take(&mut self.channels), self.start.take());
        *self = Self { channels, start, resets: self.resets, ..Self::default() };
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

impl Lease {
    /// With no SVD file and no consent, so that only memory passes.
    fn clear_memory(&self, span: Span) -> Result<ClearedRead, Failure> {
        Registry::new(&RegisterMap::default(), &self.station.board_file.read_effects).clear(span, Consent::Withheld)
    }
}

impl Target {
    async fn read_rtt(&mut self, spans: &[Span]) -> Result<Readout, Failure> {
        let reads = spans.iter().map(|&span| self.clear_memory(span)).collect::<Result<_, _>>()?;
        let readout = self.read(reads, ImageReads::default()).await?;
        let look = &readout.look;
        if look.first_dhcsr.reset_since_last_read() || look.dhcsr.reset_since_last_read() {
            self.state().rtt.reset_look.get_or_insert_with(|| look.clone());
        }
        Ok(readout)
    }
}
