//! Claims about probes and targets as a whole.

use super::memory::asleep;
use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure, hex};
use crate::cortexm::CoreState;
use crate::devicedb::Part;
use crate::engine::{Catch, ProbeList};
use crate::program::image::Image;
use crate::session::Identity;
use crate::session::options::OptionReadout;
use crate::session::power::PowerWatch;
use crate::session::release::Released;
use crate::session::restart::{AfterReset, Restart};

pub fn listed(listing: &ProbeList) -> Verdict {
    let readable = listing.probes.iter().filter(|probe| probe.firmware.is_some()).count();
    match listing.trouble.clone() {
        Some(trouble) if listing.probes.is_empty() => trouble.into(),
        _ if !listing.is_whole => Verdict::unverified(
            "the programmer broke off its list, so a probe may be missing or misread",
            "Call again.",
        ),
        _ => verified(Fact::Listed { probes: listing.probes.len(), opened: readable }),
    }
}

pub fn identified(identity: &Identity) -> Verdict {
    let (id, cpu) = (identity.part.id, identity.cpu);
    verified(Fact::Identified(id, cpu))
}

pub fn option_bytes(readout: &OptionReadout) -> Verdict {
    if readout.fields.iter().all(|field| field.value == 0) {
        return asleep();
    }
    verified(Fact::OptionFields(readout.fields.len()))
}

const NRST_STEP: &str = "Check that NRST is wired to the probe, or power-cycle the board.";

/// A core can be there with no reset: it may loop there, or have been halted there.
pub(super) fn at_reset_vector(pc: u32, catch: Catch) -> Verdict {
    match catch {
        Catch::Fired | Catch::NotTold => verified(Fact::AtResetVector(pc)),
        Catch::Missed => Verdict::unverified(
            format!("the core was at its reset vector, {}, but no reset stopped it there", hex(pc)),
            NRST_STEP,
        ),
    }
}

pub fn was_reset(restart: &Restart, part: &Part) -> Verdict {
    let pc = hex(restart.stopped.pc);
    let reset = match restart.reset_vector {
        // A core that is locked up has this PC too.
        Some(0 | u32::MAX) if !part.is_boot_rom(restart.stopped.pc) => Verdict::unverified(
            "flash is blank at the boot address, so there is no reset vector to confirm a reset, and nothing to run",
            "Call flash_firmware.",
        ),
        Some(vector) if restart.stopped.is_at_reset_vector(vector) => {
            at_reset_vector(restart.stopped.pc, restart.catch)
        }
        _ if part.boot_pins.is_some() => Verdict::unverified(
            format!("this part always starts in its boot ROM (PC was {pc}), so no reset vector can confirm a reset"),
            "Call capture_console or board_state to see what booted.",
        ),
        _ if part.is_boot_rom(restart.stopped.pc) => Verdict::unverified(
            format!("the core stopped at {pc}, in the system bootloader, not at the reset vector in flash"),
            BOOTLOADER_STEP,
        ),
        Some(vector) if !restart.stopped.looks_fresh() => {
            let message =
                format!("the reset did not happen: the core was at {pc}, not at its reset vector {}", hex(vector & !1));
            Failure::new(ErrorKind::ResetFailed, message).next(NRST_STEP).into()
        }
        _ => Verdict::unverified(
            format!("the core stopped at {pc}, which could not be matched with a reset vector at the start of flash"),
            "Call read_option_bytes for the boot address and read protection.",
        ),
    };
    match restart.after {
        _ if matches!(reset, Verdict::Failed(_)) => reset,
        AfterReset::Seen(CoreState::Halted) => {
            Failure::new(ErrorKind::Halted, "the core is halted after the reset, and resuming it did not last")
                .next("Look for a breakpoint instruction early in the program, such as an assert or semihosting.")
                .into()
        }
        AfterReset::NotSeenToGoOn => reset.and(Verdict::unverified(
            "the core was halted for the reset, and was not seen to go on",
            "Call board_state to see how the core was left.",
        )),
        _ => reset,
    }
}

/// `None` unless what was read at the reset shows that flash has changed since `image` was compared with it.
pub fn changed_before_start(image: &Image, restart: &Restart) -> Option<Verdict> {
    let mut found = restart.flash.iter().flat_map(|run| (run.address..=u32::MAX).zip(&run.bytes));
    let (at, _) = found.find(|(at, found)| image.bytes.byte(*at).is_some_and(|own| own != **found))?;
    Some(Verdict::unverified(
        format!("flash held the image, but by the start it differed at {}", hex(at)),
        OTHER_WRITER_STEP,
    ))
}

pub const OTHER_WRITER_STEP: &str = "Look for another program that writes to this board, or for firmware that writes its own image. Then call verify_firmware.";

pub const BOOTLOADER_STEP: &str =
    "Check BOOT0 and the boot option bytes. A part that was powered up blank needs a power cycle to boot from flash.";

pub fn released(probes: &[Released]) -> Verdict {
    let check = |probe: &Released| match probe.core_after {
        Some(CoreState::Halted) => {
            Failure::new(ErrorKind::Halted, format!("probe {} is free, but its core is still halted", probe.serial))
                .next("Call reset_target.")
                .into()
        }
        Some(state) => verified(Fact::ServerEnded(probe.serial.clone(), state)),
        None => Verdict::unverified(
            format!("the hold on {} ended, but the core could not be read afterwards", probe.serial),
            "Call board_state.",
        ),
    };
    let held = probes.iter().filter(|probe| probe.held_by.is_some());
    held.map(check).reduce(Verdict::and).unwrap_or_else(|| verified(Fact::NoServerToStop))
}

pub fn power_cycled(watch: &PowerWatch) -> Verdict {
    match (watch.went, watch.came_back) {
        (Some(went), Some(came_back)) if watch.reached_the_core => verified(Fact::PowerCycled { went, came_back }),
        (Some(went), Some(_)) => Verdict::unverified(
            format!("{went} and came back, but nothing showed that the target lost power with it"),
            "If the board has a supply of its own, the command has to switch that.",
        ),
        _ if !watch.command_succeeded => Failure::new(ErrorKind::ToolFailed, "the power-cycle command failed")
            .next("Read command_output, and check argv in the board file.")
            .into(),
        (Some(went), None) => {
            Failure::new(ErrorKind::NoTarget, format!("{went}, and the power was not seen to return"))
                .next("Check that the command also turns the power back on.")
                .into()
        }
        (None, _) => Verdict::unverified(
            "the switching succeeded, but the target was never seen without power",
            "Check that it switches this board's supply, and keeps it off for a second or more.",
        ),
    }
}
