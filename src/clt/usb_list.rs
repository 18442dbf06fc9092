//! The ST-LINK probe in the system's list of USB devices.

use std::path::Path;

use crate::base::ProbeSerial;
use crate::engine::usb::{self, Device};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct UsbProbe(Device);

impl UsbProbe {
    /// `None` if there are none or several, or if any device cannot be read.
    pub fn sole(folder: &Path) -> Option<Self> {
        let probes: Vec<Device> = usb::all_devices(folder)?.into_iter().filter(Device::is_stlink).collect();
        let [probe] = <[Device; 1]>::try_from(probes).ok()?;
        (!probe.instance.is_empty() && !probe.serial.is_empty()).then_some(Self(probe))
    }

    pub fn has_serial(&self, serial: &ProbeSerial) -> bool {
        self.0.serial.eq_ignore_ascii_case(serial.as_str()) || ProbeSerial::of_usb(&self.0.serial) == *serial
    }
}
