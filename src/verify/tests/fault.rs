use super::*;
use crate::cortexm::{DFSR_BREAKPOINT, DFSR_VECTOR_CATCH, FaultRegisters};
use crate::program::stack::Fault;

const BAD_ACCESS: FaultRegisters = FaultRegisters { cfsr: 0x8200, hfsr: 1 << 30, mmfar: 0, bfar: 0xC000_0000 };

#[test]
fn a_lockup_a_halt_a_fault_and_an_nmi_are_crashes() {
    let rows: &[Row<Look>] = &[
        (|_| {}, "none"),
        (|it| it.dhcsr = SLEEPING, "none"),
        (|it| it.exceptions[1] = Some(Exception::SYSTICK), "none"),
        (|it| (it.dhcsr, it.interrupted) = (HALTED, true), "none"),
        (|it| it.first_dhcsr = LOCKED_UP, "failed Lockup: the core is locked up >*handler.$"),
        (|it| (it.dhcsr, it.dfsr) = (HALTED, DFSR_VECTOR_CATCH), "failed Lockup: *at its reset vector"),
        (|it| (it.first_dhcsr, it.dfsr) = (HALTED, DFSR_VECTOR_CATCH), "failed Halted: the core is halted >"),
        (|it| (it.dhcsr, it.dfsr) = (HALTED, 1), "failed Halted: the core is halted >"),
        (|it| (it.dhcsr, it.dfsr) = (HALTED, DFSR_BREAKPOINT), "failed Halted: *on a breakpoint instruction"),
        (|it| it.exceptions[1] = Some(Exception::NMI), "failed Fault: *in its NMI handler"),
        (|it| it.exceptions[2] = Some(HARD_FAULT), "failed Fault: *HardFault handler*{fault:{exception:HardFault}}"),
        (
            |it| it.faults = Some(BAD_ACCESS),
            "failed Fault: *has faulted*bus error*cfsr:0x00008200,hfsr:0x40000000,bits:[PRECISERR,FORCED],address:0xC0000000",
        ),
    ];
    check(|| Look::specimen(&[INSIDE]), |it| crash(&it).map(Verdict::from), rows);
}

#[test]
fn a_core_stood_still_if_every_reading_has_it_so_with_no_reset_between() {
    let stood = |states: [Dhcsr; 3], between| {
        let (mut before, mut now) = (Look::specimen(&[]), Look::specimen(&[]));
        [before.dhcsr, now.first_dhcsr, now.dhcsr] = states;
        now.during = Some(Window::of(2, 2));
        stood_still(&before, &now, &Ledger::of([QUIET, between]))
    };
    for (state, other) in [(HALTED, LOCKED_UP), (LOCKED_UP, IDLE)] {
        assert!(stood([state; 3], QUIET) && !stood([state; 3], BIT));
        for states in [[other, state, state], [state, other, state], [state, state, other]] {
            assert!(!stood(states, QUIET), "{states:?}");
        }
    }
    assert!(!stood([SLEEPING; 3], QUIET));
}

#[test]
fn the_fault_status_is_as_good_as_its_words() {
    lapses_with_a_reset(|| fault_status(&Readout::specimen(&[]), good()));
    says(fault_status(&Readout::specimen(&[]), doubted()), "unverified: in doubt");
}

#[test]
fn a_fault_is_located_only_by_a_frame_that_is_not_in_doubt() {
    says(fault_located(&Fault::specimen(), good()), "verified: *EXC_RETURN 0xFFFFFFF9 leads to a frame at 0x2001FFE0");
    says(fault_located(&Fault::specimen(), doubted()), "unverified: in doubt");
    let rows: &[Row<Fault>] = &[
        (|_| {}, "unverified: odd frame > *stops before the handler"),
        (|it| it.handler[0].place.function = None, "unverified: odd frame > Give `elf_path`"),
        (|it| it.stack.frames.clear(), "unverified: odd frame > Read `notes`"),
        (|it| it.stack.is_searched = true, "unverified: odd frame > Read `notes`"),
    ];
    check(|| Fault { doubt: Some("odd frame".into()), ..Fault::specimen() }, |it| fault_located(&it, good()), rows);
}
