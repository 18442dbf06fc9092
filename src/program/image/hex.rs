//! Intel HEX, read as toolchains and editors write it, and written in its plainest form.

use ihex::{ReaderError, Record};

use super::Sparse;
use super::records::{self, HexFile, JOINED};

pub fn parse(text: &str) -> Result<HexFile, String> {
    let mut file = HexFile::default();
    let (mut base, mut segmented, mut ended) = (0u32, false, false);
    records::for_each(text, |line| {
        let record = match line.is_ascii() {
            true => Record::from_record_string(line),
            false => Err(ReaderError::ContainsInvalidCharacters),
        };
        match record.map_err(describe)? {
            Record::EndOfFile => ended = true,
            _ if ended => return Err(JOINED.into()),
            Record::Data { offset, mut value } => {
                // Under a segment base the offset wraps round at 64 KiB.
                let room = 0x1_0000 - usize::from(offset);
                if segmented && value.len() > room {
                    file.add(base, value.split_off(room))?;
                }
                file.add(base + u32::from(offset), value)?;
            }
            Record::ExtendedSegmentAddress(segment) => (base, segmented) = (u32::from(segment) << 4, true),
            Record::ExtendedLinearAddress(upper) => (base, segmented) = (u32::from(upper) << 16, false),
            Record::StartLinearAddress(address) => file.start = Some(address),
            Record::StartSegmentAddress { .. } => {}
        }
        Ok(())
    })?;
    if ended { Ok(file) } else { Err("the end-of-file record is missing, so it may be cut short".into()) }
}

fn describe(error: ReaderError) -> String {
    match error {
        ReaderError::ChecksumMismatch(..) => "the record's checksum is wrong".into(),
        other => format!("not a valid record ({other})"),
    }
}

/// Linear address records and rows of at most 16 bytes that never cross a 64 KiB boundary.
pub fn write(bytes: &Sparse, start: Option<u32>) -> String {
    let mut records = Vec::new();
    let mut upper = None;
    for run in bytes.runs() {
        let (mut address, mut rest) = (run.address, run.bytes.as_slice());
        while !rest.is_empty() {
            if upper.replace(address >> 16) != Some(address >> 16) {
                records.push(Record::ExtendedLinearAddress((address >> 16) as u16));
            }
            let (row, after) = rest.split_at(rest.len().min(16 - address as usize % 16));
            records.push(Record::Data { offset: address as u16, value: row.to_vec() });
            (address, rest) = (address.wrapping_add(row.len() as u32), after);
        }
    }
    records.extend(start.map(Record::StartLinearAddress));
    records.push(Record::EndOfFile);
    ihex::create_object_file_representation(&records).expect("short rows and one end record")
}
