//! Runs of bytes at addresses, and their Intel HEX form.

use ihex::Record;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub address: u32,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

impl Segment {
    pub fn end(&self) -> u64 {
        u64::from(self.address) + self.bytes.len() as u64
    }
}

/// Joins adjacent records. `None` if the text is not Intel HEX.
pub fn from_intel_hex(text: &str) -> Option<Vec<Segment>> {
    let mut segments: Vec<Segment> = Vec::new();
    let mut base = 0u32;
    for record in ihex::Reader::new(text) {
        match record.ok()? {
            Record::ExtendedLinearAddress(upper) => base = u32::from(upper) << 16,
            Record::ExtendedSegmentAddress(paragraph) => base = u32::from(paragraph) << 4,
            Record::Data { offset, value } if !value.is_empty() => {
                let address = base.checked_add(offset.into())?;
                match segments.last_mut() {
                    Some(last) if last.end() == u64::from(address) => last.bytes.extend(value),
                    _ => segments.push(Segment { address, bytes: value }),
                }
            }
            _ => {}
        }
    }
    Some(segments)
}
