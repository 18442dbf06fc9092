//! Freeing probes and ports in every process of this state folder, and then looking whether they are free.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::locks::{ProbeLock, poll};
use super::peers::Request;
use super::port_users::users_of;
use super::{Bits, Errand, Line, Released, Sealed, Station, find_port, serial};
use crate::base::{ErrorKind, Failure, ProbeSerial, files, locked};
use crate::cortexm::CoreState;

/// How long another process's call on the probe is waited for. It is never cut short.
const CALL_WAIT: Duration = Duration::from_secs(5);
/// That, and stopping a GDB server.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
/// For a process that is ending, or a short call.
const FREE_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Scope {
    AllProbes,
    Probes(Vec<String>),
    AllPorts,
    Ports(Vec<String>),
}

/// What one process did about a [`Scope`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    probes: Vec<ProbeAnswer>,
    /// Each port in scope, and whether it was closed now.
    ports: Vec<(String, bool)>,
    /// A probe's serial or a port's path, and who will not let go of it.
    followed: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct ProbeAnswer {
    serial: String,
    held_by: Option<String>,
    core_after: Option<CoreState>,
    console_closed: bool,
    rtt_stopped: bool,
    /// What is left or in doubt is in the probe's record, where the asker finds it.
    dbgmcu_cleared: Bits,
}

/// What was seen after a release.
#[derive(Debug, Clone)]
pub struct Freed {
    pub probes: Vec<Released>,
    /// Those that were looked at.
    pub ports: Vec<String>,
    /// Those that were closed now, apart from the consoles in `probes`.
    pub ports_closed: Vec<String>,
    /// The system was asked who has the ports, so other programs would have been seen too.
    pub saw_all_programs: bool,
    /// The first thing found to be still in use.
    pub obstacle: Option<Failure>,
    /// Processes of ours that did not answer.
    pub silent: Vec<String>,
    _sealed: Sealed,
}

impl Station {
    pub async fn free_port(self: &Arc<Self>, errand: &Arc<Errand>, path: &str) -> Result<Freed, Failure> {
        let mut freed = Freed::new();
        freed.ports.push(path.to_owned());
        self.free_ports(errand, &mut freed, Scope::Ports(vec![path.to_owned()])).await?;
        Ok(freed)
    }

    /// With no serial: all that this process has used, which leaves others' boards alone. If that is nothing, as
    /// for a command, everything.
    pub async fn free_probes(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
        named: Option<ProbeSerial>,
    ) -> Result<Freed, Failure> {
        let own_ports = locked(&self.lines).clone().iter().filter_map(|line| line.path()).collect::<Vec<_>>();
        let mut serials = BTreeSet::from_iter(named.clone().map_or_else(|| self.known_probes(), |serial| vec![serial]));
        let is_everything = serials.is_empty() && own_ports.is_empty();
        let scope = match is_everything {
            true => Scope::AllProbes,
            false => Scope::Probes(serials.iter().map(ToString::to_string).collect()),
        };
        let mut freed = Freed::new();
        let answers = self.ask_to_release(errand, scope, &mut freed).await?;
        let theirs = || answers.iter().flat_map(|answer| &answer.probes);
        serials.extend(theirs().map(|probe| ProbeSerial::as_listed(&probe.serial)));
        let mut listed = None;
        if is_everything {
            let in_use =
                |folder: &PathBuf| ProbeSerial::parse(&files::name_of(folder)).filter(|_| ProbeLock::is_taken(folder));
            let busy: Vec<ProbeSerial> = files::entries(&self.settings.run_folder).iter().filter_map(in_use).collect();
            // A listing would wait for them.
            if busy.is_empty() {
                listed = self.list_if_changed(errand).await.ok();
            }
            serials.extend(listed.iter().flat_map(|it| &it.probes).map(|probe| probe.serial.clone()).chain(busy));
        }
        for serial in &serials {
            let mut released = self.release(errand, serial).await?;
            theirs().filter(|probe| probe.serial == serial.as_str()).for_each(|probe| probe.add_to(&mut released));
            freed.probes.push(released);
            if let Some(follower) = self.probe_follower(serial).lasting().await {
                freed.note_followed(serial.as_str(), &follower);
            }
            let folder = self.settings.run_folder.join(serial.file_stem());
            if errand.within(FREE_WAIT, poll(|| (!ProbeLock::is_taken(&folder)).then_some(()))).await?.is_none() {
                freed.obstacle.get_or_insert_with(|| ProbeLock::refusal(&folder, serial));
            }
        }

        let known = |serial: &ProbeSerial| {
            let lines = locked(&self.lines).clone();
            let own = lines.iter().filter_map(|line| line.owner()).find(|(owner, _)| owner == serial);
            own.map(|(_, port)| port).or_else(|| find_port(&self.settings, serial, None))
        };
        if listed.is_none() && freed.obstacle.is_none() && serials.iter().any(|serial| known(serial).is_none()) {
            listed = self.list_if_changed(errand).await.ok();
        }
        let port_of = |serial| known(serial).or_else(|| find_port(&self.settings, serial, listed.as_ref()));
        freed.ports.extend(serials.iter().filter_map(port_of).map(|port| port.path));
        freed.ports.extend(own_ports.into_iter().filter(|_| named.is_none()));
        let scope = if is_everything { Scope::AllPorts } else { Scope::Ports(freed.ports.clone()) };
        self.free_ports(errand, &mut freed, scope).await?;
        Ok(freed)
    }

