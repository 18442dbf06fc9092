//! Intel HEX, read as toolchains and editors write it, and written in its plainest form.

use ihex::{ReaderError, Record};

use super::{Run, Sparse};
use crate::base::files;

/// Text in another encoding is converted, which takes several times its size.
const CONVERSION_LIMIT: usize = 32 << 20;
/// Records that do not continue the one before.
const RUN_LIMIT: usize = 1 << 18;

/// The contents of a HEX file.
pub struct HexFile {
    pub runs: Vec<Run>,
    /// The value of a start linear address record.
    pub start: Option<u32>,
}

impl HexFile {
    fn add(&mut self, address: u32, bytes: Vec<u8>) {
        match self.runs.last_mut() {
            Some(last) if last.span().end() == u64::from(address) => last.bytes.extend(bytes),
            _ => self.runs.push(Run { address, bytes }),
        }
    }
}

pub fn parse_saved(data: &[u8]) -> Result<HexFile, String> {
    if data.len() > CONVERSION_LIMIT && !data.is_ascii() {
        return Err(format!("it is not plain text, as one of more than {} MiB must be", CONVERSION_LIMIT >> 20));
    }
    parse(&files::decode_text(data))
}

pub fn parse(text: &str) -> Result<HexFile, String> {
    let mut file = HexFile { runs: Vec::new(), start: None };
    let (mut base, mut segmented, mut ended) = (0u32, false, false);
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        // Old DOS tools end a file with Ctrl-Z.
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\x1A');
        let problem = |what: &str| format!("line {}: {what}", index + 1);
        if line.is_empty() {
            continue;
        }
        if ended {
            return Err(problem("there is more after the end-of-file record, as when two files are joined"));
        }
        if file.runs.len() > RUN_LIMIT {
            return Err(problem(&format!("the data is in more than {RUN_LIMIT} separate pieces")));
        }
        let record = match line.is_ascii() {
            true => Record::from_record_string(line),
            false => Err(ReaderError::ContainsInvalidCharacters),
        };
        match record.map_err(|error| problem(&describe(error)))? {
            Record::Data { offset, mut value } => {
                // Under a segment base the offset wraps round at 64 KiB.
                let room = 0x1_0000 - usize::from(offset);
                if segmented && value.len() > room {
                    file.add(base, value.split_off(room));
                }
                file.add(base + u32::from(offset), value);
            }
            Record::ExtendedSegmentAddress(segment) => (base, segmented) = (u32::from(segment) << 4, true),
            Record::ExtendedLinearAddress(upper) => (base, segmented) = (u32::from(upper) << 16, false),
            Record::StartLinearAddress(address) => file.start = Some(address),
            Record::StartSegmentAddress { .. } => {}
            Record::EndOfFile => ended = true,
        }
    }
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
