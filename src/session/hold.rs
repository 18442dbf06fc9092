//! Run control on a probe, for one call or until it is released.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::debugger::{Armed, Stop};
use super::ledger::{Change, Event, Gap, Seen, Sign};
use super::live::Live;
use super::lock::Tenure;
use super::state::Owed;
use super::stranded::Record;
use super::{Board, Probe, look};
use crate::base::{Call, ErrorKind, Failure, Interface, Topic};
use crate::cortexm::{CoreState, DFSR, DHCSR, Dhcsr, is_vector_catch};

use crate::engine::{Control, ControlEntry, ControlRequest, ControlStart, Entry, Reply, Sharing, transfer_time};

const EXIT_WAIT: Duration = Duration::from_secs(1);
const RESUME_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Hold {
    pub control: Box<dyn Control>,
    /// See [`crate::engine::Abilities::has_gdb_server`].
    pub is_gdb_server: bool,
    pub interface: Interface,
    /// Where DBGMCU has its ID code, which is never zero.
    pub id_code: Option<u32>,
    /// It stays when the call that started it ends.
    pub is_kept: bool,
    /// A call has halted the core through it, and its end has to resume it.
    pub is_driven: bool,
    /// The stop that a caller was told the core is held at.
    pub stop: Option<Stop>,
    pub armed: Armed,
    pub live: Option<Live>,
}

impl Hold {
    pub fn check_interface(&self, interface: Interface) -> Result<(), Failure> {
        if self.interface == interface {
            return Ok(());
        }
        let message = format!("this probe is held, over {}", self.interface.name());
        Err(Failure::new(ErrorKind::ProbeHeld, message).next("Use that interface, or call release_probe."))
    }
}

/// The time that run control has for one exchange.
pub(super) struct TimeLimit {
    call: Arc<Call>,
    limit: Duration,
    program: &'static str,
}

impl TimeLimit {
    pub fn of(board: &Board) -> Self {
        let program = if board.abilities().has_gdb_server { "GDB" } else { "the probe" };
        Self { call: board.call(), limit: board.settings().tool_timeout, program }
    }

    /// With time for `bytes` to cross the probe, which the call is given too.
    pub fn for_transfer(self, bytes: usize) -> Self {
        let transfer = transfer_time(bytes);
        self.call.allow(transfer);
        Self { limit: self.limit + transfer, ..self }
    }

    pub async fn on<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.call.answer_from(self.program, self.limit, work).await?
    }
}

pub(super) fn of(board: &mut Board) -> Result<&mut Hold, Failure> {
    board.probe.state_mut().hold.as_mut().ok_or_else(|| Failure::new(ErrorKind::Internal, "the core is not held"))
}

/// The way in that resets the core: sleeping firmware lets nothing in without the reset line, and the N6 nothing with it.
pub(super) fn resetting_entry(board: &Board) -> ControlEntry {
    if board.identity.part.boot_pins.is_none() { ControlEntry::UnderReset } else { ControlEntry::Reset }
}

/// Takes control, which halts the core.
pub(super) async fn open(board: &mut Board, entry: ControlEntry, sharing: Sharing) -> Result<(), Failure> {
    board.check_control()?;
    let id_code = board.part().dbgmcu_id_code();
    let (is_gdb_server, route, probe) = (board.abilities().has_gdb_server, board.identity.route, &mut board.probe);
    end_first(probe).await;
    let may_be_locked_up = probe.state().turn.last_state.is_none_or(|state| state == CoreState::LockedUp);
    let call = probe.call();
    let ControlStart { entered, control } =
        probe.engine().await?.take_control(&call, ControlRequest { route, entry, sharing }).await;
    if let Some(entered) = entered {
        probe.record(Event::Halt(Seen::Unknown));
        if is_gdb_server {
            probe.state_mut().turn.had_server = true;
            probe.record(Event::Doubt(Gap::ServerAttached));
            probe.record(Event::Changed(Change::TraceByServer));
        }
        if entered != ControlEntry::Attach {
            probe.session.log().reset_entry = (entered == ControlEntry::UnderReset).then_some(Entry::UnderReset);
        }
    }
    let connected = control.map(|control| {
        let (armed, interface) = (Armed::with(is_gdb_server.then(|| Record::of(probe))), route.interface);
        let hold = Hold {
            control,
            is_gdb_server,
            interface,
            id_code,
            is_kept: false,
            is_driven: false,
            stop: None,
            armed,
            live: None,
        };
        probe.state_mut().hold = Some(hold);
        probe.record(Event::Halt(Seen::Yes));
    });
    // Not sooner: a server that was given up on may reset the target until it has ended.
    if entered.is_some_and(|entered| entered != ControlEntry::Attach) {
        note_own_reset(probe);
    } else if entered.is_some() && is_gdb_server && (may_be_locked_up || connected.is_err()) {
        // It resets a core that it finds locked up. A lost connection hides that, and so does another reset.
        probe.record(Event::CausedReset(Seen::Unknown));
    }
    connected
}