    async fn free_ports(self: &Arc<Self>, errand: &Errand, freed: &mut Freed, scope: Scope) -> Result<(), Failure> {
        let own = self.release_ports(&scope, None).await;
        freed.take_in(&own, None);
        self.ask_to_release(errand, scope, freed).await?;
        let mut seen = BTreeSet::new();
        freed.ports.retain(|path| seen.insert(serial::resolved(path)));
        freed.ports_closed.sort();
        freed.ports_closed.dedup();
        for path in &freed.ports {
            let mut users = None;
            let is_free = poll(|| {
                users = users_of(path);
                users.as_ref().is_none_or(Vec::is_empty).then_some(())
            });
            errand.within(FREE_WAIT, is_free).await?;
            freed.saw_all_programs = users.is_some();
            if let Some(users) = users.filter(|users| !users.is_empty()) {
                let message = format!("the serial port {path} is still open in {}", users.join(" and "));
                let failure = Failure::new(ErrorKind::PortUnavailable, message).next("Close it there.");
                freed.obstacle.get_or_insert(failure);
            }
        }
        Ok(())
    }

    async fn ask_to_release(&self, errand: &Errand, scope: Scope, freed: &mut Freed) -> Result<Vec<Answer>, Failure> {
        let by = format!("release_probe in process {} ({})", std::process::id(), errand.caller);
        let request = Request::Release { scope, by };
        let answers = errand.within(Duration::MAX, self.ask_peers::<Answer>(&request, ANSWER_LIMIT)).await?;
        let answers = answers.ok_or_else(|| {
            Failure::new(ErrorKind::Timeout, "other processes did not let go in time").next("Call again.")
        })?;
        for (peer, answer) in &answers {
            match answer {
                Some(answer) => freed.take_in(answer, Some(peer)),
                None if freed.silent.contains(peer) => {}
                None => freed.silent.push(peer.clone()),
            }
        }
        Ok(answers.into_iter().filter_map(|(_, answer)| answer).collect())
    }

    /// Another process's request. This one's client is told at its next call.
    pub(super) async fn release_for(self: &Arc<Self>, scope: &Scope, by: &str) -> Answer {
        let mut answer = self.release_ports(scope, Some(by)).await;
        for serial in self.known_probes().into_iter().filter(|serial| scope.has_probe(serial)) {
            // The asker finds a probe that is still in use by its lock.
            if timeout(CALL_WAIT, self.queue(&serial).lock_owned()).await.is_err() {
                continue;
            }
            let errand = Arc::new(Errand::new(by, self.closing.child_token()));
            let released = self.release(&errand, &serial).await;
            self.tidy(&errand).await;
            let Ok(Released { held_by, core_after, console_closed, rtt_stopped, dbgmcu, .. }) = released else {
                continue;
            };
            if held_by.is_some() || rtt_stopped {
                let what = if held_by.is_some() { "The hold on this probe" } else { "Reading RTT between calls" };
                locked(&self.release_notes).insert(serial.clone(), format!("{what} was ended by {by}."));
            }
            let lines = locked(&self.lines).clone();
            for line in lines.iter().filter(|line| line.owner().is_some_and(|(owner, _)| owner == serial)) {
                answer.ports.extend(line.path().map(|path| (path, false)));
                if console_closed {
                    line.note_released_by(by);
                }
            }
            let follower = self.probe_follower(&serial).lasting().await;
            answer.followed.extend(follower.map(|follower| (serial.to_string(), follower)));
            answer.probes.push(ProbeAnswer {
                serial: serial.to_string(),
                held_by,
                core_after,
                console_closed,
                rtt_stopped,
                dbgmcu_cleared: dbgmcu.cleared,
            });
        }
        answer
    }

