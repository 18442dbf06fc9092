//! A call's turn at one probe. Every batch passes here, and what it shows goes into the ledger.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::OwnedMutexGuard;

use super::ledger::{Break, Change, Continuity, Event, Gap, Ledger, Readings, Seen, Window};
use super::lock::ProbeLock;
use super::state::{Owed, State};
use super::{Session, hold, live};

use crate::base::{Call, Failure, ProbeSerial, Topic, locked};
use crate::cortexm::{DEMCR, DHCSR, Dhcsr};
use crate::engine::{Batch, Engine, Entry, Op, ProbeList, Reply};
use crate::program::image::Run;

pub struct Probe {
    pub session: Session,
    /// The listing by which this call chose it.
    pub(super) list: Option<ProbeList>,
    state: Option<OwnedMutexGuard<State>>,
}

/// An engine's reply, and when it was had.
pub(super) struct Observed {
    pub reply: Reply,
    pub during: Window,
}

impl Deref for Observed {
    type Target = Reply;

    fn deref(&self) -> &Reply {
        &self.reply
    }
}

impl Probe {
    pub(super) fn new(session: Session, state: OwnedMutexGuard<State>) -> Self {
        Self { session, list: None, state: Some(state) }
    }

    pub fn serial(&self) -> &ProbeSerial {
        &self.state().serial
    }

    pub fn call(&self) -> Arc<Call> {
        self.session.call.clone()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.state().ledger
    }

    pub(super) fn state(&self) -> &State {
        self.state.as_ref().expect("kept until the drop")
    }

