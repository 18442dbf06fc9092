//! Reading a dump file, which may be damaged, of a later version or something else altogether.

use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, ProgramHeader32};
use object::read::elf::{FileHeader, ProgramHeader};

use super::record::Stored;
use super::{Dump, NOTE_OWNER, NOTE_TYPE, VERSION, checksum};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::{CoreRegisters, Cpu};
use crate::program::image::{Run, Sparse};

/// Whether `file` has our note, of whatever version.
pub fn is_dump(file: &[u8]) -> bool {
    own_note(file).is_some()
}

impl Dump {
    pub fn parse(file: &[u8], name: &str) -> Result<Self, Failure> {
        let invalid = |problem: &str| {
            Failure::new(ErrorKind::DumpInvalid, format!("{name} cannot be used: {problem}"))
                .next("Give a file that save_dump wrote, whole and unchanged.")
        };
        let note = own_note(file).ok_or_else(|| invalid("it is not a dump, or its start is damaged"))?;
        let (&[version, sum], json) = note
            .split_at_checked(8)
            .and_then(|(head, json)| Some((<&[[u8; 4]; 2]>::try_from(head.as_chunks().0).ok()?, json)))
            .ok_or_else(|| invalid("its note is cut short"))?;
        let version = u32::from_le_bytes(version);
        if version > VERSION {
            let problem = format!("it has format version {version}, and this stlink-witness reads up to {VERSION}");
            return Err(invalid(&problem).next("Read it with a newer stlink-witness."));
        }
        let sum_at = note.as_ptr().addr() - file.as_ptr().addr() + 4;
        if checksum(file, sum_at) != Some(u32::from_le_bytes(sum)) {
            return Err(invalid("its checksum is wrong, so it was cut short or changed"));
        }
        let Stored { cpuid, registers, record } =
            serde_json::from_slice(json).map_err(|error| invalid(&format!("its note is malformed ({error:.200})")))?;
        Ok(Self {
            cpu: Cpu::from_cpuid(cpuid).ok_or_else(|| invalid("its CPUID is of no known core"))?,
            registers: CoreRegisters::from_named(registers).ok_or_else(|| invalid("it lacks core registers"))?,
            memory: memory(file).ok_or_else(|| invalid("its segments overlap or lie outside it"))?,
            record,
        })
    }
}

fn segments(file: &[u8]) -> Option<&[ProgramHeader32<Le>]> {
    let header = FileHeader32::<Le>::parse(file).ok().filter(|header| header.e_type(Le) == elf::ET_CORE)?;
    header.program_headers(Le, file).ok()
}

fn own_note(file: &[u8]) -> Option<&[u8]> {
    let note = segments(file)?.first()?.notes(Le, file).ok()??.next().ok()??;
    (note.name() == NOTE_OWNER.as_bytes() && note.n_type(Le).0 == NOTE_TYPE).then(|| note.desc())
}

fn memory(file: &[u8]) -> Option<Sparse> {
    // Segments that share bytes could otherwise ask for far more memory than the file takes.
    let mut budget = file.len();
    let loads = segments(file)?.iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD);
    let runs = loads.map(|segment| {
        let bytes = segment.data(Le, file).ok()?;
        budget = budget.checked_sub(bytes.len())?;
        Some(Run { address: segment.p_vaddr(Le), bytes: bytes.to_vec() })
    });
    Sparse::from_runs(runs.collect::<Option<Vec<Run>>>()?).ok()
}
