//! Keeping a core within a debugger's reach while it sleeps.

use super::Target;
use super::restart::{RUN_AND_CHECK, halted_core};
use super::target::resetting_chain;
use crate::base::{ErrorKind, Failure, hex};
use crate::clt::programmer::{Mode, Step};

impl Target {
    /// Sets DBGMCU's low-power bits, which outlast a reset. That takes a reset, as the core may be asleep now.
    pub async fn allow_debug_in_sleep(&mut self) -> Result<(), Failure> {
        let part = self.part();
        let (register, bits) = part.dbgmcu_control().map(|at| (at, part.debug_in_sleep_bits())).ok_or_else(|| {
            Failure::new(
                ErrorKind::Unsupported,
                format!("where device {} has DBGMCU's sleep bits is not known", part.id),
            )
            .next("Leave out `debug_in_sleep`, and have the firmware set them.")
        })?;
        let before = self.word_under_reset(None, register).await?;
        let change = format!("DBGMCU {}: debug in low-power modes is on, which raises their current", hex(register));
        let mut after = before;
        if before & bits != bits {
            self.journal().changed(&change);
            after = self.word_under_reset(Some(before | bits), register).await?;
        }
        if after == before {
            self.journal().undone(&change);
        }
        self.journal().note("debug_in_sleep", after & bits == bits);
        if after & bits != bits {
            let note = "DBGMCU did not take the bits. On a C0, F0, G0, L0 or U0, the firmware must turn on its clock.";
            self.journal().note("debug_in_sleep_note", note);
        }
        Ok(())
    }

    /// Reads a register while a reset has the core halted, after writing `value` to it.
    async fn word_under_reset(&mut self, value: Option<u32>, register: u32) -> Result<u32, Failure> {
        let write = value.map(|value| Step::WriteWord(register, value));
        let steps: Vec<Step> = write.into_iter().chain([Step::word(register)]).chain(RUN_AND_CHECK).collect();
        let transcript = self.launch(Mode::UnderReset, &resetting_chain(&steps), None).await?;
        // A write that does not read back can end the chain.
        let unchanged = value.and(halted_core(&transcript)).map(|_| 0);
        transcript.word_at(register).or(unchanged).ok_or_else(|| self.explain(&transcript, "read DBGMCU"))
    }
}
