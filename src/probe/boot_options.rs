//! Reads of a running target's option bytes and boot pins.

use super::{Sealed, Target};
use crate::base::Failure;
use crate::clt::programmer::{OptionBytes, Step};
use crate::devicedb::BootPins;

/// Option bytes as the programmer decoded them, over a sound link.
#[derive(Debug, Clone)]
pub struct OptionReadout {
    pub options: OptionBytes,
    pub(super) _sealed: Sealed,
}

impl Target {
    pub async fn option_bytes(&mut self) -> Result<OptionReadout, Failure> {
        let transcript = self.hot_plug(&[Step::ShowOptionBytes]).await?;
        let options = OptionBytes::parse(&transcript.text);
        // The list has no closing line; the read after it shows that it is whole.
        if options.fields.is_empty() || !transcript.is_bracketed() {
            return Err(self.explain(&transcript, "read the option bytes"));
        }
        Ok(OptionReadout { options, _sealed: Sealed })
    }

    /// `None` if the pins cannot be read at present.
    pub async fn is_development_boot(&mut self, pins: BootPins) -> Result<Option<bool>, Failure> {
        let transcript = self.hot_plug(&[Step::word(pins.clock_register), Step::word(pins.status_register)]).await?;
        let words = transcript.word_at(pins.status_register).zip(transcript.word_at(pins.clock_register));
        let (status, clock) = words.ok_or_else(|| self.explain(&transcript, "read the boot pins"))?;
        Ok(BootPins::is_development_boot(status, clock))
    }
}
