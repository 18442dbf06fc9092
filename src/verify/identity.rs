//! Whether an ELF describes the program that the target is running now.

use super::memory::asleep;
use super::runs::{has_code, loaded_address};
use super::target::{BOOTLOADER_STEP, OTHER_WRITER_STEP};
use super::{Fact, Verdict, verified};
use crate::base::{Advice, ErrorKind, Failure, When, hex};
use crate::cortexm::{CoreRegisters, CoreState, Cpu, DEMCR_TRCENA, Exception, SRAM_REGION};
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::program::image::Image;
use crate::session::Look;
use crate::session::Readout;
use crate::session::ledger::LastSeen;

/// An ELF may not boot as it is, and nothing in it need show that.
pub const OTHER_BUILD_STEP: &str =
    "Give the ELF that the target runs, or flash this build, as its signed or patched image if it has one.";
const START_IT: &str = "Give the ELF of the program that runs, or start this one with run_firmware or reset_target.";

/// `holds`, unless a word of the image read wrongly just before or after the values: a core can
/// doze between two readings of DHCSR, and take the bus with it, and someone else can write flash.
pub fn witnessed(holds: Verdict, readout: &Readout, expected: Option<u32>) -> Verdict {
    match readout.witness.iter().find(|word| Some(**word) != expected).filter(|_| holds.is_verified()) {
        Some(&(0 | ASLEEP_WORD)) => asleep(),
        Some(_) => Verdict::unverified("a word of the image was another while the values were read", OTHER_WRITER_STEP),
        None => holds.during(readout.look.during),
    }
}

/// Whether [`in_use`] can tell only from the reset vector in the table that VTOR points at.
pub fn needs_reset_vector(image: &Image, part: &Part, cpu: Cpu, look: &Look) -> bool {
    telling_samples(image, part, &look.pc_samples).is_empty()
        && !is_in_ram(image, part)
        && !vtor_tells(image, part, cpu, look)
}

/// The claim that `image`, which the target holds, is the program in use. `active_reset` is from
/// the table at VTOR, where [`needs_reset_vector`].
pub fn in_use(
    image: &Image,
    part: &Part,
    cpu: Cpu,
    look: &Look,
    seen: &LastSeen,
    active_reset: Option<u32>,
) -> Verdict {
    let seen_in_use = |fact| verified(fact).during(look.during);
    let not_shown = |why: String| Verdict::unverified(format!("the target holds this ELF, but {why}"), START_IT);
    let samples = telling_samples(image, part, &look.pc_samples);
    let (inside, total) = (samples.iter().filter(|&&pc| is_loaded_at(image, part, pc)).count(), samples.len());
    let (vtor, in_ram) = (hex(look.vtor), is_in_ram(image, part));
    let we_started_it = seen.started.map(|started| started == image.fingerprint());
    if look.was_caught_at_reset() {
        return not_shown("the core was halted at a reset, so its variables may not be initialised".into());
    }
    if !in_ram && we_started_it == Some(false) {
        return not_shown("run_firmware has started another program in RAM, and no reset was seen since".into());
    }
    if inside > 0 {
        return seen_in_use(Fact::PcInside { inside, total });
    }
    if let Some(&pc) = samples.first() {
        return not_shown(format!("the core runs outside it, at {}", hex(pc)));
    }
    let own_reset = image.vector_table(|address| part.fold(address)).map(|table| table.reset);

    match in_ram {
        true if vtor_is_own(image, part, look) => seen_in_use(Fact::VtorIsOwn),
        // A start leaves the trace unit on, and a reset turns it off, even one that came during the start's last look.
        true if we_started_it == Some(true) && look.demcr & DEMCR_TRCENA != 0 => seen_in_use(Fact::WeStartedIt),
        true => not_shown(format!("nothing shows it running: RAM outlasts a reset, and VTOR is {vtor}")),
        false if vtor_tells(image, part, cpu, look) => seen_in_use(Fact::VtorShowsNoOther),
        false if active_reset.is_some() && active_reset == own_reset => seen_in_use(Fact::ResetVectorAtVtor(look.vtor)),
        false if active_reset.is_some_and(|vector| part.is_boot_rom(vector)) => Verdict::unverified(
            format!("the target holds this ELF, but VTOR is {vtor}, where the vector table is the system bootloader's"),
            BOOTLOADER_STEP,
        ),
        false if active_reset.is_none() => not_shown(format!("the vector table at VTOR, {vtor}, could not be read")),
        false => Verdict::unverified(
            format!("the target holds this ELF, but VTOR is {vtor}, where the vector table is not this program's"),
            Advice::new("Call diagnose: either this program has not set SCB->VTOR, or another one runs.").when(
                When::In("diagnose"),
                "Give the ELF of the program whose table that is. If this one is meant to run, have it set SCB->VTOR.",
            ),
        ),
    }
}