    async fn release_ports(&self, scope: &Scope, by: Option<&str>) -> Answer {
        let lines: Vec<Arc<Line>> = match scope {
            Scope::AllPorts => locked(&self.lines).clone(),
            Scope::Ports(paths) => paths.iter().filter_map(|path| self.line_at(path)).collect(),
            Scope::AllProbes | Scope::Probes(_) => Vec::new(),
        };
        let mut answer = Answer::default();
        for (path, line) in lines.iter().filter_map(|line| Some((line.path()?, line))) {
            // Not while the port is being opened.
            drop(self.opening.lock().await);
            let was_closed = line.release().await;
            by.into_iter().filter(|_| was_closed).for_each(|by| line.note_released_by(by));
            answer.followed.extend(line.follower.lasting().await.map(|follower| (path.clone(), follower)));
            answer.ports.push((path, was_closed));
        }
        answer
    }

    /// Lets the core go on wherever a caller that `has_gone` holds it.
    pub async fn end_holds_of(self: &Arc<Self>, has_gone: impl Fn(&str) -> bool) {
        let is_theirs = |serial: &ProbeSerial| self.held_by(serial).is_some_and(|holder| has_gone(&holder));
        for serial in self.known_probes().into_iter().filter(is_theirs) {
            let turn = self.queue(&serial).lock_owned().await;
            let errand = Arc::new(Errand::new("the clean-up after a lost client", self.closing.child_token()));
            let mut lease = super::Lease::resumed(self.clone(), errand.clone(), turn);
            // Another client may have taken the hold over meanwhile.
            if is_theirs(&serial)
                && let (Some(holder), _) = lease.end_hold().await
            {
                let note = format!("The hold of {holder} was ended, as that client had gone.");
                locked(&self.release_notes).insert(serial, note);
            }
            drop(lease);
            self.tidy(&errand).await;
        }
    }
}

impl Scope {
    fn has_probe(&self, serial: &ProbeSerial) -> bool {
        match self {
            Self::AllProbes => true,
            Self::Probes(serials) => serials.iter().any(|other| other == serial.as_str()),
            Self::AllPorts | Self::Ports(_) => false,
        }
    }
}

impl ProbeAnswer {
    fn add_to(&self, released: &mut Released) {
        if self.held_by.is_some() {
            (released.held_by, released.core_after) = (self.held_by.clone(), self.core_after);
        }
        for (&register, &bits) in &self.dbgmcu_cleared {
            *released.dbgmcu.cleared.entry(register).or_default() |= bits;
        }
        released.console_closed |= self.console_closed;
        released.rtt_stopped |= self.rtt_stopped;
    }
}

impl Freed {
    fn new() -> Self {
        Self {
            probes: Vec::new(),
            ports: Vec::new(),
            ports_closed: Vec::new(),
            saw_all_programs: false,
            obstacle: None,
            silent: Vec::new(),
            _sealed: Sealed,
        }
    }

    fn take_in(&mut self, answer: &Answer, peer: Option<&str>) {
        for (path, was_closed) in &answer.ports {
            self.ports.push(path.clone());
            self.ports_closed.extend(was_closed.then(|| path.clone()));
        }
        for (what, follower) in &answer.followed {
            self.note_followed(what, &peer.map_or(follower.clone(), |peer| format!("{follower} ({peer})")));
        }
    }

    fn note_followed(&mut self, what: &str, follower: &str) {
        let kind = if ProbeSerial::parse(what).is_some() { ErrorKind::ProbeBusy } else { ErrorKind::PortUnavailable };
        let failure = Failure::new(kind, format!("{what} is not free: {follower} is following it"))
            .next("End that if another program needs it. Other stlink-witness processes can work beside it.");
        self.obstacle.get_or_insert(failure);
    }
}
