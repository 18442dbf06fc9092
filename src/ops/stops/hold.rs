//! Describing a stop, and leaving the core held there.

use serde_json::{Map, Value, json};

use super::{Runner, Survey};
use crate::base::{ErrorKind, Failure, Span, hex, parse_address, pattern};
use crate::effects;
use crate::ops::faults;
use crate::program::code::{Excerpt, PieceKind, places};
use crate::program::thumb;
use crate::reports::{FaultPlace, fpu_registers, registers, report};
use crate::verify::Verdict;

/// A Cortex-M7 stops up to four instructions after a watched write.
const INSTRUCTIONS_BEFORE: usize = 4;
const HOLD_NOTE: &str = "The core is held until run_until or release_probe. Timers, DMA and USB keep running, \
                         and so do watchdogs unless frozen.";

report! {
    pub struct StopReport {
        /// The function, file, line and instruction at which the core is held.
        stopped_at: Map<String, Value>,
        place: FaultPlace,
        /// The core's registers, by name.
        registers: Map<String, Value>,
        /// FPSCR and each of S0 to S31 that is not zero, if the code has used the FPU.
        fpu_registers: Map<String, Value>,
        /// The debug fault status that the chip gave for the stop.
        stop_reason_from_chip: Vec<String>,
        /// The handler that the core is in.
        in_exception: Option<String>,
        /// The cause of a fault that ended the run.
        diagnosis: Option<String>,
        /// Why the place of that fault may be wrong.
        location_in_doubt: Option<String>,
        /// The function, file and line of the store that made a watched write.
        written_at: Map<String, Value>,
        /// The instructions among which a watched write is.
        instructions_before: Vec<Value>,
        /// A function that was called just before, and may have made the write.
        returned_from: Option<String>,
        /// How far the core has run past the write.
        watch_note: Option<&'static str>,
        /// What goes on while the core is held.
        hold_note: Option<&'static str>,
    }
}

pub struct Held {
    /// The claim that the program of the ELF is the one that stopped.
    pub in_use: Verdict,
    /// The fault that the registers record.
    pub diagnosis: Option<String>,
    before: Vec<(u32, String)>,
    returned_from: Option<String>,
}

/// Takes the breakpoints out, describes the stop and holds the core there. A reset meanwhile
/// replaces the runner's stop.
pub async fn hold(runner: &mut Runner, report: &mut StopReport) -> Result<Held, Failure> {
    runner.inspector.target.disarm().await?;
    runner.inspector.target.add_fpu(&mut runner.stop).await?;
    let survey = Survey::of(runner, true).await?;
    let (program, pc) = (runner.program.clone(), runner.stop.pc());
    let mut before = match instructions(runner).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
        outcome => outcome.unwrap_or_default(),
    };
    let here = before.pop_if(|(address, _)| *address == pc).map(|(_, text)| text);
    let readout = runner.inspector.read(&[]).await?;
    let (look, target) = (&readout.look, &mut runner.inspector.target);
    let in_use = program.seems_in_use(target, &readout).await?;
    let moved = target.moved_from(&runner.stop).await?;
    let is_current = moved.is_none();
    runner.stop = moved.unwrap_or_else(|| runner.stop.clone());
    runner.stop.is_past_start_up = is_current && survey.is_past_start_up;
    let stop = &runner.stop;
    target.hold_at(stop)?;
    report.hold_note = Some(HOLD_NOTE);

    if is_current {
        let mut place = survey.stack.frames.first().map(|frame| frame.place.to_json()).unwrap_or_default();
        place.extend(here.map(|text| ("instruction".to_owned(), text.into())));
        report.stopped_at = place;
        (report.place.semihosting, report.place.stack) = (faults::semihosting(&program, pc), survey.report);
    }
    report.registers = registers(stop.registers.named());
    report.fpu_registers = fpu_registers(&stop.registers);
    report.stop_reason_from_chip = stop.reason.iter().map(ToString::to_string).collect();
    report.in_exception = runner.inspector.exception_name(stop.exception()).await?;
    let diagnosis = look.faults.and_then(|faults| faults.diagnosis());
    if stop.fault.is_some() && is_current {
        report.diagnosis.clone_from(&diagnosis);
        let initial_sp =
            program.image.vector_table(|address| runner.inspector.part().fold(address)).map(|table| table.initial_sp);
        if let Some(fault) = program.unwinder()?.fault(&survey.stack, look.faults, initial_sp) {
            report.place.faulting_function =
                fault.stack.frames.first().map(|top| top.place.to_json()).unwrap_or_default();
            (report.location_in_doubt, report.place.notes) = (fault.doubt, fault.notes);
        }
    }

    let callee = before.iter().rev().find_map(|(_, text)| parse_address(&pattern!(r"^bl (0x\w+)").captures(text)?[1]));
    let returned_from = callee.and_then(|address| places(&program.image, &[address]).pop()?.function);
    let in_use = survey.belief.into_iter().fold(in_use, Verdict::and);
    Ok(Held { in_use, diagnosis, before, returned_from })
}

/// What helps to find a watched write, which the core has already passed.
pub fn report_write(runner: &Runner, watched: Span, held: &Held, report: &mut StopReport) -> Result<(), Failure> {
    let before = held.before.iter().map(|(address, text)| json!({"address": hex(*address), "instruction": text}));
    report.instructions_before = before.collect();
    report.returned_from.clone_from(&held.returned_from);
    let (elf, cpu) = (runner.program.image.elf().unwrap_or_default(), runner.inspector.target.board.identity.cpu);
    let unwinder = runner.program.unwinder()?;
    // The Cortex-M4 and M55 were measured to stop right behind the write.
    let least_delay = if cpu.name == "Cortex-M7" { INSTRUCTIONS_BEFORE } else { 1 };
    let mut searches = (least_delay..=INSTRUCTIONS_BEFORE)
        .map(|reach| thumb::writers(elf, runner.stop.registers.general, watched, reach));
    let writers = searches.find(|writers| !writers.is_empty()).unwrap_or_default();
    let is_matched = writers.iter().any(|writer| writer.is_certain);
    let mut places = writers.iter().filter(|it| it.is_certain == is_matched).map(|it| unwinder.place(it.address));
    let place = places.next().filter(|first| places.all(|it| (&it.file, it.line) == (&first.file, first.line)));
    report.watch_note = Some(match place {
        Some(_) if writers.iter().all(|writer| writer.is_certain) => {
            "The core stops after a write. written_at is the store to that address just before this stop."
        }
        Some(_) => "The core stops one to four instructions after a write. written_at is only the likely one.",
        None => "The write came one to four instructions before this stop, perhaps in another function.",
    });
    report.written_at = place.map(|place| place.to_json()).unwrap_or_default();
    Ok(())
}

/// The instruction at the PC, after those that lie just before it.
async fn instructions(runner: &mut Runner) -> Result<Vec<(u32, String)>, Failure> {
    let pc = runner.stop.pc();
    let excerpt = Excerpt::find(runner.program.image.elf().unwrap_or_default(), &hex(pc))?;
    let up_to_here = excerpt.pieces.iter().rev().skip_while(|piece| piece.span.start > pc);
    let code = up_to_here.take_while(|piece| piece.kind == PieceKind::Instruction).take(INSTRUCTIONS_BEFORE + 1);
    let Some(span) = Span::merge(code.map(|piece| piece.span), 0).pop() else { return Ok(Vec::new()) };
    let listed = runner.inspector.target.instructions(effects::clear(span)?, span).await?;
    Ok(listed.into_iter().map(|(at, text)| (at, text.split_whitespace().collect::<Vec<_>>().join(" "))).collect())
}
