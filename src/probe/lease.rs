//! A call's turn at one probe.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::console::Console;
use super::hold::Hold;
use super::locks::{ProbeLock, UsbShare};
use super::rtt::Rtt;
use super::station::Install;
use super::{Errand, IN_FLASH_LOADER, Identity, Journal, Listed, Recall, Station};
use crate::base::{ErrorKind, Failure, ProbeSerial, locked};
use crate::cortexm::CoreState;
use crate::settings::Settings;

/// A call that has queued for longer than its time less this would only time out at the probe.
const LEAST_WORKING_TIME: Duration = Duration::from_secs(5);

/// What is owed to a core that a call has halted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owed {
    Resume,
    /// After a flash write, starting the program is the caller's choice.
    Report,
}

/// What is kept about a probe between calls.
pub(super) struct ProbeState {
    pub serial: ProbeSerial,
    pub identity: Option<Arc<Identity>>,
    pub hold: Option<Hold>,
    pub console: Console,
    pub rtt: Rtt,
    /// By ITM port.
    pub swo: BTreeMap<u8, Arc<super::Stream>>,
    pub lock: Option<ProbeLock>,
    pub owed: Option<Owed>,
    /// The RAM image that this call has started, to be recalled once the call ends.
    pub started: Option<Recall>,
    /// A connect of this call has said so.
    pub low_power_debug_enabled: bool,
    /// The most commands that one launch runs, once a chain has been seen cut.
    pub longest_chain: Option<usize>,
}

impl ProbeState {
    pub fn new(serial: ProbeSerial) -> Self {
        Self {
            serial,
            identity: None,
            hold: None,
            console: Console::default(),
            rtt: Rtt::default(),
            swo: BTreeMap::new(),
            lock: None,
            owed: None,
            started: None,
            low_power_debug_enabled: false,
            longest_chain: None,
        }
    }
}

pub struct Lease {
    pub(super) station: Arc<Station>,
    pub(super) errand: Arc<Errand>,
    pub(super) listed: Option<Listed>,
    resets_seen: usize,
    turn: Option<OwnedMutexGuard<ProbeState>>,
}

impl Station {
    /// Waits for the probe. With no serial, lists the probes and takes the only one.
    pub async fn lease(self: &Arc<Self>, errand: &Arc<Errand>, serial: Option<ProbeSerial>) -> Result<Lease, Failure> {
        let (serial, listed) = self.choose_probe(errand, serial).await?;
        let mut lease = self.wait_for(errand, &serial).await?;
        lease.listed = listed;
        Ok(lease)
    }

    /// The same, but it fails at once if another call or process is using the probe.
    pub async fn lease_if_free(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
        serial: Option<ProbeSerial>,
    ) -> Result<Lease, Failure> {
        let (serial, listed) = self.choose_probe(errand, serial).await?;
        let busy = || Failure::new(ErrorKind::ProbeBusy, format!("probe {serial} is in use"));
        drop(self.queue(&serial).try_lock_owned().map_err(|_| busy())?);
        let mut lease = self.wait_for(errand, &serial).await?;
        lease.listed = listed;
        if lease.state().lock.is_none() && ProbeLock::is_taken(&lease.folder()) { Err(busy()) } else { Ok(lease) }
    }

    pub(super) async fn choose_probe(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
        serial: Option<ProbeSerial>,
    ) -> Result<(ProbeSerial, Option<Listed>), Failure> {
        let (serial, listed) = match serial {
            Some(serial) => (serial, None),
            None => {
                let listed = self.list_if_changed(errand).await?;
                (listed.sole_probe()?, Some(listed))
            }
        };
        errand.journal.note("probe_serial", serial.as_str());
        if !serial.is_selectable() {
            errand
                .journal
                .note("serial_note", "This serial is not hex, so the probe was used as the only one attached.");
        }
        Ok((serial, listed))
    }

