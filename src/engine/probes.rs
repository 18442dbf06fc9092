//! The probes that are attached.

use crate::base::{Advice, EngineKind, ErrorKind, Failure, ProbeSerial};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    /// An earlier list will do, if the system shows that it is still true.
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedProbe {
    pub serial: ProbeSerial,
    pub engine: EngineKind,
    /// What kind of probe it is, where it was listed without being opened.
    pub adapter: Option<&'static str>,
    pub firmware: Option<String>,
    pub board: Option<String>,
    /// How many there are, not which to use.
    pub access_ports: Option<u8>,
}

impl ListedProbe {
    /// A probe that could not be opened is listed all the same, with junk or nothing in its fields.
    pub fn is_readable(&self) -> bool {
        self.firmware.is_some() || self.adapter.is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedPort {
    pub name: String,
    pub location: String,
    pub serial: Option<ProbeSerial>,
}

#[derive(Debug, Clone)]
pub struct ProbeList {
    pub probes: Vec<ListedProbe>,
    pub ports: Vec<ListedPort>,
    /// The list was seen to end. Without that, more may be attached.
    pub is_whole: bool,
    /// What kept a probe from being opened, if the cause is known.
    pub trouble: Option<Failure>,
}

impl ProbeList {
    pub fn port_of(&self, serial: &ProbeSerial) -> Option<&ListedPort> {
        self.ports.iter().find(|port| port.serial.as_ref() == Some(serial))
    }

    /// The probe to use when none was named. An unreadable one counts: it may be the one meant.
    pub fn sole_probe(&self) -> Result<ProbeSerial, Failure> {
        match self.probes.as_slice() {
            [] | [_] if !self.is_whole => Err(self.trouble.clone().unwrap_or_else(|| {
                Failure::new(
                    ErrorKind::ToolFailed,
                    "the programmer broke off its list, so another probe may be attached",
                )
                .next(Advice::to_add(
                    "probe_serial",
                    "Call again, or give probe_serial.",
                    "Call again.",
                ))
            })),
            [probe] if probe.is_readable() || probe.serial.is_selectable() => Ok(probe.serial.clone()),
            [] | [_] => Err(self.trouble.clone().unwrap_or_else(|| {
                Failure::new(ErrorKind::NoProbe, "no probe is attached")
                    .next("Plug it in. On Linux it needs udev rules, then a replug.")
            })),
            probes => {
                let serials: Vec<&str> = probes.iter().map(|probe| probe.serial.as_str()).collect();
                let step = match probes.iter().any(|probe| probe.is_readable() && !probe.serial.is_selectable()) {
                    true => "Give probe_serial. A probe whose serial is not hex works only as the sole probe attached.",
                    false => "Give probe_serial; list_probes shows which board each is on.",
                };
                let message =
                    format!("{} probes are attached ({}) and none was named", serials.len(), serials.join(", "));
                Err(Failure::new(ErrorKind::SeveralProbes, message).next(step))
            }
        }
    }
}
