//! The system's list of USB devices.

use std::path::{Path, PathBuf};

use crate::base::files;

const ST_VENDOR: u16 = 0x0483;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device {
    /// Differs each time it is plugged in.
    pub instance: String,
    pub vendor: u16,
    pub product: u16,
    pub serial: String,
    /// Of the product and of its interfaces.
    pub names: Vec<String>,
    /// The path of its first serial port, where the list tells that.
    pub port: Option<String>,
    /// On an STLINK-V3PWR, that is the meter.
    pub second_port: Option<String>,
}

impl Device {
    /// Every ST-LINK's product ID starts so, and a target's own USB port seldom does.
    pub fn is_stlink(&self) -> bool {
        self.vendor == ST_VENDOR && self.product >> 8 == 0x37
    }
}

/// From `folder`, which is laid out as in Linux's sysfs. It leaves out a device that is being plugged in or pulled out.
pub fn devices(folder: &Path) -> Vec<Device> {
    let mut devices: Vec<Device> = listed(folder).into_iter().flatten().flatten().collect();
    devices.sort_by(|this, that| this.serial.cmp(&that.serial));
    devices
}

/// `None` if any device cannot be read.
pub fn all_devices(folder: &Path) -> Option<Vec<Device>> {
    listed(folder)?.into_iter().collect()
}

fn listed(folder: &Path) -> Option<Vec<Option<Device>>> {
    #[cfg(not(target_os = "linux"))]
    if !folder.exists() {
        return Some(of_system()?.into_iter().map(Some).collect());
    }
    let paths = std::fs::read_dir(folder).ok()?.map(|entry| entry.ok().map(|entry| entry.path()));
    Some(
        paths
            .filter(|path| !path.as_ref().is_some_and(|path| is_interface(path)))
            .map(|path| device_at(&path?))
            .collect(),
    )
}

fn is_interface(path: &Path) -> bool {
    files::name_of(path).contains(':')
}

fn device_at(path: &Path) -> Option<Device> {
    let id = |name| u16::from_str_radix(&attribute(path, name)?, 16).ok();
    let interfaces: Vec<PathBuf> = files::entries(path).into_iter().filter(|inner| is_interface(inner)).collect();
    let mut ports: Vec<PathBuf> = interfaces.iter().flat_map(|inner| files::entries(&inner.join("tty"))).collect();
    ports.sort();
    // The kernel writes a slash in a device's name so.
    let mut ports = ports.iter().map(|port| format!("/dev/{}", files::name_of(port).replace('!', "/")));
    let names = interfaces.iter().filter_map(|inner| attribute(inner, "interface"));
    Some(Device {
        instance: attribute(path, "devnum")
            .map(|number| format!("{} {number}", files::name_of(path)))
            .unwrap_or_default(),
        serial: attribute(path, "serial").unwrap_or_default(),
        port: ports.next(),
        second_port: ports.next(),
        names: names.chain(attribute(path, "product")).collect(),
        // Last, so that a device that has gone meanwhile does not pass for one with no serial.
        vendor: id("idVendor")?,
        product: id("idProduct")?,
    })
}

fn attribute(device: &Path, name: &str) -> Option<String> {
    const LIMIT: u64 = 64 << 10;
    let text = String::from_utf8(files::read(&device.join(name), LIMIT).ok()?).ok()?;
    Some(text.strip_suffix('\n')?.to_owned()).filter(|text| !text.is_empty())
}

#[cfg(not(target_os = "linux"))]
fn of_system() -> Option<Vec<Device>> {
    use nusb::MaybeFuture;
    let device = |info: nusb::DeviceInfo| Device {
        instance: format!("{} {}", info.bus_id(), info.device_address()),
        port: None,
        second_port: None,
        vendor: info.vendor_id(),
        product: info.product_id(),
        serial: info.serial_number().unwrap_or_default().to_owned(),
        names: info
            .interfaces()
            .filter_map(|it| it.interface_string())
            .chain(info.product_string())
            .map(str::to_owned)
            .collect(),
    };
    Some(nusb::list_devices().wait().ok()?.map(device).collect())
}
