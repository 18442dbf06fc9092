//! From a batch to requests, and from their answers to a reply. A batch ends at its first failure.

use super::chip::Chip;
use super::link::{Link, Trouble};
use super::replies::{self, Answers};
use super::step::Step;
use super::{entry, errors, flash, option_bytes, registers};
use crate::base::{Call, ErrorKind, Failure, Span};
use crate::engine::{Batch, Entry, Op, Reply, Resumed};
use crate::program::image::Run;

pub async fn run(link: &mut Link, call: &Call, batch: Batch<'_>) -> Reply {
    let mut reply = Reply::empty(errors::refused(ErrorKind::ReadFailed, "it was not asked", ""));
    let halts = batch.entry != Entry::HotPlug || batch.ops.contains(&Op::Halt);
    let outcome = carry_out(link, call, batch, &mut reply).await;
    link.owes_debug_off &= reply.resumed.is_none();
    match outcome {
        Ok(()) => return reply,
        Err(Trouble::Refused(cause)) => (reply.cause, reply.has_complained) = (cause, true),
        Err(Trouble::Aborted(failure)) => reply.aborted = Some(failure),
    }
    link.turn.has_checked_chip = false;
    reply.may_be_left_halted = halts && reply.resumed.is_none() && link.process.is_some();
    reply
}

async fn carry_out(link: &mut Link, call: &Call, mut batch: Batch<'_>, reply: &mut Reply) -> Result<(), Trouble> {
    let reset = match batch.entry.clone() {
        Entry::HotPlug => None,
        Entry::Stopped if entry::is_still_stopped(link, call, batch.route).await? => None,
        Entry::UnderReset | Entry::Stopped => Some(Step::Reset { by_pin: true }),
        Entry::ResetPulse => Some(Step::PulseReset),
        Entry::Loader(name) => return Err(Trouble::Aborted(no_loader(&name))),
    };
    let chip = entry::enter(link, call, batch.route, reset, reply).await?;
    let (mut queue, mut is_link_checked) = (Queue { chip, ops: Vec::new() }, false);
    for op in batch.ops {
        let writes = matches!(op, Op::WriteWord(..) | Op::WriteByte(..) | Op::Halt | Op::Resume);
        if writes && !std::mem::replace(&mut is_link_checked, true) {
            queue.ops.push((None, vec![Step::ExpectCore]));
        }
        link.turn.is_stopped &= op != Op::Resume;
        let steps = match op {
            Op::Read(span) => Step::reads(span).collect(),
            Op::RecheckFlash(_) if link.turn.is_stopped && link.turn.stops == 1 => continue,
            Op::ReadFlash(span) | Op::RecheckFlash(span) => {
                queue.flush(link, call, reply).await?;
                reply.reads.push(read_in_pieces(link, call, span).await?);
                continue;
            }
            Op::ReadAndPause { within, least } => {
                queue.ops.push((
                    Some(Op::Read(Span::new(within.start, least))),
                    Step::reads(Span::new(within.start, least)).collect(),
                ));
                if let Some(pause) = batch.pause.take() {
                    queue.flush(link, call, reply).await?;
                    pause.await;
                }
                continue;
            }
            Op::WriteWord(address, word) => vec![Step::write(address, word)],
            Op::WriteByte(address, byte) => vec![Step::WriteByte(address, byte)],
            Op::Halt => vec![Step::Halt],
            Op::Registers => registers::all().map(Step::Register).collect(),
            Op::Position => registers::POSITION.map(Step::Register).into(),
            Op::Resume => vec![Step::Resume],
            Op::OptionBytes => {
                option_bytes::registers(chip.id()).map_err(Trouble::Aborted)?.into_iter().map(Step::word).collect()
            }
            Op::Sectors | Op::Program(_) | Op::EraseSectors(_) | Op::EraseAll => {
                queue.flush(link, call, reply).await?;
                flash::run(link, call, &chip, &op, reply).await?;
                continue;
            }
        };
        queue.ops.push((Some(op), steps));
    }
    queue.flush(link, call, reply).await
}

/// Operations that go in one request, each with its steps.
struct Queue {
    chip: Chip,
    ops: Vec<(Option<Op>, Vec<Step>)>,
}

impl Queue {
    async fn flush(&mut self, link: &mut Link, call: &Call, reply: &mut Reply) -> Result<(), Trouble> {
        let ops = std::mem::take(&mut self.ops);
        if ops.is_empty() {
            return Ok(());
        }
        let answers =
            link.ask(call, &ops.iter().flat_map(|(_, steps)| steps.iter().cloned()).collect::<Vec<_>>()).await?;
        let mut rest = answers.results.as_slice();
        for (op, steps) in &ops {
            let taken = rest.split_at_checked(steps.len()).and_then(|(results, later)| {
                rest = later;
                op.as_ref().map_or(Some(()), |op| self.take_in(op, steps, results, reply))
            });
            if taken.is_none() {
                let is_write = matches!(op, Some(Op::WriteWord(..) | Op::WriteByte(..)));
                let kind = if is_write { ErrorKind::WriteFailed } else { ErrorKind::ReadFailed };
                return Err(Trouble::Refused(link.refusal(kind, &answers).await));
            }
        }
        Ok(())
    }

    /// `None` if the results are not what the steps give.
    fn take_in(&self, op: &Op, steps: &[Step], results: &[String], reply: &mut Reply) -> Option<()> {
        let answers = Answers { results: results.to_vec(), refusal: None };
        match op {
            Op::Read(span) => reply.reads.push(Run { address: span.start, bytes: joined(steps, results)? }),
            Op::Registers | Op::Position => {
                for (index, step) in steps.iter().enumerate() {
                    if let Step::Register(selector) = *step {
                        registers::add(&mut reply.registers, self.chip.cpu, selector, answers.number(index)?);
                    }
                }
            }
            Op::Resume => reply.resumed = Some(Resumed { reads_before: reply.reads.len() }),
            Op::OptionBytes => {
                let words: Vec<u32> = (0..steps.len()).map(|index| answers.number(index)).collect::<Option<_>>()?;
                reply.option_bytes = option_bytes::decode(self.chip.id(), &words);
            }
            _ => {}
        }
        Some(())
    }
}

/// The bytes of reads that follow one another.
pub fn joined(steps: &[Step], results: &[String]) -> Option<Vec<u8>> {
    let piece = |(step, result): (&Step, &String)| {
        if let Step::Read(span) = step { replies::bytes_of(result, *span) } else { None }
    };
    let pieces: Vec<Vec<u8>> = steps.iter().zip(results).map(piece).collect::<Option<_>>()?;
    (pieces.len() == steps.len()).then(|| pieces.concat())
}

/// A request each, so that a call that is cancelled does not leave OpenOCD busy for long.
async fn read_in_pieces(link: &mut Link, call: &Call, span: Span) -> Result<Run, Trouble> {
    let mut bytes = Vec::new();
    for step in Step::reads(span) {
        let steps = [step];
        let answers = link.ask(call, &steps).await?;
        let piece = joined(&steps, &answers.results);
        match piece {
            Some(piece) => bytes.extend(piece),
            None => return Err(Trouble::Refused(link.refusal(ErrorKind::ReadFailed, &answers).await)),
        }
    }
    Ok(Run { address: span.start, bytes })
}

fn no_loader(name: &str) -> Failure {
    Failure::new(
        ErrorKind::Unsupported,
        format!("this part's flash is external, and OpenOCD cannot run its loader {name}"),
    )
    .next("Install STM32CubeCLT and use the engine `st`, or run the program from RAM with run_firmware.")
}
