//! Loading a program into RAM and starting it, through the GDB server.

use super::target::false_data;
use super::{ReadBack, Seen, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::gdb::Gdb;
use crate::cortexm::{CPUID, CoreState, Cpu, DEMCR, DEMCR_TRCENA, DHCSR, Dhcsr, HaltedCore, XPSR_THUMB};
use crate::image::{Run, Sparse, VectorTable};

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
            let (errand, limit) = (self.errand(), self.settings().tool_timeout);
            let gdb = &mut self.hold()?.gdb;
            let clear = async { gdb.write(address, &[0; 4]).await.and(gdb.word(address).await) };
            let word = errand.answer_from("GDB", limit, clear).await?;
            self.note_rtt_cleared(word.is_ok_and(|word| word == 0));
        }
        Ok(())
    }

    /// Resets and halts the core, and returns it with the reset vector, if that is known.
    pub(super) async fn reset_held(&mut self) -> Result<(HaltedCore, Option<u32>), Failure> {
        let (patience, cpu, boot) = (self.patience(), self.identity.cpu, self.identity.part.boot_address());
        self.journal().reset(Seen::Unknown);
        let hold = self.hold()?;
        let outcome = patience.on(reset(&mut hold.gdb, cpu, boot)).await;
        let outcome = outcome.map_err(|failure| hold.quoted_in(failure));
        self.note_own_reset();
        let (stopped, reset_vector) = outcome?;
        self.note_reset(Some(stopped), reset_vector);
        Ok((stopped, reset_vector))
    }

    pub(super) async fn write_held(&mut self, bytes: &Sparse) -> Result<ReadBack, Failure> {
        let patience = self.patience().for_transfer(2 * bytes.len());
        self.note_load();
        self.recall_loader(false);
        for span in bytes.spans() {
            self.journal().changed(format!("RAM {span}: overwritten"));
        }
        let hold = self.hold()?;
        let outcome = patience.on(write_and_read(&mut hold.gdb, bytes)).await;
        let (bytes, demcr) = outcome.map_err(|failure| hold.quoted_in(failure))?;
        if demcr & DEMCR_TRCENA != 0 {
            self.journal().changed("DEMCR.TRCENA: set by ST's GDB server");
        }
        Ok(ReadBack::awake(bytes))
    }

    /// Starts what [`Self::load_ram`] loaded, and lets go of the probe unless `keep`.
    pub async fn start_loaded(&mut self, vectors: VectorTable, keep: bool) -> Result<(), Failure> {
        let (errand, patience) = (self.errand(), self.patience());
        errand.within(self.settings().tool_timeout, self.state().console.mark_start_as("load")).await?;
        let hold = self.hold()?;
        let start = async {
            // This also takes the sign of our own reset, so that the next one is the program's.
            if Dhcsr(hold.gdb.word(DHCSR).await?).state() != CoreState::Halted {
                let message = "the core left its halt during the load, so another program may have changed the image";
                return Err(Failure::new(ErrorKind::NotHalted, message)
                    .next("Call again. If it recurs, look for a watchdog that the option bytes start."));
            }
            enter(&mut hold.gdb, vectors).await?;
            if keep { hold.gdb.resume().await } else { hold.gdb.detach().await }
        };
        patience.on(start).await.map_err(|failure| hold.quoted_in(failure))?;
        self.shut_out = false;
        match keep {
            true => self.keep_hold(),
            false => drop(self.drop_hold().await),
        }
        Ok(())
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
