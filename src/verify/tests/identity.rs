//! "Which program is in use" in docs/design.md.

use super::*;
use crate::cortexm::{CoreRegisters, Cpu, DFSR_VECTOR_CATCH};
use crate::session::ledger::LastSeen;

struct Target {
    image: Image,
    part: Part,
    cpu: Cpu,
    look: Look,
    seen: LastSeen,
    active_reset: Option<u32>,
}

/// It gives no PC samples, and VTOR is at the start of flash.
fn holding(base: u32) -> Target {
    let (image, look, seen) = (Image::specimen(base, b""), Look::specimen(&[]), LastSeen::default());
    Target { image, part: part(F4), cpu: Cpu::specimen(), look, seen, active_reset: None }
}

fn used(it: Target) -> Verdict {
    in_use(&it.image, &it.part, it.cpu, &it.look, &it.seen, it.active_reset)
}

const TRACING: u32 = 1 << 24;

fn cortex_m7() -> Cpu {
    Cpu::from_cpuid(0x411F_C272).unwrap()
}

#[test]
fn an_image_in_flash_is_in_use_unless_something_shows_another() {
    let rows: &[Row<Target>] = &[
        (|_| {}, "verified: VTOR shows no other"),
        (|it| it.look.pc_samples = vec![OUTSIDE, INSIDE], "verified: 1 of 2 PC samples"),
        (|it| it.look.pc_samples = vec![OUTSIDE], "unverified: *runs outside it, at 0x08008000"),
        (|it| (it.part, it.look.pc_samples) = (part(F7), vec![0x0020_0120]), "verified: 1 of 1"),
        (|it| (it.image, it.look.vtor) = (Image::specimen(OUTSIDE, b""), OUTSIDE), "verified: VTOR shows no other"),
        // Another program may lie where this one would copy a function.
        (|it| it.look.pc_samples = vec![RAM_FUNCTION], "verified: VTOR shows no other"),
        (|it| (it.look.dhcsr, it.look.dfsr) = (HALTED, DFSR_VECTOR_CATCH), "unverified: *halted at a reset"),
        (|it| (it.look.pc_samples, it.seen.started) = (vec![INSIDE], Some(7)), "unverified: *another program in RAM"),
        (|it| it.look.vtor = OUTSIDE, "unverified: *could not be read"),
        (|it| (it.look.vtor, it.active_reset) = (RAM, Some(ENTRY | 1)), "verified: *0x20000000, has its reset vector"),
        (|it| (it.look.vtor, it.active_reset) = (OUTSIDE, Some(OUTSIDE | 1)), "unverified: *not this program's"),
        (|it| it.image.bytes = sparse(FLASH, &[0]), "unverified: *could not be read"),
        // An M4 shows at address 0 whatever it booted from.
        (|it| (it.look.vtor, it.active_reset) = (0, Some(BOOT_ROM | 1)), "unverified: *system bootloader's"),
        (|it| (it.look.vtor, it.cpu) = (0, cortex_m7()), "verified: VTOR shows no other"),
    ];
    check(|| holding(FLASH), used, rows);
    lapses_with_a_reset(|| used(holding(FLASH)));
}

#[test]
fn an_image_in_ram_needs_pc_samples_vtor_or_our_own_start() {
    let rows: &[Row<Target>] = &[
        (|_| {}, "unverified: *RAM outlasts a reset"),
        (|it| it.look.pc_samples = vec![RAM + 0x120], "verified: 1 of 1"),
        (|it| (it.look.pc_samples, it.look.vtor) = (vec![RAM], RAM), "unverified: *runs outside it, at 0x20000000"),
        (|it| it.look.vtor = RAM, "verified: VTOR points at its vector table"),
        (
            |it| (it.seen.started, it.look.demcr) = (Some(it.image.fingerprint()), TRACING),
            "verified: run_firmware started it",
        ),
        (
            |it| (it.seen.started, it.look.demcr) = (Some(it.image.fingerprint()), !TRACING),
            "unverified: *RAM outlasts a reset",
        ),
        (|it| (it.seen.started, it.look.demcr) = (Some(7), TRACING), "unverified: *RAM outlasts a reset"),
        (|it| it.image.bytes = sparse(RAM, &[0]), "unverified: *RAM outlasts a reset"),
        (|it| it.image = Image::specimen(0, b""), "unverified: *RAM outlasts a reset"),
        (|it| it.image = Image::specimen(0x1000_0000, b""), "unverified: *RAM outlasts a reset"),
    ];
    check(|| holding(RAM), used, rows);
}

#[test]
fn the_reset_vector_is_needed_only_if_nothing_else_tells() {
    let needs = |base, vtor, samples: &[u32]| {
        let mut it = holding(base);
        (it.look.vtor, it.look.pc_samples) = (vtor, samples.into());
        needs_reset_vector(&it.image, &it.part, it.cpu, &it.look)
    };
    assert!(needs(FLASH, 0, &[]) && needs(FLASH, RAM, &[RAM_FUNCTION]));
    assert_eq!([needs(FLASH, FLASH, &[]), needs(FLASH, 0, &[INSIDE]), needs(RAM, 0, &[])], [false; 3]);
}

