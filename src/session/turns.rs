//! One call's turns at probes: waiting for them, and tidying up after them however the call ends.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::ledger::{Change, Effects, Event, Ledger, LostStop, Seen};
use super::lock::ProbeLock;
use super::rtt::RttLog;
use super::state::{Owed, State, Turn};
use super::{Host, Probe, console, dbgmcu, hold, idle, live, look, pause, stranded};
use crate::base::{Call, EngineKind, ErrorKind, Failure, Interface, ProbeSerial, Topic, locked};
use crate::cortexm::CoreState;
use crate::effects::Effect;
use crate::engine::{Entry, Freshness, Leftover, ProbeList, TurnEnd};
use crate::streams::Port;

/// A call that has queued for longer than its time less this would only time out at the probe.
const LEAST_WORKING_TIME: Duration = Duration::from_secs(5);

/// How a call left a core that it had halted or started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CoreAfter {
    Seen(CoreState),
    /// It runs, but only a flash loader.
    InLoader,
    NotRead,
}

impl From<Option<CoreState>> for CoreAfter {
    fn from(state: Option<CoreState>) -> Self {
        state.map_or(Self::NotRead, Self::Seen)
    }
}

/// What any call may have to report, whichever tool it ran and however it ended.
#[derive(Debug, Clone, Default)]
pub struct Log {
    pub probe: Option<ProbeSerial>,
    pub engine: Option<EngineKind>,
    pub reached_for_target: bool,
    pub interface: Option<Interface>,
    pub clock_khz: Option<u32>,
    /// The last way in that may have reset the target.
    pub reset_entry: Option<Entry>,
    /// Of the turns that have ended.
    pub effects: Effects,
    pub core_after: Option<CoreAfter>,
    pub held_by: Option<String>,
    pub lost_stop: Option<LostStop>,
    pub console_port: Option<Port>,
    pub is_development_boot: Option<bool>,
    pub read_effects: Vec<Effect>,
    pub rtt: RttLog,
    pub backup: Option<PathBuf>,
    /// Set where a dump, and not what is attached, says whether the board was virtual.
    pub simulated: Option<bool>,
    /// The probes whose core was read at the end of its turn.
    seen_at_last: Vec<ProbeSerial>,
}

/// What one call has of the host.
#[derive(Clone)]
pub struct Session {
    pub host: Arc<Host>,
    pub call: Arc<Call>,
    log: Arc<Mutex<Log>>,
    /// The probes that the call has finished with, kept from others until they are tidied.
    pub(super) returned: Arc<Mutex<Vec<OwnedMutexGuard<State>>>>,
}

impl Session {
    pub fn new(host: Arc<Host>, call: Arc<Call>) -> Self {
        Self { host, call, log: Arc::default(), returned: Arc::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        locked(&self.log)
    }

    /// The same, but it outlasts a cancellation.
    pub(super) fn for_cleanup(&self) -> Self {
        Self { call: Arc::new(self.call.for_cleanup()), ..self.clone() }
    }

    /// Waits for the probe. With no serial, lists the probes and takes the only one.
    pub async fn probe(&self, serial: Option<ProbeSerial>) -> Result<Probe, Failure> {
        let (serial, list) = self.choose(serial).await?;
        self.wait_for(&serial, list).await
    }

    /// The same, but it fails at once if another call or process is using the probe.
    pub async fn probe_if_free(&self, serial: Option<ProbeSerial>) -> Result<Probe, Failure> {
        let (serial, list) = self.choose(serial).await?;
        let busy = || Failure::new(ErrorKind::ProbeBusy, format!("probe {serial} is in use"));
        drop(self.host.queue(&serial).try_lock_owned().map_err(|_| busy())?);
        let probe = self.wait_for(&serial, list).await?;
        if probe.state().lock.is_none() && ProbeLock::is_in_use(&probe.folder()) { Err(busy()) } else { Ok(probe) }
    }

    pub(super) async fn choose(
        &self,
        serial: Option<ProbeSerial>,
    ) -> Result<(ProbeSerial, Option<ProbeList>), Failure> {
        let (serial, list) = match serial {
            Some(serial) => (serial, None),
            None => {
                let list = self.host.list(&self.call, Freshness::Unchanged).await?;
                (list.sole_probe()?, Some(list))
            }
        };
        self.log().probe = Some(serial.clone());
        pause::check(self, &serial)?;
        Ok((serial, list))
    }

    pub(super) async fn wait_for(&self, serial: &ProbeSerial, list: Option<ProbeList>) -> Result<Probe, Failure> {
        // A call that comes back to a probe before it has tidied goes on with its turn.
        if let Some(turn) = locked(&self.returned).pop_if(|turn| turn.serial == *serial) {
            let mut probe = Probe::new(self.clone(), turn);
            probe.list = list;
            return Ok(probe);
        }
        self.host.ports.listen_to_peers();
        let limit = self.call.time_left().saturating_sub(LEAST_WORKING_TIME);
        let turn = self.call.within(limit, self.host.queue(serial).lock_owned()).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, format!("earlier calls on probe {serial} are still running"))
                .next("Call again when they have returned.")
        })?;
        pause::check(self, serial)?;
        let mut probe = self.begin_turn(turn);
        probe.list = list;
        if let Some(note) = self.host.status(serial, |status| status.release_note.take_if(|_| !self.call.is_from_page))
        {
            self.call.remark(Topic::ReleasedByAnother, note);
        }
        if !self.call.is_from_page {
            let untold = self.host.status(serial, |status| std::mem::take(&mut status.untold));
            untold.into_iter().for_each(|change| probe.record(Event::Changed(change)));
        }
        hold::end_if_dead(&mut probe).await;
        Ok(probe)
    }

    pub(super) fn begin_turn(&self, mut state: OwnedMutexGuard<State>) -> Probe {
        state.ledger.begin_turn();
        let hold = state.hold.as_ref();
        state.turn = Turn {
            had_server: hold.is_some_and(|hold| hold.is_gdb_server),
            found_armed: hold.is_some_and(|hold| hold.armed.is_any()),
            ..Turn::default()
        };
        Probe::new(self.clone(), state)
    }

    /// Gives `judge` the ledger of the probe that the call has finished with, and what became of its client's stop.
    pub fn with_ledger<T>(&self, judge: impl FnOnce(Option<&Ledger>, Option<LostStop>) -> T) -> T {
        let returned = locked(&self.returned);
        let ledger = returned.last().map(|state| &state.ledger);
        let lost = self.log().lost_stop.or_else(|| ledger?.lost_stop(&self.call.client));
        judge(ledger, lost)
    }

    /// Nothing that the call started is left, and its probes are free.
    pub async fn tidy(&self) {
        let turns = std::mem::take(&mut *locked(&self.returned));
        for turn in turns {
            let cleanup = Session { returned: Arc::default(), ..self.for_cleanup() };
            end_turn(&mut Probe::new(cleanup, turn)).await;
        }
    }

    /// Tidies, and returns what there is to report.
    pub async fn end(&self) -> Log {
        self.tidy().await;
        let mut log = self.log().clone();
        let concerned = log.probe.clone().map_or_else(|| self.host.known_probes(), |serial| vec![serial]);
        let is_unwatched =
            |serial| !log.seen_at_last.contains(serial) && self.host.status(serial, |status| status.may_reset_unseen);
        if concerned.iter().any(is_unwatched) {
            log.effects.may_have_halted_and_reset(Seen::Unknown);
        }
        log
    }
}

