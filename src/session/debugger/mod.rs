//! A core that a call has halted through GDB: running it from one stop to the next, and reading it there.

mod arming;
mod control;
mod following;
mod reading;

pub(super) use arming::Armed;
pub use control::{Halter, Motion, Stop};
pub(super) use control::{advance, after_our_change, halt, moved_from};
pub use following::Request;
pub(super) use reading::{is_only_way_in, look_by_halting};

use super::hold::{self, TimeLimit};
use super::ledger::{Change, Event};
use super::{Board, ReadBack, dbgmcu, ram_load};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{Comparators, DHCSR, DWT_CTRL, FP_CTRL};
use crate::effects::ClearedRead;
use crate::engine::{Catch, Control, Register};
use crate::program::image::{Sparse, VectorTable};

/// From [`Self::attach`] to the end of the call, its reads go through GDB.
pub struct Debugger {
    pub board: Board,
}

/// Whether a GDB server of ours is on the probe.
pub fn is_attached(board: &Board) -> bool {
    board.probe.state().hold.is_some()
}

/// The stop at which the core is held, if it is.
pub fn held_at(board: &Board) -> Option<Stop> {
    board.probe.state().hold.as_ref()?.stop.clone()
}

impl Debugger {
    fn control(&mut self) -> Result<(&mut dyn Control, TimeLimit), Failure> {
        let limit = TimeLimit::of(&self.board);
        Ok((&mut *hold::of(&mut self.board)?.control, limit))
    }

    async fn word_to_change(&mut self, address: u32) -> Result<u32, Failure> {
        TimeLimit::of(&self.board).on(hold::of(&mut self.board)?.word_to_change(address)).await
    }

    pub async fn comparators(&mut self) -> Result<Comparators, Failure> {
        let (control, limit) = self.control()?;
        Ok(Comparators::new(limit.on(control.word(FP_CTRL)).await?, limit.on(control.word(DWT_CTRL)).await?))
    }

    /// Adds the FPU's registers to `stop`, if the code there has used it. A stop is worth having without them.
    pub async fn add_fpu(&mut self, stop: &mut Stop) -> Result<(), Failure> {
        if !stop.registers.uses_fpu() {
            return Ok(());
        }
        let ((control, limit), mut dhcsr) = (self.control()?, 0);
        let outcome = limit.on(control.fpu_registers(&mut dhcsr)).await;
        if dhcsr != 0 {
            self.board.probe.take_in_words(&[(DHCSR, dhcsr)]);
        }
        match outcome {
            Ok(named) => stop.registers.special.extend(named),
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            Err(_) => {}
        }
        Ok(())
    }

    /// The instructions that start in `code`.
    pub async fn instructions(&mut self, code: ClearedRead, within: Span) -> Result<Vec<(u32, String)>, Failure> {
        let Some(span) = code.span().intersection(within) else { return Ok(Vec::new()) };
        let (control, limit) = self.control()?;
        limit.on(control.disassemble(span)).await
    }

    /// Stops both watchdogs whenever the core is halted. Fails unless the bits read back set.
    pub async fn freeze_watchdogs(&mut self) -> Result<(), Failure> {
        for &(register, bits) in self.board.part().watchdog_freezes() {
            let before = self.word_to_change(register).await?;
            if before & bits == bits {
                continue;
            }
            self.board.changed(Change::WatchdogsFrozen(register));
            dbgmcu::note_ours(&self.board.probe, register, bits & !before);
            let (control, limit) = self.control()?;
            limit.on(control.write(register, &(before | bits).to_le_bytes())).await?;
            let after = limit.on(control.word(register)).await?;
            if after == before {
                self.board.undone(Change::WatchdogsFrozen(register));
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
    pub async fn restart(&mut self) -> Result<(Stop, Catch, Option<u32>), Failure> {
        let (catch, vector) = ram_load::reset(&mut self.board).await?;
        Ok((control::after_our_change(&mut self.board).await?, catch, vector))
    }

    /// A reset boots flash, and the last run has used up a RAM program's initial values. So this
    /// loads it again, and points the core at its start.
    pub async fn reload(&mut self, bytes: &Sparse, vectors: VectorTable) -> Result<(Stop, ReadBack), Failure> {
        let read_back = ram_load::write(&mut self.board, bytes).await?;
        ram_load::enter(&mut self.board, vectors).await?;
        Ok((control::after_our_change(&mut self.board).await?, read_back))
    }

    /// Moves the PC past the program's own BKPT, which would halt the core again at once.
    pub async fn skip_breakpoint_instruction(&mut self, stop: &Stop) -> Result<Stop, Failure> {
        self.board.changed(Change::PcMoved(stop.pc()));
        let (control, limit) = self.control()?;
        limit.on(control.set_register(Register::Pc, stop.pc().wrapping_add(2))).await?;
        control::after_our_change(&mut self.board).await
    }

    /// Takes out whatever [`Self::advance`] has set.
    pub async fn disarm(&mut self) -> Result<(), Failure> {
        TimeLimit::of(&self.board).on(hold::of(&mut self.board)?.disarm()).await?;
        hold::note_disarming(&mut self.board.probe, true);
        Ok(())
    }

    /// Leaves the core at `stop`, and the probe held, when the call ends.
    pub fn hold_at(&mut self, stop: &Stop) -> Result<(), Failure> {
        hold::of(&mut self.board)?.stop = Some(Stop { reset: None, ..stop.clone() });
        let probe = &mut self.board.probe;
        hold::note_lost_stop(probe);
        probe.record(Event::StopHeld(probe.call().client.clone()));
        hold::keep(probe);
        Ok(())
    }
}
