//! Experiments with a connect under reset.

use super::{Finding, Tried, is_halted};
use crate::base::Failure;
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::{CPUID, DHCSR, Dhcsr};
use crate::probe::Target;
use crate::probe::flash_io::UPLOAD_FILE;
use crate::probe::target::resetting_chain;

impl Target {
    pub async fn try_upload_under_reset(&mut self) -> Tried {
        let span = self.steady_span();
        self.remove_upload().await?;
        let transcript =
            self.under_reset(&[Step::Read(span), Step::Upload(span, UPLOAD_FILE), Step::word(DHCSR)]).await?;
        Ok(match self.compare_upload(span, &transcript)? {
            Finding::Held(_) if !transcript.word_at(DHCSR).is_some_and(is_halted) => {
                Finding::Broken("the core was not halted after `-u`, so each backup takes two reads".into())
            }
            finding => finding,
        })
    }

    pub async fn try_reset_bit(&mut self) -> Tried {
        let transcript = self.under_reset(&[Step::word(DHCSR)]).await?;
        let dhcsr = transcript.word_at(DHCSR).ok_or_else(|| self.explain(&transcript, "read DHCSR"))?;
        Ok(Finding::Answered(match Dhcsr(dhcsr).reset_since_last_read() {
            true => "yes: the first reading showed the reset".into(),
            false => "no: the connect consumed it".into(),
        }))
    }

    /// The core is resumed when the lease is tidied.
    async fn under_reset(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        self.launch(Mode::UnderReset, &resetting_chain(&[steps, &[Step::word(CPUID)]].concat()), None).await
    }
}
