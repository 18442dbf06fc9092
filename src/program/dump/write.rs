//! A dump as the bytes of its file.

use super::record::Stored;
use super::{Dump, NOTE_OWNER, NOTE_TYPE, VERSION, checksum};
use crate::base::{ErrorKind, Failure};

const HEADER_SIZE: u16 = 52;
const SEGMENT_HEADER_SIZE: u16 = 32;
const ET_CORE: u16 = 4;
const EM_ARM: u16 = 40;
const EABI_5: u32 = 5 << 24;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const READ_WRITE: u32 = 6;
const NT_PRSTATUS: u32 = 1;
const NT_GDB_TDESC: u32 = 0xFF00_0000;

impl Dump {
    pub fn to_file(&self) -> Result<Vec<u8>, Failure> {
        let bug = || Failure::new(ErrorKind::Internal, "the dump does not fit its file format");
        let registers = self.registers.named().map(|(name, value)| (name.to_owned(), value)).collect();
        let stored = Stored { cpuid: self.cpu.cpuid, registers, record: self.record.clone() };
        let json = serde_json::to_vec(&stored).map_err(|_| bug())?;

        // Ours is first, so that the start of a file shows it to be a dump.
        let mut notes = note(NOTE_OWNER, NOTE_TYPE, &[words([VERSION, 0]), json].concat());
        notes.extend(note("CORE", NT_PRSTATUS, &self.process_status()));
        notes.extend(note("GDB", NT_GDB_TDESC, target_description().as_bytes()));

        let runs = self.memory.runs();
        let segments = u16::try_from(runs.len() + 1).map_err(|_| bug())?;
        let notes_at = u32::from(HEADER_SIZE) + u32::from(segments) * u32::from(SEGMENT_HEADER_SIZE);
        let mut file = header(segments);
        file.extend(words([PT_NOTE, notes_at, 0, 0, notes.len() as u32, 0, 0, 4]));
        let mut offset = notes_at + notes.len() as u32;
        for span in self.memory.spans() {
            file.extend(words([PT_LOAD, offset, span.start, span.start, span.len, span.len, READ_WRITE, 1]));
            offset = offset.checked_add(span.len).ok_or_else(bug)?;
        }
        file.extend(notes);
        runs.iter().for_each(|run| file.extend(&run.bytes));

        let checksum_at = notes_at as usize + note(NOTE_OWNER, NOTE_TYPE, &[]).len() + 4;
        let sum = checksum(&file, checksum_at).ok_or_else(bug)?;
        file[checksum_at..checksum_at + 4].copy_from_slice(&sum.to_le_bytes());
        Ok(file)
    }

    /// Linux's `elf_prstatus` for Arm, which GDB reads for bare-metal cores too.
    fn process_status(&self) -> Vec<u8> {
        const PROCESS_ID: usize = 6;
        let mut process = [0; 18];
        process[PROCESS_ID] = 1;
        words(process.into_iter().chain(self.registers.general).chain([self.registers.xpsr, 0, 0]))
    }
}

fn header(segments: u16) -> Vec<u8> {
    let mut header = b"\x7FELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    header.extend([ET_CORE, EM_ARM].map(u16::to_le_bytes).concat());
    header.extend(words([1, 0, HEADER_SIZE.into(), 0, EABI_5]));
    header.extend([HEADER_SIZE, SEGMENT_HEADER_SIZE, segments, 0, 0, 0].map(u16::to_le_bytes).concat());
    header
}

fn note(owner: &str, kind: u32, content: &[u8]) -> Vec<u8> {
    let mut note = words([owner.len() as u32 + 1, content.len() as u32, kind]);
    for part in [&[owner.as_bytes(), &[0]].concat(), content] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    note
}

/// Tells GDB that this is an M-profile core, so that it unwinds through exception frames.
fn target_description() -> String {
    let numbered = (0..13).map(|number| format!(r#"<reg name="r{number}" bitsize="32"/>"#)).collect::<String>();
    let named = r#"<reg name="sp" bitsize="32" type="data_ptr"/><reg name="lr" bitsize="32"/><reg name="pc" bitsize="32" type="code_ptr"/><reg name="xpsr" bitsize="32" regnum="25"/>"#;
    let feature = format!(r#"<feature name="org.gnu.gdb.arm.m-profile">{numbered}{named}</feature>"#);
    format!("<target><architecture>arm</architecture>{feature}</target>\0")
}

fn words(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
