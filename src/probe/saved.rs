//! A dump file, read in this call, as the observations that a target would give.

use std::path::Path;

use super::{Journal, Look, Readout, Sealed, Sequel, Snapshot};
use crate::base::{ErrorKind, Failure, Span, files};
use crate::cortexm::{CCR, CoreState, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, ICSR, VTOR};
use crate::dump::{self, Dump};
use crate::image::{Run, Sparse};

const RANGES_NAMED: usize = 6;

/// A file whose checksum was right.
#[derive(Debug)]
pub struct Saved {
    pub dump: Dump,
    pub file_bytes: usize,
    look: Look,
}

impl Saved {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (file, name) = (files::read(path, dump::FILE_LIMIT)?, files::name_of(path));
        let dump = Dump::parse(&file, &name)?;
        let look = look_of(&dump).ok_or_else(|| {
            Failure::new(ErrorKind::DumpInvalid, format!("{name} cannot be used: it lacks the system registers"))
                .next("Give a file that save_dump wrote.")
        })?;
        Ok(Self { dump, file_bytes: file.len(), look })
    }

    /// What the core was doing before it was halted for the dump.
    pub fn state(&self) -> CoreState {
        self.look.state()
    }

    /// Makes the result `simulated` by where the dump came from, whatever is attached now.
    pub fn note_origin(&self, journal: &Journal) {
        journal.simulated(self.dump.record.simulated);
    }

    /// What the dump lacks is taken from `constant`, the read-only bytes of an ELF.
    pub fn readout(&self, spans: &[Span], constant: &Sparse) -> Result<Readout, Failure> {
        let memory = &self.dump.memory;
        let run = |span: Span| {
            let byte = |address| memory.byte(address).or_else(|| constant.byte(address));
            let pieced = || (span.start..=span.last()).map(byte).collect::<Option<Vec<u8>>>();
            let bytes = memory.get(span).map(<[u8]>::to_vec).or_else(pieced);
            bytes.map(|bytes| Run { address: span.start, bytes })
        };
        // Whole words, as from a target, except at the odd end of a section.
        let widest = |span: Span| run(span.aligned(4)).or_else(|| run(span)).ok_or_else(|| self.lacks(span));
        let values = Span::merge(spans.iter().copied(), 0).into_iter().map(widest).collect::<Result<_, _>>()?;
        Ok(Readout::of_values(values, self.look.clone(), memory.word(CCR).unwrap_or(0), true))
    }

    pub fn snapshot(&self, spans: &[Span], constant: &Sparse) -> Result<Snapshot, Failure> {
        Ok(Snapshot {
            registers: self.dump.registers.clone(),
            readout: self.readout(spans, constant)?,
            torn: self.dump.record.torn.clone(),
            sequel: Sequel::Untouched,
            _sealed: Sealed,
        })
    }

    fn lacks(&self, span: Span) -> Failure {
        let ram = self.dump.memory.spans().filter(|held| held.start < 0xE000_0000 && held.len > 4);
        let ram: Vec<String> = ram.take(RANGES_NAMED).map(|held| held.to_string()).collect();
        let message = format!("{span} is not in the dump, or not all of it; the dump has {}", ram.join(", "));
        Failure::new(ErrorKind::NotInDump, message)
            .next("Give elf_path for code and constants. Peripherals can be read only on the board.")
    }
}

fn look_of(dump: &Dump) -> Option<Look> {
    let (memory, core) = (&dump.memory, &dump.record.core);
    let faults = match dump.cpu.is_mainline() {
        true => {
            let words = memory.get(FAULT_REGISTERS)?.as_chunks().0.iter().copied().map(u32::from_le_bytes);
            Some(FaultRegisters::from_words(&words.collect::<Vec<_>>())?)
        }
        false => None,
    };
    Some(Look {
        first_dhcsr: Dhcsr(core.dhcsr),
        dhcsr: Dhcsr(core.dhcsr),
        demcr: core.demcr,
        dfsr: core.dfsr,
        vtor: memory.word(VTOR)?,
        pc_samples: core.pc_samples.clone(),
        exceptions: vec![Exception::active(memory.word(ICSR)?)],
        held_back: None,
        counts: Vec::new(),
        faults,
        reset_flags: core.reset_flags,
        pending: 0,
        trace_is_ours: false,
        interrupted: false,
    })
}
