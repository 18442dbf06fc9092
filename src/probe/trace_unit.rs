//! Turning on the unit that gives PC samples, without taking it from a program that uses it too.
//!
//! The programmer cannot change one bit of DEMCR, and a chain cannot branch. So each write is of a value that an
//! earlier launch read. The register is read again just before it, and whatever the program has set since is put back.

use super::look::PC_SAMPLES;
use super::{Look, Target};
use crate::base::Failure;
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{DEMCR, DEMCR_TRCENA, DWT_CTRL, DWT_PCSR, ITM_TCR, is_pc_sample};
use crate::devicedb::ASLEEP_WORD;

const MAY_BE_ON: &str = "DEMCR.TRCENA: may still be set, for PC samples";
const LEFT_ON: &str = "DEMCR.TRCENA: set for PC samples, and left on as the program may use it too";
/// DWT_CTRL.CYCCNTENA and ITM_TCR.ITMENA, which a program sets right after TRCENA.
const USERS: [u32; 2] = [DWT_CTRL, ITM_TCR];

/// What a launch that turned the unit on did with it afterwards.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trace {
    LeftOn,
    TurnedOff,
}

impl Target {
    /// A look with so many PC samples. If `earlier` found the trace unit off, it is on for this launch only.
    pub async fn look_sampling(&mut self, earlier: &Look, samples: usize) -> Result<Look, Failure> {
        let mut before = self.trace_on(earlier.demcr);
        let after = if before.is_empty() { Vec::new() } else { self.trace_off(earlier.demcr) };
        before.extend(vec![Step::word(DWT_PCSR); samples.saturating_sub(PC_SAMPLES)]);
        let (mut look, transcript) = self.look_between(&before, &after).await?;
        if !after.is_empty() {
            self.settle_trace(earlier.demcr, &transcript, Trace::TurnedOff).await;
        }
        look.pc_samples = transcript.words_at(DWT_PCSR).into_iter().filter(|&word| is_pc_sample(word)).collect();
        Ok(look)
    }

    /// Turns it on for several launches. `demcr` is that register's last value. False if the program got there first.
    pub async fn start_tracing(&mut self, demcr: u32) -> Result<bool, Failure> {
        let steps = self.trace_on(demcr);
        let transcript = self.hot_plug(&steps).await?;
        Ok(self.settle_trace(demcr, &transcript, Trace::LeftOn).await)
    }

    /// Turns it off again, unless the program has begun to use it. If that is not seen to work, the journal says so.
    pub async fn stop_tracing(&mut self) {
        let errand = self.errand();
        // A cancelled call launches nothing more on its own errand.
        if errand.check_cancelled().is_err() {
            self.errand = errand.for_cleanup().into();
        }
        let state = self.hot_plug(&[self.user_reads(), vec![Step::word(DEMCR)]].concat()).await.ok();
        let unused = state.filter(|state| state.is_bracketed() && !is_used(state)).and_then(|it| it.word_at(DEMCR));
        if let Some(off) = unused.filter(|&demcr| demcr != ASLEEP_WORD).map(|demcr| demcr & !DEMCR_TRCENA)
            && let Ok(transcript) = self.hot_plug(&self.trace_off(off)).await
        {
            self.journal().undone(LEFT_ON);
            self.journal().changed(MAY_BE_ON);
            self.settle_trace(off, &transcript, Trace::TurnedOff).await;
        }
        self.errand = errand;
    }

    /// The steps that turn it on, if `demcr` has it off.
    pub(super) fn trace_on(&self, demcr: u32) -> Vec<Step> {
        if demcr & DEMCR_TRCENA != 0 {
            return Vec::new();
        }
        self.journal().changed(MAY_BE_ON);
        vec![Step::word(DEMCR), Step::WriteWord(DEMCR, demcr | DEMCR_TRCENA)]
    }

    fn trace_off(&self, off: u32) -> Vec<Step> {
        [self.user_reads(), vec![Step::WriteWord(DEMCR, off), Step::word(DEMCR)]].concat()
    }

    /// A baseline core has neither.
    fn user_reads(&self) -> Vec<Step> {
        USERS.into_iter().filter(|_| self.identity.cpu.is_mainline()).map(Step::word).collect()
    }

    /// Mends what a write based on `assumed` has undone, and journals what is left. True if TRCENA was off before.
    pub(super) async fn settle_trace(&mut self, assumed: u32, transcript: &Transcript, trace: Trace) -> bool {
        let readings = transcript.words_at(DEMCR);
        let Some((&found, &last)) = readings.first().zip(readings.last()) else { return true };
        let is_ours = found & DEMCR_TRCENA == 0;
        let stays_on = trace == Trace::LeftOn || is_used(transcript);
        let due = if stays_on { found | DEMCR_TRCENA } else { found };
        let written = if trace == Trace::LeftOn { assumed | DEMCR_TRCENA } else { assumed };
        let mut now = if trace == Trace::LeftOn { written } else { last };
        if due != written && found != ASLEEP_WORD {
            self.journal()
                .changed("DEMCR: the program set bits as we wrote it, and they were off until we put them back");
            let mended = self.hot_plug(&[Step::WriteWord(DEMCR, due), Step::word(DEMCR)]).await;
            now = mended.ok().and_then(|mended| mended.word_at(DEMCR)).unwrap_or(now);
        }
        if now == due {
            self.journal().undone(MAY_BE_ON);
            if is_ours && stays_on {
                self.journal().changed(LEFT_ON);
            }
        }
        is_ours
    }
}

fn is_used(transcript: &Transcript) -> bool {
    USERS.into_iter().any(|register| transcript.word_at(register).is_some_and(|word| word & 1 == 1))
}
