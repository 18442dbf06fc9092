//! The probes on USB that OpenOCD has a driver for. It has no command that lists them.

use crate::base::{Interface, ProbeSerial};
use crate::engine::usb::Device;

const SEGGER: u16 = 0x1366;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adapter {
    StLink,
    JLink,
    CmsisDap,
}

impl Adapter {
    pub fn name(self) -> &'static str {
        match self {
            Self::StLink => "ST-LINK",
            Self::JLink => "J-Link",
            Self::CmsisDap => "CMSIS-DAP",
        }
    }

    pub fn driver(self) -> &'static str {
        match self {
            Self::StLink => "st-link",
            Self::JLink => "jlink",
            Self::CmsisDap => "cmsis-dap",
        }
    }

    pub fn transport(self, interface: Interface) -> &'static str {
        match (self, interface) {
            (Self::StLink, Interface::Swd) => "dapdirect_swd",
            (Self::StLink, Interface::Jtag) => "dapdirect_jtag",
            _ => interface.name(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct UsbProbe {
    pub adapter: Adapter,
    pub serial: ProbeSerial,
    pub product: u16,
    /// The serial as OpenOCD's driver wants it.
    pub selector: String,
    pub port: Option<String>,
}

impl UsbProbe {
    pub fn of(device: &Device) -> Option<Self> {
        let adapter = match () {
            () if device.is_stlink() => Adapter::StLink,
            () if device.names.iter().any(|name| name.contains("CMSIS-DAP")) => Adapter::CmsisDap,
            () if device.vendor == SEGGER => Adapter::JLink,
            () => return None,
        };
        let serial = ProbeSerial::of_usb(&device.serial);
        let selector = match adapter {
            Adapter::StLink if serial.as_str().len() == 24 => serial.to_string(),
            // It takes a number, and a leading zero would make that octal.
            Adapter::JLink => device.serial.trim_start_matches('0').to_owned(),
            _ => device.serial.clone(),
        };
        Some(Self { adapter, serial, product: device.product, selector, port: device.port.clone() })
    }
}
