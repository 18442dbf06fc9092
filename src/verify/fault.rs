//! Claims about a core's faults. They are about the reading, so a crashed board's are verified too.

use super::{Verdict, verified};
use crate::base::hex;
use crate::cortexm::CoreState;
use crate::probe::{Look, Readout};
use crate::stack::Fault;

/// Whether a core that was halted or locked up at `before` has been so ever since.
pub fn stood_still(before: &Look, now: &Look) -> bool {
    let is_still = |state| before.state() == state && now.first_dhcsr.state() == state && now.state() == state;
    (is_still(CoreState::Halted) || is_still(CoreState::LockedUp)) && !now.shows_reset()
}

/// `words` is the claim that `readout` can be believed.
pub fn fault_status(readout: &Readout, words: Verdict) -> Verdict {
    let registers = if readout.look.faults.is_some() { "ICSR, CFSR and HFSR" } else { "ICSR" };
    if readout.look.dhcsr.reset_since_last_read() {
        return Verdict::unverified("the target was reset while its fault status was read", "Call again.");
    }
    match words {
        Verdict::Verified(_) => verified(format!("DHCSR, {registers} were read in one connection with a sound CPUID")),
        doubt => doubt,
    }
}

/// `reading` is the claim about the registers and the stack that `fault` was found in.
pub fn fault_located(fault: &Fault, reading: Verdict) -> Verdict {
    let (link, address) = (hex(fault.frame.exc_return.0), hex(fault.frame.address));
    reading.and(match &fault.doubt {
        Some(doubt) if fault.stack.frames.is_empty() || fault.stack.is_searched => {
            Verdict::unverified(doubt, "Read `notes`. run_until can stop the program before it goes wrong.")
        }
        Some(doubt) if fault.handler.last().is_some_and(|frame| frame.place.function.is_some()) => Verdict::unverified(
            doubt,
            "Call run_until with from_reset and location \"fault\", which stops before the handler.",
        ),
        Some(doubt) => Verdict::unverified(doubt, "Give `elf_path`: the ELF that the target runs, built with -g."),
        None => verified(format!("EXC_RETURN {link} leads to a frame at {address} whose xPSR agrees with it")),
    })
}
