//! Batches over a second connection to ST's GDB server, which spares them a launch.

use std::time::Duration;

use super::GDB_SERVER;
use super::gdbserver::Remote;
use crate::base::{Advice, Call, ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CPUID, Cpu};
use crate::effects;
use crate::engine::{Cause, Op, Reply, Wording};
use crate::program::image::Run;

/// The core is halted for as long as a server leaves a second client unanswered.
const ANSWER_WAIT: Duration = Duration::from_secs(3);

pub(super) struct FastReads(Remote);

impl FastReads {
    pub async fn connect(call: &Call, port: u16) -> Result<Self, Failure> {
        call.answer_from(GDB_SERVER, ANSWER_WAIT, Remote::connect(port)).await.flatten().map(Self)
    }

    pub async fn run(&mut self, call: &Call, limit: Duration, ops: &[Op]) -> Reply {
        let failure = Failure::new(ErrorKind::ReadFailed, "").next("Check that this part has memory there.");
        let mut reply = Reply::empty(Cause { failure, wording: Wording::CouldNot(GDB_SERVER) });
        reply.aborted = call.answer_from(GDB_SERVER, limit, self.carry_out(ops, &mut reply)).await.flatten().err();
        reply
    }

    /// It goes on after a read that fails, and stops at a false CPUID, so that nothing is written after one.
    async fn carry_out(&mut self, ops: &[Op], reply: &mut Reply) -> Result<(), Failure> {
        for op in ops {
            match *op {
                Op::Read(span) | Op::ReadFlash(span) => {
                    let bytes = self.0.read(span, effects::has_registers(span)).await?;
                    let is_false =
                        span == Span::word(CPUID) && bytes.as_deref().map(word_of).and_then(Cpu::from_cpuid).is_none();
                    reply.reads.extend(bytes.map(|bytes| Run { address: span.start, bytes }));
                    if is_false {
                        break;
                    }
                }
                Op::WriteWord(address, word) => {
                    if !self.0.write_word(address, word).await? {
                        return Err(Failure::new(ErrorKind::WriteFailed, "ST's GDB server declined a write")
                            .next(Advice::about_live("Call again without `live`.")));
                    }
                }
                _ => return Err(Failure::new(ErrorKind::Internal, format!("the live channel cannot do {op:?}"))),
            }
        }
        Ok(())
    }
}
