//! Batches through ST's GDB server, which spare them a launch, and need no stlink-server while the probe is held.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::GDB_SERVER;
use super::gdbserver::Remote;
use crate::base::{Advice, Call, ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CPUID, CoreState, Cpu, DHCSR, Dhcsr};
use crate::effects;
use crate::engine::{Cause, Control, Op, Reply, Resumed, Wording, transfer_time, unreadable_range};
use crate::program::image::Run;

/// The core is halted for as long as a server leaves a second client unanswered.
const ANSWER_WAIT: Duration = Duration::from_secs(3);
/// A core that stops again at once is never seen to run.
const RESUME_WAIT: Duration = Duration::from_millis(500);

/// A hold and the live channel share one, as no server has been seen with three clients.
pub(super) type SecondClient = Arc<Mutex<Remote>>;

/// Only while the core is halted: what connecting does to a running one is not known.
pub(super) async fn connect(call: &Call, port: u16) -> Result<SecondClient, Failure> {
    Ok(Arc::new(Mutex::new(call.answer_from(GDB_SERVER, ANSWER_WAIT, Remote::connect(port)).await??)))
}

/// The server's clients that a batch may use.
pub(super) struct Clients<'a> {
    /// It reaches memory whether or not the core runs.
    pub second: Option<&'a SecondClient>,
    /// It halts and resumes the core, and reaches the memory of a halted one.
    pub gdb: Option<&'a mut dyn Control>,
}

impl Clients<'_> {
    pub async fn run(mut self, call: &Call, limit: Duration, ops: &[Op]) -> Reply {
        let failure = Failure::new(ErrorKind::ReadFailed, "").next(unreadable_range());
        let mut reply = Reply::empty(Cause { failure, wording: Wording::CouldNot(GDB_SERVER) });
        let transfer = transfer_time(ops.iter().filter_map(span_read).map(|span| span.len as usize).sum());
        call.allow(transfer);
        let work = self.carry_out(ops, &mut reply);
        reply.aborted = call.answer_from(GDB_SERVER, limit + transfer, work).await.flatten().err();
        reply
    }

    /// It goes on after a read that fails, and stops at a false CPUID, so that nothing is written after one.
    async fn carry_out(&mut self, ops: &[Op], reply: &mut Reply) -> Result<(), Failure> {
        for op in ops {
            match *op {
                Op::Read(span) | Op::ReadFlash(span) => {
                    let bytes = self.read(span).await?;
                    let is_cpuid = span == Span::word(CPUID);
                    let is_false = is_cpuid && bytes.as_deref().map(word_of).and_then(Cpu::from_cpuid).is_none();
                    if is_cpuid && bytes.is_none() {
                        reply.cause.failure = out_of_reach();
                    }
                    reply.reads.extend(bytes.map(|bytes| Run { address: span.start, bytes }));
                    if is_false {
                        break;
                    }
                }
                Op::WriteWord(address, word) => self.write(address, &word.to_le_bytes()).await?,
                Op::WriteByte(address, byte) => self.write(address, &[byte]).await?,
                Op::Halt => self.halt(reply).await?,
                Op::Registers | Op::Position => {
                    self.halt(reply).await?;
                    reply.registers = self.gdb()?.registers().await?;
                }
                Op::Resume => self.resume(reply).await?,
                _ => return Err(Failure::new(ErrorKind::Internal, format!("{GDB_SERVER} cannot do {op:?}"))),
            }
        }
        Ok(())
    }

    fn gdb(&mut self) -> Result<&mut dyn Control, Failure> {
        match &mut self.gdb {
            Some(gdb) => Ok(&mut **gdb),
            None => Err(Failure::new(ErrorKind::Internal, "the live channel cannot halt or resume the core")),
        }
    }

    async fn read(&mut self, span: Span) -> Result<Option<Vec<u8>>, Failure> {
        match self.second {
            Some(second) => second.lock().await.read(span, effects::has_registers(span)).await,
            None => Ok(self.gdb()?.read(span).await.ok()),
        }
    }

    async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        let is_taken = match self.second {
            Some(second) => second.lock().await.write(address, bytes).await?,
            None => self.gdb()?.write(address, bytes).await.is_ok(),
        };
        is_taken.then_some(()).ok_or_else(|| {
            Failure::new(ErrorKind::WriteFailed, "ST's GDB server declined a write")
                .next(Advice::about_live("Call release_probe, and try again without `live`."))
        })
    }

    async fn halt(&mut self, reply: &mut Reply) -> Result<(), Failure> {
        if self.gdb()?.is_running().await? {
            reply.may_be_left_halted = true;
            self.gdb()?.interrupt().await?;
        } else if self.is_halted(reply).await? == Some(false) {
            reply.may_be_left_halted = true;
            self.gdb()?.halt_unawares().await?;
        }
        Ok(())
    }

    async fn resume(&mut self, reply: &mut Reply) -> Result<(), Failure> {
        if !self.gdb()?.is_running().await? {
            self.gdb()?.resume().await?;
            // GDB says that the core runs before the server has been told.
            let end = Instant::now() + RESUME_WAIT;
            while self.is_halted(reply).await? == Some(true) && Instant::now() < end {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        reply.may_be_left_halted = false;
        reply.resumed = Some(Resumed { reads_before: reply.reads.len() });
        Ok(())
    }

    /// The reading is kept in `reply`, as it may have taken the sign of a reset.
    async fn is_halted(&mut self, reply: &mut Reply) -> Result<Option<bool>, Failure> {
        let Some(bytes) = self.read(Span::word(DHCSR)).await? else { return Ok(None) };
        let state = Dhcsr(word_of(&bytes)).state();
        reply.discarded.push(Run { address: DHCSR, bytes });
        Ok(Some(state == CoreState::Halted))
    }
}

/// The server outlives its probe and gives no cause for an error, so this is no sign that the program has shut the port.
fn out_of_reach() -> Failure {
    Failure::new(ErrorKind::ToolFailed, "it has lost the probe or the target, and does not say which").next(
        Advice::new("Call release_probe, and check the probe's cable.")
            .and(Advice::to_ask_the_board("Then call board_state.")),
    )
}

/// Whether a server with both its clients can do `op`. The rest takes ST's programmer.
pub(super) fn can_do(op: &Op) -> bool {
    use Op::*;
    matches!(op, Read(_) | ReadFlash(_) | WriteWord(..) | WriteByte(..) | Halt | Registers | Position | Resume)
}

fn span_read(op: &Op) -> Option<Span> {
    if let Op::Read(span) | Op::ReadFlash(span) = *op { Some(span) } else { None }
}
