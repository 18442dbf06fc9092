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
    /// A core that dozes can give zeros, which would read as protection, so those are read again.
    pub async fn option_bytes(&mut self) -> Result<OptionReadout, Failure> {
        let first = self.option_bytes_once().await?;
        match first.options.read_protection().is_some_and(|level| level.value == 0) {
            true => self.option_bytes_once().await,
            false => Ok(first),
        }
    }

    async fn option_bytes_once(&mut self) -> Result<OptionReadout, Failure> {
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
