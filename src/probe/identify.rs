//! Finding the way to a core, and what part it is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::launch::Route;
use super::restart::RUN_AND_CHECK;
use super::target::resetting_chain;
use super::{Lease, Target};
use crate::base::{ErrorKind, Failure, Interface};
use crate::clt::programmer::{Banner, Mode, Step};
use crate::cortexm::{CPUID, Cpu};
use crate::devicedb::{Part, Provenance, Sourced, USUAL_FLASH_BASE};

/// A connect that took this long to fail would take as long on every other access port.
pub(super) const SLOW_FAILURE: Duration = Duration::from_secs(5);

/// How a call wants to get at the core.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    pub interface: Interface,
    pub access_port: Option<u8>,
    /// Whether a target that does not answer may be reset to get in.
    pub may_reset: bool,
    /// Whether to ask the target even if it is remembered.
    pub afresh: bool,
}

/// A target that gave a device ID and a sound CPUID through the probe asked for.
#[derive(Debug)]
pub struct Identity {
    pub banner: Banner,
    pub cpu: Cpu,
    pub part: Arc<Part>,
    pub access_port: Sourced<u8>,
    pub(super) route: Route,
    asked_port: Option<u8>,
}

/// Whether the probe worked and the target would not be debugged, which a reset can cure.
pub fn is_shut_out(failure: &Failure) -> bool {
    use ErrorKind::{ApAccess, ApClosed, FalseData, NoTarget, ReadFailed, UnknownDevice};
    let unpowered = failure.details.iter().any(|(field, _)| *field == "target_voltage");
    matches!(failure.kind, NoTarget | ApAccess | ApClosed | ReadFailed | FalseData | UnknownDevice) && !unpowered
}

/// A search of the access ports that found no core.
struct Miss {
    failure: Failure,
    /// Some port told what part it is.
    part: Option<Arc<Part>>,
}

impl Lease {
    pub async fn reach(mut self, reach: Reach) -> Result<Target, Failure> {
        self.journal().reached_for_target();
        self.journal().note("interface", reach.interface.name());
        self.journal().note("connect_mode", Mode::HotPlug.name());
        let fits =
            |known: &Arc<Identity>| (known.route.interface, known.asked_port) == (reach.interface, reach.access_port);
        let remembered = self.state().identity.clone().filter(fits);
        if let Some(identity) = remembered.clone().filter(|_| !reach.afresh) {
            return Ok(Target::new(self, identity, false));
        }
        if reach.may_reset && !reach.afresh {
            self.release_first().await;
        }

        let first_port = remembered.map_or(0, |known| known.route.access_port);
        let started = Instant::now();
        let (identity, shut_out) = match self.search(reach, Mode::HotPlug, first_port).await {
            Ok(identity) => (identity, false),
            Err(Miss { failure, part }) => {
                // A part with a boot ROM cannot be connected to under reset, even when it is healthy.
                let curable = is_shut_out(&failure) && part.is_none_or(|part| part.boot_pins.is_none());
                if !(curable && reach.may_reset) {
                    return Err(failure);
                }
                let slow = started.elapsed() > SLOW_FAILURE;
                let identity =
                    self.search(reach, Mode::UnderReset, first_port).await.map_err(|miss| match miss.failure {
                        other if !is_shut_out(&other) => other,
                        _ => still_shut_out(failure),
                    })?;
                self.journal().note(
                    "recovery_note",
                    "The running program kept the debugger out (SWD pins taken, or asleep), so the target was reset to get in.",
                );
                (identity, slow)
            }
        };
        self.state().identity = Some(identity.clone());
        Ok(Target::new(self, identity, shut_out))
    }

    /// Finds the core beside its program, if it answers.
    pub(super) async fn identify_quietly(&mut self) {
        let reach = Reach { interface: Interface::Swd, access_port: None, may_reset: false, afresh: true };
        self.state().identity = self.search(reach, Mode::HotPlug, 0).await.ok();
    }

    async fn search(&mut self, reach: Reach, mode: Mode, first_port: u8) -> Result<Arc<Identity>, Miss> {
        let miss = |failure| Miss { failure, part: None };
        let install = self.station.install().map_err(miss)?;
        let mut ports: VecDeque<u8> = match reach.access_port {
            Some(port) => [port].into(),
            None => [first_port, 0, 1].into_iter().chain(self.station.board_file.access_ports()).collect(),
        };
        let steps = match mode {
            Mode::HotPlug => vec![Step::word(CPUID)],
            _ => resetting_chain(&[&[Step::word(USUAL_FLASH_BASE + 4)], &RUN_AND_CHECK[..]].concat()),
        };
        let (mut tried, mut second_best, mut best_miss) = (Vec::new(), None, None::<Miss>);
        while let Some(port) = ports.pop_front() {
            if tried.contains(&port) {
                continue;
            }
            tried.push(port);
            let (route, started) = (Route { interface: reach.interface, access_port: port }, Instant::now());
            let transcript = self.run_programmer(route, mode, &steps, None).await.map_err(miss)?;
            let banner = transcript.banner.clone();
            let part = banner.device_id.map(|id| install.devices.part(id, banner.device_name.as_deref()));
            let own_port = part.as_ref().map(|part| part.access_port).filter(|_| reach.access_port.is_none());
            let elsewhere = own_port.filter(|own| own.value != port);
            if let Some(own) = own_port.filter(|own| own.provenance != Provenance::Assumed || elsewhere.is_some()) {
                ports = [own.value].into();
            }
            match self.check_link(&transcript, part.as_deref(), reach.interface) {
                Ok((cpu, part)) => {
                    let part = install.devices.part(part, banner.device_name.as_deref());
                    let access_port = match own_port {
                        None => Provenance::UserStated.of(port),
                        Some(own) if own.value == port => own,
                        Some(_) => Provenance::Assumed.of(port),
                    };
                    let identity =
                        Arc::new(Identity { banner, cpu, part, access_port, route, asked_port: reach.access_port });
                    if mode != Mode::HotPlug {
                        self.note_restart(&identity, &transcript).await;
                    }
                    // Port 0 of an N6 answers, but cannot halt the core.
                    match elsewhere {
                        None => return Ok(identity),
                        Some(own) if own.provenance == Provenance::Assumed => second_best = Some(identity),
                        Some(_) => {}
                    }
                }
                Err(failure) if !is_shut_out(&failure) => return Err(miss(failure)),
                Err(failure) => {
                    if best_miss.is_none() || own_port.is_some_and(|own| own.value == port) {
                        best_miss = Some(Miss { failure, part });
                    }
                    if started.elapsed() > SLOW_FAILURE {
                        break;
                    }
                }
            }
        }
        let no_port =
            || miss(Failure::new(ErrorKind::ApClosed, "no access port led to the core").next("Give access_port."));
        second_best.ok_or_else(|| best_miss.unwrap_or_else(no_port))
    }
}

/// The first failure, without its advice to try a reset.
fn still_shut_out(mut failure: Failure) -> Failure {
    failure.message.push_str("; connecting under reset did not help");
    if failure.next_step.as_deref().is_some_and(|step| step.contains("reset_target")) {
        failure.next_step = Some("Check the SWDIO, SWCLK, NRST and ground wires, and power-cycle the board.".into());
    }
    failure
}
