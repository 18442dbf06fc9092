use super::*;
use crate::cortexm::HaltReason;
use crate::engine::Catch;
use crate::session::breakpoints::Kept;
use crate::session::debugger::{Halter, Stop};

/// Values of DFSR.
const STEPPED: u32 = 1;
const BREAKPOINT: u32 = 2;
const WATCH: u32 = 4;
const CAUGHT: u32 = 8;

const HERE: StopClaim<'_> = StopClaim::Breakpoint(&[ENTRY, INSIDE]);

fn stop(dfsr: u32) -> Stop {
    let mut stop = Stop::specimen(INSIDE);
    stop.reason = Some(HaltReason(dfsr));
    stop
}

#[test]
fn the_debug_status_has_to_name_the_cause_that_is_claimed() {
    let cases: [(_, &[u32], _); 5] = [
        (HERE, &[BREAKPOINT], "verified: *PC 0x08000120 is at the location"),
        (StopClaim::Breakpoint(&[ENTRY]), &[], ""),
        (StopClaim::Watch, &[WATCH], "verified: *just past the write"),
        (StopClaim::Step, &[STEPPED, BREAKPOINT], "verified: *where the step ends"),
        (StopClaim::Fault, &[], ""),
    ];
    for (claim, causes, agreed) in cases {
        for dfsr in [0, STEPPED, BREAKPOINT, WATCH, CAUGHT] {
            let due = if causes.contains(&dfsr) { agreed } else { "failed Halted: *for another cause" };
            says(stopped(&stop(dfsr), claim, None), due);
        }
    }
    lapses_with_a_reset(|| stopped(&stop(BREAKPOINT), HERE, None));
    lapses_with_a_reset(|| stopped(&stop(0), StopClaim::Halt, None));
}

#[test]
fn a_reset_spoils_every_stop_and_a_fault_all_that_did_not_ask_for_it() {
    let rows: &[Row<(Stop, StopClaim<'_>)>] = &[
        (|it| it.0.reason = None, "unverified: *no DFSR"),
        (|it| it.0 = stop(ASLEEP_WORD | BREAKPOINT), "unverified: *not a DFSR value"),
        (|it| it.0.by = Halter::Us, "unverified: the time ran out*from_reset"),
        (|it| it.0.reset = Some("a watchdog"), "failed WasReset: *by a watchdog"),
        (|it| (it.0.reset, it.1) = (Some("a watchdog"), StopClaim::Halt), "failed WasReset"),
        (|it| it.0.fault = Some(HARD_FAULT), "failed Fault: *HardFault handler: a bus error"),
        (|it| (it.0.fault, it.0.by, it.1) = (Some(HARD_FAULT), Halter::Us, StopClaim::Halt), "verified: *halted"),
    ];
    check(|| (stop(BREAKPOINT), HERE), |(stop, claim)| stopped(&stop, claim, Some("a bus error")), rows);
}

#[test]
fn a_fault_is_caught_only_at_the_start_of_its_handler() {
    let rows: &[Row<Stop>] = &[
        (|it| it.fault = Some(HARD_FAULT), "verified: *start of a fault handler"),
        (|it| (it.fault, it.by) = (Some(HARD_FAULT), Halter::Us), "unverified: *not caught before the handler ran"),
        (|it| (it.fault, it.reason) = (Some(HARD_FAULT), Some(HaltReason(BREAKPOINT))), "failed Halted"),
    ];
    check(|| stop(CAUGHT), |it| stopped(&it, StopClaim::Fault, None), rows);
}

#[test]
fn a_restart_stops_at_the_reset_vector_in_thread_mode() {
    let rows: &[Row<(Stop, Option<u32>)>] = &[
        (|_| {}, "verified: *reset vector, 0x08000100"),
        (|it| it.1 = Some(ENTRY), "verified"),
        (|it| it.0 = Stop::specimen(INSIDE), "failed ResetFailed: *PC was 0x08000120, not the reset vector 0x08000100"),
        (|it| it.0.registers.xpsr = HARD_FAULT.0, "failed ResetFailed"),
        (|it| it.1 = None, "unverified"),
    ];
    check(|| (Stop::specimen(ENTRY), Some(ENTRY | 1)), |(stop, vector)| restarted(&stop, Catch::Fired, vector), rows);
}

#[test]
fn a_condition_that_never_held_and_a_stored_list_claim_no_stop() {
    says(never_held(&stop(BREAKPOINT), 3), "unverified: *none of 3 stops");
    says(breakpoints_kept(&Kept::specimen(&["main"])), "verified: this probe's stored list has 1");
}
