//! Many samples of the PC in one launch, with no halt.

use super::look::PC_SAMPLES;
use super::{ImageReads, Readout, Sealed, Target};
use crate::base::Failure;
use crate::clt::programmer::Step;
use crate::cortexm::{DWT_PCSR, is_pc_sample};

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
}
