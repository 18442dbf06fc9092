//! One launch of the programmer on a leased probe, and what it may have done to the core.

use super::lease::Owed;
use super::locks::UsbShare;
use super::{Errand, Lease, Seen, Station};
use crate::base::{ErrorKind, Failure, Interface, ProbeSerial};
use crate::clt::programmer::{Connect, Mode, Running, Step, Transcript};
use crate::clt::recording::Program;
use crate::cortexm::{DHCSR, Dhcsr};

/// The way to a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Route {
    pub interface: Interface,
    pub access_port: u8,
}

impl Station {
    /// All that `run` printed. It is stopped first, unless it `has_answered`.
    pub(super) async fn conclude(&self, errand: &Errand, mut run: Running, has_answered: bool) -> String {
        if !has_answered {
            run.abort().await;
        }
        let output = run.output();
        self.save_transcript(errand, Program::Programmer, &run.arguments, &output);
        output
    }
}

impl Lease {
    /// The programmer's command for a chain, to be run while the share is kept.
    pub(super) async fn programmer_command(
        &mut self,
        route: Route,
        mode: Mode,
        steps: &[Step],
    ) -> Result<(tokio::process::Command, UsbShare), Failure> {
        match mode {
            Mode::HotPlug => self.check_hold_allows(route.interface)?,
            Mode::ResetPulse | Mode::UnderReset => self.release_first().await,
        }
        let (install, share) = self.clear_the_way().await?;
        let connect = Connect {
            serial: self.serial().clone(),
            interface: route.interface,
            mode,
            access_port: route.access_port,
            clock_khz: self.station.settings.swd_khz.filter(|_| route.interface == Interface::Swd),
            shared: self.station.sharing_port(),
        };
        let mut command = install.command(&install.tools.programmer, &self.folder());
        command.args(connect.arguments(steps));
        Ok((command, share))
    }

    /// Runs a chain. `pause_at` is text that shows the core halted: the console is marked there.
    pub(super) async fn run_programmer(
        &mut self,
        route: Route,
        mode: Mode,
        steps: &[Step],
        pause_at: Option<&str>,
    ) -> Result<Transcript, Failure> {
        let (command, _share) = self.programmer_command(route, mode, steps).await?;
        let transfer = steps.iter().map(Step::transfer_time).sum();
        let (errand, limit) = (self.errand.clone(), self.station.settings.tool_timeout + transfer);
        errand.allow(transfer);
        let mut run = Running::start(command)?;
        let (console, mut is_marked) = (&mut self.state().console, false);
        let whole_run = async {
            if let Some(text) = pause_at {
                run.read_until(text).await;
                console.mark_start().await;
                is_marked = true;
            }
            run.answer().await
        };
        let outcome = errand.answer_from("ST's programmer", limit, whole_run).await.flatten();
        let was_killed = run.was_killed();
        let output = self.station.conclude(&errand, run, outcome.is_ok()).await;
        let transcript = Transcript { was_killed, ..Transcript::parse(&output) };
        // However the run ended, what the program printed before a reset is old.
        if self.record(mode, &transcript) && !is_marked {
            self.state().console.mark_now();
        }
        outcome.map(|()| transcript)
    }

    /// Journals what a run may have done to the core. True if that is a reset.
    pub(super) fn record(&mut self, mode: Mode, transcript: &Transcript) -> bool {
        use ErrorKind::{NoProbe, OldFirmware, ProbeBusy, ProbeNotOpenable, SerialNotFound};
        let banner = &transcript.banner;
        let never_opened = banner.serial.is_none()
            && matches!(
                transcript.error_kind(),
                Some(NoProbe | SerialNotFound | ProbeNotOpenable | ProbeBusy | OldFirmware)
            );
        if banner.serial.as_deref().map(ProbeSerial::as_listed).as_ref() != Some(self.serial()) {
            self.station.forget_listing();
        }
        let resetting = mode != Mode::HotPlug || banner.connect_mode.as_deref().is_some_and(|said| said != "Hot Plug");
        // A resetting connect that fails has pulsed the reset line all the same.
        let may_have_reset = resetting && !never_opened;
        if may_have_reset {
            self.journal().reset(Seen::Unknown);
            self.journal().halted(Seen::Unknown);
            self.journal().note("connect_mode", mode.name());
        }
        if transcript.registers.contains_key("PC") {
            self.journal().halted(Seen::Yes);
            self.state().owed.get_or_insert(Owed::Resume);
        }
        let shows_reset = transcript.words_at(DHCSR).into_iter().any(|word| Dhcsr(word).reset_since_last_read());
        if shows_reset || may_have_reset {
            self.note_reset_seen();
        }
        if shows_reset {
            self.note_sign_of_reset();
            self.forget_recall();
        }
        self.state().low_power_debug_enabled |= banner.enables_low_power_debug;
        self.note_if_stop_lost(transcript);
        self.note_if_server_resets(transcript);
        self.journal().note_some("interface_clock_khz", banner.swd_khz.or(banner.jtag_khz));
        may_have_reset
    }
}
