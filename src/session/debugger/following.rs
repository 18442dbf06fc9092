//! Staying with a core while it runs, so that the caller can do other work between looks at it.

use super::control::{arrive, prepare_to_go};
use super::{Debugger, Halter, Stop};
use crate::base::{Failure, Span};
use crate::cortexm::{DEMCR, DEMCR_VC_CORERESET, SEMIHOSTING_CALL};
use crate::effects;
use crate::engine::{Point, Register};
use crate::program::image::Image;
use crate::session::ledger::Change;
use crate::session::{Look, Readable, dbgmcu, hold, live, look};

/// A semihosting call that the core is halted at.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pc: u32,
    pub operation: u32,
    pub argument: u32,
}

impl Debugger {
    /// Lets the core go from `from`, with faults and resets caught. Returns where it is, if it had left that stop.
    pub async fn let_run(&mut self, from: &Stop, points: &[Point]) -> Result<Option<Stop>, Failure> {
        let moved = prepare_to_go(&mut self.board, from, points).await?;
        if moved.is_none() {
            let (control, limit) = self.control()?;
            limit.on(control.resume()).await?;
        }
        Ok(moved)
    }

    pub async fn is_running(&mut self) -> Result<bool, Failure> {
        let (control, limit) = self.control()?;
        limit.on(control.is_running()).await
    }

    /// Halts the core that was let go from `from`, unless it has stopped by itself.
    pub async fn stop_since(&mut self, from: &Stop) -> Result<Stop, Failure> {
        let (control, limit) = self.control()?;
        let by = if limit.on(control.interrupt()).await? { Halter::Us } else { Halter::Itself };
        arrive(&mut self.board, from, by).await
    }

    /// The call that a halted core is at, if any. It reads as little as it can, as a program may make one for each byte.
    pub async fn request(&mut self, image: &Image) -> Result<Option<Request>, Failure> {
        let (control, limit) = self.control()?;
        let pc = limit.on(control.register(Register::Pc)).await?;
        if self.opcode_at(pc, image).await != Some(SEMIHOSTING_CALL) {
            return Ok(None);
        }
        let (control, limit) = self.control()?;
        let (operation, argument) =
            (limit.on(control.register(Register::R0)).await?, limit.on(control.register(Register::R1)).await?);
        Ok(Some(Request { pc, operation, argument }))
    }

    /// The first two bytes of an instruction, from the target if `image` does not load them there.
    pub async fn opcode_at(&mut self, pc: u32, image: &Image) -> Option<[u8; 2]> {
        match image.bytes.get(Span::new(pc, 2)) {
            Some(bytes) => bytes.try_into().ok(),
            None => self.unaligned(Span::new(pc, 2)).await.ok()?.try_into().ok(),
        }
    }

    /// Memory that the program has pointed to. A register is refused.
    pub async fn unaligned(&mut self, span: Span) -> Result<Vec<u8>, Failure> {
        if span.len == 0 {
            return Ok(Vec::new());
        }
        let read = effects::clear(span.aligned(4))?;
        let skipped = span.start.saturating_sub(read.span().start) as usize;
        Ok(self.bytes(read).await?.into_iter().skip(skipped).take(span.len as usize).collect())
    }

    /// Fills a buffer of the program's, at its request.
    pub async fn fill(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        let (control, limit) = self.control()?;
        limit.on(control.write(address, bytes)).await
    }

    /// Gives `request` its result, and lets the core go on behind it.
    pub async fn answer(&mut self, request: Request, result: u32) -> Result<(), Failure> {
        let (control, limit) = self.control()?;
        limit.on(control.set_register(Register::R0, result)).await?;
        limit.on(control.set_register(Register::Pc, request.pc.wrapping_add(2))).await?;
        limit.on(control.resume()).await
    }

    /// Gives `bits` of a word the values that they have in `wanted`, until the core is disarmed. Returns the word as it was.
    pub(in crate::session) async fn borrow(&mut self, address: u32, bits: u32, wanted: u32) -> Result<u32, Failure> {
        let before = self.word_to_change(address).await?;
        if before & bits != wanted {
            self.board.changed(Change::Armed);
            let borrowed = &mut hold::of(&mut self.board)?.armed.borrowed;
            borrowed.retain(|&(other, other_bits, _)| (other, other_bits) != (address, bits));
            borrowed.push((address, bits, before));
            self.fill(address, &(before & !bits | wanted).to_le_bytes()).await?;
        }
        Ok(before)
    }

    /// Until it is disarmed, watchdogs stop while the core is halted, and the core can be read while it sleeps. This is
    /// only tried. Returns the bits that were set for it, which are on record for `release_probe` in case we die.
    pub async fn borrow_dbgmcu(&mut self) -> dbgmcu::Bits {
        let (part, mut ours) = (self.board.part(), dbgmcu::Bits::new());
        let Some(control) = part.dbgmcu_control() else { return ours };
        for &(register, bits) in part.watchdog_freezes().iter().chain([&(control, part.debug_in_sleep_bits())]) {
            let Ok(before) = self.word_to_change(register).await else { continue };
            if before & bits != bits {
                self.board.changed(Change::DbgmcuBorrowed(register));
                dbgmcu::note_ours(&self.board.probe, register, bits & !before);
                *ours.entry(register).or_default() |= bits & !before;
                self.borrow(register, bits, bits).await.ok();
            }
        }
        ours
    }

    /// Disarms the core, which also clears `borrowed`.
    pub async fn hand_back(&mut self, borrowed: &dbgmcu::Bits) -> Result<(), Failure> {
        self.disarm().await?;
        for (&register, &bits) in borrowed {
            dbgmcu::note_cleared(&self.board.probe, register, bits);
            self.board.undone(Change::DbgmcuBorrowed(register));
        }
        Ok(())
    }

    /// Whether a reset would still halt the core. A loss of power ends that, and so can the program.
    pub async fn catches_resets(&mut self) -> Result<bool, Failure> {
        let (control, limit) = self.control()?;
        Ok(limit.on(control.word(DEMCR)).await? & DEMCR_VC_CORERESET != 0)
    }

    /// Opens or closes the fastest way for batches to run beside a halted core that is about to run.
    pub async fn read_beside(&mut self, is_wanted: bool) -> Result<(), Failure> {
        let look = if is_wanted { Some(self.look().await?) } else { None };
        live::beside_driver(&mut self.board, look).await
    }

    /// A look at the running core, which fails where that would take a halt.
    pub async fn glance(&mut self) -> Result<Look, Failure> {
        look::take(&mut self.board).await
    }
}
