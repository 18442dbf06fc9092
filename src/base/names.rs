//! Names of probes, devices and debug interfaces.

use std::fmt;

/// A probe's serial number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProbeSerial(String);

impl ProbeSerial {
    /// A serial that a probe can be selected by: 8 to 64 hex digits, in any case.
    pub fn parse(text: &str) -> Option<Self> {
        let serial = Self(text.trim().to_ascii_uppercase());
        serial.is_selectable().then_some(serial)
    }

    /// Whatever a listing printed: some working ST-LINK/V2 dongles have serials such as `R`.
    pub fn as_listed(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|| Self(text.trim().to_owned()))
    }

    /// One that is not hex is named by the hex of its bytes, as ST's tools do for an older ST-LINK/V2.
    pub fn of_usb(text: &str) -> Self {
        let as_hex: String = text.chars().map(|byte| format!("{:02X}", u32::from(byte))).collect();
        Self::parse(text).or_else(|| Self::parse(&as_hex)).unwrap_or_else(|| Self::as_listed(text))
    }

    /// ST's programmer ignores an `sn=` that is not hex and answers from the first probe.
    pub fn is_selectable(&self) -> bool {
        (8..=64).contains(&self.0.len()) && self.0.chars().all(|c| c.is_ascii_hexdigit())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A form that is safe as a file name.
    pub fn file_stem(&self) -> String {
        if self.is_selectable() { self.0.clone() } else { "unnamed".to_owned() }
    }
}

impl fmt::Display for ProbeSerial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The 12-bit ID that an STM32 reports, such as 0x413.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub u16);

impl DeviceId {
    /// Stands for a chip of another maker, which has no such ID.
    pub const NOT_AN_STM32: Self = Self(0);

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        text.get(..2).filter(|prefix| prefix.eq_ignore_ascii_case("0x"))?;
        let id = u16::try_from(super::parse_address(text)?).ok()?;
        (id <= 0xFFF).then_some(Self(id))
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:03X}", self.0)
    }
}

/// The programs that reach a probe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EngineKind {
    St,
    OpenOcd,
}

impl EngineKind {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::St, Self::OpenOcd].into_iter().find(|kind| kind.name().eq_ignore_ascii_case(text.trim()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::St => "st",
            Self::OpenOcd => "openocd",
        }
    }
}

/// The wires between probe and target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Interface {
    #[default]
    Swd,
    Jtag,
}

impl Interface {
    pub fn name(self) -> &'static str {
        match self {
            Self::Swd => "swd",
            Self::Jtag => "jtag",
        }
    }
}

/// The known name that a misspelt one most likely meant.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let part = given.len() > 2 && (name.contains(&given) || given.contains(&name));
        strsim::jaro_winkler(&given, &name) + if part { 1.0 } else { 0.0 }
    };
    known
        .into_iter()
        .map(|name| (likeness(name), name))
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
