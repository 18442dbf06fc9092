//! A dump file, read in this call, as the observations that a target would give.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use super::ledger::Ledger;
use super::{AfterHalt, Board, ImageReads, Look, Readable, Readout, Sealed, Snapshot};
use crate::base::{Advice, ErrorKind, Failure, Span, files};
use crate::cortexm::{CCR, CoreState, Cpu, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, ICSR, VTOR};
use crate::devicedb::Part;
use crate::effects::ClearedRead;
use crate::program::dump::{self, Dump};
use crate::program::image::{Run, Sparse};

const RANGES_NAMED: usize = 6;

/// A file whose checksum was right.
#[derive(Debug)]
pub struct Saved {
    pub dump: Dump,
    pub file_bytes: usize,
    pub(super) look: Look,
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
}

pub struct DumpReader {
    pub saved: Saved,
    pub part: Arc<Part>,
    /// The read-only bytes of an ELF, for what the dump lacks.
    pub constant: Sparse,
}

impl DumpReader {
    /// `words`, or as much of them as there is at the odd end of a section.
    fn run(&self, words: Span) -> Result<Run, Failure> {
        let memory = &self.saved.dump.memory;
        if let Some(bytes) = memory.get(words) {
            return Ok(Run { address: words.start, bytes: bytes.to_vec() });
        }
        let byte = |address| memory.byte(address).or_else(|| self.constant.byte(address));
        let address = (words.start..=words.last()).take(4).find(|&address| byte(address).is_some());
        let run = address.map(|address| Run { address, bytes: (address..=words.last()).map_while(byte).collect() });
        run.filter(|run| run.span().aligned(4) == words).ok_or_else(|| self.lacks(words))
    }

    fn lacks(&self, span: Span) -> Failure {
        let ram = self.saved.dump.memory.spans().filter(|held| held.start < 0xE000_0000 && held.len > 4);
        let ram: Vec<String> = ram.take(RANGES_NAMED).map(|held| held.to_string()).collect();
        let message = format!("{span} is not in the dump, or not all of it; the dump has {}", ram.join(", "));
        Failure::new(ErrorKind::NotInDump, message).next(
            Advice::to_add("elf_path", "Give elf_path for code and constants.", "")
                .and("Peripherals can be read only on the board."),
        )
    }
}

#[async_trait]
impl Readable for DumpReader {
    fn cpu(&self) -> Cpu {
        self.saved.dump.cpu
    }

    fn part(&self) -> Arc<Part> {
        self.part.clone()
    }

    fn ledger(&self) -> &Ledger {
        static NOTHING_HAPPENS: Ledger = Ledger::EMPTY;
        &NOTHING_HAPPENS
    }

    async fn read(&mut self, reads: Vec<ClearedRead>, _: ImageReads) -> Result<Readout, Failure> {
        let values = reads.iter().map(|read| self.run(read.span())).collect::<Result<_, _>>()?;
        let ccr = self.saved.dump.memory.word(CCR).unwrap_or(0);
        Ok(Readout { in_halt: true, ..Readout::of_values(values, self.saved.look.clone(), ccr) })
    }

    async fn snapshot(&mut self, _: &Look, reads: Vec<ClearedRead>, _: Vec<ClearedRead>) -> Result<Snapshot, Failure> {
        Ok(Snapshot {
            registers: self.saved.dump.registers.clone(),
            readout: self.read(reads, ImageReads::default()).await?,
            torn: self.saved.dump.record.torn.clone(),
            after: AfterHalt::Untouched,
            _sealed: Sealed,
        })
    }

    fn board(&mut self) -> Option<&mut Board> {
        None
    }

    fn dump(&self) -> Option<&Saved> {
        Some(&self.saved)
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
        during: None,
        dbgmcu: None,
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
