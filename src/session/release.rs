//! Freeing probes and ports in every process of this state folder, and then looking whether they are free.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::console::find_port;
use super::dbgmcu::{self, Bits, TakenBack};
use super::ledger::Event;
use super::lock::ProbeLock;
use super::{Host, Sealed, Session, hold};
use crate::base::locks::poll;
use crate::base::{Call, ErrorKind, Failure, ProbeSerial, files};
use crate::cortexm::CoreState;
use crate::engine::Freshness;
use crate::streams::{Line, Message, Ports, Scope, serial, users_of};

/// How long another process's call on the probe is waited for. It is never cut short.
const CALL_WAIT: Duration = Duration::from_secs(5);
/// That, and stopping a GDB server.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
/// For a process that is ending, or a short call.
const FREE_WAIT: Duration = Duration::from_millis(500);

/// A probe that this process no longer has anything open on.
#[derive(Debug, Clone)]
pub struct Released {
    pub serial: ProbeSerial,
    /// Whose GDB server was stopped, if there was one.
    pub held_by: Option<String>,
    pub core_after: Option<CoreState>,
    pub console_closed: bool,
    pub rtt_stopped: bool,
    pub dbgmcu: TakenBack,
    pub(super) _sealed: Sealed,
}

/// What one process did about a [`Scope`].
#[derive(Default, Serialize, Deserialize)]
struct Answer {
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
    pub(super) _sealed: Sealed,
}

pub async fn free_port(session: &Session, path: &str) -> Result<Freed, Failure> {
    let mut freed = Freed::new();
    freed.ports.push(path.to_owned());
    free_ports(session, &mut freed, Scope::Ports(vec![path.to_owned()])).await?;
    Ok(freed)
}

/// With no serial: all that this process has used, which leaves others' boards alone. If that is nothing, as
/// for a command, everything.
pub async fn free_probes(session: &Session, named: Option<ProbeSerial>) -> Result<Freed, Failure> {
    let own_ports = session.host.ports.lines().iter().filter_map(|line| line.path()).collect::<Vec<_>>();
    let mut serials =
        BTreeSet::from_iter(named.clone().map_or_else(|| session.host.known_probes(), |serial| vec![serial]));
    let is_everything = serials.is_empty() && own_ports.is_empty();
    let scope = match is_everything {
        true => Scope::AllProbes,
        false => Scope::Probes(serials.iter().map(ToString::to_string).collect()),
    };
    let mut freed = Freed::new();
    let answers = ask_to_release(session, scope, &mut freed).await?;
    let theirs = || answers.iter().flat_map(|answer| &answer.probes);
    serials.extend(theirs().map(|probe| ProbeSerial::as_listed(&probe.serial)));
    let mut listed = None;
    if is_everything {
        let in_use =
            |folder: &PathBuf| ProbeSerial::parse(&files::name_of(folder)).filter(|_| ProbeLock::is_taken(folder));
        let busy: Vec<ProbeSerial> =
            files::entries(&session.host.settings.run_folder).iter().filter_map(in_use).collect();
        // A listing would wait for them.
        if busy.is_empty() {
            listed = session.host.list(&session.call, Freshness::Unchanged).await.ok();
        }
        serials.extend(listed.iter().flat_map(|it| &it.probes).map(|probe| probe.serial.clone()).chain(busy));
    }
    for serial in &serials {
        let mut released = release(session, serial).await?;
        theirs().filter(|probe| probe.serial == serial.as_str()).for_each(|probe| probe.add_to(&mut released));
        freed.probes.push(released);
        if let Some(follower) = follower_of(&session.host, serial).await {
            freed.note_followed(serial.as_str(), &follower);
        }
        let folder = session.host.folder_of(serial);
        if session.call.within(FREE_WAIT, poll(|| (!ProbeLock::is_taken(&folder)).then_some(()))).await?.is_none() {
            freed.obstacle.get_or_insert_with(|| ProbeLock::refusal(&folder, serial));
        }
    }

    let known = |serial: &ProbeSerial| {
        let lines = session.host.ports.lines();
        let own = lines.iter().filter_map(|line| line.owner()).find(|(owner, _)| owner == serial);
        own.map(|(_, port)| port).or_else(|| find_port(&session.host.settings, serial, None))
    };
    if listed.is_none() && freed.obstacle.is_none() && serials.iter().any(|serial| known(serial).is_none()) {
        listed = session.host.list(&session.call, Freshness::Unchanged).await.ok();
    }
    let port_of = |serial| known(serial).or_else(|| find_port(&session.host.settings, serial, listed.as_ref()));
    freed.ports.extend(serials.iter().filter_map(port_of).map(|port| port.path));
    freed.ports.extend(own_ports.into_iter().filter(|_| named.is_none()));
    let scope = if is_everything { Scope::AllPorts } else { Scope::Ports(freed.ports.clone()) };
    free_ports(session, &mut freed, scope).await?;
    Ok(freed)
}

async fn free_ports(session: &Session, freed: &mut Freed, scope: Scope) -> Result<(), Failure> {
    let own = release_ports(&session.host.ports, &scope, None).await;
    freed.take_in(&own, None);
    ask_to_release(session, scope, freed).await?;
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
        session.call.within(FREE_WAIT, is_free).await?;
        freed.saw_all_programs = users.is_some();
        if let Some(users) = users.filter(|users| !users.is_empty()) {
            let message = format!("the serial port {path} is still open in {}", users.join(" and "));
            let failure = Failure::new(ErrorKind::PortUnavailable, message).next("Close it there.");
            freed.obstacle.get_or_insert(failure);
        }
    }
    Ok(())
}

