//! Reading and changing a target through GDB, while a call has its core halted.

use super::look::PC_SAMPLES;
use super::ram_load::enter;
use super::target::false_data;
use super::{Look, ReadBack, Readout, Stop, Target};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::clt::gdb::Gdb;
use crate::cortexm::{
    CCR, CPUID, Comparators, Cpu, DEMCR, DFSR, DHCSR, DWT_CTRL, Dhcsr, Exception, FAULT_REGISTERS, FP_CTRL,
    FaultRegisters, NVIC_ISPR0, VTOR,
};
use crate::effects::{self, ClearedRead};
use crate::image::{Run, Sparse, VectorTable};

impl Target {
    pub(super) fn is_driven(&mut self) -> bool {
        self.state().hold.as_ref().is_some_and(|hold| hold.control.driving)
    }

    /// [`Self::read`] for a halted core, which needs no second connection to the probe.
    pub(super) async fn read_halted(&mut self, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
        let patience = self.patience().for_transfer(reads.iter().map(|read| read.span().len as usize).sum());
        let (cpu, mut values) = (self.identity.cpu, Vec::new());
        for read in &reads {
            self.note_read_begun(read);
            let bytes = patience.on(fetch(&mut self.hold()?.gdb, read.span())).await?;
            self.note_read_done(read);
            values.push(Run { address: read.span().start, bytes });
        }
        let (look, ccr) = patience.on(look(&mut self.hold()?.gdb, cpu, Vec::new())).await?;
        // The server has cleared DFSR, or it is from before the hold.
        let look = Look { dfsr: 0, ..look };
        Ok(Readout {
            image: Ok(ReadBack::awake(Sparse::from_runs(values.clone()).unwrap_or_default())),
            registers: reads.iter().flat_map(ClearedRead::registers).cloned().collect(),
            ..Readout::of_values(values, look, ccr, true)
        })
    }

    /// For a server that cannot share the probe: the only way to the core is through GDB, by halts.
    pub(super) fn must_halt_to_look(&mut self) -> bool {
        self.state().hold.as_ref().is_some_and(|hold| !hold.shared)
    }

    pub(super) async fn look_by_halting(&mut self, counts: &[ClearedRead]) -> Result<Look, Failure> {
        let (patience, cpu) = (self.patience(), self.identity.cpu);
        patience.on(look_between_halts(&mut self.hold()?.gdb, cpu, counts)).await
    }

    pub async fn comparators(&mut self) -> Result<Comparators, Failure> {
        let (patience, gdb) = (self.patience(), &mut self.hold()?.gdb);
        Ok(Comparators::new(patience.on(gdb.word(FP_CTRL)).await?, patience.on(gdb.word(DWT_CTRL)).await?))
    }

    /// The instructions that start in `code`.
    pub async fn instructions(&mut self, code: ClearedRead, within: Span) -> Result<Vec<(u32, String)>, Failure> {
        let Some(span) = code.span().intersection(within) else { return Ok(Vec::new()) };
        self.patience().on(self.hold()?.gdb.disassemble(span)).await
    }

    /// Stops both watchdogs whenever the core is halted. Fails unless the bits read back set.
    pub async fn freeze_watchdogs(&mut self) -> Result<(), Failure> {
        let (patience, journal) = (self.patience(), self.errand.journal.clone());
        for &(register, bits) in self.part().watchdog_freezes() {
            let before = patience.on(self.hold()?.gdb.peripheral_word(register)).await?;
            if before & bits == bits {
                continue;
            }
            let change = format!("DBGMCU {}: watchdog freeze bits set, until release_probe", hex(register));
            journal.changed(&change);
            self.recall_dbgmcu_bits(register, bits & !before);
            let gdb = &mut self.hold()?.gdb;
            patience.on(gdb.write(register, &(before | bits).to_le_bytes())).await?;
            let after = patience.on(gdb.peripheral_word(register)).await?;
            if after == before {
                journal.undone(&change);
            }
            if after & bits != bits {
                let (register, after) = (hex(register), hex(after));
                let message = format!("the watchdogs are not frozen: DBGMCU {register} read back as {after}");
                return Err(Failure::new(ErrorKind::WriteFailed, message)
                    .next("On an STM32C0, F0, G0, L0 or U0, have the firmware turn on DBGMCU's clock in the RCC."));
            }
        }
        Ok(())
    }