pub(super) fn note_own_reset(probe: &mut Probe) {
    probe.record(Event::Reset);
    probe.state_mut().console.mark_now("reset");
}

/// A GDB server may have reset a core that locked up, after which it turns the trace unit on again.
pub(super) fn note_servers_reset(probe: &mut Probe) {
    probe.record(Event::CausedReset(Seen::Unknown));
    probe.record(Event::Changed(Change::TraceByServer));
}

/// Makes the hold outlast this call.
pub(super) fn keep(probe: &mut Probe) {
    let (call, state) = (probe.call(), probe.state_mut());
    state.hold.iter_mut().for_each(|hold| hold.is_kept = true);
    state.lock.iter().for_each(|lock| lock.sign(&call.caller, Tenure::UntilReleased));
    probe.session.host.status(probe.serial(), |status| status.held_by = Some(call.caller.clone()));
}

/// Whether the engine can connect beside the hold, if there is one.
pub(super) fn check_allows(probe: &Probe, interface: Interface) -> Result<(), Failure> {
    let Some(hold) = &probe.state().hold else { return Ok(()) };
    hold.check_interface(interface)?;
    hold.control.obstacle().map_or(Ok(()), Err)
}

/// What a batch beside a GDB server shows of what has become of the core meanwhile.
pub(super) fn check_core(probe: &mut Probe, reply: &Reply) {
    let Some(hold) = probe.state_mut().hold.as_mut().filter(|hold| !hold.is_driven) else { return };
    let states: Vec<CoreState> = reply.words_at(DHCSR).into_iter().map(|word| Dhcsr(word).state()).collect();
    let has_left = |stop: &mut Stop| {
        states.last().is_some_and(|&state| state != CoreState::Halted)
            || reply.registers.get("PC").is_some_and(|&pc| pc != stop.pc())
    };
    let has_left_its_stop = hold.stop.take_if(has_left).is_some();
    // A server resets a core that locks up and leaves it halted, at a moment that no call can see.
    let is_caught =
        states.contains(&CoreState::Halted) && reply.word_at(DFSR).map_or(hold.stop.is_none(), is_vector_catch);
    if hold.is_gdb_server && (is_caught || states.contains(&CoreState::LockedUp)) {
        note_servers_reset(probe);
        probe.record(Event::Halt(Seen::Unknown));
    }
    if has_left_its_stop {
        probe.record(Event::Sign(Sign::LeftItsHalt));
    }
}

/// To be called before the call's client is given a new stop, or the call ends.
pub(super) fn note_lost_stop(probe: &Probe) {
    let mut log = probe.session.log();
    log.lost_stop = log.lost_stop.or(probe.ledger().lost_stop(&probe.session.call.client));
}

/// A reset or a flash write beside a GDB server breaks its session, so that goes first.
pub(super) async fn end_first(probe: &mut Probe) {
    if let Some(holder) = end(probe).await {
        probe.call().remark(Topic::ReleasedFirst, format!("ended the hold of {holder}"));
    }
}

