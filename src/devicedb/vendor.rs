//! STM32CubeProgrammer's device database, read in place: its licence lets us ship none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesStart, Event};

use super::{FlashGeometry, SpecialArea, vendor_flash};
use crate::base::{DeviceId, Span, files, pattern};

const FILE_LIMIT: u64 = 16 << 20;
const DEPTH_LIMIT: usize = 64;
const ELEMENT_LIMIT: usize = 1 << 18;
/// Those that are kept.
const ATTRIBUTES: [&str; 8] = ["address", "size", "occurrence", "name", "number", "config", "mask", "value"];
const SECURE_ALIAS_BIT: u32 = 0x1000_0000;

/// One file of the database.
#[derive(Debug, Clone)]
pub struct Device {
    pub id: DeviceId,
    pub series: String,
    pub sram_bases: BTreeSet<u32>,
    pub flash_bases: BTreeSet<u32>,
    pub geometry: FlashGeometry,
    pub special_areas: Vec<SpecialArea>,
}

impl Device {
    /// The SRAM bases that are not just the secure view of another.
    pub fn ram_banks(&self) -> Vec<u32> {
        let is_alias = |base: u32| base & SECURE_ALIAS_BIT != 0 && self.sram_bases.contains(&(base ^ SECURE_ALIAS_BIT));
        self.sram_bases.iter().copied().filter(|&base| !is_alias(base)).collect()
    }

    /// The lowest base: any other is the secure view.
    pub fn flash_base(&self) -> Option<u32> {
        self.flash_bases.first().copied()
    }
}

/// The file of each device ID, going by name. A plain name beats one with a suffix.
pub fn index(folder: &Path) -> BTreeMap<DeviceId, PathBuf> {
    let mut index = BTreeMap::new();
    for path in files::entries(folder) {
        let name = files::name_of(&path);
        let found = pattern!(r"(?i)^STM32_Prog_DB_(0x[0-9A-F]+)(_.*)?\.xml$").captures(&name);
        if let Some(id) = found.and_then(|found| DeviceId::parse(&found[1])) {
            index.entry(id).or_insert(path);
        }
    }
    index
}

pub fn find(folder: &Path, id: DeviceId) -> Option<Result<Device, String>> {
    let path = index(folder).remove(&id)?;
    let device = read(&path).and_then(|device| match device.id == id {
        true => Ok(device),
        false => Err(format!("it describes device {}", device.id)),
    });
    Some(device.map_err(|problem| format!("{} cannot be used: {problem}", path.display())))
}

pub fn read(path: &Path) -> Result<Device, String> {
    let bytes = files::read(path, FILE_LIMIT).map_err(|failure| failure.message)?;
    let document = Element::parse(&files::decode_text(&bytes))?;
    let root = document.find(&["Root", "Device"]).into_iter().next().ok_or("it has no Device element")?;
    let mut device = Device {
        id: DeviceId::parse(root.text_of("DeviceID")).ok_or("its DeviceID is unreadable")?,
        series: root.text_of("Series").to_owned(),
        sram_bases: BTreeSet::new(),
        flash_bases: BTreeSet::new(),
        geometry: FlashGeometry::default(),
        special_areas: Vec::new(),
    };
    let mut flash_spans = Vec::new();
    for memory in root.find(&["Peripherals", "Peripheral"]) {
        let spans: Vec<Span> = memory.find(&["Configuration", "Parameters"]).iter().filter_map(|p| p.span()).collect();
        let special = |name| spans.iter().map(move |&span| SpecialArea { name, span });
        match memory.text_of("Name") {
            "Embedded SRAM" => device.sram_bases.extend(spans.iter().map(|span| span.start)),
            "Embedded Flash" => {
                device.flash_bases.extend(spans.iter().map(|span| span.start));
                device.geometry = vendor_flash::geometry(root, memory);
                flash_spans.extend(spans);
            }
            "OTP" | "OTP Memory" => device.special_areas.extend(special("OTP")),
            "MirrorOptionBytes" => device.special_areas.extend(special("option bytes")),
            "Data EEPROM" => device.special_areas.extend(special("data EEPROM")),
            _ => {}
        }
    }
    // TrustZone parts list their main flash a second time, as "Data EEPROM".
    let is_flash = |area: &SpecialArea| {
        area.span.start >> 24 == 0x0C || flash_spans.iter().any(|flash| flash.contains(area.span.start))
    };
    device.special_areas.retain(|area| !is_flash(area));
    Ok(device)
}

/// Always hex, but found with blanks round it, a `U` suffix, and no prefix or two.
pub(super) fn number(text: &str) -> Option<u32> {
    let text = text.trim().to_ascii_lowercase();
    u32::from_str_radix(text.trim_start_matches("0x").trim_end_matches('u'), 16).ok()
}

#[derive(Default)]
pub(super) struct Element {
    name: String,
    text: String,
    attributes: Vec<(&'static str, String)>,
    children: Vec<Element>,
}

impl Element {
    fn parse(xml: &str) -> Result<Self, String> {
        let mut reader = quick_xml::Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let (mut current, mut parents, mut closed) = (Self::default(), Vec::new(), 0);
        loop {
            match reader.read_event().map_err(|error| format!("it is not well-formed XML ({error})"))? {
                Event::Start(_) if parents.len() == DEPTH_LIMIT => return Err("it is nested too deeply".into()),
                Event::Start(tag) => parents.push(std::mem::replace(&mut current, Self::opened(&tag))),
                Event::End(_) if closed == ELEMENT_LIMIT => return Err("it has too many elements".into()),
                Event::End(_) => {
                    closed += 1;
                    let child = std::mem::replace(&mut current, parents.pop().ok_or("it closes too many elements")?);
                    current.children.push(child);
                }
                Event::Text(text) => current.text.push_str(&text.xml10_content()),
                Event::Eof if parents.is_empty() => return Ok(current),
                Event::Eof => return Err("it is cut short".into()),
                _ => {}
            }
        }
    }

    fn opened(tag: &BytesStart<'_>) -> Self {
        let attribute = |name| Some((name, tag.try_get_attribute(name).ok()??.value.into_owned()));
        let attributes = ATTRIBUTES.into_iter().filter_map(attribute).collect();
        Self { name: tag.name().0.to_owned(), attributes, ..Self::default() }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, attribute: &str) -> Option<u32> {
        number(self.attribute(attribute)?)
    }

    pub fn span(&self) -> Option<Span> {
        Some(Span::new(self.number("address")?, self.number("size").unwrap_or(0)))
    }

    pub fn children(&self) -> &[Element] {
        &self.children
    }

    pub fn find(&self, path: &[&str]) -> Vec<&Element> {
        let Some((first, rest)) = path.split_first() else { return vec![self] };
        self.children.iter().filter(|child| child.name == *first).flat_map(|child| child.find(rest)).collect()
    }

    pub fn text_of(&self, child: &str) -> &str {
        self.find(&[child]).first().map_or("", |child| child.text.trim())
    }
}
