//! What all calls share: the settings, ST's tools and one queue for each probe.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio::process::Command;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::follower::Follower;
use super::lease::ProbeState;
use super::peers::Door;
use super::usb_list::UsbProbe;
use super::{Errand, Lease, Line, Listed};
use crate::base::{Failure, ProbeSerial, locked};
use crate::clt::install::Toolchain;
use crate::clt::process::{self, Group};
use crate::clt::stlink_server;
use crate::devicedb::{BoardFile, Devices};
use crate::settings::Settings;
use crate::svd::Library;

/// ST's tools, and the device knowledge that comes with them.
#[derive(Debug)]
pub struct Install {
    pub tools: Toolchain,
    pub devices: Devices,
    pub svd_files: Arc<Library>,
    pub(super) search_path: OsString,
}

impl Install {
    pub fn stlink_server(&self) -> Option<std::path::PathBuf> {
        stlink_server::program(&self.search_path)
    }

    pub(super) fn command(&self, program: &Path, folder: &Path) -> Command {
        process::command(program, folder, &self.search_path)
    }
}

pub struct Station {
    pub settings: Settings,
    pub board_file: BoardFile,
    /// Cancelled when the process is to end.
    pub closing: CancellationToken,
    install: Mutex<Option<Arc<Install>>>,
    /// The lock of each is fair, which makes it the probe's queue.
    probes: Mutex<BTreeMap<ProbeSerial, Arc<tokio::sync::Mutex<ProbeState>>>>,
    /// Every serial port that has been opened. Its stream outlasts its closing.
    pub(super) lines: Mutex<Vec<Arc<Line>>>,
    /// Held while a port is opened or closed, so that no device is opened twice.
    pub(super) opening: tokio::sync::Mutex<()>,
    /// Who holds which probe, readable without queueing.
    pub(super) holders: Mutex<BTreeMap<ProbeSerial, String>>,
    /// Launches share it and a listing takes it alone: a listing corrupts reads on other probes.
    pub(super) usb: Arc<RwLock<()>>,
    /// The last listing, if it showed one probe and the system's USB list showed the same one.
    pub(super) sole_probe: Mutex<Option<(UsbProbe, Listed)>>,
    pub(super) gdb_ports: Arc<Mutex<BTreeSet<u16>>>,
    /// The process groups of those GDB servers of ours that may have started stlink-server.
    pub(super) own_daemons: Mutex<Vec<Group>>,
    pub(super) door: Mutex<Option<Door>>,
    followers: Mutex<BTreeMap<ProbeSerial, Arc<Follower>>>,
    /// What the next call on a probe is told of a release that its client did not ask for.
    pub(super) release_notes: Mutex<BTreeMap<ProbeSerial, String>>,
    pub(super) has_typed_over_rtt: AtomicBool,
}

impl Station {
    /// Fails on a bad board file. Missing tools fail only the calls that need them.
    pub fn new(settings: Settings) -> Result<Arc<Self>, Failure> {
        let station = Self {
            board_file: settings.board_file.as_deref().map(BoardFile::read).transpose()?.unwrap_or_default(),
            settings,
            closing: CancellationToken::new(),
            install: Mutex::default(),
            probes: Mutex::default(),
            lines: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            holders: Mutex::default(),
            usb: Arc::default(),
            sole_probe: Mutex::default(),
            gdb_ports: Arc::default(),
            own_daemons: Mutex::default(),
            door: Mutex::default(),
            followers: Mutex::default(),
            release_notes: Mutex::default(),
            has_typed_over_rtt: AtomicBool::new(false),
        };
        station.clear_abandoned_drafts();
        Ok(Arc::new(station))
    }

    /// Looked for until it is found, so that installing ST's tools needs no restart.
    pub fn install(&self) -> Result<Arc<Install>, Failure> {
        let mut slot = locked(&self.install);
        if let Some(install) = &*slot {
            return Ok(install.clone());
        }
        let tools = Toolchain::find(&self.settings)?;
        let folders = std::env::split_paths(&self.settings.search_path).chain(tools.stlink_server_folder.clone());
        let search_path = std::env::join_paths(folders).unwrap_or_default();
        let database = tools.database().filter(|_| self.settings.vendor_database);
        let svd_files = Arc::new(Library::new(tools.svd_folders(), self.settings.cache_folder.clone()));
        let install =
            Install { devices: Devices::new(self.board_file.clone(), database), svd_files, tools, search_path };
        Ok(slot.insert(Arc::new(install)).clone())
    }

    pub fn is_simulated(&self) -> bool {
        self.install().is_ok_and(|install| install.tools.simulated)
    }

    pub fn held_by(&self, serial: &ProbeSerial) -> Option<String> {
        locked(&self.holders).get(serial).cloned()
    }

    /// Whether this process is using a probe or a serial port, or keeps one between calls.
    pub fn is_engaged(&self) -> bool {
        let is_idle = |state: &ProbeState| state.hold.is_none() && state.rtt.kept().is_empty();
        locked(&self.lines).iter().any(|line| line.is_open())
            || !locked(&self.probes).values().all(|queue| queue.try_lock().is_ok_and(|state| is_idle(&state)))
    }

    /// The probes that this process has had a call for.
    pub fn known_probes(&self) -> Vec<ProbeSerial> {
        locked(&self.probes).keys().cloned().collect()
    }

    pub(super) fn queue(&self, serial: &ProbeSerial) -> Arc<tokio::sync::Mutex<ProbeState>> {
        let fresh = || Arc::new(tokio::sync::Mutex::new(ProbeState::new(serial.clone())));
        locked(&self.probes).entry(serial.clone()).or_insert_with(fresh).clone()
    }

    pub(super) fn probe_follower(&self, serial: &ProbeSerial) -> Arc<Follower> {
        locked(&self.followers).entry(serial.clone()).or_default().clone()
    }

    /// The port to share probes through, while stlink-server listens on it.
    pub(super) fn sharing_port(&self) -> Option<u16> {
        Some(self.settings.server_port).filter(|&port| stlink_server::is_listening(port))
    }

    /// Ends a call, however it went: nothing that it started is left, and its probes are free.
    pub async fn tidy(self: &Arc<Self>, errand: &Errand) {
        let turns = std::mem::take(&mut *locked(&errand.returned));
        for turn in turns {
            Lease::resumed(self.clone(), Arc::new(errand.for_cleanup()), turn).tidy().await;
        }
    }

    /// Lets go of every probe, after the calls in progress have wound up.
    pub async fn close(self: &Arc<Self>) {
        self.closing.cancel();
        let mut releases = tokio::task::JoinSet::new();
        for serial in self.known_probes() {
            let station = self.clone();
            releases.spawn(async move {
                let turn = station.queue(&serial).lock_owned().await;
                let errand = Errand::new("shutdown", CancellationToken::new()).for_cleanup();
                let mut lease = Lease::resumed(station, Arc::new(errand), turn);
                lease.drop_hold().await;
                lease.state().lock = None;
            });
        }
        while releases.join_next().await.is_some() {}
        self.close_ports().await;
        *locked(&self.door) = None;
        self.stop_own_daemon().await;
    }
}
