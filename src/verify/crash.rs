//! Signs in a look that the program is not running as it should.

use serde_json::json;

use crate::base::{ErrorKind, Failure, hex};
use crate::cortexm::{CoreState, DFSR_BREAKPOINT, Exception};
use crate::probe::Look;

const BRANCH_TO_ITSELF: [u8; 2] = [0xFE, 0xE7];
/// With one instruction before it, as `for (;;) __WFI();` or an unoptimised empty loop compiles.
const BRANCH_BACK_ONE: [u8; 2] = [0xFD, 0xE7];

/// A lockup, a halt, a fault or an NMI.
pub fn crash(look: &Look) -> Option<Failure> {
    let seen = |state| look.was_ever(state);
    let diagnosis = look.faults.and_then(|faults| faults.diagnosis());
    let cause = diagnosis.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let handler =
        look.exceptions.iter().flatten().find(|exception| exception.is_fault() || **exception == Exception::NMI);
    let (kind, message, step) = if seen(CoreState::LockedUp) {
        (
            ErrorKind::Lockup,
            format!("the core is locked up{cause}"),
            "Look for a bad stack pointer or vector table, or a fault inside a fault handler.",
        )
    } else if look.was_caught_at_reset() {
        let message = "the core is halted at its reset vector, as ST's GDB server leaves one that locked up";
        (ErrorKind::Lockup, message.into(), "Start it again without keep_probe, so that the fault registers survive.")
    } else if seen(CoreState::Halted) {
        let message = match look.dfsr & DFSR_BREAKPOINT {
            0 => "the core is halted",
            _ => "the core is halted on a breakpoint instruction, such as an assert or semihosting",
        };
        (ErrorKind::Halted, message.into(), "Look for BKPT in the program, and for another debugger on the board.")
    } else if let Some(handler) = handler {
        (
            ErrorKind::Fault,
            format!("the program is in its {handler} handler{cause}"),
            "Fix the fault and load the program again.",
        )
    } else if diagnosis.is_some() {
        (
            ErrorKind::Fault,
            format!("the program has faulted since it started{cause}"),
            "Fix the fault, or clear CFSR once it is handled.",
        )
    } else {
        return None;
    };
    let mut fault = serde_json::Map::new();
    fault.extend(handler.map(|handler| ("exception".to_owned(), json!(handler.to_string()))));
    if let Some(faults) = look.faults.filter(|_| diagnosis.is_some()) {
        fault.insert("cfsr".into(), json!(hex(faults.cfsr)));
        fault.insert("hfsr".into(), json!(hex(faults.hfsr)));
        fault.insert("bits".into(), faults.bits().iter().map(|bit| bit.name).collect());
        fault.extend(
            faults.memmanage_address().or(faults.bus_address()).map(|at| ("address".to_owned(), json!(hex(at)))),
        );
    }
    let failure = Failure::new(kind, message).next(step);
    Some(if fault.is_empty() { failure } else { failure.with("fault", fault) })
}

/// The interrupt whose handler the core was in at every reading of `looks`.
pub(super) fn never_left_handler(looks: &[Look]) -> Option<Exception> {
    let mut readings = looks.iter().flat_map(|look| &look.exceptions);
    let first = *readings.next()?;
    first.filter(|_| readings.all(|reading| *reading == first))
}

/// Whether every sample is in a loop that has no way out, as a default handler's is.
pub(super) fn spins(samples: &[u32], code_at: impl Fn(u32) -> Option<[u8; 2]>) -> bool {
    let is_trapped = |&pc: &u32| {
        matches!(code_at(pc), Some(BRANCH_TO_ITSELF | BRANCH_BACK_ONE))
            || code_at(pc.wrapping_add(2)) == Some(BRANCH_BACK_ONE)
    };
    !samples.is_empty() && samples.iter().all(is_trapped)
}
