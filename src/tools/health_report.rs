//! Reporting a program that has crashed or given up, from tools that did not start it.

use std::sync::Arc;

use serde_json::json;

use super::{Call, fault_report};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::CoreState;
use crate::health::{Condition, Glance};
use crate::inspect::{Glimpse, Inspector, Program, Readable, Sighting, Source, aside};
use crate::probe::{Look, Target};
use crate::verify::{self, Verdict, Wording};

/// This may parse an SVD file, for the name of an interrupt.
pub async fn verdict<T: Readable>(
    call: &Call,
    inspector: &Inspector<T>,
    condition: Condition,
) -> Result<Verdict, Failure> {
    let (chip, id, install) = (inspector.chip().clone(), inspector.part().id, call.station.install().ok());
    aside(move || {
        let is_unmodelled = &|address| install.as_ref().is_some_and(|install| install.tools.bench_lacks(id, address));
        Ok(verify::getting_on(&condition, &Wording { exception: &|it| chip.exception_name(it), is_unmodelled }))
    })
    .await
}

/// A dead end that the PC samples of `look` show. Nothing is halted.
pub async fn dead_end(
    call: &Call,
    inspector: &mut Inspector,
    look: &Look,
    program: Option<Arc<Program>>,
) -> Result<Option<Failure>, Failure> {
    let program = if program.is_some() { program } else { inspector.program_at(look).await? };
    let Some(end) = inspector.glimpse(look, program.as_ref()).await?.dead_end else { return Ok(None) };
    Ok(match verdict(call, inspector, Condition::DeadEnd(end.into())).await? {
        Verdict::Failed(failure) => Some(failure),
        _ => None,
    })
}

/// The dead end that the core is in, with its call stack. Only a core whose samples suggest one is halted.
pub async fn locate_dead_end(
    call: &Call,
    source: &mut Source,
    sighting: &Sighting,
) -> Result<Option<Verdict>, Failure> {
    let look = source.sampled(sighting.look.clone()).await?;
    let program = sighting.program.clone();
    if !source.is_dump() && look.state() != CoreState::Halted {
        let Glimpse { glance, place, dead_end } = source.glimpse(&look, program.as_ref()).await?;
        let is_in_main = dead_end.is_none() && place.is_some_and(|place| place.function.as_deref() == Some("main"));
        if is_in_main || !matches!(glance, Glance::Endless(_) | Glance::Suspect) {
            return Ok(None);
        }
    }
    let halt = source.standstill(&look, program).await?;
    let (found, stack) = halt.found;
    let Some(end) = found.dead_end.filter(|end| end.exit_code != Some(0)) else { return Ok(None) };
    if let Verdict::Failed(said) = verdict(call, source, Condition::DeadEnd(end.into())).await? {
        call.note("diagnosis", sentence(&said.message));
        call.note("trouble_kind", json!(said.kind));
        said.details.into_iter().for_each(|(field, value)| call.note(field, value));
    }
    call.note_all(fault_report::halt_fields(&halt.snapshot, source.is_dump()).into_iter().chain(stack));
    Ok(Some(verify::dead_end_found(halt.verdict)))
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// `silence`, the verdict of a console call that got nothing, unless a look at the core shows why.
/// A probe that is busy is not waited for.
pub async fn explain_silence(call: &Call, silence: Verdict) -> Result<Verdict, Failure> {
    let target = async {
        let lease = call.station.lease_if_free(&call.errand, call.args.serial("probe_serial")).await?;
        lease.reach(call.reach(false)).await
    };
    match target.await {
        Ok(target) => explain_silence_at(call, target, silence).await,
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(_) => Ok(silence),
    }
}

pub async fn explain_silence_at(call: &Call, target: Target, silence: Verdict) -> Result<Verdict, Failure> {
    let found = async {
        let mut inspector = call.inspector_of(target, None)?;
        let look = inspector.target.look().await?;
        call.note("core_state", look.state().name());
        match verify::crash(&look) {
            crash if fault_report::has_crashed(&look) => Ok(crash),
            // A halt may be one that was asked for, and the bits of an old fault silence nothing.
            _ if look.state() == CoreState::Halted => Ok(None),
            _ => {
                let look = inspector.sampled(look).await?;
                dead_end(call, &mut inspector, &look, None).await
            }
        }
    };
    match found.await {
        Ok(Some(trouble)) => {
            let message = format!("the text did not come: {}", trouble.message);
            Ok(Failure { message, ..trouble }
                .next("Call locate_fault with elf_path, for the line and the call stack.")
                .into())
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Ok(None) | Err(_) => Ok(silence),
    }
}
