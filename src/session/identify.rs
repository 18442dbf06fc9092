//! Finding the way to a core, and what part it is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::board::{after_reset, bracketed, check_link};
use super::restart::{self, RESUME_AND_CHECK};
use super::{Board, Probe, hold};
use crate::base::{Advice, Detail, ErrorKind, Failure, Interface, Topic};
use crate::cortexm::{CPUID, Cpu};
use crate::devicedb::{ASLEEP_WORD, Part, Provenance, Sourced, USUAL_FLASH_BASE};
use crate::engine::{Batch, Connection, Entry, FlashSize, Op, Route};

/// A connect that took this long to fail would take as long on every other access port.
pub(super) const SLOW_FAILURE: Duration = Duration::from_secs(5);

/// How a call wants to get at the core.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    pub interface: Interface,
    pub access_port: Option<u8>,
    pub recovery: Recovery,
}

impl Reach {
    /// Over SWD, by the part's own access port, and with no reset.
    pub const USUAL: Self = Self { interface: Interface::Swd, access_port: None, recovery: Recovery::None };
}

/// What may be done about a target that does not answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    None,
    Reset,
}

impl Recovery {
    pub fn reset_if(is_allowed: bool) -> Self {
        if is_allowed { Self::Reset } else { Self::None }
    }
}

/// A target that gave a device ID and a sound CPUID through the probe asked for.
#[derive(Debug)]
pub struct Identity {
    pub connection: Connection,
    pub cpu: Cpu,
    pub part: Arc<Part>,
    pub access_port: Sourced<u8>,
    /// The size of flash that the chip gave, in KiB, if no part with its ID has that. `connection` does not have it.
    pub impossible_flash: Option<u32>,
    pub(super) route: Route,
    asked_port: Option<u8>,
}

/// Whether the probe worked and the target would not be debugged, which a reset can cure.
pub fn is_shut_out(failure: &Failure) -> bool {
    use ErrorKind::{ApAccess, ApClosed, FalseData, NoTarget, ReadFailed, UnknownDevice};
    let is_unpowered = failure.details.iter().any(|detail| matches!(detail, Detail::TargetVoltage(_)));
    matches!(failure.kind, NoTarget | ApAccess | ApClosed | ReadFailed | FalseData | UnknownDevice) && !is_unpowered
}

/// A search of the access ports that found no core.
struct Miss {
    failure: Failure,
    /// Some port told what part it is.
    part: Option<Arc<Part>>,
}

/// The board as an earlier call identified it, or else as it is found now.
pub async fn connect(mut probe: Probe, reach: Reach) -> Result<Board, Failure> {
    let mut board = match remembered(&probe, reach) {
        Some(identity) => {
            probe.session.log().interface = Some(reach.interface);
            probe.engine().await?;
            board(probe, identity)
        }
        None => {
            if reach.recovery == Recovery::Reset {
                hold::end_first(&mut probe).await;
            }
            connect_afresh(probe, reach).await?
        }
    };
    super::stranded::clear(&mut board.probe).await;
    Ok(board)
}

pub async fn connect_afresh(mut probe: Probe, reach: Reach) -> Result<Board, Failure> {
    probe.session.log().interface = Some(reach.interface);
    let (first_port, started) = (remembered(&probe, reach).map_or(0, |known| known.route.access_port), Instant::now());
    let Miss { failure, part } = match search(&mut probe, reach, Entry::HotPlug, first_port).await {
        Ok(identity) => return Ok(board(probe, identity)),
        Err(miss) => miss,
    };
    // A part with a boot ROM cannot be connected to under reset, even when it is healthy.
    let is_curable = is_shut_out(&failure) && part.is_none_or(|part| part.boot_pins.is_none());
    if !is_curable || reach.recovery == Recovery::None {
        return Err(failure);
    }
    let slow_failure = (started.elapsed() > SLOW_FAILURE).then(|| failure.clone());
    let identity =
        search(&mut probe, reach, Entry::UnderReset, first_port).await.map_err(|miss| match miss.failure {
            other if !is_shut_out(&other) => other,
            _ => still_shut_out(failure),
        })?;
    probe.call().remark(
        Topic::ResetToGetIn,
        "The running program kept the debugger out (SWD pins taken, or asleep), so the target was reset to get in.",
    );
    Ok(Board { slow_failure, ..board(probe, identity) })
}

/// Finds the core beside its program, if it answers.
pub(super) async fn quietly(probe: &mut Probe) {
    probe.state_mut().identity = search(probe, Reach::USUAL, Entry::HotPlug, 0).await.ok();
}

fn remembered(probe: &Probe, reach: Reach) -> Option<Arc<Identity>> {
    let fits =
        |known: &Arc<Identity>| (known.route.interface, known.asked_port) == (reach.interface, reach.access_port);
    probe.state().identity.clone().filter(fits)
}

