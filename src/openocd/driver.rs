//! One install of OpenOCD, and the probes that it can serve.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::install::Program;
use super::probe::OpenOcdProbe;
use super::usb::{Adapter, UsbProbe};
use super::{OPENOCD, checks};
use crate::base::settings::Settings;
use crate::base::{Call, EngineKind, Failure, ProbeSerial, files};
use crate::devicedb::BoardFile;
use crate::engine::installs::on_path;
use crate::engine::{Check, Driver, Engine, Executable, Freshness, ListedPort, ListedProbe, ProbeList, Toolset, usb};

pub struct OpenOcd {
    pub(super) program: Program,
    pub(super) toolset: Toolset,
    pub(super) settings: Settings,
    pub(super) closing: CancellationToken,
    /// As it named itself when it was first started.
    pub(super) version: OnceLock<String>,
    configs: BTreeMap<ProbeSerial, PathBuf>,
}

impl OpenOcd {
    /// `gdb` is one that has been found already.
    pub fn find(
        settings: &Settings,
        board_file: &BoardFile,
        gdb: Option<PathBuf>,
        closing: CancellationToken,
    ) -> Result<Self, Failure> {
        let program = Program::find(settings)?;
        let gdb = gdb.or_else(|| {
            ["arm-none-eabi-gdb", "gdb-multiarch"].into_iter().find_map(|name| on_path(&settings.search_path, name))
        });
        let executables = [("openocd", Some(program.path.clone()), ""), ("gdb", gdb.clone(), "disassemble needs it")];
        let toolset = Toolset {
            package: OPENOCD,
            root: program.path.parent().map(Path::to_owned).unwrap_or_default(),
            simulated: false,
            executables: executables.map(|(name, path, need)| Executable { name, path, need }).into(),
            gdb,
            device_database: None,
            svd_folders: Vec::new(),
            search_path: settings.search_path.clone().into(),
        };
        let configs = board_file
            .probes
            .iter()
            .filter_map(|(serial, entry)| Some((serial.clone(), entry.openocd_config.clone()?)));
        Ok(Self {
            program,
            toolset,
            settings: settings.clone(),
            closing,
            version: OnceLock::new(),
            configs: configs.collect(),
        })
    }

    /// Whether that probe is on USB, and is no ST-LINK.
    pub fn is_of_another_maker(&self, serial: &ProbeSerial) -> bool {
        self.on_usb(serial).is_some_and(|probe| probe.adapter != Adapter::StLink)
    }

    pub(super) fn on_usb(&self, serial: &ProbeSerial) -> Option<UsbProbe> {
        self.usb_probes().into_iter().find(|probe| probe.serial == *serial)
    }

    pub(super) fn config_of(&self, serial: &ProbeSerial) -> Option<PathBuf> {
        self.configs.get(serial).cloned()
    }

    fn usb_probes(&self) -> Vec<UsbProbe> {
        usb::devices(&self.settings.usb_devices).iter().filter_map(UsbProbe::of).collect()
    }
}

#[async_trait]
impl Driver for OpenOcd {
    fn kind(&self) -> EngineKind {
        EngineKind::OpenOcd
    }

    fn toolset(&self) -> &Toolset {
        &self.toolset
    }

    /// Opens no probe. One that only a config file describes is listed whether or not it is there.
    async fn list(&self, _: &Call, _: Freshness) -> Result<ProbeList, Failure> {
        let listed = |serial, adapter| ListedProbe {
            serial,
            engine: EngineKind::OpenOcd,
            adapter: Some(adapter),
            firmware: None,
            board: None,
            access_ports: None,
        };
        let on_usb = self.usb_probes();
        let port_of = |probe: &UsbProbe| {
            let location = probe.port.clone()?;
            Some(ListedPort { name: files::name_of(location.as_ref()), location, serial: Some(probe.serial.clone()) })
        };
        let ports = on_usb.iter().filter_map(port_of).collect();
        let mut probes: Vec<ListedProbe> =
            on_usb.into_iter().map(|probe| listed(probe.serial, probe.adapter.name())).collect();
        for serial in self.configs.keys() {
            if !probes.iter().any(|probe| probe.serial == *serial) {
                probes.push(listed(serial.clone(), "named in the board file, and not seen on USB"));
            }
        }
        Ok(ProbeList { probes, ports, is_whole: true, trouble: None })
    }

    fn engine(self: Arc<Self>, serial: ProbeSerial, folder: PathBuf) -> Box<dyn Engine> {
        Box::new(OpenOcdProbe::new(self, serial, folder))
    }

    fn checks(&self) -> &'static [Check] {
        checks::CHECKS
    }

    fn versions(&self) -> Vec<String> {
        self.version.get().cloned().into_iter().collect()
    }

    async fn close(&self) {}
}
