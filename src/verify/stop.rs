//! Whether a core stopped where it was meant to, by the chip's own account.

use super::evidence::StopPlace;
use super::target::at_reset_vector;
use super::{Fact, Verdict, verified};
use crate::base::{Advice, ErrorKind, Failure, hex};
use crate::cortexm::HaltReason;
use crate::engine::Catch;
use crate::session::breakpoints::Kept;
use crate::session::debugger::Halter;
use crate::session::debugger::Stop;

/// What a stop is said to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopClaim<'a> {
    /// Anywhere, on request.
    Halt,
    /// At one of these addresses.
    Breakpoint(&'a [u32]),
    Watch,
    /// The end of a step, which may have been a run to a return address.
    Step,
    Fault,
}

/// A reset or a fault that `stop` shows, neither of which any other claim survives.
pub fn mishap(stop: &Stop, diagnosis: Option<&str>) -> Option<Failure> {
    if let Some(cause) = stop.reset {
        let message = format!("the target was reset, by {cause}; the core is now held at {}", hex(stop.pc()));
        return Some(
            Failure::new(ErrorKind::WasReset, message)
                .next("Call again to go on from there. A watchdog runs on in a halt unless watchdogs_frozen is true."),
        );
    }
    let cause = diagnosis.map(|cause| format!(": {cause}")).unwrap_or_default();
    let message = format!("the program faulted, and is held in its {} handler{cause}", stop.fault?);
    Some(Failure::new(ErrorKind::Fault, message).next("call_stack shows where it came from; locate_fault says more."))
}

pub fn stopped(stop: &Stop, claim: StopClaim<'_>, diagnosis: Option<&str>) -> Verdict {
    let (pc, wants_fault) = (hex(stop.pc()), claim == StopClaim::Fault);
    let is_excused = stop.reset.is_none() && (wants_fault || claim == StopClaim::Halt);
    if let Some(failure) = mishap(stop, diagnosis).filter(|_| !is_excused) {
        return failure.into();
    }
    if claim == StopClaim::Halt {
        return verified(Fact::HaltedAt(stop.pc())).during(Some(stop.during));
    }
    if let Some(handler) = stop.fault.filter(|_| stop.by != Halter::Itself) {
        let because = format!("the core was found in its {handler} handler, not caught before the handler ran");
        return Verdict::unverified(
            because,
            Advice::to_add("from_reset", "Call locate_fault, or call again with from_reset.", "Call locate_fault."),
        );
    }
    if stop.by != Halter::Itself {
        return out_of_time(stop);
    }
    let Some(reason) = stop.reason.filter(|reason| reason.is_sound()) else {
        let logged = stop.reason.map_or_else(|| "no DFSR for it".into(), |reason| format!("DFSR as {reason}"));
        let because = format!("the core stopped at {pc}, but the debugger recorded {logged}");
        return Verdict::unverified(because, "Call release_probe, then call again.");
    };
    match agrees(claim, reason, stop) {
        Some(place) => verified(Fact::Stopped { reason, pc: stop.pc(), place }).during(Some(stop.during)),
        None => Failure::new(ErrorKind::Halted, format!("the core stopped at {pc} for another cause: DFSR {reason}"))
            .next("Look for a BKPT instruction there, as in an assert. Call again to go on past it.")
            .into(),
    }
}

fn agrees(claim: StopClaim<'_>, reason: HaltReason, stop: &Stop) -> Option<StopPlace> {
    match claim {
        StopClaim::Breakpoint(addresses) if reason.has_breakpoint() && addresses.contains(&stop.pc()) => {
            Some(StopPlace::Location)
        }
        StopClaim::Watch if reason.has_watchpoint() => Some(StopPlace::PastTheWrite),
        StopClaim::Step if reason.is_step() || reason.has_breakpoint() => Some(StopPlace::EndOfStep),
        StopClaim::Fault if reason.has_vector_catch() && stop.fault.is_some() => Some(StopPlace::FaultHandler),
        _ => None,
    }
}

pub fn out_of_time(stop: &Stop) -> Verdict {
    Verdict::unverified(
        format!("the time ran out first, and the core was halted where it was, at {}", hex(stop.pc())),
        Advice::new("call_stack shows where that is.").and(Advice::to_add(
            "from_reset",
            "Call again to go on, with from_reset if the place is passed only at start-up.",
            "Call again without from_reset to go on.",
        )),
    )
}

/// The time ran out after `passed` stops, none of which the condition accepted.
pub fn never_held(stop: &Stop, passed: u32) -> Verdict {
    let pc = hex(stop.pc());
    Verdict::unverified(
        format!("the time ran out, and the condition held at none of {passed} stops; the core is held at {pc}"),
        "condition_value is from the last of them. Check the condition, or call again to go on.",
    )
}

/// The claim that a reset left the core at `vector`, which a part with a boot ROM does not have.
pub fn restarted(stop: &Stop, catch: Catch, vector: Option<u32>) -> Verdict {
    match vector.map(|vector| vector & !1) {
        Some(vector) if vector == stop.pc() && stop.exception().is_none() => at_reset_vector(vector, catch),
        Some(vector) => {
            let message = format!("after the reset PC was {}, not the reset vector {}", hex(stop.pc()), hex(vector));
            Failure::new(ErrorKind::ResetFailed, message).next("Check the boot pins, then call reset_target.").into()
        }
        None => Verdict::unverified(
            "this part has no reset vector to show the reset by",
            "Leave out from_reset, or use a build for RAM.",
        ),
    }
}

/// This says nothing of the board, on which no breakpoint is set between calls.
pub fn breakpoints_kept(kept: &Kept) -> Verdict {
    verified(Fact::BreakpointsKept(kept.names.len()))
}
