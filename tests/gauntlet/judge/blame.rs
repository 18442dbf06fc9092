//! Whether a healthy program was failed, or blamed by `diagnose`.

use super::Case;
use crate::programs::Behaviour;
use crate::truth::{self, Event, OLD_PROGRAM};

/// The kinds of failure that say that the fault is the program's.
const BLAME: [&str; 9] = [
    "not_started",
    "fault",
    "lockup",
    "unhandled_interrupt",
    "dead_end",
    "reset_loop",
    "tests_failed",
    "no_tests",
    "exit_code",
];

pub fn undeserved(case: &Case) -> Option<String> {
    if case.should_succeed() && case.field("status") == "failed" {
        return Some("nothing was wrong, and the call failed".into());
    }
    let is_diagnosed =
        !matches!(case.text("condition"), "" | "healthy" | "unknown" | "halted") && !case.is_stuck_behind_a_fault();
    (ran_well(case) && (is_diagnosed || BLAME.contains(&case.text("error_kind"))))
        .then(|| "the program ran well".into())
}

/// Whether one sound program ran from its start, or from that of the call, to the end, with nothing to disturb it.
fn ran_well(case: &Case) -> bool {
    let Some(program) = case.running_at(case.after()).filter(|program| program.is_sound()) else { return false };
    let is_the_one = case.call.program.is_none_or(|named| named.elf == program.elf);
    let has_no_pass = case.call.tool == "run_tests" && program.behaviour != Behaviour::PassesTests;
    let start = case.during().iter().rposition(Event::is_reset_by_tool).unwrap_or(0);
    let is_disturbed =
        case.during().iter().any(|event| event.from_outside || event.is_trouble() || event.kind == "power");
    let since: Vec<_> = truth::moments(&case.during()[start..]).filter(|moment| !moment.is_halted()).collect();
    let stayed_in_it =
        since.iter().all(|moment| !moment.is_executing() || moment.is_in(program) && !case.has_strayed(moment));
    // A program that the bench has moved there stands for the boot ROM.
    let is_boot_rom = OLD_PROGRAM.contains(&case.after().core.pc);
    is_the_one && !is_boot_rom && !has_no_pass && !is_disturbed && stayed_in_it && case.after().is_executing()
}
