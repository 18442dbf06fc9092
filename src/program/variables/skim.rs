//! A quick pass over one unit's entries. Most are members and the like, which it steps over without decoding them.

use gimli::{Abbreviation, AttributeValue, DwAt, Reader as _, UnitOffset, constants as dw};

use super::dwarf::{Reader, Unit};

/// The codes of abbreviations that take one byte.
const SHORT_CODES: usize = 0x80;

/// An entry that was asked for.
pub struct Skimmed<'a> {
    pub offset: UnitOffset,
    pub abbreviation: &'a Abbreviation,
    /// Its own, not that of an entry which it completes.
    pub name: Option<AttributeValue<Reader>>,
}

pub fn has(abbreviation: &Abbreviation, name: DwAt) -> bool {
    abbreviation.attributes().iter().any(|attribute| attribute.name() == name)
}

/// Visits each entry that `is_wanted`, in order. `None` if some could not be read.
pub fn skim(unit: &Unit, is_wanted: impl Fn(&Abbreviation) -> bool, mut visit: impl FnMut(Skimmed<'_>)) -> Option<()> {
    let unwanted_len = |code: usize| match unit.abbreviations.get(code as u64) {
        // It ends a list of children.
        _ if code == 0 => Some(1),
        Some(found) if !is_wanted(found) => {
            found.attributes().iter().try_fold(1, |len, attribute| Some(len + attribute.size(&unit.header)?))
        }
        _ => None,
    };
    let lens: [Option<usize>; SHORT_CODES] = std::array::from_fn(unwanted_len);
    let root = unit.root_offset().0;
    let entries = unit.header.range_from(UnitOffset(root)..).ok()?;
    let (bytes, mut at) = (entries.bytes(), 0);
    while let Some(&code) = bytes.get(at) {
        if let Some(&Some(len)) = lens.get(usize::from(code)) {
            at += len;
            continue;
        }
        let offset = UnitOffset(root + at);
        let mut raw = unit.entries_raw(Some(offset)).ok()?;
        if let Some(abbreviation) = raw.read_abbreviation().ok()? {
            let (attributes, is_wanted) = (abbreviation.attributes(), is_wanted(abbreviation));
            let named = attributes.iter().position(|it| is_wanted && it.name() == dw::DW_AT_name);
            let (before, mut rest) = attributes.split_at(named.unwrap_or(attributes.len()));
            raw.skip_attributes(before).ok()?;
            let name = rest.split_off_first().map(|&name| raw.read_attribute(name)).transpose().ok()?;
            raw.skip_attributes(rest).ok()?;
            if is_wanted {
                visit(Skimmed { offset, abbreviation, name: name.map(|name| name.value()) });
            }
        }
        at = raw.next_offset().0 - root;
    }
    (at == entries.len()).then_some(())
}