fn board(mut probe: Probe, identity: Arc<Identity>) -> Board {
    if identity.access_port.provenance == Provenance::Assumed {
        let port = identity.access_port.value;
        let warning =
            format!("Access port {port} is assumed for this part; access_port or a board file can name another.");
        probe.call().remark(Topic::AssumedAccessPort, warning);
    }
    probe.state_mut().identity = Some(identity.clone());
    Board { probe, identity, slow_failure: None }
}

async fn search(probe: &mut Probe, reach: Reach, entry: Entry, first_port: u8) -> Result<Arc<Identity>, Miss> {
    let miss = |failure| Miss { failure, part: None };
    let install = probe.session.host.install().map_err(miss)?;
    let mut ports: VecDeque<u8> = match reach.access_port {
        Some(port) => [port].into(),
        None => [first_port, 0, 1].into_iter().chain(probe.session.host.board_file.access_ports()).collect(),
    };
    let ops = match entry {
        Entry::HotPlug => vec![Op::word(CPUID)],
        _ => after_reset(&[&[Op::word(USUAL_FLASH_BASE + 4)], &RESUME_AND_CHECK[..]].concat()),
    };
    let (mut tried, mut second_best, mut best_miss) = (Vec::new(), None, None::<Miss>);
    while let Some(port) = ports.pop_front() {
        if tried.contains(&port) {
            continue;
        }
        tried.push(port);
        let (route, started) = (Route { interface: reach.interface, access_port: port }, Instant::now());
        let reply = probe.run(Batch::new(route, entry.clone(), ops.clone())).await.map_err(miss)?;
        let mut connection = reply.connection.clone();
        let part = connection.device_id.map(|id| install.devices.part(id, connection.device_name.as_deref()));
        let own_port = part.as_ref().map(|part| part.access_port).filter(|_| reach.access_port.is_none());
        let elsewhere = own_port.filter(|own| own.value != port);
        if let Some(own) = own_port.filter(|own| own.provenance != Provenance::Assumed || elsewhere.is_some()) {
            ports = [own.value].into();
        }
        match check_link(&reply, part.as_deref()) {
            Ok((cpu, part)) => {
                let part = install.devices.part(part, connection.device_name.as_deref());
                let access_port = match own_port {
                    None => Provenance::UserStated.of(port),
                    Some(own) if own.value == port => own,
                    Some(_) => Provenance::Assumed.of(port),
                };
                let (part, asked_port) = (part.seen_from(cpu), reach.access_port);
                let impossible_flash = doubt_flash_size(&mut connection, &part);
                let mut identity = Identity { connection, cpu, part, access_port, impossible_flash, route, asked_port };
                if entry == Entry::HotPlug {
                    read_second_cores_boot_address(probe, &mut identity).await.map_err(miss)?;
                }
                let identity = Arc::new(identity);
                if entry != Entry::HotPlug {
                    probe.state_mut().identity = Some(identity.clone());
                    restart::conclude(probe, &reply, reply.word_at(USUAL_FLASH_BASE + 4)).await;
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
    let no_port = || {
        miss(Failure::new(ErrorKind::ApClosed, "no access port led to the core").next(Advice::to_add(
            "access_port",
            "Give access_port.",
            "Check the access port, and that the core is awake.",
        )))
    };
    second_best.ok_or_else(|| best_miss.unwrap_or_else(no_port))
}

/// Puts the most that the part can have in place of a size that is missing or impossible, and returns the latter.
fn doubt_flash_size(connection: &mut Connection, part: &Part) -> Option<u32> {
    let impossible = connection.measured_flash().filter(|&kib| !part.can_have_flash(kib));
    if impossible.is_some() || connection.flash_size.is_none() {
        connection.flash_size = part.most_flash().map(|most| FlashSize { kib: most >> 10, is_default: true });
    }
    impossible
}

/// Option bytes can move it.
async fn read_second_cores_boot_address(probe: &mut Probe, identity: &mut Identity) -> Result<(), Failure> {
    let Some(core) = identity.part.family.second_core_of(identity.cpu) else { return Ok(()) };
    let register = core.value.boot_register;
    let reply = probe.run(Batch::new(identity.route, Entry::HotPlug, bracketed(&[Op::word(register)]))).await?;
    let word = reply.word_at(register).filter(|&word| word != ASLEEP_WORD && check_link(&reply, None).is_ok());
    if let Some(address) = word.map(|word| word << 16).filter(|&address| address != 0) {
        Arc::make_mut(&mut identity.part).second_core_boot = Some(address);
    }
    Ok(())
}

/// The first failure, without its advice to try a reset.
fn still_shut_out(mut failure: Failure) -> Failure {
    failure.message.push_str("; connecting under reset did not help");
    match failure.advises_reset {
        true => failure.next("Check the SWDIO, SWCLK, NRST and ground wires, and power-cycle the board."),
        false => failure,
    }
}