async fn end_turn(probe: &mut Probe) {
    let (session, serial) = (probe.session.clone(), probe.serial().clone());
    hold::note_lost_stop(probe);
    probe.state_mut().rtt.start = None;
    live::close(probe).await;
    hold::end_turn(probe).await;
    if probe.state().turn.had_server {
        stranded::clear(probe).await;
    }
    if let Some(owed) = probe.state_mut().turn.owed.take() {
        // Where a halt would last for good, a core that a reset has stopped goes on as it does after any reset.
        let halt_lasts = probe.state().engine.as_ref().is_some_and(|engine| engine.abilities().stays_connected());
        let owed = if halt_lasts && !probe.ledger().last_seen().in_loader { Owed::Resume } else { owed };
        let after = look::core_after(probe, owed).await;
        let is_in_loader = after == Some(CoreState::Running) && probe.ledger().last_seen().in_loader;
        session.log().core_after = Some(if is_in_loader { CoreAfter::InLoader } else { after.into() });
    }
    if probe.state().turn.enabled_low_power_debug {
        dbgmcu::report_bits_of_connecting(probe).await;
    }
    let TurnEnd { is_open, leftovers } = match &mut probe.state_mut().engine {
        Some(engine) => engine.end_turn().await,
        None => TurnEnd::default(),
    };
    for leftover in leftovers {
        probe.record(Event::Changed(match leftover {
            Leftover::Armed => Change::Armed,
            Leftover::Disarmed => Change::CatchEnded,
            Leftover::Demcr => Change::DemcrLost,
        }));
        // A catch that was set during the turn can have halted the core, as when connecting lets go of NRST.
        if leftover != Leftover::Demcr {
            probe.record(Event::Halt(Seen::Unknown));
        }
    }
    let (ledger, client) = (probe.ledger(), &session.call.client);
    if ledger.has_moved_core() && ledger.stop_of(client).is_some_and(|since| since < ledger.turn_began()) {
        probe.record(Event::StopOver(client.clone()));
    }
    console::tell_of_start(probe).await;

    let state = probe.state();
    let stop = state.hold.as_ref().and_then(|hold| hold.stop.as_ref());
    let held_by = session.host.status(&serial, |status| {
        status.follower.note(&session.call);
        status.is_at_stop = stop.is_some();
        status.keeps_reading_rtt = !state.rtt.kept().is_empty();
        status.may_reset_unseen = state.hold.as_ref().is_some_and(|hold| hold.is_gdb_server);
        status.held_by.clone()
    });
    {
        let mut log = session.log();
        log.effects.add(state.ledger.effects());
        let has_seen_stop = stop.is_some_and(|stop| stop.during.to >= state.ledger.turn_began());
        log.seen_at_last.extend((state.turn.has_seen_core || has_seen_stop).then_some(serial));
        log.held_by = held_by.clone().or(log.held_by.take());
    }
    match (held_by, is_open) {
        (Some(_), _) => probe.state_mut().save_ledger(),
        (None, true) => idle::begin(probe).await,
        (None, false) => probe.state_mut().let_go().await,
    }
}