    pub(super) async fn wait_for(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
        serial: &ProbeSerial,
    ) -> Result<Lease, Failure> {
        self.open_door();
        let patience = errand.time_left().saturating_sub(LEAST_WORKING_TIME);
        let turn = errand.within(patience, self.queue(serial).lock_owned()).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, format!("earlier calls on probe {serial} are still running"))
                .next("Call again when they have returned.")
        })?;
        let mut lease = Lease::resumed(self.clone(), errand.clone(), turn);
        lease.journal().note_some("release_note", locked(&self.release_notes).remove(serial));
        if lease.state().hold.as_mut().is_some_and(Hold::has_ended) {
            lease.drop_hold().await;
            lease.journal().note("hold_note", "The GDB server that held this probe had ended by itself.");
        }
        Ok(lease)
    }
}

impl Lease {
    pub(super) fn resumed(station: Arc<Station>, errand: Arc<Errand>, turn: OwnedMutexGuard<ProbeState>) -> Self {
        Self { station, errand, listed: None, resets_seen: 0, turn: Some(turn) }
    }

    pub fn serial(&self) -> &ProbeSerial {
        &self.turn.as_ref().expect("kept until the drop").serial
    }

    pub fn journal(&self) -> &Journal {
        &self.errand.journal
    }

    pub fn errand(&self) -> Arc<Errand> {
        self.errand.clone()
    }

    pub fn settings(&self) -> &Settings {
        &self.station.settings
    }

    pub(super) fn state(&mut self) -> &mut ProbeState {
        self.turn.as_mut().expect("kept until the drop")
    }

    pub(super) fn hold_ref(&self) -> Option<&Hold> {
        self.turn.as_ref()?.hold.as_ref()
    }

    /// How often this call has met a sign of a reset, also in launches that failed or had no look.
    pub fn resets_seen(&self) -> usize {
        self.resets_seen
    }

    /// Sets aside the RTT and SWO text so far.
    pub(super) fn note_reset_seen(&mut self) {
        self.resets_seen += 1;
        self.state().rtt.note_reset();
        self.state().swo.values().for_each(|stream| stream.mark_start("reset"));
    }

    /// Sets aside the console's text too.
    pub(super) fn note_own_reset(&mut self) {
        self.note_reset_seen();
        self.state().console.mark_now();
    }

    pub(super) fn note_load(&mut self) {
        self.state().rtt.forget("load");
        self.state().swo.values().for_each(|stream| stream.mark_start("load"));
    }

    /// Where ST's programs run and our private copies lie. The probe's lock covers it.
    pub(super) fn folder(&self) -> PathBuf {
        self.station.settings.run_folder.join(self.serial().file_stem())
    }

    /// Everything that has to be had before one of ST's programs may open the probe.
    pub(super) async fn clear_the_way(&mut self) -> Result<(Arc<Install>, UsbShare), Failure> {
        self.journal().reached_for_target();
        self.errand.check_cancelled()?;
        let install = self.station.install()?;
        if self.state().lock.is_none() {
            let lock = ProbeLock::take(&self.folder(), self.serial(), &self.errand).await?;
            if let Some(holder) = self.state().lock.insert(lock).abandoned_by.take() {
                self.take_over_from(&holder).await?;
            }
        }
        Ok((install, self.station.share_usb(&self.errand).await?))
    }

    pub(super) async fn tidy(mut self) {
        self.take_rtt_start();
        self.close_live().await;
        self.end_turn_at_hold().await;
        if let Some(owed) = self.state().owed.take() {
            let after = self.core_after(owed == Owed::Resume).await;
            let is_in_loader = after == Some(CoreState::Running) && self.whereabouts().in_loader;
            let state = if is_in_loader { IN_FLASH_LOADER } else { after.map_or("not read", CoreState::name) };
            self.journal().note("core_after", state);
        }
        if self.state().low_power_debug_enabled {
            self.report_programmers_bits().await;
            self.state().low_power_debug_enabled = false;
        }
        self.settle_recall();
        self.tell_of_start().await;
        self.station.probe_follower(self.serial()).note(&self.errand);
        match self.station.held_by(self.serial()) {
            Some(holder) => {
                self.journal().note("gdb_server_held", true);
                self.journal().note("held_by", holder);
            }
            None => self.state().lock = None,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        locked(&self.errand.returned).extend(self.turn.take());
    }
}
