//! The output of `-l`. A serial shows both as a probe and beside its port, so sections matter.

use super::{known, labelled, plain_text, transcript};
use crate::base::{EngineKind, ProbeSerial, pattern};
use crate::engine::{ListedPort, ListedProbe};

#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub probes: Vec<ListedProbe>,
    pub ports: Vec<ListedPort>,
    pub errors: Vec<String>,
    /// The list of probes was seen to end. Without that, more may be attached.
    pub is_whole: bool,
}

impl Listing {
    /// `None` unless the output has a probe section, so that a crash does not read as no probes.
    pub fn parse(output: &str) -> Option<Self> {
        let text = plain_text(output);
        if !pattern!(r"STLink Interface|ST-Link Probe [0-9]|No ST-Link detected").is_match(&text) {
            return None;
        }
        let mut listing = Self { errors: transcript::errors(&text), ..Self::default() };
        listing.is_whole = text.contains("No ST-Link detected");
        let (mut in_probe, mut port_owner) = (false, None);
        for line in text.lines().map(str::trim) {
            if line.starts_with("=====") || line.starts_with("-----") {
                listing.is_whole |= in_probe;
                (in_probe, port_owner) = (false, None);
            }
            let Some((label, value)) = labelled(line) else { continue };
            match (label, listing.probes.last_mut().filter(|_| in_probe)) {
                _ if label.starts_with("ST-Link Probe") => {
                    (in_probe, listing.is_whole) = (true, false);
                    let serial = ProbeSerial::as_listed("");
                    listing.probes.push(ListedProbe {
                        engine: EngineKind::St,
                        adapter: None,
                        serial,
                        firmware: None,
                        board: None,
                        access_ports: None,
                    });
                }
                ("ST-LINK SN", Some(probe)) => probe.serial = ProbeSerial::as_listed(value),
                ("ST-LINK FW", Some(probe)) => probe.firmware = known(value),
                ("Board Name", Some(probe)) => probe.board = known(value),
                ("Access Port Number", Some(probe)) => probe.access_ports = value.parse().ok(),
                ("ST-LINK SN", None) => port_owner = known(value).map(|serial| ProbeSerial::as_listed(&serial)),
                ("Port", _) => listing.ports.push(ListedPort {
                    name: value.into(),
                    location: value.into(),
                    serial: port_owner.take(),
                }),
                ("Location", _) => listing.ports.last_mut().into_iter().for_each(|port| port.location = value.into()),
                _ => {}
            }
        }
        Some(listing)
    }
}