/// Whether a flash loader of ours still has the core. A loader never sleeps, so a core with a sampler gives samples of it.
pub fn is_in_loader(cpu: Cpu, look: &Look, seen: &LastSeen) -> bool {
    seen.in_loader && look.state() == CoreState::Running && (!look.pc_samples.is_empty() || !cpu.is_mainline())
}

/// `None` if the core was halted in `image`, or in a fault, whose handler may be another program's.
pub fn halted_outside(image: &Image, part: &Part, registers: &CoreRegisters, look: &Look) -> Option<Verdict> {
    let pc = registers.pc();
    let is_crashed =
        Exception::active(registers.xpsr).is_some_and(Exception::is_fault) || look.was_ever(CoreState::LockedUp);
    let because = || format!("the target holds this ELF, but the core was halted outside it, at {}", hex(pc));
    (!is_crashed && !has_code(image, part, pc)).then(|| Verdict::unverified(because(), START_IT))
}

/// `in_use`, unless what was seen since the last reset speaks against it.
pub fn unrefuted(in_use: Verdict, image: &Image, part: &Part, seen: &LastSeen) -> Verdict {
    let samples = telling_samples(image, part, &seen.pc_samples);
    if !in_use.is_verified() || samples.iter().any(|&pc| is_loaded_at(image, part, pc)) {
        return in_use;
    }
    let why = match (samples.first(), seen.stopped_at.filter(|&pc| !is_loaded_at(image, part, pc))) {
        (Some(&pc), _) => format!("the core was last seen outside it, at {}, with no reset seen since", hex(pc)),
        // A loader leaves VTOR as it was, and a reset that did not take leaves the core in the loader.
        _ if is_in_ram(image, part) && seen.in_loader => "a flash loader has taken the core since".into(),
        _ if is_in_ram(image, part) => return in_use,
        (None, Some(pc)) => format!("our last reset stopped outside it, at {}", hex(pc)),
        _ if seen.flash_written => {
            "none of our resets was seen to reach the reset vector since flash was written".into()
        }
        (None, None) => return in_use,
    };
    Verdict::unverified(format!("the target holds this ELF, but {why}"), START_IT)
}

/// `again` is a second comparison, after a run from the reset vector. A reset there changes nothing that can be seen,
/// so it hides whoever has written flash.
pub fn still_held(again: Result<Verdict, Failure>) -> Verdict {
    match again.unwrap_or_else(Verdict::Failed) {
        Verdict::Failed(failure) if failure.kind == ErrorKind::VerifyMismatch => Verdict::unverified(
            format!("the target held this ELF before the run, but not after it: {}", failure.message),
            OTHER_WRITER_STEP,
        ),
        Verdict::Failed(failure) => Verdict::unchecked("the image could not be compared again after the run", failure),
        holds => holds,
    }
}

/// The target's bytes fit the caller's ELF and also the one that we loaded, which has `what` otherwise, or may have.
pub fn other_layout(what: &str, was_compared: bool) -> Verdict {
    let because = match was_compared {
        true => format!("this ELF has the code of the one that was loaded, but another layout of {what}"),
        false => format!("this ELF is not the one that was loaded, which is no longer at hand to compare {what} with"),
    };
    Verdict::unverified(because, "Give the ELF that was loaded, or load this one with flash_firmware or run_firmware.")
}

/// Without those in functions that the program copies to RAM: another program may be there instead.
fn telling_samples(image: &Image, part: &Part, samples: &[u32]) -> Vec<u32> {
    let is_telling = |pc: &u32| is_loaded_at(image, part, *pc) || !has_code(image, part, *pc);
    samples.iter().copied().filter(is_telling).collect()
}

fn is_loaded_at(image: &Image, part: &Part, pc: u32) -> bool {
    image.bytes.byte(loaded_address(image, part, pc)).is_some() && has_code(image, part, pc)
}

fn is_in_ram(image: &Image, part: &Part) -> bool {
    let table = image.vector_table(|address| part.fold(address)).map(|table| table.address);
    // Address 0 is the ITCM, where a program is loaded there.
    let is_ram = |start: u32| SRAM_REGION.contains(start) || matches!(start >> 20, 0x000 | 0x100);
    let start = table.or_else(|| image.bytes.spans().next().map(|span| span.start));
    start.is_some_and(|start| is_ram(start) && part.boot_address() != Some(start))
}

/// Address 0 may as well show the system bootloader.
fn vtor_tells(image: &Image, part: &Part, cpu: Cpu, look: &Look) -> bool {
    vtor_is_own(image, part, look) && !(look.vtor == 0 && cpu.boots_from_zero())
}

pub(super) fn vtor_is_own(image: &Image, part: &Part, look: &Look) -> bool {
    let active = look.vector_table(part);
    image.vector_table(|address| part.fold(address)).is_some_and(|table| Some(part.fold(table.address)) == active)
}