    /// Resets the core and halts it before its first instruction. Also returns the reset vector, if known.
    pub async fn restart_halted(&mut self) -> Result<(Stop, Option<u32>), Failure> {
        let (_, vector) = self.reset_held().await?;
        Ok((self.halted_core().await?, vector))
    }

    /// A reset boots flash, and the last run has used up a RAM program's initial values. So this
    /// loads it again, and points the core at its start.
    pub async fn reload_halted(&mut self, bytes: &Sparse, vectors: VectorTable) -> Result<(Stop, ReadBack), Failure> {
        let read_back = self.write_held(bytes).await?;
        self.patience().on(enter(&mut self.hold()?.gdb, vectors)).await?;
        Ok((self.halted_core().await?, read_back))
    }

    /// Moves the PC past the program's own BKPT, which would halt the core again at once.
    pub async fn skip_breakpoint_instruction(&mut self, stop: &Stop) -> Result<Stop, Failure> {
        self.journal().changed(format!("PC: moved past the BKPT instruction at {}", hex(stop.pc())));
        self.patience().on(self.hold()?.gdb.set_register("pc", stop.pc().wrapping_add(2))).await?;
        self.halted_core().await
    }
}

async fn fetch(gdb: &mut Gdb, span: Span) -> Result<Vec<u8>, Failure> {
    let outcome = async {
        if !effects::has_registers(span) {
            return gdb.read(span).await;
        }
        let mut bytes = Vec::new();
        for address in (span.start..=span.last()).step_by(4) {
            bytes.extend(gdb.peripheral_word(address).await?.to_le_bytes());
        }
        Ok(bytes)
    };
    outcome.await.map_err(|failure| {
        Failure::new(ErrorKind::ReadFailed, format!("{span} could not be read ({})", failure.message))
            .next("Check that this part has memory there.")
    })
}

/// The PC and the active exception.
async fn whereabouts(gdb: &mut Gdb) -> Result<(u32, Option<Exception>), Failure> {
    Ok((gdb.register("pc").await?, Exception::active(gdb.register("xpsr").await?)))
}

/// The halted core, and CCR. `earlier` has where it was at other halts.
async fn look(gdb: &mut Gdb, cpu: Cpu, earlier: Vec<(u32, Option<Exception>)>) -> Result<(Look, u32), Failure> {
    let faults = match cpu.is_mainline() {
        true => FaultRegisters::from_words(&gdb.words(FAULT_REGISTERS).await?),
        false => None,
    };
    let (pc_samples, exceptions) = earlier.into_iter().chain([whereabouts(gdb).await?]).unzip();
    let mut words = [DHCSR, DEMCR, DFSR, VTOR, CCR, NVIC_ISPR0, CPUID];
    for word in &mut words {
        *word = gdb.word(*word).await?;
    }
    let [dhcsr, demcr, dfsr, vtor, ccr, pending, cpuid] = words;
    if cpuid != cpu.cpuid {
        return Err(false_data(cpuid));
    }
    let look = Look {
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

async fn look_between_halts(gdb: &mut Gdb, cpu: Cpu, wanted: &[ClearedRead]) -> Result<Look, Failure> {
    let mut counts = Vec::new();
    let (mut earlier, mut interrupted) = (Vec::new(), gdb.interrupt().await?);
    while interrupted && earlier.len() + 1 < PC_SAMPLES {
        earlier.push(whereabouts(gdb).await?);
        for address in wanted.iter().map(|count| count.span().start) {
            counts.push((address, gdb.word(address).await?));
        }
        gdb.resume().await?;
        interrupted = gdb.interrupt().await?;
    }
    let seen = look(gdb, cpu, earlier).await;
    if interrupted {
        gdb.resume().await?;
    }
    Ok(Look { interrupted, counts, ..seen?.0 })
}
