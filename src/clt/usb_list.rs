//! The ST-LINK probes in the system's list of USB devices, as Linux's sysfs lays it out.

use std::path::Path;

use crate::base::{ProbeSerial, files};

const ST_VENDOR: &str = "0483";
/// Every ST-LINK's product ID starts so, and a target's own USB port seldom does.
const PROBE_PRODUCTS: &str = "37";
const ATTRIBUTE_LIMIT: u64 = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct UsbProbe {
    socket: String,
    product: String,
    /// The system gives a device a new one each time it is plugged in.
    number: String,
    serial: String,
}

impl UsbProbe {
    /// `None` if there are none or several, or if any device cannot be read.
    pub fn sole(folder: &Path) -> Option<Self> {
        let mut found = None;
        for entry in std::fs::read_dir(folder).ok()? {
            let device = entry.ok()?.path();
            let socket = files::name_of(&device);
            let attribute = |name| {
                let text = String::from_utf8(files::read(&device.join(name), ATTRIBUTE_LIMIT).ok()?).ok()?;
                Some(text.strip_suffix('\n')?.to_owned()).filter(|text| !text.is_empty())
            };
            let is_interface = socket.contains(':');
            if is_interface || attribute("idVendor")? != ST_VENDOR {
                continue;
            }
            let product = attribute("idProduct")?;
            if !product.starts_with(PROBE_PRODUCTS) {
                continue;
            }
            let probe = Self { socket, product, number: attribute("devnum")?, serial: attribute("serial")? };
            if found.replace(probe).is_some() {
                return None;
            }
        }
        found
    }

    /// An older ST-LINK/V2 gives USB the bytes of its serial, which ST's tools print as hex.
    pub fn has_serial(&self, serial: &ProbeSerial) -> bool {
        let as_hex: String = self.serial.chars().map(|byte| format!("{:02X}", u32::from(byte))).collect();
        self.serial.eq_ignore_ascii_case(serial.as_str()) || as_hex == serial.as_str()
    }
}
