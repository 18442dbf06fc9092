//! The power meters that the user has named, in the board file or in `STLINK_MCP_POWER_METER`.

use super::ProbeSerial;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MeterPort {
    Path(String),
    /// The second port of the STLINK-V3PWR that has this serial.
    OfV3pwr(ProbeSerial),
}

impl MeterPort {
    pub fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        Some(ProbeSerial::parse(text).map_or_else(|| Self::Path(text.to_owned()), Self::OfV3pwr))
    }
}

/// One `[[power_meter]]`, or one item of the setting.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MeterEntry {
    /// Of the board that it supplies. With none, that is the only board attached.
    pub probe: Option<ProbeSerial>,
    pub port: Option<MeterPort>,
    pub max_millivolts: Option<u32>,
}

/// A meter whose port is known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedMeter {
    pub probe: Option<ProbeSerial>,
    pub port: MeterPort,
    pub max_millivolts: Option<u32>,
}

/// `PORT`, a V3PWR's `SERIAL`, or `SERIAL=PORT`, with commas between several.
pub fn parse_setting(text: &str) -> Result<Vec<MeterEntry>, String> {
    let item = |text: &str| {
        let (probe, port) = match text.split_once('=') {
            Some((serial, port)) => (Some(ProbeSerial::parse(serial)?), MeterPort::parse(port)?),
            None => (ProbeSerial::parse(text), MeterPort::parse(text)?),
        };
        Some(MeterEntry { probe, port: Some(port), max_millivolts: None })
    };
    let items = text.split(',').map(str::trim).filter(|text| !text.is_empty());
    let wrong = |text| format!("{text:?} is not a port, a serial of 8 to 64 hex digits, or SERIAL=port");
    let entries = items.map(|text| item(text).ok_or_else(|| wrong(text))).collect::<Result<Vec<_>, _>>()?;
    check(&entries).map(|()| entries)
}

/// Whether each board has one meter, and each meter one board.
pub fn check(entries: &[MeterEntry]) -> Result<(), String> {
    for (at, entry) in entries.iter().enumerate() {
        let others = &entries[..at];
        match &entry.probe {
            None if entries.len() > 1 => return Err("with several meters, each needs its probe's serial".into()),
            Some(probe) if others.iter().any(|other| other.probe == entry.probe) => {
                return Err(format!("probe {probe} has two meters"));
            }
            _ if entry.port.is_some() && others.iter().any(|other| other.port == entry.port) => {
                return Err("one meter is given for two probes".into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// The setting's ports win over the file's. A probe that is given no port is itself a V3PWR.
pub fn combined(of_file: &[MeterEntry], of_setting: &[MeterEntry]) -> Vec<NamedMeter> {
    let mut entries = of_file.to_vec();
    let is_one_each = of_file.len() == 1 && of_setting.len() == 1;
    for set in of_setting {
        let is_same = |filed: &&mut MeterEntry| {
            filed.probe == set.probe || is_one_each && (filed.probe.is_none() || set.probe.is_none())
        };
        match entries.iter_mut().find(is_same) {
            Some(filed) => (filed.probe, filed.port) = (set.probe.clone().or(filed.probe.take()), set.port.clone()),
            None => entries.push(set.clone()),
        }
    }
    let named = |MeterEntry { probe, port, max_millivolts }| {
        Some(NamedMeter { port: port.or(probe.clone().map(MeterPort::OfV3pwr))?, probe, max_millivolts })
    };
    entries.into_iter().filter_map(named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_stays_with_its_own_board() {
        let filed = [MeterEntry { probe: ProbeSerial::parse("AAAAAAAA"), port: None, max_millivolts: Some(1800) }];
        let limits = |setting| {
            let meters = combined(&filed, &parse_setting(setting).unwrap());
            meters.iter().map(|meter| meter.max_millivolts).collect::<Vec<_>>()
        };
        assert_eq!([limits(""), limits("COM3"), limits("aaaaaaaa=COM3")], [[Some(1800)]; 3]);
        assert_eq!(limits("BBBBBBBB=COM3"), [Some(1800), None]);
    }

    #[test]
    fn a_setting_that_leaves_a_doubt_is_refused() {
        for text in ["COM3,COM4", "x=COM3", "AAAAAAAA=", "AAAAAAAA,AAAAAAAA=COM3", "AAAAAAAA=COM3,BBBBBBBB=COM3"] {
            assert!(parse_setting(text).is_err(), "{text}");
        }
    }
}
