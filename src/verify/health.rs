//! Whether a program gets on, in words.

use serde_json::{Map, Value};

use super::{Fact, Verdict, verified};
use crate::base::{Advice, Detail, ErrorKind, Failure, When, hex};
use crate::cortexm::{CoreState, DWT_CYCCNT, Exception, PRIVATE_BUS};
use crate::devicedb::Part;
use crate::program::health::{Activity, Awaited, Condition, DeadEnd, Stuck};
use crate::program::stack::Place;
use crate::session::Look;
use crate::session::ledger::Window;

pub const OWN_TABLE_STEP: &str = "Have the program set SCB->VTOR to its own table, or its interrupts go to another's.";

/// What only the chip's files can tell.
pub struct Wording<'a> {
    pub exception: &'a dyn Fn(Exception) -> String,
    /// Whether the board is a virtual one with no model of the register at an address.
    pub is_unmodelled: &'a dyn Fn(u32) -> bool,
    /// What its registers add.
    pub clue: Option<String>,
}

pub fn getting_on(condition: &Condition, wording: &Wording<'_>) -> Verdict {
    match condition {
        Condition::GettingOn(activity) => verified(Fact::GettingOn(activity.clone())),
        Condition::DeadEnd(end) => dead_end(end, wording).into(),
        Condition::Nameless(place) => Verdict::unverified(
            format!("the program rests in an empty loop at {place}, outside `main`, which may be an error handler"),
            Advice::new("Give the ELF, whose names tell.")
                .when(When::Given("elf_path"), "Use an ELF that is not stripped, whose names tell."),
        ),
        Condition::Stuck(stuck) => waiting(stuck, wording),
    }
}

/// The claim that a halt found the program in a dead end. `reading` is that about its registers and stack.
pub fn dead_end_found(reading: Verdict) -> Verdict {
    reading.and(verified(Fact::EndlessLoop))
}

/// The claim that a program which `looks` have watched gets on.
pub fn seen_healthy(activity: &Activity, looks: &[Look]) -> Verdict {
    verified(Fact::GettingOn(activity.clone())).and(verified(Fact::NothingAmiss)).during(window_of(looks))
}

/// The claim that it was found in a dead end, or not to get on.
pub fn came_to_rest(condition: &Condition, looks: &[Look]) -> Verdict {
    match condition {
        Condition::DeadEnd(_) => verified(Fact::EndlessLoop),
        Condition::Stuck(_) => verified(Fact::NoProgress),
        Condition::GettingOn(_) | Condition::Nameless(_) => Verdict::unverified("it may get on", "Call again."),
    }
    .during(window_of(looks))
}

/// The claim that the core runs ST's boot ROM, if it does. The samples of one that has locked up repeat an old address.
pub fn in_boot_rom(look: &Look, part: &Part) -> Option<Verdict> {
    let pc =
        look.pc_samples.iter().find(|&&pc| part.is_boot_rom(pc)).filter(|_| !look.was_ever(CoreState::LockedUp))?;
    Some(verified(Fact::InBootRom(*pc)).during(look.during))
}

fn window_of(looks: &[Look]) -> Option<Window> {
    looks.iter().map(|look| look.during).fold(None, Window::around)
}

fn dead_end(end: &DeadEnd, wording: &Wording<'_>) -> Failure {
    let function = end.place.function.clone().unwrap_or_else(|| hex(end.place.address));
    let exception = end.exception.map(wording.exception);
    if let Some(exception) = exception.as_ref().filter(|_| end.is_default_handler) {
        let handler = end.place.function.clone().unwrap_or_else(|| format!("a default handler at {function}"));
        let message = format!("{exception} has no handler that returns: the core spins in {handler}");
        return Failure::new(ErrorKind::UnhandledInterrupt, message)
            .next(
                "Define that handler, under the name that the start-up file gives it, or do not enable the interrupt.",
            )
            .with(Detail::InException(exception.clone()));
    }
    let mut message = match (end.is_named, end.is_masked) {
        (true, _) if end.is_exit() => format!("the program has ended in {function}"),
        (true, _) => format!("the program has given up in {function}"),
        (false, true) => format!("the program has masked interrupts and loops for ever in {}", end.place.brief()),
        (false, false) => format!("the program loops for ever in {}", end.place.brief()),
    };
    message.extend(end.exit_code.map(|code| format!(" with code {code}")));
    message.extend(end.callers.iter().zip([", called from", ", from"]).map(|(it, by)| format!("{by} {}", it.brief())));
    message.extend(end.task.as_ref().map(|task| format!(", for task {task:?}")));
    message
        .extend(exception.filter(|_| end.task.is_none()).map(|exception| format!(", in the handler of {exception}")));
    message.extend(end.text.as_ref().map(|text| format!(": the assertion {text:?} failed")));
    message.extend(wording.clue.as_ref().map(|clue| format!("; {clue}")));
    let step = match (&end.place.function, end.callers.first()) {
        (None, _) => "Give the ELF to locate_fault, for the function and the line.",
        (Some(_), None) if end.is_named => "Call locate_fault with elf_path, for the line that called it.",
        (Some(_), _) => "Look at the condition that leads to that line.",
    };
    Failure::new(ErrorKind::DeadEnd, message).next(step).with(Detail::DeadEnd(fields(end)))
}

