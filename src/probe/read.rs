//! Reads of a running target that leave it running.

use super::{Sealed, Target};
use crate::base::{Failure, Span};
use crate::clt::programmer::{OptionBytes, Step};
use crate::cortexm::{CCR, CCR_DATA_CACHE, CoreState, DHCSR, Dhcsr};
use crate::devicedb::BootPins;
use crate::effects::ClearedRead;

/// Words that all arrived, from the right probe, with a sound CPUID before and after them.
#[derive(Debug, Clone)]
pub struct Readout {
    pub span: Span,
    pub words: Vec<u32>,
    pub core: CoreState,
    pub data_cache_on: bool,
    pub(super) _sealed: Sealed,
}

/// Option bytes as the programmer decoded them, over a sound link.
#[derive(Debug, Clone)]
pub struct OptionReadout {
    pub options: OptionBytes,
    pub(super) _sealed: Sealed,
}

impl Target {
    pub async fn read(&mut self, read: ClearedRead) -> Result<Readout, Failure> {
        let span = read.span();
        let transcript = self.hot_plug(&[Step::word(DHCSR), Step::word(CCR), Step::Read(span)]).await?;
        let readout = || {
            Some(Readout {
                span,
                words: transcript.reads_of(span).last()?.to_vec(),
                core: Dhcsr(transcript.word_at(DHCSR)?).state(),
                data_cache_on: transcript.word_at(CCR)? & CCR_DATA_CACHE != 0,
                _sealed: Sealed,
            })
        };
        readout()
            .filter(|_| transcript.is_bracketed())
            .ok_or_else(|| self.explain(&transcript, &format!("read {span}")))
    }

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