async fn ask_to_release(session: &Session, scope: Scope, freed: &mut Freed) -> Result<Vec<Answer>, Failure> {
    let by = format!("release_probe in process {} ({})", std::process::id(), session.call.caller);
    let request = Message::Release { scope, by, is_from_page: session.call.is_from_page };
    let answers =
        session.call.within(Duration::MAX, session.host.ports.ask_peers::<Answer>(&request, ANSWER_LIMIT)).await?;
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

/// Lets go of all that this process has open on a probe.
async fn release(session: &Session, serial: &ProbeSerial) -> Result<Released, Failure> {
    let mut probe = session.wait_for(serial, None).await?;
    probe.record(Event::StopOver(session.call.client.clone()));
    let (held_by, core_after) = hold::release(&mut probe).await.unzip();
    let rtt_stopped = probe.state_mut().rtt.release();
    let dbgmcu = dbgmcu::give_back(&mut probe).await;
    let console_closed = probe.state_mut().console.release().await;
    probe.state_mut().let_go().await;
    drop(probe);
    // Releasing the next probe may wait long, and this one is done with.
    session.tidy().await;
    let (serial, core_after) = (serial.clone(), core_after.flatten());
    Ok(Released { serial, held_by, core_after, console_closed, rtt_stopped, dbgmcu, _sealed: Sealed })
}

async fn follower_of(host: &Host, serial: &ProbeSerial) -> Option<String> {
    host.status(serial, |status| status.follower.clone()).lasting().await
}

pub(super) async fn answer_peer(host: Weak<Host>, scope: Scope, by: String, is_from_page: bool) -> serde_json::Value {
    let Some(host) = host.upgrade() else { return serde_json::Value::Null };
    serde_json::to_value(release_for(&host, &scope, &by, is_from_page).await).unwrap_or_default()
}

/// Another process's request. This one's client is told at its next call.
async fn release_for(host: &Arc<Host>, scope: &Scope, by: &str, is_from_page: bool) -> Answer {
    let mut answer = release_ports(&host.ports, scope, Some(by)).await;
    for serial in host.known_probes().into_iter().filter(|serial| has_probe(scope, serial)) {
        // The asker finds a probe that is still in use by its lock.
        if timeout(CALL_WAIT, host.queue(&serial).lock_owned()).await.is_err() {
            continue;
        }
        let call = Call::new(by, host.closing.child_token()).for_page(is_from_page);
        let session = Session::new(host.clone(), Arc::new(call));
        let released = release(&session, &serial).await;
        session.tidy().await;
        let Ok(Released { held_by, core_after, console_closed, rtt_stopped, dbgmcu, .. }) = released else {
            continue;
        };
        if held_by.is_some() || rtt_stopped {
            let what = if held_by.is_some() { "The hold on this probe" } else { "Reading RTT between calls" };
            host.status(&serial, |status| status.release_note = Some(format!("{what} was ended by {by}.")));
        }
        let lines = host.ports.lines();
        for line in lines.iter().filter(|line| line.owner().is_some_and(|(owner, _)| owner == serial)) {
            answer.ports.extend(line.path().map(|path| (path, false)));
            if console_closed {
                line.note_released_by(by);
            }
        }
        let follower = follower_of(host, &serial).await;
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

async fn release_ports(ports: &Ports, scope: &Scope, by: Option<&str>) -> Answer {
    let lines: Vec<Arc<Line>> = match scope {
        Scope::AllPorts => ports.lines(),
        Scope::Ports(paths) => paths.iter().filter_map(|path| ports.line_at(path)).collect(),
        Scope::AllProbes | Scope::Probes(_) => Vec::new(),
    };
    let mut answer = Answer::default();
    for (path, line) in lines.iter().filter_map(|line| Some((line.path()?, line))) {
        // Not while the port is being opened.
        ports.settled().await;
        let was_closed = line.release().await;
        by.into_iter().filter(|_| was_closed).for_each(|by| line.note_released_by(by));
        answer.followed.extend(line.follower.lasting().await.map(|follower| (path.clone(), follower)));
        answer.ports.push((path, was_closed));
    }
    answer
}

/// Lets the core go on wherever a caller that `has_gone` holds it.
pub async fn end_holds_of(host: &Arc<Host>, has_gone: impl Fn(&str) -> bool) {
    let is_theirs = |serial: &ProbeSerial| host.held_by(serial).is_some_and(|holder| has_gone(&holder));
    for serial in host.known_probes().into_iter().filter(is_theirs) {
        let turn = host.queue(&serial).lock_owned().await;
        let call = Call::new("the clean-up after a lost client", host.closing.child_token());
        let session = Session::new(host.clone(), Arc::new(call));
        let mut probe = session.begin_turn(turn);
        // Another client may have taken the hold over meanwhile.
        if is_theirs(&serial)
            && let Some((holder, _)) = hold::release(&mut probe).await
        {
            let note = format!("The hold of {holder} was ended, as that client had gone.");
            host.status(&serial, |status| status.release_note = Some(note));
        }
        drop(probe);
        session.tidy().await;
    }
}

fn has_probe(scope: &Scope, serial: &ProbeSerial) -> bool {
    match scope {
        Scope::AllProbes => true,
        Scope::Probes(serials) => serials.iter().any(|other| other == serial.as_str()),
        Scope::AllPorts | Scope::Ports(_) => false,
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
