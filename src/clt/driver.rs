//! One install of ST's tools, and what its probes share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::install::Toolchain;
use super::probe::StProbe;
use super::programmer::{self, Listing, Running, Transcript};
use super::recording::{Program, Recorder, Source};
use super::usb::Usb;
use super::usb_list::UsbProbe;
use super::{PROGRAMMER, checks, stlink_server};
use crate::base::locks::poll;
use crate::base::settings::Settings;
use crate::base::{Call, DeviceId, EngineKind, Failure, Interface, ProbeSerial, locked};
use crate::engine::process::{CAN_ASK_TO_END, Group};
use crate::engine::{Check, Driver, Engine, Executable, Freshness, ProbeList, Route, Toolset};

const EXIT_WAIT: Duration = Duration::from_secs(1);

pub struct StTools {
    pub(super) tools: Toolchain,
    pub(super) toolset: Toolset,
    pub(super) settings: Settings,
    pub(super) closing: CancellationToken,
    pub(super) usb: Usb,
    pub(super) recorder: Recorder,
    /// The ports of our GDB servers.
    pub(super) gdb_ports: Mutex<BTreeSet<u16>>,
    /// The process groups of those GDB servers of ours that may have started stlink-server.
    pub(super) own_daemons: Mutex<Vec<Group>>,
    /// The last listing, if it showed one probe and the system's USB list showed the same one.
    pub(super) sole_probe: Mutex<Option<(UsbProbe, ProbeList)>>,
}

impl StTools {
    pub fn find(settings: &Settings, closing: CancellationToken) -> Result<Self, Failure> {
        let tools = Toolchain::find(settings)?;
        let folders = std::env::split_paths(&settings.search_path).chain(tools.stlink_server_folder.clone());
        let search_path = std::env::join_paths(folders).unwrap_or_default();
        let executables = [
            ("programmer", Some(tools.programmer.clone()), ""),
            ("gdb_server", tools.gdb_server.clone(), "run_firmware needs it"),
            ("gdb", tools.gdb.clone(), "run_firmware needs it"),
            (
                "stlink_server",
                stlink_server::program(&search_path),
                "SWO and option bytes need it while a core is held",
            ),
        ];
        let toolset = Toolset {
            package: tools.package.name(),
            root: tools.root.clone(),
            simulated: tools.simulated,
            executables: executables.map(|(name, path, need)| Executable { name, path, need }).into(),
            gdb: tools.gdb.clone(),

            device_database: tools.database(),
            svd_folders: tools.svd_folders(),
            search_path,
        };
        let source = if tools.simulated { Source::VirtualBench } else { Source::StTools };
        Ok(Self {
            usb: Usb { here: Arc::default(), lock_file: settings.run_folder.join("listing.lock") },
            recorder: Recorder { folder: settings.record_folder.clone(), source, versions: Mutex::default() },
            settings: settings.clone(),
            gdb_ports: Mutex::default(),
            own_daemons: Mutex::default(),
            sole_probe: Mutex::default(),
            tools,
            toolset,
            closing,
        })
    }

    pub fn bench_lacks(&self, device: DeviceId, address: u32) -> bool {
        self.tools.bench_lacks(device, address)
    }

    /// The port to share probes through, while stlink-server listens on it.
    pub(super) fn sharing_port(&self) -> Option<u16> {
        Some(self.settings.server_port).filter(|&port| stlink_server::is_listening(port))
    }

    pub(super) fn clock_khz(&self, route: Route) -> Option<u32> {
        self.settings.swd_khz.filter(|_| route.interface == Interface::Swd)
    }

    /// An idle stlink-server keeps probes open and slows every call. One that we did not start is left.
    pub(super) async fn stop_own_daemon(&self) {
        let port = self.settings.server_port;
        let has_server = || !locked(&self.gdb_ports).is_empty();
        if !CAN_ASK_TO_END || locked(&self.own_daemons).is_empty() || has_server() {
            return;
        }
        // Launches that chose to go through it finish first.
        let Ok(_alone) = tokio::time::timeout(EXIT_WAIT, self.usb.here.write()).await else { return };
        if !soon(|| stlink_server::has_clients(port) != Some(true)).await || has_server() {
            return;
        }
        let groups = std::mem::take(&mut *locked(&self.own_daemons));
        if stlink_server::is_listening(port) {
            groups.into_iter().for_each(|group| group.terminate());
            soon(|| !stlink_server::is_listening(port)).await;
        }
    }

    async fn run_listing(&self, call: &Call) -> Result<Listing, Failure> {
        let _alone = self.usb.take(call).await?;
        let mut command = self.toolset.command(&self.tools.programmer, &self.settings.run_folder);
        command.args(programmer::listing_arguments(self.sharing_port().is_some()));
        let mut run = Running::start(command)?;
        let outcome = call.answer_from(PROGRAMMER, self.settings.tool_timeout, run.answer()).await.flatten();
        if outcome.is_err() {
            run.abort().await;
        }
        let output = run.output();
        self.recorder.save(call, Program::Programmer, &run.arguments, &output);
        outcome?;
        let unrecognised = || programmer::explain(&Transcript::parse(&output), "list the probes", Interface::Swd);
        Listing::parse(&output).ok_or_else(unrecognised)
    }
}

#[async_trait]
impl Driver for StTools {
    fn kind(&self) -> EngineKind {
        EngineKind::St
    }

    fn toolset(&self) -> &Toolset {
        &self.toolset
    }

    async fn list(&self, call: &Call, freshness: Freshness) -> Result<ProbeList, Failure> {
        let (known, on_usb) = (locked(&self.sole_probe).clone(), UsbProbe::sole(&self.settings.usb_devices));
        if let Some((_, list)) =
            known.filter(|(then, _)| freshness == Freshness::Unchanged && on_usb.as_ref() == Some(then))
        {
            return Ok(list);
        }
        *locked(&self.sole_probe) = None;
        let Listing { probes, ports, errors, is_whole } = self.run_listing(call).await?;
        let is_all = |usb: &UsbProbe| match &probes[..] {
            [probe] => is_whole && errors.is_empty() && probe.is_readable() && usb.has_serial(&probe.serial),
            _ => false,
        };
        let sole = on_usb.filter(is_all);
        let said = Transcript { errors, ..Transcript::default() };
        let trouble = said.error_kind().map(|_| programmer::explain(&said, "open every probe", Interface::Swd));
        let list = ProbeList { probes, ports, is_whole, trouble };
        *locked(&self.sole_probe) = sole.map(|usb| (usb, list.clone()));
        Ok(list)
    }

    fn engine(self: Arc<Self>, serial: ProbeSerial, folder: PathBuf) -> Box<dyn Engine> {
        Box::new(StProbe::new(self, serial, folder))
    }

    fn checks(&self) -> &'static [Check] {
        checks::CHECKS
    }

    fn versions(&self) -> Vec<String> {
        locked(&self.recorder.versions).iter().cloned().collect()
    }

    async fn close(&self) {
        self.stop_own_daemon().await;
    }
}

async fn soon(holds: impl Fn() -> bool) -> bool {
    tokio::time::timeout(EXIT_WAIT / 2, poll(|| holds().then_some(()))).await.is_ok()
}
