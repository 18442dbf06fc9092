//! What all calls of this process share: the settings, the engine, the serial ports and one queue for each probe.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use tokio_util::sync::CancellationToken;

use super::ledger::Change;
use super::state::State;
use super::{Session, hold, onlooker, release};
use crate::base::meters::{self, NamedMeter};
use crate::base::settings::Settings;
use crate::base::{Call, ErrorKind, Failure, ProbeSerial, drafts, files, locked};
use crate::devicedb::{BoardFile, Devices};
use crate::engine::{Freshness, ProbeList, Toolset};
use crate::engines::Engines;
use crate::streams::{Answers, Follower, Ports, Stream};
use crate::svd::Library;

/// The engines, and the knowledge of devices that comes with them.
pub struct Install {
    pub engines: Engines,
    pub devices: Devices,
    pub svd_files: Arc<Library>,
}

impl Install {
    pub fn toolset(&self) -> &Toolset {
        &self.engines.toolset
    }
}

/// What is known of a probe without queueing for it.
#[derive(Default)]
pub(super) struct Status {
    /// The caller whose GDB server stays on it.
    pub held_by: Option<String>,
    /// It holds the core at a stop.
    pub is_at_stop: bool,
    /// That server resets a core that locks up. A stop is no safeguard, as any reset ends it.
    pub may_reset_unseen: bool,
    pub follower: Arc<Follower>,
    /// What the next call is told of a release that its client did not ask for.
    pub release_note: Option<String>,
    /// What was changed between calls, which the next one tells of.
    pub untold: Vec<Change>,
    /// The text of each RTT up channel that has been read.
    pub rtt: BTreeMap<usize, Arc<Stream>>,
    /// Whether any is read between calls.
    pub keeps_reading_rtt: bool,
}

pub struct Host {
    pub settings: Settings,
    pub board_file: BoardFile,
    pub meters: Vec<NamedMeter>,
    /// Cancelled when the process is to end.
    pub closing: CancellationToken,
    pub ports: Arc<Ports>,
    install: Mutex<Option<Arc<Install>>>,
    /// The lock of each is fair, which makes it the probe's queue.
    queues: Mutex<BTreeMap<ProbeSerial, Arc<tokio::sync::Mutex<State>>>>,
    statuses: Mutex<BTreeMap<ProbeSerial, Status>>,
    pub(super) has_typed_over_rtt: AtomicBool,
}

impl Host {
    /// Fails on a bad board file. A missing engine fails only the calls that need one.
    pub fn new(settings: Settings) -> Result<Arc<Self>, Failure> {
        let board_file = settings.board_file.as_deref().map(BoardFile::read).transpose()?.unwrap_or_default();
        let folders = [settings.run_folder.clone(), settings.results_folder(), settings.cache_folder.clone()];
        for folder in folders.into_iter().chain(files::entries(&settings.backup_folder())) {
            drafts::clear_abandoned(&folder);
        }
        let closing = CancellationToken::new();
        Ok(Arc::new_cyclic(|host: &Weak<Self>| {
            let (asked, watched) = (host.clone(), host.clone());
            let answers = Answers {
                release: Box::new(move |scope, by, is_from_page| {
                    Box::pin(release::answer_peer(asked.clone(), scope, by, is_from_page))
                }),
                watch: Box::new(move |connection| Box::pin(onlooker::answer(watched.clone(), connection))),
            };
            Self {
                ports: Ports::new(&settings, closing.clone(), answers),
                meters: meters::combined(&board_file.meters, &settings.meters),
                settings,
                board_file,
                closing,
                install: Mutex::default(),
                queues: Mutex::default(),
                statuses: Mutex::default(),
                has_typed_over_rtt: AtomicBool::new(false),
            }
        }))
    }

    /// Looked for until it is found, so that installing an engine needs no restart.
    pub fn install(&self) -> Result<Arc<Install>, Failure> {
        let mut slot = locked(&self.install);
        if let Some(install) = &*slot {
            return Ok(install.clone());
        }
        let engines = Engines::find(&self.settings, &self.board_file, self.closing.clone())?;
        let toolset = &engines.toolset;
        let devices = match (toolset.device_database.clone(), self.settings.vendor_database) {
            (None, true) => Devices::by_series(self.board_file.clone()),
            (folder, is_used) => Devices::new(self.board_file.clone(), folder.filter(|_| is_used)),
        };
        let svd_files = Arc::new(Library::new(toolset.svd_folders.clone(), self.settings.cache_folder.clone()));
        let install = Install { engines, devices, svd_files };
        Ok(slot.insert(Arc::new(install)).clone())
    }

    /// Fails for a tool whose equipment is not configured.
    pub fn check_equipment(&self, tool: &str) -> Result<(), Failure> {
        if tool == "measure_power" && self.meters.is_empty() {
            return Err(Failure::new(ErrorKind::NoMeter, "no power meter is configured").next(
                "Name its port in STLINK_MCP_POWER_METER or under [[power_meter]] in the board file, and start the \
                 server again.",
            ));
        }
        Ok(())
    }

    pub fn is_simulated(&self) -> bool {
        self.install().is_ok_and(|install| install.toolset().simulated)
    }

    pub async fn list(&self, call: &Call, freshness: Freshness) -> Result<ProbeList, Failure> {
        self.install()?.engines.list(call, freshness).await
    }

    pub fn held_by(&self, serial: &ProbeSerial) -> Option<String> {
        locked(&self.statuses).get(serial)?.held_by.clone()
    }

    /// Whether this process is using a probe or a serial port, or keeps one between calls.
    pub fn is_engaged(&self) -> bool {
        let is_idle = |state: &State| state.hold.is_none() && state.rtt.kept().is_empty();
        self.ports.lines().iter().any(|line| line.is_open())
            || !locked(&self.queues).values().all(|queue| queue.try_lock().is_ok_and(|state| is_idle(&state)))
    }

    /// The probes that this process has had a call for.
    pub fn known_probes(&self) -> Vec<ProbeSerial> {
        locked(&self.queues).keys().cloned().collect()
    }

    pub(super) fn queue(&self, serial: &ProbeSerial) -> Arc<tokio::sync::Mutex<State>> {
        let fresh = || Arc::new(tokio::sync::Mutex::new(State::new(serial.clone(), self.folder_of(serial))));
        locked(&self.queues).entry(serial.clone()).or_insert_with(fresh).clone()
    }

    pub(super) fn status<T>(&self, serial: &ProbeSerial, work: impl FnOnce(&mut Status) -> T) -> T {
        work(locked(&self.statuses).entry(serial.clone()).or_default())
    }

    /// The probe's lock covers it.
    pub(super) fn folder_of(&self, serial: &ProbeSerial) -> PathBuf {
        self.settings.run_folder.join(serial.file_stem())
    }

    /// Lets go of every probe, after the calls in progress have wound up.
    pub async fn close(self: &Arc<Self>) {
        self.closing.cancel();
        let mut releases = tokio::task::JoinSet::new();
        for serial in self.known_probes() {
            let host = self.clone();
            releases.spawn(async move {
                let turn = host.queue(&serial).lock_owned().await;
                let session =
                    Session::new(host, Arc::new(Call::new("shutdown", CancellationToken::new()).for_cleanup()));
                let mut probe = session.begin_turn(turn);
                hold::end(&mut probe).await;
                probe.state_mut().let_go().await;
            });
        }
        while releases.join_next().await.is_some() {}
        self.ports.close().await;
        let install = locked(&self.install).clone();
        if let Some(install) = install {
            install.engines.close().await;
        }
    }
}
