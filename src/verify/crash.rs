//! Signs in a look that the program is not running as it should.

use serde_json::json;

use crate::base::{Detail, ErrorKind, Failure, hex};
use crate::cortexm::{CoreState, DFSR_BREAKPOINT, Exception};
use crate::session::Look;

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
    } else if look.was_caught_at_reset() && look.state() == CoreState::Halted {
        // A core that has gone on by the end of the look was held by no server.
        let message = "the core is halted at its reset vector, as the GDB server leaves one that locked up";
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
    Some(if fault.is_empty() { failure } else { failure.with(Detail::Fault(fault)) })
}
