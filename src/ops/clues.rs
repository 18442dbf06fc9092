//! What the chip's registers add to a dead end or a wait. A start and `diagnose` both say it, in the same words.

use super::chip;
use super::inspect::{Inspector, Program};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::Exception;
use crate::program::health::{Awaited, Condition, DeadEnd, Flag, Stuck};
use crate::session::Readable;

/// FreeRTOS keeps configMAX_SYSCALL_INTERRUPT_PRIORITY here when configASSERT is defined.
const KERNEL_LIMIT: &str = "ucMaxSysCallPriority";

/// A clause to follow the sentence about `condition`.
pub async fn about(
    inspector: &mut Inspector<impl Readable>,
    condition: &Condition,
    program: Option<&Program>,
) -> Result<Option<String>, Failure> {
    match condition {
        Condition::DeadEnd(end) => kernel_call(inspector, end, program).await,
        Condition::Stuck(stuck) => wait(inspector, stuck).await,
        Condition::GettingOn(_) | Condition::Nameless(_) => Ok(None),
    }
}

async fn wait(inspector: &mut Inspector<impl Readable>, stuck: &Stuck) -> Result<Option<String>, Failure> {
    match (&stuck.awaited, stuck.handler) {
        (Some(Awaited::Clock(_)), Some(handler)) => {
            outranked(inspector, handler, stuck.held_back.unwrap_or(Exception::SYSTICK)).await
        }
        (Some(Awaited::Flag(flag)), _) => Ok(clock_of(inspector, flag).await?.map(|(_, clause)| clause)),
        (None, Some(handler)) => Ok(chip::stuck_flag(inspector, handler)
            .await?
            .map(|flag| format!("it likely fires without end, as {}", flag.trim_end_matches('.')))),
        _ => Ok(None),
    }
}

/// Whether the peripheral of `flag` has its clock, and a clause that says so.
pub async fn clock_of(
    inspector: &mut Inspector<impl Readable>,
    flag: &Flag,
) -> Result<Option<(bool, String)>, Failure> {
    let Some((peripheral, _)) = flag.name.split_once('.') else { return Ok(None) };
    let gate = chip::clock_of(inspector, peripheral).await?;
    Ok(gate.map(|gate| (gate.is_on, gate.sentence(peripheral).trim_end_matches('.').replacen("The", "the", 1))))
}

/// `None` unless `tick` is no more urgent than `handler`.
async fn outranked(
    inspector: &mut Inspector<impl Readable>,
    handler: Exception,
    tick: Exception,
) -> Result<Option<String>, Failure> {
    let (own, ticks) = (byte(inspector, handler.priority_at()).await?, byte(inspector, tick.priority_at()).await?);
    let Some((own, ticks)) = own.zip(ticks).filter(|(own, ticks)| own <= ticks) else { return Ok(None) };
    let tick = inspector.exception_name(Some(tick)).await?.unwrap_or_default();
    let (own, ticks) = (level(inspector, own), level(inspector, ticks));
    Ok(Some(format!("that handler has priority {own}, so {tick} at priority {ticks} cannot interrupt it")))
}

async fn kernel_call(
    inspector: &mut Inspector<impl Readable>,
    end: &DeadEnd,
    program: Option<&Program>,
) -> Result<Option<String>, Failure> {
    let Some(handler) = end.exception else { return Ok(None) };
    match end.place.function.as_deref() {
        Some("vPortValidateInterruptPriority") => {}
        Some("vPortEnterCritical") => {
            return Ok(Some("a handler may call only those functions of FreeRTOS that end in FromISR".into()));
        }
        _ => return Ok(None),
    }
    let limit = program.and_then(|program| program.functions()?.address_of(KERNEL_LIMIT));
    let (own, limit) = (byte(inspector, handler.priority_at()).await?, byte(inspector, limit).await?);
    Ok(own.zip(limit).filter(|(own, limit)| own < limit).map(|(own, limit)| {
        let (own, limit) = (level(inspector, own), level(inspector, limit));
        format!(
            "that interrupt has priority {own}, and one that calls FreeRTOS needs {limit} or a higher number \
             (configMAX_SYSCALL_INTERRUPT_PRIORITY)"
        )
    }))
}

fn level(inspector: &Inspector<impl Readable>, priority: u8) -> u8 {
    chip::priority_number(priority, &inspector.part(), inspector.target.cpu())
}

async fn byte(inspector: &mut Inspector<impl Readable>, address: Option<u32>) -> Result<Option<u8>, Failure> {
    let Some(span) = address.map(|address| Span::new(address, 1)) else { return Ok(None) };
    match inspector.read(&[span]).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        outcome => Ok(outcome.ok().and_then(|readout| readout.bytes(span)?.first().copied())),
    }
}
