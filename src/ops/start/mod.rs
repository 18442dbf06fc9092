//! Watching a program that a call has started, and judging it.

mod from_flash;

pub use from_flash::{BootReport, boot};

use std::sync::Arc;

use super::health;
use super::inspect::{Examination, Inspector, Program, in_background, loops, table_of_program_at};
use crate::base::{ErrorKind, Failure};
use crate::program::health::{Activity, Condition, DeadEnd};
use crate::program::image::Image;
use crate::reports::{CoreReport, Hex, Nested, StartReport, TextReport};
use crate::session::watch::{self, Origin, Watched};
use crate::session::{Board, Look, dbgmcu};
use crate::streams::Listen;
use crate::verify::{self, Aftermath, Verdict};

/// `program` is what the target was seen to hold. With none, the claim is about whatever booted.
pub async fn watch(
    inspector: &mut Inspector,
    origin: Origin,
    listen: &Listen,
    program: Option<&Arc<Program>>,
    report: &mut StartReport,
) -> Result<(Watched, Verdict), Failure> {
    let (part, file) = (inspector.part(), program.cloned());
    let chip = part.clone();
    let counts = in_background(move || Ok(file.map(|program| program.tick_counts(&chip)).unwrap_or_default())).await?;
    let mut watched = watch::run(&mut inspector.target, origin, listen, &counts).await?;
    report.console = TextReport::of(&watched.heard, "console", inspector.target.settings());
    match watched.last_look() {
        Some(look) => report.show_core(look, program.map(|program| (&program.image, &*part))),
        None => report.core = Nested(CoreReport::not_read()),
    }

    let mut after = Aftermath::default();
    let is_calm = verify::upset(&watched, &part, inspector.target.ledger()).is_none();
    if let Some(look) = watched.last_look().filter(|_| is_calm).cloned() {
        after.progress = match examine(inspector, &mut watched, &look, program, &mut after, report).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            Err(failure) if failure.kind == ErrorKind::Halted => Some(failure.into()),
            Err(failure) => Some(Verdict::unchecked("the program started, but was not seen to get on", failure)),
            Ok(progress) => progress,
        };
    }
    let verdict = match program {
        Some(program) => verify::image_runs(&program.image, &part, &watched, after, inspector.target.ledger()),
        None => verify::keeps_running(&part, &watched, after, inspector.target.ledger()),
    };
    if verdict.is_verified() && verify::has_printed(&watched) {
        report.core = Nested::default();
    }
    Ok((watched, verdict))
}

pub async fn allow_debug_in_sleep(board: &mut Board, report: &mut StartReport) -> Result<(), Failure> {
    let has_taken = dbgmcu::allow_debug_in_sleep(board).await?;
    report.debug_in_sleep = Some(has_taken);
    report.debug_in_sleep_note = (!has_taken)
        .then_some("DBGMCU did not take the bits. On a C0, F0, G0, L0 or U0, the firmware must turn on its clock.");
    Ok(())
}

/// The claim that the program gets on. `None` if the core is in none that this start was to run.
async fn examine(
    inspector: &mut Inspector,
    watched: &mut Watched,
    look: &Look,
    started: Option<&Arc<Program>>,
    after: &mut Aftermath,
    report: &mut StartReport,
) -> Result<Option<Verdict>, Failure> {
    let part = inspector.part();
    let program = match (started, look.pc_samples.first()) {
        (Some(program), _) => {
            after.handed_to = hand_over(inspector, &watched.origin, look, &program.image).await?;
            report.control_passed_to = after.handed_to.map(Hex);
            match after.handed_to {
                Some(_) => loops::program_at(inspector, look).await?,
                None if verify::is_elsewhere(&program.image, &part, look) => return Ok(None),
                None => Some(program.clone()),
            }
        }
        (None, Some(&pc)) if part.is_boot_rom(pc) => return Ok(None),
        (None, _) => loops::program_at(inspector, look).await?,
    };

    let late = watched.looks.iter().rev().take(2).filter(|it| it.counts.len() == look.counts.len()).count();
    let recent = if look.counts.is_empty() { 1 } else { late };
    let earlier = watched.looks.len() - recent;
    let mut examination =
        Examination::new(inspector, program.clone(), &watched.looks[earlier..], verify::has_printed(watched));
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

    let session = inspector.target.probe.session.clone();
    let progress = health::verdict(&session, inspector, condition, program.as_deref()).await?;
    let Some(halt) = halt else { return Ok(Some(progress)) };
    watched.halted_at = Some(halt.snapshot.registers.pc());
    report.halt_note = Some("Halted for a moment, to see where it waits.");
    if !progress.is_verified() {
        report.fault.stack = halt.found.1;
    }
    Ok(Some(verify::despite_halt(progress, &halt.snapshot)))
}

/// The vector table of a program that `loader` has started. One that keeps the loader's handlers is sometimes in those.
async fn hand_over(
    inspector: &mut Inspector,
    origin: &Origin,
    look: &Look,
    loader: &Image,
) -> Result<Option<u32>, Failure> {
    let part = inspector.part();
    let is_own = |pc| verify::has_code(loader, &part, pc);
    let outside: Vec<u32> = look.pc_samples.iter().copied().filter(|&pc| !is_own(pc)).collect();
    match origin {
        Origin::Reset(restart) if is_own(restart.stopped.pc) && 2 * outside.len() > look.pc_samples.len() => {
            table_of_program_at(inspector, outside[0], look, loader).await
        }
        _ => Ok(None),
    }
}