    pub(super) fn state_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("kept until the drop")
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.state().folder.clone()
    }

    pub(super) fn record(&mut self, event: Event) {
        if matches!(event, Event::Reset | Event::Sign(_) | Event::Doubt(Gap::RttRestarted)) {
            self.state_mut().mark_reset();
        }
        // We may be killed before the turn ends, and the next process has to know which program has the core.
        let is_urgent = matches!(
            event,
            Event::FlashWritten | Event::InLoader(_) | Event::PcSet(_) | Event::Booted | Event::PowerCycled
        );
        self.state_mut().ledger.record(event);
        if is_urgent {
            self.state_mut().save_ledger();
        }
    }

    /// The engine, once this process has the probe's lock.
    pub(super) async fn engine(&mut self) -> Result<&mut Box<dyn Engine>, Failure> {
        let (call, folder, serial) = (self.call(), self.folder(), self.serial().clone());
        self.session.log().reached_for_target = true;
        call.check_cancelled()?;
        let install = self.session.host.install()?;
        let state = &mut **self.state.as_mut().expect("kept until the drop");
        // A probe that was not attached at first may turn out to be another engine's.
        if state.lock.is_none() {
            let driver = install.engines.serving(&serial)?;
            state.engine.take_if(|engine| engine.kind() != driver.kind());
            state.engine.get_or_insert_with(|| driver.engine(serial.clone(), folder.clone()));
        }
        let engine = state.engine.as_mut().expect("made before the lock is taken");
        self.session.log().engine = Some(engine.kind());
        let mut dead_holder = None;
        if state.lock.is_none() {
            let mut lock = ProbeLock::take(&folder, &serial, &call).await?;
            engine.share_lock(lock.share()?).await;
            dead_holder = lock.abandoned_by.take();
            state.lock = Some(lock);
            state.ledger.load(&folder);
        } else if state.rest.take().is_some() {
            state.lock.iter().for_each(|lock| lock.begin_use(&call.caller));
        }
        if let Some(holder) = dead_holder {
            state.ledger.record(Event::Doubt(Gap::RecordLost));
            let remark =
                format!("The last user of this probe ({holder}) ended without letting go; the core may be halted.");
            call.remark(Topic::TookOver, remark);
            engine.take_over(&call).await?;
        }
        Ok(engine)
    }

    /// Fails only if the batch was not run to its end. An operation in it may have failed.
    pub(super) async fn run(&mut self, batch: Batch<'static>) -> Result<Observed, Failure> {
        let observed = self.attempt(batch).await?;
        observed.aborted.clone().map_or(Ok(observed), Err)
    }

    /// The same, but the reply of a batch that was broken off is returned too.
    pub(super) async fn attempt(&mut self, mut batch: Batch<'static>) -> Result<Observed, Failure> {
        if batch.entry != Entry::HotPlug {
            hold::end_first(self).await;
        }
        self.state().hold.iter().try_for_each(|hold| hold.check_interface(batch.route.interface))?;
        self.engine().await?;
        let (call, entry, is_marked) = (self.call(), batch.entry.clone(), Arc::new(AtomicBool::new(false)));
        batch.is_secret = self.state().turn.reads_rtt && self.session.host.has_typed_over_rtt.load(Ordering::Relaxed);
        let halts = batch.ops.contains(&Op::Halt);
        let wrote_demcr = batch.ops.iter().any(|op| matches!(op, Op::WriteWord(DEMCR, _)));
        if batch.ops.iter().any(|op| matches!(op, Op::ReadAndPause { .. })) && self.state().console.is_open() {
            let (marking, is_marked) = (self.state().console.marking("reset"), is_marked.clone());
            batch.pause = Some(Box::pin(async move {
                marking.await;
                is_marked.store(true, Ordering::Relaxed);
            }));
        }

        let State { hold, engine, .. } = self.state_mut();
        let through_hold = match hold.as_mut().filter(|hold| hold.live.is_none()) {
            Some(hold) => hold.control.run(&call, batch.route, &batch.ops).await?,
            None => None,
        };
        let reply = match through_hold {
            Some(reply) => reply,
            None => engine.as_mut().expect("made above").run(&call, batch).await,
        };

        if reply.may_have_reset {
            self.record(Event::Reset);
            self.record(Event::Halt(Seen::Unknown));
            match entry {
                Entry::HotPlug => {}
                Entry::UnderReset | Entry::Stopped => self.session.log().reset_entry = Some(Entry::UnderReset),
                Entry::ResetPulse => self.session.log().reset_entry = Some(entry),
                Entry::Loader(_) => {
                    // A programmer that died before it read anything may not have got as far as its loader.
                    if !reply.reads.is_empty() {
                        self.record(Event::InLoader(true));
                    }
                    self.record(Event::Changed(Change::RamLostToLoader));
                    self.state_mut().turn.owed = Some(Owed::Report);
                }
            }
            // However the batch ended, what the program printed before a reset is old.
            match is_marked.load(Ordering::Relaxed) {
                true => self.state_mut().console.untold_start = None,
                false => self.state_mut().console.mark_now("reset"),
            }
        }
        if reply.may_be_left_halted {
            self.state_mut().turn.owed.get_or_insert(Owed::Resume);
        }
        if halts && reply.registers.contains_key("PC") {
            self.record(Event::Halt(Seen::Yes));
            self.state_mut().turn.owed.get_or_insert(Owed::Resume);
        }
        Ok(self.observe(reply, wrote_demcr))
    }

    pub(super) fn observe(&mut self, reply: Reply, wrote_demcr: bool) -> Observed {
        if let Some(khz) = reply.connection.clock_khz {
            self.session.log().clock_khz = Some(khz);
        }
        let turn = &mut self.state_mut().turn;
        turn.enabled_low_power_debug |= reply.connection.enables_low_power_debug;
        turn.has_seen_core = reply.word_at(DHCSR).is_some() && reply.is_bracketed() && !reply.has_complained;
        turn.last_state = reply.words_at(DHCSR).last().map(|&word| Dhcsr(word).state()).or(turn.last_state);
        // Some programmers take their bits back as they leave, which needs a link that has lasted.
        let is_left = (reply.was_killed || reply.has_complained) && turn.enabled_low_power_debug;
        if is_left || reply.connection.is_cut_short && reply.aborted.is_none() {
            self.record(Event::Changed(Change::BitsMayBeSetByConnecting));
        }
        hold::check_core(self, &reply);
        live::check_reply(self, &reply);
        let during =
            self.take_in(&Readings { reads: &reply.reads, discarded: &reply.discarded, layout: None, wrote_demcr });
        Observed { reply, during }
    }

    /// Records what words that GDB has read show.
    pub(super) fn take_in_words(&mut self, words: &[(u32, u32)]) -> Window {
        let run = |&(address, word): &(u32, u32)| Run { address, bytes: word.to_le_bytes().into() };
        // A GDB server writes DEMCR for itself, and so do we through it.
        self.take_in(&Readings {
            reads: &words.iter().map(run).collect::<Vec<_>>(),
            discarded: &[],
            layout: None,
            wrote_demcr: true,
        })
    }

    fn take_in(&mut self, readings: &Readings<'_>) -> Window {
        let state = self.state_mut();
        let (layout, before) = (state.identity.as_ref().and_then(|it| it.part.reset_flags()), state.ledger.now());
        let during = state.ledger.take_in(&Readings { layout, ..*readings });
        if let Continuity::Broken(Break::Seen(sign)) = state.ledger.since(before) {
            state.mark_reset();
            // A call that drives the core finds out for itself who reset it.
            let is_driven = state.hold.as_ref().is_some_and(|hold| hold.is_driven);
            if state.turn.had_server && !is_driven && sign.watchdog().is_none() {
                super::hold::note_servers_reset(self);
            }
        }
        during
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        locked(&self.session.returned).extend(self.state.take());
    }
}
