//! Watching a program that a call has started, and judging it.

use std::sync::Arc;

use super::{Call, Kind, Param, health_report, report};
use crate::base::{ErrorKind, Failure, hex};
use crate::health::{Activity, Condition, DeadEnd};
use crate::inspect::{Examination, Inspector, Program, aside};
use crate::probe::{Look, Origin, Target, Watched};
use crate::verify::{self, Aftermath, Verdict};

pub const DEBUG_IN_SLEEP: Param =
    Param::new("debug_in_sleep", Kind::Flag, "Set DBGMCU's sleep bits, so that a sleeping core can be read.");

/// `program` is what the target was seen to hold. With none, the claim is about whatever booted.
pub async fn watch(
    call: &Call,
    inspector: &mut Inspector,
    origin: Origin,
    program: Option<&Arc<Program>>,
) -> Result<(Watched, Verdict), Failure> {
    let (part, file) = (inspector.part(), program.cloned());
    let chip = part.clone();
    let counts = aside(move || Ok(file.map(|program| program.tick_counts(&chip)).unwrap_or_default())).await?;
    let mut watched = inspector.target.watch(origin, &call.start_watch(), &counts).await?;
    report::start(call, &watched, program.map(|program| (&program.image, &*part)));

    let mut after = Aftermath::default();
    let last = watched.looks.last().filter(|_| watched.last_look_lost.is_none());
    if let Some(look) = last.filter(|_| verify::upset(&watched, &part).is_none()).cloned() {
        let resets = inspector.target.resets_seen();
        after.progress = match examine(call, inspector, &mut watched, &look, program, &mut after).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            Err(failure) if failure.kind == ErrorKind::Halted => Some(failure.into()),
            Err(failure) => Some(Verdict::unchecked("the program started, but was not seen to get on", failure)),
            Ok(progress) => progress,
        };
        watched.saw_later_reset |= inspector.target.resets_seen() != resets;
    }
    let verdict = match program {
        Some(program) => verify::image_runs(&program.image, &part, &watched, after),
        None => verify::keeps_running(&part, &watched, after),
    };
    Ok((watched, verdict))
}

pub async fn prepare(call: &Call, target: &mut Target) -> Result<(), Failure> {
    if call.args.flag(DEBUG_IN_SLEEP.name) == Some(true) { target.allow_debug_in_sleep().await } else { Ok(()) }
}

/// The claim that the program gets on. `None` if the core is in none that this start was to run.
async fn examine(
    call: &Call,
    inspector: &mut Inspector,
    watched: &mut Watched,
    look: &Look,
    started: Option<&Arc<Program>>,
    after: &mut Aftermath,
) -> Result<Option<Verdict>, Failure> {
    let part = inspector.part();
    let is_inside = |program: &&Arc<Program>| verify::samples_inside(&program.image, &part, look) > 0;
    let program = match (started, look.pc_samples.first()) {
        (Some(program), None) => Some(program.clone()),
        (Some(program), Some(_)) if is_inside(&program) => Some(program.clone()),
        (Some(loader), Some(&pc)) => {
            let Origin::Reset(restart) = &watched.origin else { return Ok(None) };
            if loader.image.has_code_at(verify::loaded_address(&loader.image, &part, restart.stopped.pc)) {
                after.handed_to = inspector.table_of_program_at(pc, look, &loader.image).await?;
            }
            let Some(table) = after.handed_to else { return Ok(None) };
            call.note("control_passed_to", hex(table));
            inspector.program_at(look).await?
        }
        (None, Some(&pc)) if part.is_boot_rom(pc) => return Ok(None),
        (None, _) => inspector.program_at(look).await?,
    };

    let late = watched.looks.iter().rev().take(2).filter(|it| it.counts.len() == look.counts.len()).count();
    let recent = if look.counts.is_empty() { 1 } else { late };
    let earlier = watched.looks.len() - recent;
    let mut examination = Examination::new(inspector, program, &watched.looks[earlier..], verify::has_printed(watched));
    let condition = examination.condition().await;
    let Examination { looks, halt, .. } = examination;
    // A fault or a reset that came meanwhile counts as one in the watch does.
    let later = looks.into_iter().skip(recent).chain(halt.iter().map(|halt| halt.snapshot.readout.look.clone()));
    watched.later_looks.extend(later);
    let condition = match (condition?, verify::failed_assertion(&watched.heard.text)) {
        (Condition::Nameless(place), Some(text)) => Condition::DeadEnd(DeadEnd::after_saying(place, text).into()),
        (condition, _) => condition,
    };
    after.is_ticking = matches!(condition, Condition::GettingOn(Activity::Ticking(_)));

    let progress = health_report::verdict(call, inspector, condition).await?;
    let Some(halt) = halt else { return Ok(Some(progress)) };
    after.halted_at = Some(halt.snapshot.registers.pc());
    call.note("halt_note", "The core was halted for a moment after the start, to see where it waits, and resumed.");
    if !progress.is_verified() {
        call.note_all(halt.found.1);
    }
    Ok(Some(verify::despite_halt(progress, &halt.snapshot)))
}
