//! Reading memory and the core's state through run control.

use std::sync::Arc;

use async_trait::async_trait;

use super::Debugger;
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::cortexm::{
    CCR, CPUID, Cpu, DEMCR, DFSR, DHCSR, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, NVIC_ISPR0, VTOR,
};
use crate::devicedb::Part;
use crate::effects::ClearedRead;
use crate::engine::{Control, Register, false_data};
use crate::program::image::{Run, Sparse};
use crate::session::hold::{self, TimeLimit};
use crate::session::ledger::Ledger;
use crate::session::look::PC_SAMPLES;
use crate::session::readout::{begin_read, end_read};
use crate::session::{AfterHalt, Board, ImageReads, Look, ReadBack, Readable, Readout, Sealed, Snapshot};

impl Debugger {
    /// With no look at the core.
    pub async fn bytes(&mut self, read: ClearedRead) -> Result<Vec<u8>, Failure> {
        let limit = TimeLimit::of(&self.board).for_transfer(read.span().len as usize);
        limit.on(fetch(&mut *hold::of(&mut self.board)?.control, read.span())).await
    }
}

#[async_trait]
impl Readable for Debugger {
    fn cpu(&self) -> Cpu {
        self.board.identity.cpu
    }

    fn part(&self) -> Arc<Part> {
        self.board.part()
    }

    fn ledger(&self) -> &Ledger {
        self.board.ledger()
    }

    /// A halted core is awake, so it needs no witness, and the readout's `image` is all that was read.
    async fn read(&mut self, reads: Vec<ClearedRead>, _: ImageReads) -> Result<Readout, Failure> {
        let (board, mut values) = (&mut self.board, Vec::new());
        let limit = TimeLimit::of(board).for_transfer(reads.iter().map(|read| read.span().len as usize).sum());
        let (cpu, from) = (board.identity.cpu, board.ledger().now());
        for read in &reads {
            begin_read(board, read);
            values.push(Run {
                address: read.span().start,
                bytes: limit.on(fetch(&mut *hold::of(board)?.control, read.span())).await?,
            });
            end_read(board, read);
        }
        let (look, ccr) = limit.on(look(&mut *hold::of(board)?.control, cpu, Vec::new())).await?;
        let mut look = recorded(board, look);
        look.during.iter_mut().for_each(|during| during.from = from);
        // The server has cleared DFSR, or it is from before the hold.
        look.dfsr = 0;
        Ok(Readout {
            image: Ok(ReadBack::awake(Sparse::from_runs(values.clone()).unwrap_or_default())),
            registers: reads.iter().flat_map(ClearedRead::registers).cloned().collect(),
            in_halt: true,
            ..Readout::of_values(values, look, ccr)
        })
    }

    async fn snapshot(
        &mut self,
        _: &Look,
        reads: Vec<ClearedRead>,
        optional: Vec<ClearedRead>,
    ) -> Result<Snapshot, Failure> {
        let mut runs = Vec::new();
        for read in optional {
            let span = read.span();
            runs.extend(self.bytes(read).await.ok().map(|bytes| Run { address: span.start, bytes }));
        }
        let image = Ok(ReadBack::awake(Sparse::from_runs(runs).unwrap_or_default()));
        let readout = Readout { image, ..self.read(reads, ImageReads::default()).await? };
        let registers = super::control::registers(&mut self.board).await?;
        Ok(Snapshot { registers, readout, torn: None, after: AfterHalt::Untouched, _sealed: Sealed })
    }

    fn board(&mut self) -> Option<&mut Board> {
        Some(&mut self.board)
    }
}

/// Whether a running core can only be seen by halting it.
pub(in crate::session) fn is_only_way_in(board: &Board) -> bool {
    board.probe.state().hold.as_ref().is_some_and(|hold| hold.control.must_halt_to_read())
}

pub(in crate::session) async fn look_by_halting(board: &mut Board, counts: &[ClearedRead]) -> Result<Look, Failure> {
    let (limit, cpu) = (TimeLimit::of(board), board.identity.cpu);
    let look = limit.on(look_between_halts(&mut *hold::of(board)?.control, cpu, counts)).await?;
    if look.was_caught_at_reset() {
        hold::note_servers_reset(&mut board.probe);
    }
    let look = recorded(board, look);
    board.saw_pc(look.fresh_samples());
    board.probe.state_mut().turn.has_seen_core = true;
    Ok(look)
}

/// VTOR is left out: under a debugger the program may run past its own change of it between any two looks.
fn recorded(board: &mut Board, look: Look) -> Look {
    Look { during: Some(board.probe.take_in_words(&[(DHCSR, look.dhcsr.0)])), ..look }
}

async fn fetch(control: &mut dyn Control, span: Span) -> Result<Vec<u8>, Failure> {
    control.read(span).await.map_err(|failure| {
        Failure::new(ErrorKind::ReadFailed, format!("{span} could not be read ({})", failure.message))
            .next("Check that this part has memory there.")
    })
}

/// The PC and the active exception.
async fn position(control: &mut dyn Control) -> Result<(u32, Option<Exception>), Failure> {
    Ok((control.register(Register::Pc).await?, Exception::active(control.register(Register::Xpsr).await?)))
}

/// The halted core, and CCR. `earlier` has where it was at other halts.
async fn look(
    control: &mut dyn Control,
    cpu: Cpu,
    earlier: Vec<(u32, Option<Exception>)>,
) -> Result<(Look, u32), Failure> {
    let faults = match cpu.is_mainline() {
        true => {
            let words: Vec<u32> = control.read(FAULT_REGISTERS).await?.chunks(4).map(word_of).collect();
            FaultRegisters::from_words(&words)
        }
        false => None,
    };
    let (pc_samples, exceptions) = earlier.into_iter().chain([position(control).await?]).unzip();
    let mut words = [DHCSR, DEMCR, DFSR, VTOR, CCR, NVIC_ISPR0, CPUID];
    for word in &mut words {
        *word = control.word(*word).await?;
    }
    let [dhcsr, demcr, dfsr, vtor, ccr, pending, cpuid] = words;
    if cpuid != cpu.cpuid {
        return Err(false_data(cpuid));
    }
    let look = Look {
        during: None,
        dbgmcu: None,
        first_dhcsr: Dhcsr(dhcsr),
        dhcsr: Dhcsr(dhcsr),
        demcr,
        dfsr,
        vtor,
        pc_samples,
        exceptions,
        held_back: None,
        counts: Vec::new(),
        faults,
        reset_flags: None,
        pending,
        trace_is_ours: false,
        interrupted: false,
    };
    Ok((look, ccr))
}

async fn look_between_halts(control: &mut dyn Control, cpu: Cpu, wanted: &[ClearedRead]) -> Result<Look, Failure> {
    let mut counts = Vec::new();
    let (mut earlier, mut interrupted) = (Vec::new(), control.interrupt().await?);
    while interrupted && earlier.len() + 1 < PC_SAMPLES {
        earlier.push(position(control).await?);
        for address in wanted.iter().map(|count| count.span().start) {
            counts.push((address, control.word(address).await?));
        }
        control.resume().await?;
        interrupted = control.interrupt().await?;
    }
    let seen = look(control, cpu, earlier).await;
    if interrupted {
        control.resume().await?;
    }
    Ok(Look { interrupted, counts, ..seen?.0 })
}
