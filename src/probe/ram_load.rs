//! Loading a program into RAM and starting it, through the GDB server.

use std::time::Duration;

use super::hold::Hold;
use super::look::PC_SAMPLES;
use super::target::false_data;
use super::{Look, ReadBack, Sealed, Seen, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::gdb::Gdb;
use crate::cortexm::{
    CPUID, Cpu, DEMCR, DEMCR_TRCENA, DFSR, DHCSR, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, HaltedCore, VTOR,
    XPSR_THUMB,
};
use crate::image::{Run, Sparse, VectorTable};

/// Slower than any probe at its default clock.
const SLOWEST_BYTES_PER_SECOND: u64 = 10_000;

pub(super) fn transfer_time(bytes: usize) -> Duration {
    Duration::from_secs(bytes as u64 / SLOWEST_BYTES_PER_SECOND)
}

impl Target {
    /// Resets the target, writes `bytes` and reads them back. The core stays halted.
    pub async fn load_ram(&mut self, bytes: &Sparse, share: bool) -> Result<ReadBack, Failure> {
        self.open_hold(share).await?;
        let _usb = self.clear_the_way().await?;
        self.reset_held().await?;
        let loaded = self.write_held(bytes).await?;
        self.clear_stale_rtt(bytes).await?;
        Ok(loaded)
    }

    async fn clear_stale_rtt(&mut self, loaded: &Sparse) -> Result<(), Failure> {
        // A block that is part of the image has just been written afresh.
        if self.rtt_start_address().is_some_and(|address| loaded.word(address).is_some()) {
            self.note_rtt_cleared(true);
        } else if let Some(address) = self.stale_id() {
            let (errand, limit) = (self.errand.clone(), self.station.settings.tool_timeout);
            let gdb = &mut self.hold()?.gdb;
            let clear = async { gdb.write(address, &[0; 4]).await.and(gdb.word(address).await) };
            let word = errand.answer_from("GDB", limit, clear).await?;
            self.note_rtt_cleared(word.is_ok_and(|word| word == 0));
        }
        Ok(())
    }

    /// Resets and halts the core, and returns it with the reset vector, if that is known.
    pub(super) async fn reset_held(&mut self) -> Result<(HaltedCore, Option<u32>), Failure> {
        let (identity, errand) = (self.identity.clone(), self.errand.clone());
        errand.journal.reset(Seen::Unknown);
        let limit = self.station.settings.tool_timeout;
        let boot = identity.part.boot_address();
        let hold = self.hold()?;
        let outcome = errand.answer_from("GDB", limit, reset(&mut hold.gdb, identity.cpu, boot)).await;
        let (stopped, reset_vector) = outcome.and_then(|outcome| outcome).map_err(|failure| hold.quoted_in(failure))?;
        self.note_reset(Some(stopped), reset_vector);
        self.note_reset_seen();
        self.state().console.mark_now();
        Ok((stopped, reset_vector))
    }

    pub(super) async fn write_held(&mut self, bytes: &Sparse) -> Result<ReadBack, Failure> {
        let (errand, limit) = (self.errand.clone(), self.station.settings.tool_timeout);
        let transfer = transfer_time(2 * bytes.len());
        errand.allow(transfer);
        self.note_load();
        for span in bytes.spans() {
            self.journal().changed(format!("RAM {span}: overwritten"));
        }
        let hold = self.hold()?;
        let outcome = errand.answer_from("GDB", limit + transfer, write_and_read(&mut hold.gdb, bytes)).await;
        let (bytes, demcr) = outcome.and_then(|outcome| outcome).map_err(|failure| hold.quoted_in(failure))?;
        if demcr & DEMCR_TRCENA != 0 {
            self.journal().changed("DEMCR.TRCENA: set by ST's GDB server");
        }
        Ok(ReadBack { bytes, asleep: false, _sealed: Sealed })
    }

    /// Starts what [`Self::load_ram`] loaded, and lets go of the probe unless `keep`.
    pub async fn start_loaded(&mut self, vectors: VectorTable, keep: bool) -> Result<(), Failure> {
        let (errand, limit) = (self.errand.clone(), self.station.settings.tool_timeout);
        errand.within(limit, self.state().console.mark_start_as("load")).await?;
        let hold = self.hold()?;
        let start = async {
            enter(&mut hold.gdb, vectors).await?;
            if keep { hold.gdb.resume().await } else { hold.gdb.detach().await }
        };
        let outcome = errand.answer_from("GDB", limit, start).await;
        outcome.and_then(|outcome| outcome).map_err(|failure| hold.quoted_in(failure))?;
        self.shut_out = false;
        match keep {
            true => self.keep_hold(),
            false => drop(self.drop_hold().await),
        }
        Ok(())
    }

    /// For a server that cannot share the probe: the only way to the core is through GDB, by halts.
    pub(super) async fn look_by_halting(&mut self) -> Result<Look, Failure> {
        let (errand, limit, cpu) = (self.errand.clone(), self.station.settings.tool_timeout, self.identity.cpu);
        errand.answer_from("GDB", limit, look(&mut self.hold()?.gdb, cpu)).await?
    }

    pub(super) fn hold(&mut self) -> Result<&mut Hold, Failure> {
        self.state().hold.as_mut().ok_or_else(|| Failure::new(ErrorKind::Internal, "no GDB server is running"))
    }
}

/// Sets the core up as a reset would, had it booted from `vectors`.
pub(super) async fn enter(gdb: &mut Gdb, vectors: VectorTable) -> Result<(), Failure> {
    gdb.set_register("sp", vectors.initial_sp).await?;
    gdb.set_register("xpsr", XPSR_THUMB).await?;
    gdb.set_register("pc", vectors.reset & !1).await
}

/// Without this reset, a program inherits the interrupts that the last one enabled.
async fn reset(gdb: &mut Gdb, cpu: Cpu, boot: Option<u32>) -> Result<(HaltedCore, Option<u32>), Failure> {
    gdb.reset().await?;
    let cpuid = gdb.word(CPUID).await?;
    match Cpu::from_cpuid(cpuid) {
        None => return Err(false_data(cpuid)),
        Some(other) if other != cpu => {
            let message = format!("the core is now a {}, where it was a {}", other.name, cpu.name);
            return Err(Failure::new(ErrorKind::DeviceChanged, message).next("Call board_state, then call again."));
        }
        Some(_) => {}
    }
    let core =
        HaltedCore { pc: gdb.register("pc").await?, lr: gdb.register("lr").await?, xpsr: gdb.register("xpsr").await? };
    let reset_vector = match boot {
        Some(base) => gdb.word(base + 4).await.ok(),
        None => None,
    };
    Ok((core, reset_vector))
}

/// Everything is written before anything is read, so that two addresses of one cell show up.
async fn write_and_read(gdb: &mut Gdb, bytes: &Sparse) -> Result<(Sparse, u32), Failure> {
    for run in bytes.runs() {
        gdb.write(run.address, &run.bytes).await.map_err(|failure| {
            let message = format!("{} could not be written ({})", run.span(), failure.message);
            Failure::new(ErrorKind::WriteFailed, message)
                .next("Check in the linker script that this part has RAM there.")
        })?;
    }
    let mut runs = Vec::new();
    for span in bytes.spans() {
        runs.push(Run { address: span.start, bytes: gdb.read(span).await? });
    }
    Ok((Sparse::from_runs(runs).unwrap_or_default(), gdb.word(DEMCR).await?))
}

async fn look(gdb: &mut Gdb, cpu: Cpu) -> Result<Look, Failure> {
    let (mut pc_samples, mut exceptions) = (Vec::new(), Vec::new());
    let mut interrupted = gdb.interrupt().await?;
    loop {
        pc_samples.push(gdb.register("pc").await?);
        exceptions.push(Exception::active(gdb.register("xpsr").await?));
        if !interrupted || pc_samples.len() == PC_SAMPLES {
            break;
        }
        gdb.resume().await?;
        interrupted = gdb.interrupt().await?;
    }
    let mut words = [CPUID, DHCSR, DEMCR, DFSR, VTOR];
    for word in &mut words {
        *word = gdb.word(*word).await?;
    }
    let [cpuid, dhcsr, demcr, dfsr, vtor] = words;
    let faults = match cpu.is_mainline() {
        true => FaultRegisters::from_words(&gdb.words(FAULT_REGISTERS).await?),
        false => None,
    };
    if interrupted {
        gdb.resume().await?;
    }
    if cpuid != cpu.cpuid {
        return Err(false_data(cpuid));
    }
    let dhcsr = Dhcsr(dhcsr);
    Ok(Look {
        first_dhcsr: dhcsr,
        dhcsr,
        demcr,
        dfsr,
        vtor,
        pc_samples,
        exceptions,
        faults,
        reset_flags: None,
        priorities: 0,
        interrupted,
    })
}
