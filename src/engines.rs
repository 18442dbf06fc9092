//! Which engine serves which probe. Nothing above this file names one.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::settings::Settings;
use crate::base::{Call, DeviceId, EngineKind, ErrorKind, Failure, ProbeSerial};
use crate::clt::StTools;
use crate::devicedb::BoardFile;
use crate::engine::{Driver, Freshness, ProbeList, Toolset};
use crate::openocd::OpenOcd;

pub struct Engines {
    st: Result<Arc<StTools>, Failure>,
    openocd: Result<Arc<OpenOcd>, Failure>,
    /// `None` leaves it to what is installed.
    setting: Option<EngineKind>,
    chosen: BTreeMap<ProbeSerial, EngineKind>,
    /// Of both together. ST's install has the register and device files, whichever engine runs.
    pub toolset: Toolset,
}

impl Engines {
    /// Fails unless one that may be used is installed. `closing` is cancelled when the process is to end.
    pub fn find(settings: &Settings, board_file: &BoardFile, closing: CancellationToken) -> Result<Self, Failure> {
        let st = StTools::find(settings, closing.clone()).map(Arc::new);
        let gdb = st.as_ref().ok().and_then(|st| st.toolset().gdb.clone());
        let openocd = OpenOcd::find(settings, board_file, gdb, closing).map(Arc::new);
        let mut toolset = match (&st, &openocd, settings.engine) {
            (Err(missing), _, Some(EngineKind::St)) | (_, Err(missing), Some(EngineKind::OpenOcd)) => {
                return Err(missing.clone());
            }
            // A folder that was named and is wrong is a mistake, not a choice of engine.
            (Err(missing), ..) if settings.clt_root.is_some() => {
                return Err(missing.clone());
            }
            (Ok(st), ..) => st.toolset().clone(),
            (_, Ok(openocd), _) => openocd.toolset().clone(),
            (Err(_), Err(missing), _) if settings.openocd.is_some() => return Err(missing.clone()),
            (Err(_), Err(_), _) => return Err(neither()),
        };
        if let Ok(openocd) = &openocd {
            toolset.add(openocd.toolset());
        }
        toolset.svd_folders.splice(0..0, settings.svd_folder.clone());
        let chosen = board_file.probes.iter().map(|(serial, entry)| (serial.clone(), entry.engine)).collect();
        Ok(Self { st, openocd, setting: settings.engine, chosen, toolset })
    }

    pub fn serving(&self, serial: &ProbeSerial) -> Result<Arc<dyn Driver>, Failure> {
        self.driver(self.kind_for(serial))
    }

    /// Neither halts nor resets any target.
    pub async fn list(&self, call: &Call, freshness: Freshness) -> Result<ProbeList, Failure> {
        let is_st_wanted =
            self.usual_kind() == EngineKind::St || self.chosen.values().any(|&kind| kind == EngineKind::St);
        let mut list = match self.st.as_ref().ok().filter(|_| is_st_wanted) {
            Some(st) => st.list(call, freshness).await?,
            None => ProbeList { probes: Vec::new(), ports: Vec::new(), is_whole: true, trouble: None },
        };
        list.probes.retain(|probe| self.kind_for(&probe.serial) == EngineKind::St);
        if let Ok(openocd) = &self.openocd {
            let ProbeList { probes: theirs, ports, .. } = openocd.list(call, freshness).await?;
            list.ports.extend(ports);
            list.probes.extend(theirs.into_iter().filter(|probe| self.kind_for(&probe.serial) == EngineKind::OpenOcd));
        }
        Ok(list)
    }

    /// The only probe that OpenOCD can see, if it sees one. This costs no listing by ST's tools.
    pub async fn sole_probe_of_openocd(&self, call: &Call) -> Option<ProbeSerial> {
        self.openocd.as_ref().ok()?.list(call, Freshness::Fresh).await.ok()?.sole_probe().ok()
    }

    /// The one for an ST-LINK that the board file does not name.
    pub fn usual(&self) -> Result<Arc<dyn Driver>, Failure> {
        self.driver(self.usual_kind())
    }

    /// Whether this is the virtual bench, and its model of `device` has nothing behind the register at `address`.
    pub fn bench_lacks(&self, device: DeviceId, address: u32) -> bool {
        self.st.as_ref().is_ok_and(|st| st.bench_lacks(device, address))
    }

    pub async fn close(&self) {
        for driver in [EngineKind::St, EngineKind::OpenOcd].into_iter().filter_map(|kind| self.driver(kind).ok()) {
            driver.close().await;
        }
    }

    fn driver(&self, kind: EngineKind) -> Result<Arc<dyn Driver>, Failure> {
        match kind {
            EngineKind::St => self.st.clone().map(|st| st as _),
            EngineKind::OpenOcd => self.openocd.clone().map(|openocd| openocd as _),
        }
    }

    fn usual_kind(&self) -> EngineKind {
        self.setting.unwrap_or(if self.st.is_ok() { EngineKind::St } else { EngineKind::OpenOcd })
    }

    fn kind_for(&self, serial: &ProbeSerial) -> EngineKind {
        let needs_openocd =
            || self.setting.is_none() && self.openocd.as_ref().is_ok_and(|it| it.is_of_another_maker(serial));
        match self.chosen.get(serial) {
            Some(&kind) => kind,
            None if needs_openocd() => EngineKind::OpenOcd,
            None => self.usual_kind(),
        }
    }
}

fn neither() -> Failure {
    Failure::new(ErrorKind::ToolMissing, "no STM32CubeCLT, STM32CubeIDE, STM32CubeProgrammer or OpenOCD was found")
        .next(
            "Install OpenOCD 0.12 or STM32CubeCLT. If one is installed, set STLINK_MCP_OPENOCD to the program, or \
         STLINK_MCP_CLT_ROOT to the folder that holds STM32CubeProgrammer/bin.",
        )
}
