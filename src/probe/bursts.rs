//! Many samples of the PC in one launch, with no halt.

use super::look::PC_SAMPLES;
use super::{ImageReads, Look, Readout, Sealed, Target};
use crate::base::Failure;
use crate::clt::programmer::Step;
use crate::cortexm::{DEMCR, DEMCR_TRCENA, DWT_PCSR, is_pc_sample};

pub(super) const TRACE_LEFT: &str = "DEMCR.TRCENA: may still be set, for PC samples";

#[derive(Debug, Clone)]
pub struct Burst {
    /// Every reading of DWT_PCSR, whether or not it is an address.
    pub words: Vec<u32>,
    /// Its look has all the addresses among them.
    pub readout: Readout,
    _sealed: Sealed,
}

impl Target {
    pub async fn pc_burst(&mut self, samples: usize) -> Result<Burst, Failure> {
        let beyond_look = vec![Step::word(DWT_PCSR); samples.saturating_sub(PC_SAMPLES)];
        let (mut readout, transcript) = self.read_between(Vec::new(), ImageReads::default(), &beyond_look, &[]).await?;
        let words = transcript.words_at(DWT_PCSR);
        if words.len() < samples {
            return Err(self.explain(&transcript, "read the PC samples"));
        }
        readout.look.pc_samples = words.iter().copied().filter(|&word| is_pc_sample(word)).collect();
        Ok(Burst { words, readout, _sealed: Sealed })
    }

    /// A look with so many PC samples. If `earlier` found the trace unit off, it is on for this launch only.
    pub async fn look_sampling(&mut self, earlier: &Look, samples: usize) -> Result<Look, Failure> {
        let (demcr, mut before, mut after) = (earlier.demcr, Vec::new(), Vec::new());
        if demcr & DEMCR_TRCENA == 0 {
            before.push(Step::WriteWord(DEMCR, demcr | DEMCR_TRCENA));
            after.extend([Step::WriteWord(DEMCR, demcr), Step::word(DEMCR)]);
            self.journal().changed(TRACE_LEFT);
        }
        before.extend(vec![Step::word(DWT_PCSR); samples.saturating_sub(PC_SAMPLES)]);
        let (look, transcript) = self.look_between(&before, &after).await?;
        if !after.is_empty() && matches!(transcript.words_at(DEMCR)[..], [_, _, now] if now == demcr) {
            self.journal().undone(TRACE_LEFT);
        }
        let pc_samples = transcript.words_at(DWT_PCSR).into_iter().filter(|&word| is_pc_sample(word)).collect();
        Ok(Look { pc_samples, demcr, ..look })
    }

    /// Turns on the unit that gives the samples. `demcr` is that register's present value.
    pub async fn start_tracing(&mut self, demcr: u32) -> Result<(), Failure> {
        self.journal().changed(TRACE_LEFT);
        self.hot_plug(&[Step::WriteWord(DEMCR, demcr | DEMCR_TRCENA)]).await.map(drop)
    }

    /// Turns it off again. If that is not seen to work, the journal still names the change.
    pub async fn stop_tracing(&mut self, demcr: u32) {
        let off = demcr & !DEMCR_TRCENA;
        let errand = self.errand();
        // A cancelled call launches nothing more on its own errand.
        if errand.check_cancelled().is_err() {
            self.errand = errand.for_cleanup().into();
        }
        let launched = self.hot_plug(&[Step::WriteWord(DEMCR, off), Step::word(DEMCR)]).await;
        self.errand = errand;
        if launched.is_ok_and(|transcript| transcript.is_bracketed() && transcript.word_at(DEMCR) == Some(off)) {
            self.journal().undone(TRACE_LEFT);
        }
    }
}
