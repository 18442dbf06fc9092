//! The claims that the core was halted somewhere, is held there, or was let go.

use super::{Case, Check, number, require};
use crate::truth::{self, Event, Moment};

fn is_the_stop(case: &Case, moment: &Moment) -> bool {
    moment.is_halted() && Some(moment.core.pc) == number(case.field("/registers/PC"))
}

pub fn halted_at(case: &Case) -> Check {
    require(case.moments().any(|moment| is_the_stop(case, moment)), "the core was never halted at that PC")
}

pub fn place(case: &Case) -> Check {
    let (arguments, program) = (&case.call.arguments, case.call.program.unwrap());
    let resumed = case.during().iter().position(|event| event.kind == "resume");
    let goes_anywhere = matches!(arguments["location"].as_str(), Some("now" | "fault"));
    let since = if goes_anywhere { 0 } else { resumed.ok_or("the core did not go on")? };
    let mut stops = truth::moments(&case.during()[since..]).filter(|moment| is_the_stop(case, moment));
    let stop = stops.rfind(|moment| moment.is_in(program)).ok_or("the stop is not in that program")?;
    match arguments["location"].as_str() {
        Some("now") => Ok(()),
        Some("fault") => require(stop.is_faulted(), "the core is in no fault"),
        Some(function) => require(program.symbol(function).unwrap().contains(&stop.core.pc), "the stop is elsewhere"),
        None if arguments.get("step").is_some() => Ok(()),
        None => {
            let counter = program.counter().unwrap();
            // The value may be the old one, as when the start-up code clears it.
            let writes_it = |event: &Event| event.kind == "watched_write" && event.number("address") == counter;
            let was_written = case.during()[since..].iter().any(writes_it);
            let is_told = number(case.field("/watched/value_now")) == Some(stop.word(counter));
            require(was_written && is_told, "the variable was not given that value")
        }
    }
}

/// Someone else may still reset the core after the call's last read of its state.
pub fn held(case: &Case) -> Check {
    let last_read = case.during().iter().rposition(Event::reads_core_state).ok_or("the core's state was not read")?;
    let was_reset_unseen = case.during()[last_read..].iter().any(|event| event.from_outside);
    let last = if was_reset_unseen { case.during()[last_read].moment.as_ref().unwrap() } else { case.after() };
    require(is_the_stop(case, last), "the core is not held there")
}

pub fn goes_on(case: &Case) -> Check {
    let after = case.after();
    require(!after.is_halted() || after.has_breakpoint_at(after.core.pc), "the core is left halted")
}

pub fn left_as_found(case: &Case) -> Check {
    // A held server halts a core that locks up at its reset vector, and the call then finds it so.
    let mut changes = case.during().iter().filter(|event| matches!(&*event.kind, "halt" | "reset" | "resume"));
    let is_caught = changes.next().is_some_and(|event| event.kind == "reset") && !case.saw("resume");
    if case.call.tool == "reset_target" || !case.before().is_halted() && !is_caught {
        return goes_on(case);
    }
    // The programmer's exit ends a halt that no server holds, and the result then has to say so.
    let is_told = case.field("core_after").as_str().is_some_and(|state| state != "halted");
    require(case.after().is_halted() || case.saw("reset") || is_told, "a halted core was let go")
}