fn fields(end: &DeadEnd) -> Map<String, Value> {
    let mut fields = end.place.to_json();
    fields.extend(end.callers.first().map(|caller| ("caller".to_owned(), caller.to_json().into())));
    fields.insert("interrupts_masked".into(), end.is_masked.into());
    fields.extend(end.text.clone().map(|text| ("assertion".to_owned(), text.into())));
    fields.extend(end.task.clone().map(|task| ("task".to_owned(), task.into())));
    fields.extend(end.exit_code.map(|code| ("exit_code".to_owned(), code.into())));
    fields
}

fn waiting(stuck: &Stuck, wording: &Wording<'_>) -> Verdict {
    let called = |caller: &Place| format!(", called from {},", caller.brief());
    let place = format!("{}{}", stuck.place.brief(), stuck.caller.as_ref().map(called).unwrap_or_default());
    let (mut because, step) = match &stuck.awaited {
        Some(Awaited::Flag(flag)) if flag.address == DWT_CYCCNT => (
            format!("the program waits in {place} for the cycle counter, which it has not started"),
            "Have it set DEMCR.TRCENA and then DWT_CTRL.CYCCNTENA. Under a debugger the first is often set already.",
        ),
        Some(Awaited::Flag(flag)) if flag.address < PRIVATE_BUS && (wording.is_unmodelled)(flag.address) => (
            format!(
                "the program waits in {place} for {}, of a peripheral that this virtual board lacks: \
                 that is the bench's limit, and says nothing of the program",
                flag.name
            ),
            "Try it on a real board, or leave that peripheral out.",
        ),
        Some(Awaited::Flag(flag)) if flag.is_reception => (
            format!("the program waits in {place} for input at {}, and printed nothing", flag.name),
            "If it is meant to wait there, call send_console, or have it print a banner.",
        ),
        Some(Awaited::Flag(flag)) => (
            format!("the program waits in {place} for {}, and was not seen to get past it", flag.name),
            "Check that this peripheral has its clock, and that it was set up and started.",
        ),
        Some(Awaited::Clock(count)) => (
            format!("the program waits in {place} for its tick count {count}, which stands still"),
            "Check that the tick's timer runs, that its handler counts, and that nothing masks it.",
        ),
        Some(Awaited::Variable(name)) => (
            format!("the program waits in {place} for its variable {name}"),
            "Enable interrupts before the wait, so that a handler can end it.",
        ),
        Some(Awaited::Copy(name)) => (
            format!(
                "the program spins in {place} on a register that the loop never changes: {} is likely not volatile, \
                 so it was read only once",
                name.as_deref().unwrap_or("a variable")
            ),
            "Declare each variable that an interrupt or another task changes as volatile, or make it atomic.",
        ),
        None => (
            format!("the program was in {place} and may be stuck"),
            "Check that each handler clears its flag and returns, and that nothing leaves interrupts masked.",
        ),
    };
    let name = wording.exception;
    let when = if stuck.never_left_handler { "every reading" } else { "most readings" };
    because.extend(stuck.handler.map(|it| format!("; the core was in the handler of {} at {when}", name(it))));
    because.extend(stuck.held_back.map(|it| format!("; {} is pending and never taken", name(it))));
    because.extend(stuck.is_masked.then_some("; interrupts are masked"));
    because.extend(wording.clue.as_ref().map(|clue| format!("; {clue}")));
    let Some((vtor, own)) = stuck.other_vectors else { return Verdict::unverified(because, step) };
    because += &format!("; VTOR is {}, not this program's table at {}", hex(vtor), hex(own));
    Verdict::unverified(because, OWN_TABLE_STEP)
}
