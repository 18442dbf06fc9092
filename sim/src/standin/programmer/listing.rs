//! `-l`.

use super::args::Listing;
use super::output::Output;
use crate::link::{Holder, ProbeInfo};
use crate::model::{Model, OLD_FIRMWARE};
use crate::quirk::Quirk;

pub fn print(out: Output, listing: &Listing, probes: &[ProbeInfo]) {
    let probes: Vec<_> = probes.iter().filter_map(|probe| Some((probe, Model::named(&probe.model).ok()?))).collect();
    if !listing.probes_only {
        out.line("=====  DFU Interface   =====\n\nNo STM32 device in DFU mode connected\n");
        out.line("===== J-Link Interface =====\nNo J-Link/flasher probe detected.");
    }
    out.line("===== STLink Interface =====");
    if probes.is_empty() {
        out.line("No ST-Link detected!\n");
    } else {
        print_probes(out, listing, &probes);
    }
    if !listing.probes_only {
        print_serial_ports(out, &probes);
    }
}

fn print_probes(out: Output, listing: &Listing, probes: &[(&ProbeInfo, &Model)]) {
    let opens = |probe: &ProbeInfo| probe.holder.is_none_or(|holder| holder == Holder::Daemon && listing.shared);
    for _ in probes.iter().filter(|(probe, _)| !opens(probe)) {
        out.line("ST-LINK error (DEV_CONNECT_ERR)");
    }
    out.line("\n-------- Connected ST-LINK Probes List --------");
    for (index, (probe, model)) in probes.iter().enumerate() {
        let (firmware, name) = match opens(probe) {
            false => ("", None),
            true if probe.has(Quirk::OldFirmware) => (OLD_FIRMWARE, None),
            true => (model.probe.firmware, model.probe.board_name),
        };
        let counted = opens(probe) && probe.powered && listing.counts_ports;
        out.line(format!(
            "\nST-Link Probe {index} :\n   ST-LINK SN  : {}\n   ST-LINK FW  : {firmware}\n   \
             Access Port Number  : {}\n   Board Name  : {}",
            probe.shown_serial(),
            if counted { model.probe.access_ports } else { 0 },
            name.unwrap_or_default(),
        ));
    }
    out.line(format!("{}\n", "-".repeat(47)));
}

/// A stand-alone ST-LINK/V2 has no port of its own. The order is not that of the probes.
fn print_serial_ports(out: Output, probes: &[(&ProbeInfo, &Model)]) {
    let with_ports = probes.iter().rev().filter_map(|(probe, model)| Some((probe, model, model.probe.board_name?)));
    out.line("=====  UART Interface  =====\n");
    out.line(format!("Total number of serial ports available: {}\n", with_ports.clone().count()));
    for (probe, model, name) in with_ports {
        let location = probe.console.to_string_lossy();
        out.line(format!(
            "Board Name  : {name}\nST-LINK SN: {}\nPort: {}\nLocation: {location}\n\
             Description: {}\nManufacturer: STMicroelectronics\n",
            probe.shown_serial(),
            location.trim_start_matches("/dev/"),
            if model.probe.firmware.starts_with("V3") { "STLINK-V3" } else { "STM32 STLink" },
        ));
    }
}
