//! An identified target. Every run through it shows afresh that the link is sound.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Identity, Lease};
use crate::base::{DeviceId, ErrorKind, Failure, Interface, ProbeSerial, hex};
use crate::clt::programmer::{self, Banner, Mode, Step, Transcript};
use crate::cortexm::{CPUID, Cpu, DHCSR};
use crate::devicedb::{Part, Provenance};

pub struct Target {
    lease: Lease,
    pub identity: Arc<Identity>,
    /// A hot-plug connect has failed slowly in this call, and there is no time for another.
    pub(super) shut_out: bool,
    pub(super) boot_pins_checked: bool,
    /// Each look also reports the debug state.
    pub(super) ends_a_watch: bool,
}

impl Deref for Target {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.lease
    }
}

impl DerefMut for Target {
    fn deref_mut(&mut self) -> &mut Lease {
        &mut self.lease
    }
}

/// `steps`, after those that show where a resetting connect stopped the core.
pub(super) fn resetting_chain(steps: &[Step]) -> Vec<Step> {
    [&[Step::Halt, Step::Registers, Step::word(CPUID)], steps].concat()
}

impl Target {
    pub(super) fn new(lease: Lease, identity: Arc<Identity>, shut_out: bool) -> Self {
        if identity.access_port.provenance == Provenance::Assumed {
            let port = identity.access_port.value;
            let warning =
                format!("Access port {port} is assumed for this part; access_port or a board file can name another.");
            lease.journal().note("access_port_warning", warning);
        }
        Self { lease, identity, shut_out, boot_pins_checked: false, ends_a_watch: false }
    }

    pub fn part(&self) -> Arc<Part> {
        self.identity.part.clone()
    }

    /// Runs `steps` on the running target, between two reads of CPUID. A step may have failed.
    pub(super) async fn hot_plug(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        self.launch(Mode::HotPlug, &[&[Step::word(CPUID)], steps, &[Step::word(CPUID)]].concat(), None).await
    }

    /// Runs a chain that reads CPUID, and checks that the same part gave true answers.
    pub(super) async fn launch(
        &mut self,
        mode: Mode,
        steps: &[Step],
        pause_at: Option<&str>,
    ) -> Result<Transcript, Failure> {
        if mode == Mode::HotPlug && self.is_live() {
            return self.run_live(steps).await;
        }
        let identity = self.identity.clone();
        let transcript = self.run_programmer(identity.route, mode, steps, pause_at).await?;
        let (_, id) = self.check_link(&transcript, Some(&identity.part), identity.route.interface)?;
        self.check_same_chip(&transcript, id).map(|()| transcript)
    }

    /// Checks that a run met the chip that was identified.
    pub(super) fn check_same_chip(&mut self, transcript: &Transcript, id: DeviceId) -> Result<(), Failure> {
        let identity = self.identity.clone();
        let chip_size = |banner: &Banner| banner.flash_size.filter(|size| !size.is_default);
        let resized =
            chip_size(&transcript.banner).zip(chip_size(&identity.banner)).is_some_and(|(now, then)| now != then);
        if id != identity.part.id || resized {
            self.state().identity = None;
            let message =
                format!("the target (device {id}) is another chip than at the last call (device {})", identity.part.id);
            return Err(Failure::new(ErrorKind::DeviceChanged, message)
                .next("Check that this is the board meant, and call again."));
        }
        Ok(())
    }

    /// Why a run that was to `task` lacks what it should have printed.
    pub(super) fn explain(&self, transcript: &Transcript, task: &str) -> Failure {
        self.explain_live(task).unwrap_or_else(|| programmer::explain(transcript, task, self.identity.route.interface))
    }
}

impl Lease {
    /// The device of a run, if the right probe answered.
    pub(super) fn check_banner(&self, transcript: &Transcript, interface: Interface) -> Result<DeviceId, Failure> {
        let banner = &transcript.banner;
        let answered = banner.serial.as_deref().map(ProbeSerial::as_listed);
        if let Some(other) = answered.as_ref().filter(|other| *other != self.serial()) {
            let message = format!("probe {other} answered in place of {}", self.serial());
            return Err(
                Failure::new(ErrorKind::WrongProbe, message).next("Call list_probes, and use a serial from it.")
            );
        }
        let id = banner.device_id.filter(|_| answered.is_some());
        id.ok_or_else(|| programmer::explain(transcript, "connect to the target", interface))
    }

    /// The core and device of a run, if the right probe answered and its words can be believed.
    pub(super) fn check_link(
        &self,
        transcript: &Transcript,
        part: Option<&Part>,
        interface: Interface,
    ) -> Result<(Cpu, DeviceId), Failure> {
        let id = self.check_banner(transcript, interface)?;
        let cpuids = transcript.words_at(CPUID);
        let Some(&cpuid) = cpuids.first() else {
            let failure = programmer::explain(transcript, "read the core's CPUID", interface);
            return Err(match failure.kind {
                ErrorKind::ReadFailed => closed_port(failure, part),
                _ => failure,
            });
        };
        let false_word = cpuids
            .iter()
            .find(|&&word| word != cpuid)
            .or(transcript.words_at(DHCSR).contains(&cpuid).then_some(&cpuid));
        match Cpu::from_cpuid(cpuid).filter(|_| false_word.is_none()) {
            Some(cpu) => Ok((cpu, id)),
            None => Err(false_data(*false_word.unwrap_or(&cpuid))),
        }
    }
}

pub(super) fn false_data(word: u32) -> Failure {
    let message = format!("the target returns false data: a register that cannot hold {} read as that", hex(word));
    Failure::new(ErrorKind::FalseData, message)
        .with("false_word", hex(word))
        .with("hint", "A core asleep with its debug clocks off gives one word for every address, with no error.")
        .next("Call reset_target with debug_in_sleep: true, or have the firmware set the DBGMCU sleep bits.")
}

fn closed_port(mut failure: Failure, part: Option<&Part>) -> Failure {
    failure.kind = ErrorKind::ApClosed;
    if part.is_some_and(|part| part.boot_pins.is_some()) {
        let hint = "The core's debug port is shut. ST's FSBL start-up code does that by stopping the SYSCFG clock, and so does sleep.";
        return failure
            .with("hint", hint)
            .next("Power-cycle the board in development boot; a reset does not reopen the port.");
    }
    failure
        .next("Check access_port. If it is right the core may be asleep: call reset_target with debug_in_sleep: true.")
}
