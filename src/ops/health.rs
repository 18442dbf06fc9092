//! Finding a program that has crashed or given up, for tools that did not start it.

use std::sync::Arc;

use super::inspect::halt::IdentifiedLook;
use super::inspect::loops::{self, LoopFinding};
use super::inspect::{Inspector, Naming, Program, Source, in_background, standstill};
use super::{clues, faults};
use crate::base::{ErrorKind, Failure, ProbeSerial};
use crate::cortexm::{CoreState, PRIVATE_BUS};
use crate::program::health::{Awaited, Condition, Glance, Stuck};
use crate::reports::{HaltReport, StackReport, report};
use crate::session::{Board, Look, Reach, Readable, Session, identify, look};
use crate::verify::{self, Verdict, Wording};

report! {
    pub struct SilenceReport {
        /// What the core was doing, if no text came.
        core_state: Option<&'static str>,
    }
}

/// A dead end, as a halt shows it.
pub struct Located {
    pub trouble: Option<Failure>,
    pub halt: HaltReport,
    pub stack: StackReport,
    pub verdict: Verdict,
    /// It is the handler of a fault that came after the caller's look.
    pub has_crashed: bool,
}

/// This may parse an SVD file, for the name of an interrupt.
pub async fn verdict(
    session: &Session,
    inspector: &mut Inspector<impl Readable>,
    condition: Condition,
    program: Option<&Program>,
) -> Result<Verdict, Failure> {
    let clue = clues::about(inspector, &condition, program).await?;
    let (chip, id, install) = (inspector.chip().clone(), inspector.part().id, session.host.install().ok());
    in_background(move || {
        let is_unmodelled = &|address| install.as_ref().is_some_and(|install| install.engines.bench_lacks(id, address));
        Ok(verify::getting_on(&condition, &Wording { exception: &|it| chip.exception_name(it), is_unmodelled, clue }))
    })
    .await
}

/// Whether it waits for a peripheral that a virtual board lacks.
pub fn waits_on_the_bench(session: &Session, inspector: &Inspector<impl Readable>, stuck: &Stuck) -> bool {
    let Some(Awaited::Flag(flag)) = &stuck.awaited else { return false };
    let id = inspector.part().id;
    flag.address < PRIVATE_BUS && session.host.install().is_ok_and(|it| it.engines.bench_lacks(id, flag.address))
}

/// A dead end that the PC samples of `look` show. Nothing is halted.
pub async fn dead_end(
    inspector: &mut Inspector,
    look: &Look,
    program: Option<Arc<Program>>,
) -> Result<Option<Failure>, Failure> {
    let program = if program.is_some() { program } else { loops::program_at(inspector, look).await? };
    let Some(end) = loops::find(inspector, look, program.as_ref()).await?.dead_end else { return Ok(None) };
    let session = inspector.target.probe.session.clone();
    Ok(match verdict(&session, inspector, Condition::DeadEnd(end.into()), program.as_deref()).await? {
        Verdict::Failed(failure) => Some(failure),
        _ => None,
    })
}

/// The dead end that the core is in, with its call stack. Only a core whose samples suggest one is halted.
pub async fn locate_dead_end(
    session: &Session,
    source: &mut Source,
    seen: &IdentifiedLook,
) -> Result<Option<Located>, Failure> {
    let look = loops::sampled(source, seen.look.clone()).await?;
    let program = seen.program.clone();
    if !source.is_dump() && look.state() != CoreState::Halted {
        let LoopFinding { glance, place, dead_end } = loops::find(source, &look, program.as_ref()).await?;
        let is_in_main = dead_end.is_none() && place.is_some_and(|place| place.function.as_deref() == Some("main"));
        if is_in_main || !matches!(glance, Glance::Endless(_) | Glance::Suspect) {
            return Ok(None);
        }
    }
    let halt = standstill(source, &look, program).await?;
    let (found, stack) = halt.found;
    let Some(end) = found.dead_end.filter(|end| end.exit_code != Some(0)) else { return Ok(None) };
    let said = verdict(session, source, Condition::DeadEnd(end.into()), seen.program.as_deref()).await?;
    let trouble = if let Verdict::Failed(trouble) = said { Some(trouble) } else { None };
    let mut verdict = verify::dead_end_found(halt.verdict);
    if seen.program.is_some() {
        verdict = source.unless_replaced(verdict).await;
    }
    Ok(Some(Located {
        trouble,
        halt: HaltReport::of(&halt.snapshot),
        stack,
        has_crashed: super::faults::has_crashed(&halt.snapshot.readout.look),
        verdict,
    }))
}

/// `silence`, the verdict of a console call that got nothing, unless a look at the core shows why.
/// A probe that is busy is not waited for.
pub async fn explain_silence(
    session: &Session,
    serial: Option<ProbeSerial>,
    silence: Verdict,
    report: &mut SilenceReport,
) -> Result<Verdict, Failure> {
    let target = async { identify::connect(session.probe_if_free(serial).await?, Reach::USUAL).await };
    match target.await {
        Ok(target) => explain_silence_at(target, silence, report).await,
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(_) => Ok(silence),
    }
}

pub async fn explain_silence_at(
    target: Board,
    silence: Verdict,
    report: &mut SilenceReport,
) -> Result<Verdict, Failure> {
    let found = async {
        let mut inspector = Inspector::new(target, None, Naming::USUAL)?;
        let look = look::take(&mut inspector.target).await?;
        report.core_state = Some(look.state().name());
        match verify::crash(&look) {
            crash if faults::has_crashed(&look) => Ok(crash),
            // A halt may be one that was asked for, and the bits of an old fault silence nothing.
            _ if look.state() == CoreState::Halted => Ok(None),
            _ => {
                let look = loops::sampled(&mut inspector, look).await?;
                dead_end(&mut inspector, &look, None).await
            }
        }
    };
    match found.await {
        Ok(Some(trouble)) => {
            let message = format!("the text did not come: {}", trouble.message);
            Ok(Failure { message, ..trouble }
                .next("Call diagnose or locate_fault with elf_path, for the line and the call stack.")
                .into())
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Ok(None) | Err(_) => Ok(silence),
    }
}
