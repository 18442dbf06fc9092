//! Claims about a core's faults. They are about the reading, so a crashed board's are verified too.

use super::{Fact, Verdict, verified};
use crate::base::Advice;
use crate::cortexm::CoreState;
use crate::program::stack::Fault;
use crate::session::Look;
use crate::session::Readout;
use crate::session::ledger::{Ledger, Window};

/// Whether a core that was halted or locked up at `before` has been so ever since.
pub fn stood_still(before: &Look, now: &Look, ledger: &Ledger) -> bool {
    let is_still = |state| before.state() == state && now.first_dhcsr.state() == state && now.state() == state;
    (is_still(CoreState::Halted) || is_still(CoreState::LockedUp))
        && Window::around(before.during, now.during).is_none_or(|during| !ledger.continuity(during).is_broken())
}

/// `words` is the claim that `readout` can be believed.
pub fn fault_status(readout: &Readout, words: Verdict) -> Verdict {
    if words.is_verified() { verified(Fact::FaultStatusRead).during(readout.look.during) } else { words }
}

/// `reading` is the claim about the registers and the stack that `fault` was found in.
pub fn fault_located(fault: &Fault, reading: Verdict) -> Verdict {
    let (exc_return, address) = (fault.frame.exc_return.0, fault.frame.address);
    reading.and(match &fault.doubt {
        Some(doubt) if fault.stack.frames.is_empty() || fault.stack.is_searched => {
            Verdict::unverified(doubt, Advice::to_read_notes("run_until can stop the program before it goes wrong."))
        }
        Some(doubt) if fault.handler.last().is_some_and(|frame| frame.place.function.is_some()) => Verdict::unverified(
            doubt,
            "Call run_until with from_reset and location \"fault\", which stops before the handler.",
        ),
        Some(doubt) => Verdict::unverified(
            doubt,
            Advice::to_add(
                "elf_path",
                "Give `elf_path`: the ELF that the target runs, built with -g.",
                "Use the ELF that the target runs, built with -g and not stripped.",
            ),
        ),
        None => verified(Fact::FaultFrame { exc_return, address }),
    })
}
