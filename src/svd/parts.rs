//! Part names, as devices, boards and SVD files spell them.

use crate::base::{DeviceId, pattern};

/// The part line in a name, in upper case, such as `F407`. An `X` stands for any character.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartLine(String);

impl PartLine {
    /// From a name such as `STM32F407VG`, `STM32H745_CM7` or `F42xxx`.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let found = pattern!(r"^(?:STM?32)?((?:WBA|MP)[0-9X][0-9A-Z]{0,2}|(?:W[BL]|[A-Z][0-9])[0-9A-Z]{0,2})");
        Some(Self(found.captures(&name)?[1].chars().take(5).collect()))
    }

    /// From a name such as `NUCLEO-H743ZI`, `B-U585I-IOT02A` or `STM32N6570-DK`.
    pub fn of_board(board: &str) -> Option<Self> {
        Self::of(&pattern!(r"(?:-|32)((?:WBA?|WL|[A-Z])[0-9][0-9A-Z]+)").captures(board)?[1])
    }

    /// The lines that a chip may be of.
    pub fn of_device(id: Option<DeviceId>, name: &str) -> Vec<Self> {
        let name = id.and_then(narrower_name).unwrap_or(name);
        let mut previous = String::new();
        let mut lines = Vec::new();
        for piece in name.split('/') {
            let piece = piece.trim().trim_start_matches("STM32").trim_start_matches("ST32");
            let piece: String = piece.chars().take_while(char::is_ascii_alphanumeric).collect();
            previous = completed(&piece, &previous);
            lines.extend(Self::of(&previous));
        }
        lines
    }

    /// Whether one part could be of both lines.
    pub fn meets(&self, other: &Self) -> bool {
        self.same_series(other)
            && self.pairs(other).all(|(ours, theirs)| ours == theirs || ours == 'X' || theirs == 'X')
    }

    /// Whether `other` leaves open nothing that this line fixes.
    pub fn is_spelt_out_by(&self, other: &Self) -> bool {
        self.pairs(other).all(|(ours, theirs)| ours == 'X' || ours == theirs)
    }

    pub fn same_series(&self, other: &Self) -> bool {
        self.0.get(..2) == other.0.get(..2) && self.0.starts_with("WBA") == other.0.starts_with("WBA")
    }

    fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (char, char)> + 'a {
        self.0.chars().zip(other.0.chars())
    }
}

/// For IDs whose device name also fits other dies, or does not parse.
fn narrower_name(id: DeviceId) -> Option<&'static str> {
    Some(match id.0 {
        0x415 => "L47x/L48x",
        0x450 => "H74x/H75x",
        0x480 => "H7A/H7B",
        0x483 => "H72x/H73x",
        0x485 => "H7R/H7S",
        0x495 => "WB5x/WB3x",
        0x497 => "WL5x/WLEx",
        _ => return None,
    })
}

/// A later piece of a name may give only its ending: `H533/523`, `G0B0xx/B1xx`, `F411xC/E`. Both are ASCII.
fn completed(piece: &str, previous: &str) -> String {
    let is_whole = piece.len() > 1 && piece.get(..1) == previous.get(..1);
    if is_whole {
        return piece.to_owned();
    }
    let letters = previous.bytes().take_while(u8::is_ascii_uppercase).count();
    let kept = previous.len().saturating_sub(piece.len()).max(letters);
    format!("{}{piece}", &previous[..kept])
}
