use super::*;
use crate::cortexm::{DWT_CYCCNT, PRIVATE_BUS, SYST_CSR};
use crate::program::health::{Activity, Awaited, Condition, DeadEnd, Flag, Stuck};
use crate::program::stack::Place;

const USART: u32 = 0x4000_4400;
/// The virtual board of these tests models no register from here up.
const UNMODELLED: u32 = 0x5000_0000;

fn place(function: &str) -> Place {
    Place { address: INSIDE, function: Some(function.into()), ..Place::default() }
}

fn flag(address: u32, is_reception: bool) -> Flag {
    Flag { name: "X.SR.F".into(), address, mask: 1, is_reception, is_pin: false, counter: None }
}

fn stuck() -> Stuck {
    Stuck {
        place: place("wait"),
        caller: None,
        awaited: None,
        handler: None,
        never_left_handler: false,
        held_back: None,
        is_masked: false,
        other_vectors: None,
    }
}

fn judged(condition: Condition) -> Verdict {
    getting_on(
        &condition,
        &Wording { exception: &|it| it.to_string(), is_unmodelled: &|at| at >= UNMODELLED, clue: None },
    )
}

#[test]
fn a_program_that_gets_on_is_said_to_do_what_it_does() {
    let cases = [
        (Activity::Ticking("uwTick".into()), "verified: *uwTick advanced"),
        (Activity::Parked(place("main")), "verified: *empty loop in main"),
        (Activity::AwaitingInput(flag(USART, true)), "verified: *input at X.SR.F"),
        (Activity::Polling("done".into()), "verified: it polls done"),
        (Activity::Polling("uxDeletedTasksWaitingCleanUp".into()), "verified: the kernel's idle task"),
    ];
    for (activity, due) in cases {
        says(judged(Condition::GettingOn(activity)), due);
    }
    says(judged(Condition::Nameless(Place::default())), "unverified: *outside `main`");
}

#[test]
fn a_dead_end_fails_and_is_named() {
    let rows: &[Row<DeadEnd>] = &[
        (
            |_| {},
            "failed DeadEnd: the program loops for ever in stop > Look at*function:stop,interrupts_masked:false}}",
        ),
        (|it| it.is_masked = true, "failed DeadEnd: *masked interrupts*interrupts_masked:true"),
        (|it| it.is_named = true, "failed DeadEnd: the program has given up in stop > Call locate_fault"),
        (|it| it.place.function = None, "failed DeadEnd: *0x08000120 > Give the ELF"),
        (
            |it| (it.is_named, it.callers) = (true, vec![place("init"), place("main")]),
            "failed DeadEnd: *stop, called from init, from main > Look at*caller:{*init",
        ),
        (
            |it| (it.is_named, it.place, it.exit_code) = (true, place("_exit"), Some(3)),
            "failed DeadEnd: the program has ended in _exit with code 3*exit_code:3",
        ),
        (|it| it.text = Some("n > 0".into()), "failed DeadEnd: *the assertion \"n > 0\" failed*assertion:n > 0"),
        (|it| it.exception = Some(Exception::SYSTICK), "failed DeadEnd: *in the handler of SysTick"),
        (
            |it| (it.exception, it.task) = (Some(Exception::PEND_SV), Some("pump".into())),
            "failed DeadEnd: *for task \"pump\" >*task:pump",
        ),
        (
            |it| (it.exception, it.is_default_handler) = (Some(Exception(44)), true),
            "failed UnhandledInterrupt: IRQ 28 has no handler*{in_exception:IRQ 28}",
        ),
    ];
    check(|| DeadEnd::specimen(place("stop")), |it| judged(Condition::DeadEnd(it.into())), rows);
}

#[test]
fn a_wait_is_unverified_and_says_for_what() {
    fn on(address: u32, is_reception: bool) -> Option<Awaited> {
        Some(Awaited::Flag(flag(address, is_reception)))
    }
    let rows: &[Row<Stuck>] = &[
        (|_| {}, "unverified: the program was in wait and may be stuck >"),
        (|it| it.awaited = on(USART, false), "unverified: *for X.SR.F, and was not seen to get past"),
        (|it| it.awaited = on(USART, true), "unverified: *for input at X.SR.F"),
        (|it| it.awaited = on(DWT_CYCCNT, false), "unverified: *cycle counter"),
        (|it| it.awaited = on(UNMODELLED, false), "unverified: *the bench's limit"),
        // The core's own registers are never the bench's limit.
        (|it| it.awaited = on(SYST_CSR, false), "unverified: *not seen to get past"),
        (|it| it.awaited = on(PRIVATE_BUS, false), "unverified: *not seen to get past"),
        (|it| it.awaited = Some(Awaited::Clock("uwTick".into())), "unverified: *uwTick, which stands still"),
        (|it| it.awaited = Some(Awaited::Variable("done".into())), "unverified: *its variable done"),
        (|it| it.awaited = Some(Awaited::Copy(Some("done".into()))), "unverified: *done is likely not volatile"),
        (|it| it.caller = Some(place("main")), "unverified: *wait, called from main,"),
        (|it| it.handler = Some(Exception::SYSTICK), "unverified: *SysTick at most readings"),
        (|it| (it.held_back, it.is_masked) = (Some(Exception::SYSTICK), true), "unverified: *never taken*are masked"),
        (|it| it.other_vectors = Some((FLASH, OUTSIDE)), "unverified: *VTOR is 0x08000000*0x08008000 > *SCB->VTOR"),
    ];
    check(stuck, |it| judged(Condition::Stuck(it.into())), rows);
}

#[test]
fn a_diagnosis_rests_on_the_looks_that_showed_it() {
    let looks = [Look::specimen(&[INSIDE]), Look::specimen(&[INSIDE, BOOT_ROM])];
    lapses_with_a_reset(|| seen_healthy(&Activity::Working, &looks));
    lapses_with_a_reset(|| came_to_rest(&Condition::Stuck(stuck().into()), &looks));
    lapses_with_a_reset(|| came_to_rest(&Condition::DeadEnd(DeadEnd::specimen(place("stop")).into()), &looks));
    lapses_with_a_reset(|| in_boot_rom(&looks[1], &part(F4)).unwrap());
    says(seen_healthy(&Activity::Working, &looks), "verified: *no fault, dead end or reset seen");
    says(came_to_rest(&Condition::GettingOn(Activity::Working), &looks), "unverified");
    let mut locked_up = looks[1].clone();
    locked_up.dhcsr = LOCKED_UP;
    assert!(in_boot_rom(&looks[0], &part(F4)).is_none() && in_boot_rom(&locked_up, &part(F4)).is_none());
    says(dead_end_found(good()), "verified: *no way out");
    says(dead_end_found(doubted()), "unverified");
}
