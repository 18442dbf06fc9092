//! Many samples over the live channel, which one look then vouches for.

use std::time::Duration;

use tokio::time::Instant;

use super::Live;
use super::chain::unreadable;
use crate::base::{Failure, Span};
use crate::devicedb::ASLEEP_WORD;
use crate::effects::ClearedRead;
use crate::image::Run;
use crate::probe::{ImageReads, Readout, Target};

/// The most samples between two checks of CPUID and the core.
const MOST_SAMPLES: usize = 100;
/// Slow samples must not put off the end of a run, or the sight of a fault.
const LONGEST: Duration = Duration::from_millis(250);

impl Target {
    /// Reads `reads`, which have no effects, until `next` has no time for another sample after the one at the
    /// time that it is given. Every sample has the look that followed the last, and none is returned without it.
    pub async fn read_burst(
        &mut self,
        reads: Vec<ClearedRead>,
        witness: Option<ClearedRead>,
        mut next: impl FnMut(Instant) -> Option<Instant>,
    ) -> Result<Vec<(Instant, Readout)>, Failure> {
        let (patience, errand, began) = (self.patience(), self.errand(), Instant::now());
        let spans: Vec<Span> = reads.iter().map(ClearedRead::span).collect();
        let of_image = witness.map(|read| read.span());
        let word = of_image.or(self.flash_witness(&spans));
        let live = self.channel()?;
        let opening = patience.on_server(live.witness(word)).await?;
        let mut samples: Vec<(Instant, Vec<Run>, Option<u32>)> = Vec::new();
        loop {
            let at = Instant::now();
            let values = patience.on_server(live.values(&spans)).await?;
            let earlier = samples.last().map(|(_, values, _)| values.as_slice());
            let beside = patience.on_server(live.witness(word.filter(|_| may_begin_nap(earlier, &values)))).await?;
            samples.push((at, values, beside));
            match next(at).filter(|&due| samples.len() < MOST_SAMPLES && due.max(at) < began + LONGEST) {
                Some(due) if due > Instant::now() => errand.pause(due - Instant::now()).await?,
                Some(_) => {}
                None => break,
            }
        }
        let closing = patience.on_server(live.witness(word)).await?;
        let registers = reads.iter().flat_map(ClearedRead::registers).cloned().collect();
        let look = Readout { registers, ..self.read(Vec::new(), ImageReads::default()).await? };
        let readout = |(at, values, beside)| {
            let readings: Vec<u32> = [opening, beside, closing].into_iter().flatten().collect();
            let (witness, flash_witness) =
                if of_image.is_some() { (readings, None) } else { (Vec::new(), word.map(|_| readings)) };
            (at, Readout { values, witness, flash_witness, ..look.clone() })
        };
        Ok(samples.into_iter().map(readout).collect())
    }
}

impl Live {
    async fn values(&mut self, spans: &[Span]) -> Result<Vec<Run>, Failure> {
        let mut values = Vec::new();
        for &span in spans {
            let bytes = self.bytes(span).await?.ok_or_else(|| unreadable(&format!("read {span}")))?;
            values.push(Run { address: span.start, bytes });
        }
        Ok(values)
    }

    async fn witness(&mut self, word: Option<Span>) -> Result<Option<u32>, Failure> {
        let Some(word) = word else { return Ok(None) };
        Ok(self.words(word).await?.and_then(|words| words.first().copied()))
    }
}

/// Whether a word has just become what a sleeping bus gives. Only then is the witness worth a read of its own.
fn may_begin_nap(earlier: Option<&[Run]>, now: &[Run]) -> bool {
    fn words(runs: &[Run]) -> impl Iterator<Item = u32> {
        runs.iter().flat_map(|run| run.bytes.as_chunks().0).copied().map(u32::from_le_bytes)
    }
    let mut earlier = words(earlier.unwrap_or_default());
    words(now).any(|word| earlier.next() != Some(word) && matches!(word, 0 | ASLEEP_WORD))
}
