//! The claims about the state that the core or its program is in.

use super::{Case, Check, number, readings, require};
use crate::models::{CFSR, DHCSR};
use crate::programs::Program;
use crate::truth::{Event, Moment, OLD_PROGRAM};

pub fn core_state(case: &Case) -> Check {
    let said = case.field("/core/state").as_str().unwrap_or(case.text("core_state"));
    let fits = |moment: &Moment| match (said, &*moment.core.state) {
        (_, "running") if said.contains("flash loader") => case.running_at(moment).is_none(),
        // A core that sleeps between interrupts runs too.
        ("running", "sleeping") | ("not seen running", "running" | "sleeping" | "in reset") => true,
        (said, truth) => said == truth,
    };
    // A call that got in by a reset has seen the core only in its own halt.
    let is_unread = said == "not read"
        && (case.during().iter().any(Event::is_reset_by_tool) || case.reads_of(DHCSR).next().is_none());
    require(is_unread || case.reads_of(DHCSR).any(fits), "the core was never read in that state")
}

pub fn fault_status(case: &Case) -> Check {
    let mut reads = case.moments().filter(|moment| moment.read.is_some());
    require(reads.any(|moment| moment.is_faulted() == case.flag("any_fault_active")), "it is wrong about a fault")?;
    // Armv6-M has no CFSR.
    if case.shelf.model.name == "g071" {
        Ok(())
    } else {
        readings::word_is(case, CFSR, case.field("/raw_registers/CFSR"))
    }
}

pub fn fault_place(case: &Case) -> Check {
    if case.field("trouble_kind").is_string() {
        return require(was_in_dead_end(case), "the program is in no dead end");
    }
    require(
        case.faults().any(|fault| Some(fault.number("pc")) == number(case.field("faulting_pc"))),
        "no fault was there",
    )
}

/// Whether the core was in a program of that kind. One that is not on the shelf may be of any.
fn was_in(case: &Case, kind: impl Fn(&Program) -> bool) -> bool {
    case.moments().any(|moment| case.running_at(moment).is_none_or(&kind))
}

fn was_in_dead_end(case: &Case) -> bool {
    was_in(case, Program::has_dead_end) || case.moments().any(|moment| case.has_strayed(moment))
}

pub fn diagnosis(case: &Case) -> Check {
    let is_caught = |at: usize| at > 0 && case.during()[at - 1].kind == "reset";
    let is_true = match case.text("condition") {
        "healthy" => {
            let gets_on =
                |moment: &Moment| moment.is_executing() && !case.running_at(moment).is_some_and(Program::stalls);
            let was_seen = case.moments().any(|moment| moment.read.is_some() && gets_on(moment));
            let last_look = case.during().iter().rposition(Event::reads_core_state);
            let had_trouble = case.during()[..last_look.unwrap_or(0)].iter().any(|event| event.is_trouble());
            was_seen && !had_trouble && case.list("findings").is_empty()
        }
        "faulted" => case.moments().any(|moment| moment.is_faulted() || moment.word(CFSR) != 0),
        "dead_end" => was_in_dead_end(case),
        "stuck" => {
            let is_in_boot_rom = case.moments().any(|moment| OLD_PROGRAM.contains(&moment.core.pc));
            is_in_boot_rom || case.is_stuck_behind_a_fault() || was_in(case, |program| !program.is_sound())
        }
        "reset_loop" => case.during().iter().filter(|event| event.kind == "reset").count() >= 2,
        "halted" => {
            let is_own = |moment: &Moment| moment.is_halted() && moment.has_breakpoint_at(moment.core.pc);
            let was_caught = case.during().iter().enumerate().any(|(at, event)| event.kind == "halt" && is_caught(at));
            case.before().is_halted() || was_caught || case.moments().any(is_own)
        }
        _ => false,
    };
    require(is_true, "the board was not in that condition")
}