#[test]
fn what_was_seen_since_the_last_reset_can_refute_it() {
    let rows: &[Row<Target>] = &[
        (|_| {}, "verified"),
        (|it| it.seen.pc_samples = vec![OUTSIDE], "unverified: *last seen outside it"),
        (|it| it.seen.stopped_at = Some(BOOT_ROM), "unverified: *our last reset stopped outside it"),
        (|it| it.seen.stopped_at = Some(INSIDE), "verified"),
        (|it| it.seen.flash_written = true, "unverified: *since flash was written"),
        (|it| (it.seen.flash_written, it.seen.pc_samples) = (true, vec![OUTSIDE, INSIDE]), "verified"),
        (|it| (it.seen.flash_written, it.image) = (true, Image::specimen(RAM, b"")), "verified"),
        (|it| (it.seen.in_loader, it.image) = (true, Image::specimen(RAM, b"")), "unverified: *flash loader"),
    ];
    check(|| holding(FLASH), |it| unrefuted(good(), &it.image, &it.part, &it.seen), rows);
    let seen = LastSeen { flash_written: true, ..LastSeen::default() };
    says(unrefuted(doubted(), &holding(FLASH).image, &part(F4), &seen), "unverified: in doubt");
}

#[test]
fn a_halt_outside_the_image_refutes_it_unless_the_core_has_crashed() {
    let rows: &[Row<(u32, u32, Look)>] = &[
        (|_| {}, "unverified: *halted outside it, at 0x08008000"),
        (|it| it.0 = INSIDE, "none"),
        (|it| it.0 = RAM_FUNCTION, "none"),
        (|it| it.0 = 0x0020_0120, "none"),
        (|it| it.1 = HARD_FAULT.0, "none"),
        (|it| it.1 = Exception::SYSTICK.0, "unverified"),
        (|it| it.2.first_dhcsr = LOCKED_UP, "none"),
    ];
    let halted = |(pc, xpsr, look)| {
        let registers = CoreRegisters { general: [pc; 16], xpsr, ..CoreRegisters::default() };
        halted_outside(&Image::specimen(FLASH, b""), &part(F7), &registers, &look)
    };
    check(|| (OUTSIDE, 0, Look::specimen(&[])), halted, rows);
}

#[test]
fn a_known_word_has_to_read_true_before_and_after_the_values() {
    let rows: &[Row<(Verdict, Readout)>] = &[
        (|it| it.1.witness = vec![7, 7], "verified"),
        (|it| it.1.witness = vec![7, 0], "unverified: *sleeping core"),
        (|it| it.1.witness = vec![ASLEEP_WORD, 7], "unverified: *sleeping core"),
        (|it| it.1.witness = vec![7, 8], "unverified: *was another"),
        (|it| (it.0, it.1.witness) = (trouble().into(), vec![8, 8]), "failed"),
    ];
    check(|| (good(), Readout::specimen(&[])), |(holds, it)| witnessed(holds, &it, Some(7)), rows);
    lapses_with_a_reset(|| witnessed(good(), &Readout::specimen(&[]), None));
}

#[test]
fn a_layout_that_may_differ_is_unverified() {
    says(other_layout("`g`", true), "unverified: *another layout of `g`");
    says(other_layout("`g`", false), "unverified: *no longer at hand");
}

#[test]
fn a_second_comparison_that_fails_leaves_a_run_unverified() {
    use crate::base::{ErrorKind, Failure};
    let rows: &[Row<Result<Verdict, Failure>>] = &[
        (|_| {}, "verified"),
        (|it| *it = Ok(Failure::new(ErrorKind::VerifyMismatch, "1 byte").into()), "unverified: *not after it: 1 byte"),
        (|it| *it = Err(trouble()), "unverified: *could not be compared again"),
    ];
    check(|| Ok(crate::verify::verified(crate::verify::Fact::OneHalt)), crate::verify::still_held, rows);
}

#[test]
fn a_loader_is_taken_to_have_the_core_only_if_the_core_may_be_in_it() {
    let (m4, m0) = (Cpu::specimen(), Cpu::from_cpuid(0x410C_C601).unwrap());
    let loaded = LastSeen { in_loader: true, ..LastSeen::default() };
    let (sampled, unsampled) = (Look::specimen(&[RAM]), Look::specimen(&[]));
    assert!(is_in_loader(m4, &sampled, &loaded) && is_in_loader(m0, &unsampled, &loaded));
    assert!(!is_in_loader(m4, &unsampled, &loaded) && !is_in_loader(m4, &sampled, &LastSeen::default()));
}
