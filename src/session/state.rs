//! What is kept about a probe between calls.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::console::Console;
use super::hold::Hold;
use super::idle::Rest;
use super::ledger::Ledger;
use super::lock::ProbeLock;
use super::rtt::Rtt;
use super::{Identity, Look};
use crate::base::ProbeSerial;
use crate::cortexm::CoreState;
use crate::engine::Engine;
use crate::streams::Stream;

pub(super) struct State {
    pub serial: ProbeSerial,
    pub engine: Option<Box<dyn Engine>>,
    pub folder: PathBuf,
    pub lock: Option<ProbeLock>,
    /// The lock is kept, and no call is using it.
    pub rest: Option<Rest>,
    pub ledger: Ledger,
    pub identity: Option<Arc<Identity>>,
    pub hold: Option<Hold>,
    /// Who had a hold whose release left the core halted, so that the next release tries again.
    pub unreleased: Option<String>,
    pub console: Console,
    pub rtt: Rtt,
    /// What brief reads take the rest of their look from, while the engine keeps the probe open.
    pub whole_look: Option<Look>,
    /// By ITM port.
    pub swo: BTreeMap<u8, Arc<Stream>>,
    pub turn: Turn,
}

/// What the end of a call's turn has to see to.
#[derive(Default)]
pub(super) struct Turn {
    pub owed: Option<Owed>,
    /// A connect has said that it enabled debug in low-power modes.
    pub enabled_low_power_debug: bool,
    /// A GDB server of ours has been on the probe.
    pub had_server: bool,
    /// An earlier call could not take out what it had set on the held core.
    pub found_armed: bool,
    /// The latest batch read the core's state, so no reset by that server has gone unseen.
    pub has_seen_core: bool,
    /// What the latest reading of this turn showed.
    pub last_state: Option<CoreState>,
    pub has_checked_boot_pins: bool,
    /// Read afresh in each turn, as the probe may have been moved.
    pub unique_id: Option<Vec<u8>>,
    /// From here on, batches may show what was typed over RTT.
    pub reads_rtt: bool,
}

/// What is owed to a core that a call has halted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owed {
    Resume,
    /// After a flash write, starting the program is the caller's choice.
    Report,
}

impl State {
    pub fn new(serial: ProbeSerial, folder: PathBuf) -> Self {
        Self {
            serial,
            engine: None,
            folder,
            lock: None,
            rest: None,
            ledger: Ledger::default(),
            identity: None,
            hold: None,
            unreleased: None,
            console: Console::default(),
            rtt: Rtt::default(),
            whole_look: None,
            swo: BTreeMap::new(),
            turn: Turn::default(),
        }
    }

    pub fn save_ledger(&mut self) {
        if self.lock.is_some() {
            self.ledger.save(&self.folder);
        }
    }

    /// Leaves the probe to other processes and programs.
    pub async fn let_go(&mut self) {
        if let Some(engine) = &mut self.engine {
            engine.close().await;
        }
        self.save_ledger();
        (self.lock, self.rest, self.whole_look) = (None, None, None);
    }

    /// Sets aside the RTT and SWO text so far.
    pub fn mark_reset(&mut self) {
        self.rtt.mark_reset();
        self.swo.values().for_each(|stream| stream.mark_start("reset"));
    }

    pub fn mark_load(&mut self) {
        self.rtt.forget("load");
        self.swo.values().for_each(|stream| stream.mark_start("load"));
    }
}
