//! Listing probes, and choosing one when the caller did not.

use std::ops::Deref;

use super::usb_list::UsbProbe;
use super::{Errand, Station};
use crate::base::{ErrorKind, Failure, Interface, ProbeSerial, locked};
use crate::clt::programmer::{self, Listing, Running, Transcript};

/// A listing made in this call, or one that the system's USB list shows to be still true.
#[derive(Debug, Clone)]
pub struct Listed(Listing);

impl Deref for Listed {
    type Target = Listing;

    fn deref(&self) -> &Listing {
        &self.0
    }
}

impl Listed {
    /// What the programmer complained of, if it names a cause.
    pub fn trouble(&self) -> Option<Failure> {
        let transcript = Transcript { errors: self.errors.clone(), ..Transcript::default() };
        transcript.error_kind().map(|_| programmer::explain(&transcript, "open every probe", Interface::Swd))
    }

    /// The probe to use when none was named. An unreadable one counts: it may be the one meant.
    pub(super) fn sole_probe(&self) -> Result<ProbeSerial, Failure> {
        match self.probes.as_slice() {
            [] | [_] if !self.is_whole => Err(self.trouble().unwrap_or_else(|| {
                Failure::new(
                    ErrorKind::ToolFailed,
                    "ST's programmer broke off its list, so another probe may be attached",
                )
                .next("Call again, or give probe_serial.")
            })),
            [probe] if probe.is_readable() || probe.serial.is_selectable() => Ok(probe.serial.clone()),
            [] | [_] => Err(self.trouble().unwrap_or_else(|| {
                Failure::new(ErrorKind::NoProbe, "no ST-LINK probe is attached")
                    .next("Plug it in. On Linux it needs ST's udev rules, then a replug.")
            })),
            probes => {
                let serials: Vec<&str> = probes.iter().map(|probe| probe.serial.as_str()).collect();
                let step = match probes.iter().any(|probe| probe.is_readable() && !probe.serial.is_selectable()) {
                    true => "Give probe_serial. A probe whose serial is not hex works only as the sole probe attached.",
                    false => "Give probe_serial; list_probes shows which board each is on.",
                };
                let message =
                    format!("{} probes are attached ({}) and none was named", serials.len(), serials.join(", "));
                Err(Failure::new(ErrorKind::SeveralProbes, message).next(step))
            }
        }
    }
}

impl Station {
    /// Saves the listing while the only probe is still the one that the last listing opened.
    pub(super) async fn list_if_changed(&self, errand: &Errand) -> Result<Listed, Failure> {
        let known = locked(&self.sole_probe).clone();
        match known.filter(|(then, _)| UsbProbe::sole(&self.settings.usb_devices).as_ref() == Some(then)) {
            Some((_, listed)) => Ok(listed),
            None => self.list(errand).await,
        }
    }

    pub(super) fn forget_listing(&self) {
        *locked(&self.sole_probe) = None;
    }

    /// Neither halts nor resets any target.
    pub async fn list(&self, errand: &Errand) -> Result<Listed, Failure> {
        self.forget_listing();
        let before = UsbProbe::sole(&self.settings.usb_devices);
        let listed = self.run_listing(errand).await?;
        let is_all_of = |usb: &UsbProbe| match &listed.probes[..] {
            [probe] => {
                listed.is_whole && listed.errors.is_empty() && probe.is_readable() && usb.has_serial(&probe.serial)
            }
            _ => false,
        };
        *locked(&self.sole_probe) = before.filter(is_all_of).map(|usb| (usb, listed.clone()));
        Ok(listed)
    }

    async fn run_listing(&self, errand: &Errand) -> Result<Listed, Failure> {
        let install = self.install()?;
        let _alone = self.take_usb(errand).await?;
        let mut command = install.command(&install.tools.programmer, &self.settings.run_folder);
        command.args(programmer::listing_arguments(self.sharing_port().is_some()));
        let mut run = Running::start(command)?;
        let outcome = errand.answer_from("ST's programmer", self.settings.tool_timeout, run.answer()).await.flatten();
        let output = self.conclude(errand, run, outcome.is_ok()).await;
        outcome?;
        let unrecognised = || programmer::explain(&Transcript::parse(&output), "list the probes", Interface::Swd);
        Listing::parse(&output).map(Listed).ok_or_else(unrecognised)
    }
}
