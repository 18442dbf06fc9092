//! The fields that a connect prints. Any may be absent or repeated; the first counts.

use super::{hex_number, known, labelled};
use crate::base::{DeviceId, pattern};
use crate::engine::{Connection, FlashSize};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Banner {
    pub serial: Option<String>,
    pub firmware: Option<String>,
    pub board: Option<String>,
    pub voltage: Option<f64>,
    pub swd_khz: Option<u32>,
    pub jtag_khz: Option<u32>,
    pub connect_mode: Option<String>,
    pub device_id: Option<DeviceId>,
    pub revision: Option<String>,
    pub device_name: Option<String>,
    pub cpu: Option<String>,
    pub flash_size: Option<FlashSize>,
    /// The connect says that it has set DBGMCU's low-power bits.
    pub enables_low_power_debug: bool,
}

impl Banner {
    pub(super) fn parse(text: &str) -> Self {
        let field = |labels: &[&str]| {
            text.lines()
                .filter_map(labelled)
                .filter(|(label, _)| labels.contains(label))
                .find_map(|(_, value)| known(value))
        };
        let khz = |label| field(&[label])?.split_whitespace().next()?.parse().ok();
        Self {
            serial: field(&["ST-LINK SN"]),
            firmware: field(&["ST-LINK FW"]),
            board: field(&["Board"]),
            // The decimal sign follows the locale.
            voltage: field(&["Voltage"]).and_then(|volts| volts.trim_end_matches('V').replace(',', ".").parse().ok()),
            swd_khz: khz("SWD freq"),
            jtag_khz: khz("JTAG freq"),
            connect_mode: field(&["Connect mode"]),
            device_id: field(&["Device ID"]).and_then(|id| u16::try_from(hex_number(&id)?).ok()).map(DeviceId),
            revision: field(&["Revision ID"]),
            device_name: field(&["Device name"]),
            cpu: field(&["Device CPU"]),
            flash_size: field(&["Flash size", "NVM size"]).and_then(|size| flash_size(&size)),
            enables_low_power_debug: text.contains("Debug in Low Power mode enabled"),
        }
    }

    pub fn connection(&self) -> Connection {
        let Self { firmware, board, revision, device_name, .. } = self.clone();
        Connection {
            probe_firmware: firmware,
            board,
            voltage: self.voltage,
            clock_khz: self.swd_khz.or(self.jtag_khz),
            device_id: self.device_id.filter(|_| self.serial.is_some()),
            revision,
            device_name,
            flash_size: self.flash_size,
            enables_low_power_debug: self.enables_low_power_debug,
            is_cut_short: false,
        }
    }
}

fn flash_size(text: &str) -> Option<FlashSize> {
    let found = pattern!(r"^([0-9]+(?:[.,][0-9]+)?) ?([KM])Bytes").captures(text)?;
    let kib = found[1].replace(',', ".").parse::<f64>().ok()? * if &found[2] == "M" { 1024.0 } else { 1.0 };
    // A failed read of the size register shows as 63.999 MBytes.
    let sound = kib.fract() == 0.0 && (1.0..=16_384.0).contains(&kib);
    sound.then(|| FlashSize { kib: kib as u32, is_default: text.contains("(default)") })
}
