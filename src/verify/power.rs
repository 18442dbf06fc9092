//! What a meter's samples show.

use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure, hex};
use crate::cortexm::CoreState;
use crate::session::current::{DebugState, SleepBits};
use crate::streams::meter::decode::Item;
use crate::streams::meter::{Acquisition, Flaw};

const CLEARING_STEP: &str = "Call release_probe, which clears the bits that are ours, or power-cycle the board. \
                             If the firmware sets them, measure a build that does not.";
const SLOWER_STEP: &str = "Call again. If it recurs, give a lower `rate_hz`.";

pub fn current_measured(taken: &Acquisition) -> Verdict {
    let (all, wanted, range) = (taken.recording.all, taken.plan.samples(), taken.model.microamps());
    let got = format!("{} of {wanted} samples", all.count);
    let (because, step) = match &taken.flaw {
        Some(Flaw::PortLost(failure)) => return Verdict::unchecked(&format!("only {got} came"), failure.clone()),
        Some(Flaw::Sent(Item::Error(text))) => (format!("after {got} the meter reported {text:.120?}"), SLOWER_STEP),
        Some(Flaw::Sent(Item::SupplyOff)) => {
            let message = format!("after {got} the meter switched its supply off");
            return Failure::new(ErrorKind::SupplyOff, message).next("Look for a short circuit on the board.").into();
        }
        Some(Flaw::Sent(Item::Calibration)) => {
            (format!("after {got} the meter paused for a calibration"), "Call again.")
        }
        Some(Flaw::Sent(Item::Jump | Item::Stamp(_))) => (format!("after {got} the meter skipped some"), SLOWER_STEP),
        Some(Flaw::Sent(_)) => (format!("after {got} the meter's stream was garbled"), SLOWER_STEP),
        Some(Flaw::TooMany) => (format!("the meter sent more than the {wanted} samples asked for"), "Replug it."),
        Some(Flaw::NoEnd) => (format!("after {got} the meter's stream had not ended in time"), SLOWER_STEP),
        None if all.count != wanted => (format!("only {got} came"), SLOWER_STEP),
        None if !taken.has_load() => (
            format!("the current is under {} µA, so nothing shows that a board is on this supply", range.start()),
            "Check that the board takes its power from the meter's output, and from nowhere else.",
        ),
        None if all.max >= *range.end() => (
            format!("the current reached {} mA, where this meter's range ends", range.end() / 1000.0),
            "The true peaks may be higher. Lessen the load, or use a meter with a wider range.",
        ),
        None => return verified(Fact::Current { meter: taken.model.name(), samples: all.count }),
    };
    Verdict::unverified(because, step)
}

/// `verdict`, unless a debugger's doing makes the current another than the product's.
pub fn unless_debugged(verdict: Verdict, debug: &DebugState) -> Verdict {
    let (cause, step) = match debug.bits {
        _ if debug.dhcsr.is_some_and(|dhcsr| dhcsr.state() == CoreState::Halted) => {
            ("the core is halted".to_owned(), "Call release_probe or reset_target, and measure again.")
        }
        SleepBits::Set(bits) => {
            (format!("debug bits {} in DBGMCU_CR keep the chip's clocks on in sleep", hex(bits)), CLEARING_STEP)
        }
        SleepBits::SetByEarlierConnect => {
            ("an earlier connection set debug bits that keep the chip's clocks on in sleep".to_owned(), CLEARING_STEP)
        }
        SleepBits::Clear | SleepBits::HiddenByConnect | SleepBits::Unread(_) => return verdict,
    };
    verdict.and(Verdict::unverified(format!("{cause}, so this is not the current that the product draws"), step))
}
