//! The only two ways in which RTT reaches the target's memory. Each is one launch of the programmer,
//! unless the live channel is open.

use crate::base::{Failure, Span};
use crate::effects::{ClearedRead, Consent, Registry};
use crate::probe::{ImageReads, Readout, Store, Stored, Target};
use crate::svd::RegisterMap;

impl Target {
    /// Reads `spans` in their order.
    pub(super) async fn read_rtt(&mut self, spans: &[Span]) -> Result<Readout, Failure> {
        self.station.withhold_rtt_transcripts(&self.errand);
        let reads = spans.iter().map(|&span| self.clear_memory(span)).collect::<Result<_, _>>()?;
        let readout = match self.is_live() {
            true => self.read_briefly(reads).await?,
            false => self.read(reads, ImageReads::default()).await?,
        };
        if readout.look.shows_reset() {
            self.state().rtt.reset_look.get_or_insert_with(|| readout.look.clone());
        }
        Ok(readout)
    }

    /// Reads `around`, which covers `stores`, just before them and just after.
    pub(super) async fn write_rtt(&mut self, name: &str, stores: &[Store], around: Span) -> Result<Stored, Failure> {
        let words = self.clear_memory(around)?;
        self.store(name, stores, words, true).await
    }

    /// With no SVD file and no consent, so that only memory passes.
    fn clear_memory(&self, span: Span) -> Result<ClearedRead, Failure> {
        Registry::new(&RegisterMap::default(), &self.station.board_file.read_effects).clear(span, Consent::Withheld)
    }
}
