//! Finding a probe's serial port by its serial, never by order.

use std::path::Path;
use std::sync::Arc;

use super::{Listed, Station, Tuning, serial};
use crate::base::{Failure, ProbeSerial, files};
use crate::settings::{ConsoleSetting, Settings};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub path: String,
    pub source: &'static str,
}

/// A bare path in the setting counts only if `listed` shows a single probe.
pub fn find_port(settings: &Settings, serial: &ProbeSerial, listed: Option<&Listed>) -> Option<Port> {
    let stated = match &settings.console {
        ConsoleSetting::BySerial(ports) => ports.get(serial),
        ConsoleSetting::SoleProbe(path) => {
            listed.is_some_and(|listed| matches!(&listed.probes[..], [only] if only.serial == *serial)).then_some(path)
        }
    };
    let from = |source| move |path: String| Port { path, source };
    (stated.cloned().map(from("STLINK_MCP_CONSOLE")))
        .or_else(|| by_udev_name(serial).map(from("udev serial name")))
        .or_else(|| Some(listed?.port_of(serial)?.location.clone()).map(from("probe list")))
        .or_else(|| by_usb_serial(serial).map(from("USB serial number")))
}

fn by_udev_name(serial: &ProbeSerial) -> Option<String> {
    let mark = format!("_{serial}-IF");
    let links = files::entries(Path::new("/dev/serial/by-id"));
    let link = links.into_iter().find(|link| files::name_of(link).to_uppercase().contains(&mark))?;
    Some(link.to_string_lossy().into_owned())
}

fn by_usb_serial(serial: &ProbeSerial) -> Option<String> {
    let ours = serial::available().into_iter().filter(|port| {
        let found = serial::usb_of(port).and_then(|usb| usb.serial_number.as_ref());
        found.is_some_and(|found| found.eq_ignore_ascii_case(serial.as_str()))
    });
    // macOS lists each port twice, and `cu.` sorts before `tty.`.
    ours.map(|port| port.port_name).min()
}

impl Station {
    /// Whether the port can be opened, or shared with the process of ours that has it.
    pub async fn check_port(self: &Arc<Self>, port: &Port) -> Result<(), Failure> {
        self.port_line(&port.path, Tuning::default()).await?.close().await;
        Ok(())
    }
}