/// Returns whether there was a hold whose debugger has died.
pub(super) async fn end_if_dead(probe: &mut Probe) -> bool {
    let is_dead = probe.state_mut().hold.as_mut().is_some_and(|hold| hold.control.has_ended());
    if is_dead {
        end(probe).await;
        probe.call().remark(Topic::HoldEnded, "The hold on this probe had ended by itself.");
    }
    is_dead
}

/// Takes out what the call has set, lets a core that is at no stop run on, and stops a server that is not to be kept.
pub(super) async fn end_turn(probe: &mut Probe) {
    let Some(Hold { is_kept, is_gdb_server, .. }) = probe.state().hold else { return };
    if !is_kept {
        return drop(end(probe).await);
    }
    if is_gdb_server && end_if_dead(probe).await {
        probe.state_mut().turn.owed.get_or_insert(Owed::Resume);
        return;
    }
    let Some(hold) = probe.state_mut().hold.as_mut() else { return };
    if !std::mem::take(&mut hold.is_driven) {
        return;
    }
    let is_disarmed = hold.disarm_anyhow().await;
    if hold.stop.is_none() && !matches!(timeout(RESUME_WAIT, resume_if_halted(&mut *hold.control)).await, Ok(Ok(()))) {
        probe.record(Event::Changed(Change::MayBeHalted));
    }
    note_disarming(probe, is_disarmed);
}

/// What an earlier call had to leave set is told of by the call that takes it out, or tries to.
pub(super) fn note_disarming(probe: &mut Probe, has_worked: bool) {
    if !has_worked {
        return probe.record(Event::Changed(Change::Armed));
    }
    probe.record(Event::Undone(Change::Armed));
    probe.record(Event::Undone(Change::InterruptsHeldBack));
    if probe.state().turn.found_armed {
        probe.record(Event::Changed(Change::CatchEnded));
    }
}

async fn resume_if_halted(control: &mut dyn Control) -> Result<(), Failure> {
    if control.is_running().await? { Ok(()) } else { control.resume().await }
}

/// Stops a kept server and sees that the core goes on. Returns who had kept it, and the core's state.
pub(super) async fn release(probe: &mut Probe) -> Option<(String, Option<CoreState>)> {
    let unreleased = probe.state_mut().unreleased.take();
    let held_by = end(probe).await.or(unreleased)?;
    let mut after = look::core_after(probe, Owed::Report).await;
    if after == Some(CoreState::Halted) {
        after = look::core_after(probe, Owed::Resume).await;
    }
    probe.state_mut().unreleased = (after == Some(CoreState::Halted)).then(|| held_by.clone());
    Some((held_by, after))
}

/// Detaches, which resumes the core, and sees the server end. Returns who had kept it.
pub(super) async fn end(probe: &mut Probe) -> Option<String> {
    let (call, mut hold) = (probe.call(), probe.state_mut().hold.take()?);
    // The server ends when its last client has left.
    if let Some(engine) = &mut probe.state_mut().engine {
        let _ = engine.read_through_control(&call, false).await;
    }
    if !hold.control.has_ended() {
        probe.session.log().reached_for_target = true;
        if hold.is_gdb_server {
            probe.record(Event::Halt(Seen::Yes));
        }
    } else if hold.is_driven && !hold.is_kept {
        // A debugger that has died cannot let the core go on.
        probe.state_mut().turn.owed = Some(Owed::Resume);
    }
    if hold.is_gdb_server && hold.is_kept && !hold.is_driven && hold.stop.is_none() {
        let stopped_by_us =
            timeout(EXIT_WAIT, async { hold.control.is_running().await.and(hold.control.interrupt().await) }).await;
        if !matches!(stopped_by_us, Ok(Ok(true))) {
            note_servers_reset(probe);
        }
    }
    if hold.stop.is_some() {
        probe.record(Event::Resume);
    }
    note_disarming(probe, hold.disarm_anyhow().await);
    hold.control.end(&call).await;
    probe.state().lock.iter().for_each(|lock| lock.sign(&call.caller, Tenure::OneCall));
    probe.session.host.status(probe.serial(), |status| status.held_by.take())
}
