//! Reading and changing a target through GDB, while a call has its core halted.

use super::marker::Mark;
use super::ram_load::{enter, transfer_time};
use super::target::false_data;
use super::{Look, ReadBack, Readout, Sealed, Stop, Target};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::clt::gdb::Gdb;
use crate::cortexm::{
    CCR, CCR_DATA_CACHE, CPUID, Comparators, Cpu, DEMCR, DHCSR, DWT_CTRL, Dhcsr, Exception, FAULT_REGISTERS, FP_CTRL,
    FaultRegisters, VTOR,
};
use crate::effects::{self, ClearedRead};
use crate::image::{Run, Sparse, VectorTable};

impl Target {
    pub(super) fn is_driven(&mut self) -> bool {
        self.state().hold.as_ref().is_some_and(|hold| hold.control.driving)
    }

    /// [`Self::read`] for a halted core, which needs no second connection to the probe.
    pub(super) async fn read_halted(&mut self, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
        let (mut patience, cpu, mut values) = (self.patience(), self.identity.cpu, Vec::new());
        let transfer = transfer_time(reads.iter().map(|read| read.span().len as usize).sum());
        self.errand.allow(transfer);
        patience.1 += transfer;
        for read in &reads {
            self.note_read_begun(read);
            let bytes = patience.on(fetch(&mut self.hold()?.gdb, read.span())).await?;
            self.note_read_done(read);
            values.push(Run { address: read.span().start, bytes });
        }
        let (look, ccr) = patience.on(look(&mut self.hold()?.gdb, cpu)).await?;
        let bytes = Sparse::from_runs(values.clone()).unwrap_or_default();
        Ok(Readout {
            look,
            data_cache_on: ccr & CCR_DATA_CACHE != 0,
            image: Ok(ReadBack { bytes, asleep: false, _sealed: Sealed }),
            witness: Vec::new(),
            flash_witness: None,
            registers: reads.iter().flat_map(ClearedRead::registers).cloned().collect(),
            in_halt: true,
            values,
        })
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
            let gdb = &mut self.hold()?.gdb;
            let before = patience.on(gdb.peripheral_word(register)).await?;
            if before & bits == bits {
                continue;
            }
            let change = format!("DBGMCU {}: watchdog freeze bits set, until power is removed", hex(register));
            journal.changed(&change);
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

/// The core and CCR. DFSR is left out: the server has cleared it, or it is from before the hold.
async fn look(gdb: &mut Gdb, cpu: Cpu) -> Result<(Look, u32), Failure> {
    let mut words = [DHCSR, DEMCR, VTOR, CCR, Mark::register(cpu), CPUID];
    let faults = match cpu.is_mainline() {
        true => FaultRegisters::from_words(&gdb.words(FAULT_REGISTERS).await?),
        false => None,
    };
    let (pc, xpsr) = (gdb.register("pc").await?, gdb.register("xpsr").await?);
    for word in &mut words {
        *word = gdb.word(*word).await?;
    }
    let [dhcsr, demcr, vtor, ccr, priorities, cpuid] = words;
    if cpuid != cpu.cpuid {
        return Err(false_data(cpuid));
    }
    let look = Look {
        first_dhcsr: Dhcsr(dhcsr),
        dhcsr: Dhcsr(dhcsr),
        demcr,
        dfsr: 0,
        vtor,
        pc_samples: vec![pc],
        exceptions: vec![Exception::active(xpsr)],
        faults,
        reset_flags: None,
        priorities,
        interrupted: false,
    };
    Ok((look, ccr))
}
