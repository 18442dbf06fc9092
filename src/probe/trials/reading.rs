//! Experiments that only read, beside whatever program the board runs.

use super::{Finding, Tried, is_halted, is_locked_up};
use crate::base::{ErrorKind, Failure, ProbeSerial, Span, hex};
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{CPUID, DHCSR, Dhcsr, SRAM_REGION, VTOR};
use crate::probe::flash_io::UPLOAD_FILE;
use crate::probe::readout::RESET_VECTOR;
use crate::probe::usb_list::UsbProbe;
use crate::probe::{Errand, Listed, Station, Target};

const LONG_CHAIN: usize = 120;

impl Station {
    /// The listing, and the probe that was `asked` for or else the only one.
    pub async fn try_listing(
        &self,
        errand: &Errand,
        asked: Option<&ProbeSerial>,
    ) -> Result<(Listed, ProbeSerial), Failure> {
        let listed = self.list(errand).await?;
        let serial = asked.cloned().map_or_else(|| listed.sole_probe(), Ok)?;
        if listed.probes.iter().any(|probe| probe.serial == serial && probe.is_readable()) {
            return Ok((listed, serial));
        }
        Err(Failure::new(ErrorKind::SerialNotFound, format!("the listing did not open probe {serial}"))
            .next("Run `stlink-witness --check`, and close whatever else has the probe open."))
    }

    pub fn try_usb_serial(&self, listed: Option<&Listed>) -> Finding {
        let probes = listed.map(|listed| listed.probes.as_slice()).unwrap_or_default();
        match (UsbProbe::sole(&self.settings.usb_devices), probes) {
            (Some(usb), [probe]) if usb.has_serial(&probe.serial) => Finding::Held("the two are the same".into()),
            (Some(_), [_]) => Finding::Broken("the two differ, so every call with no serial lists the probes".into()),
            _ => Finding::NotChecked("it needs Linux's list of USB devices, with one probe attached".into()),
        }
    }
}

impl Target {
    pub async fn try_hot_plug(&mut self) -> Tried {
        // The first reading clears the reset bit.
        if is_halted(self.lone_word(DHCSR).await?) {
            return Ok(Finding::Inconclusive("the core was halted at the first reading".into()));
        }
        let dhcsr = Dhcsr(self.lone_word(DHCSR).await?);
        Ok(match dhcsr.reset_since_last_read() {
            true => Finding::Inconclusive("the core was reset between two launches, perhaps by its program".into()),
            false if is_locked_up(dhcsr.0) => {
                Finding::Inconclusive("the core is locked up, so it cannot be seen to run on".into())
            }
            false => {
                Finding::held_if(!is_halted(dhcsr.0), format!("the core was {}; no reset seen", dhcsr.state().name()))
            }
        })
    }

    pub async fn try_long_chain(&mut self) -> Tried {
        let transcript = self.hot_plug(&vec![Step::word(VTOR); LONG_CHAIN - 2]).await?;
        let done = transcript.words_at(VTOR).len() + transcript.words_at(CPUID).len();
        Ok(Finding::held_if(done == LONG_CHAIN, format!("{done} of {LONG_CHAIN} reads were printed")))
    }

    pub async fn try_upload(&mut self) -> Tried {
        let span = self.steady_span();
        self.remove_upload().await?;
        let transcript = self.hot_plug(&[Step::Read(span), Step::Upload(span, UPLOAD_FILE)]).await?;
        self.compare_upload(span, &transcript)
    }

    pub async fn try_address_zero(&mut self) -> Tried {
        if !self.identity.cpu.boots_from_zero() {
            return Ok(Finding::NotChecked("this core need not boot from address 0".into()));
        }
        let in_flash = self.lone_word(self.steady_span().start + RESET_VECTOR).await?;
        Ok(match self.hot_plug(&[Step::word(RESET_VECTOR)]).await?.word_at(RESET_VECTOR) {
            None => Finding::Broken("flash could be read, and address 4 could not".into()),
            Some(word) if word == in_flash => Finding::Held("it shows flash".into()),
            Some(word) => Finding::Held(format!("it shows another memory, whose reset vector is {}", hex(word))),
        })
    }

    pub async fn try_option_bytes(&mut self) -> Tried {
        Ok(match self.option_bytes().await {
            Ok(readout) => Finding::Held(format!("{} fields were understood", readout.options.fields.len())),
            Err(failure) if failure.kind == ErrorKind::Unsupported => {
                Finding::NotChecked("this part has no option bytes".into())
            }
            Err(failure) if failure.kind == ErrorKind::ToolFailed => Finding::Broken(failure.message),
            Err(failure) => return Err(failure),
        })
    }

    /// The start of a vector table, which gives nothing of a user's program away.
    pub(super) fn steady_span(&self) -> Span {
        let part = self.part();
        let in_ram = part.vector_table_addr.map(|known| known.value).filter(|&address| SRAM_REGION.contains(address));
        Span::new(part.boot_address().or(in_ram).unwrap_or(SRAM_REGION.start), 8)
    }

    /// For a chain that read `span`, uploaded it and then read CPUID.
    pub(super) fn compare_upload(&self, span: Span, transcript: &Transcript) -> Tried {
        let uploaded = self.take_upload(span, transcript);
        let printed =
            transcript.bytes_of(span).next().ok_or_else(|| self.explain(transcript, &format!("read {span}")))?;
        Ok(match uploaded {
            None => Finding::Broken(format!("`-r32` read {span}, and `-u` left no file of that size")),
            Some(_) if !transcript.is_bracketed() => Finding::Broken("the read after `-u` did not run".into()),
            Some(bytes) if bytes != printed => Finding::Broken(format!("`-u` and `-r32` disagree about {span}")),
            Some(_) => Finding::Held(format!("`-u` and `-r32` agree about {span}")),
        })
    }
}
