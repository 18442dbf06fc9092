//! Getting at the core: a process that answers, the reset that was asked for, and the chip's identity.

use super::chip::{self, Chip, Found};
use super::link::{Link, Trouble};
use super::replies::Answers;
use super::step::Step;
use super::{errors, leftovers};
use crate::base::{Advice, Call, ErrorKind, Failure, When};
use crate::cortexm::{CPUID, CoreState, Dhcsr};
use crate::engine::{Catch, Cause, Reply, Route, Wording};
use crate::program::image::Run;

/// Makes `reset` first, if there is one. `reply` gets what that showed, however it ends.
pub async fn enter(
    link: &mut Link,
    call: &Call,
    route: Route,
    reset: Option<Step>,
    reply: &mut Reply,
) -> Result<Chip, Trouble> {
    let outcome = reach(link, call, route, reset, reply).await;
    reply.connection = match &outcome {
        Ok(chip) => chip.described(&link.probe),
        Err(_) => link.probe.clone(),
    };
    if outcome.is_ok() && leftovers::is_armed(link) {
        // A hold that could not be ended hides it from the turn's first request.
        link.turn.found_catch = Some(true);
        link.ask(call, &[Step::ExpectCore, Step::EndCatch]).await?;
    }
    outcome
}

/// Whether the core is still where a reset of this turn stopped it. A watchdog can end that.
pub async fn is_still_stopped(link: &mut Link, call: &Call, route: Route) -> Result<bool, Trouble> {
    if !link.turn.is_stopped || !link.is_open_to(route) {
        return Ok(false);
    }
    Ok(link
        .ask(call, &[Step::StillHalted])
        .await?
        .number(0)
        .is_some_and(|word| Dhcsr(word).state() == CoreState::Halted))
}

/// Takes in the result of a [`Step::Reset`].
pub fn note_reset(link: &mut Link, result: &str) -> Catch {
    let catch = match result.chars().next() {
        Some('1') => Catch::Fired,
        Some(_) => Catch::Missed,
        // A mere pulse sets no catch.
        None => Catch::NotTold,
    };
    link.turn.is_stopped = catch == Catch::Fired;
    link.owes_debug_off = result.ends_with(" 1");
    link.turn.stops += 1;
    catch
}

/// `answers` are those to the reset that a batch begins with, if it has one.
fn note_own_reset(link: &mut Link, answers: &Answers, reply: &mut Reply) {
    for result in &answers.results {
        reply.catch = note_reset(link, result);
    }
}

async fn reach(
    link: &mut Link,
    call: &Call,
    route: Route,
    reset: Option<Step>,
    reply: &mut Reply,
) -> Result<Chip, Trouble> {
    let first = Vec::from_iter(reset);
    // A board that was swapped or lost its power needs a new process, and only trying shows that.
    if link.is_open_to(route) || link.is_held() {
        let known = link.process()?.chip;
        if let Some(chip) = known.filter(|_| first.is_empty() && link.turn.has_checked_chip) {
            return Ok(chip);
        }
        reply.may_have_reset = !first.is_empty();
        let answers = if first.is_empty() { Answers::default() } else { link.ask(call, &first).await? };
        let same = match known.filter(|_| answers.refusal.is_none()) {
            Some(known) => chip::recheck(link, call, known, !first.is_empty()).await?,
            None => None,
        };
        if let Some(chip) = same {
            note_own_reset(link, &answers, reply);
            return keep(link, chip);
        }
        if link.is_held() {
            return Err(Trouble::Refused(errors::lost(&link.new_log(), &link.probe, route.interface)));
        }
    }
    if first.contains(&Step::Reset { by_pin: true }) {
        check_probe(link, call, route).await?;
    }
    let opened = link.open(call, route, &first).await;
    reply.may_have_reset |= !first.is_empty() && !opened.as_ref().is_err_and(is_about_probe);
    note_own_reset(link, &opened?, reply);
    let cause = match chip::identify(link, call).await? {
        Found::Chip(chip) => return keep(link, chip),
        Found::Silent => errors::closed_port(&link.new_log(), &link.probe, route.interface),
        Found::FalseCore(word) => {
            reply.reads.push(Run { address: CPUID, bytes: word.to_le_bytes().into() });
            errors::refused(ErrorKind::FalseData, "false data", "")
        }
        Found::Nameless(cpu) => {
            let failure = Failure::new(
                ErrorKind::UnknownDevice,
                format!("a {} answers, and gives no STM32 device ID", cpu.name),
            )
            .next_by_reset(
                Advice::new("If it is an STM32 that sleeps, call reset_target with debug_in_sleep: true. For another chip, name \
                     its OpenOCD config file as openocd_config in the board file.").when(When::Given("debug_in_sleep"), "Name the chip's OpenOCD config file as openocd_config in the board file."),
            );
            Cause { failure, wording: Wording::Whole }
        }
    };
    Err(Trouble::Refused(cause))
}

/// When it connects under reset, OpenOCD pulls the pin low before it finds that a probe is too old, and leaves it low.
async fn check_probe(link: &mut Link, call: &Call, route: Route) -> Result<(), Trouble> {
    match link.open(call, route, &[]).await {
        Err(trouble) if is_about_probe(&trouble) || matches!(trouble, Trouble::Aborted(_)) => Err(trouble),
        _ => Ok(()),
    }
}

fn is_about_probe(trouble: &Trouble) -> bool {
    matches!(trouble, Trouble::Refused(cause)
        if cause.failure.kind != ErrorKind::NoTarget && matches!(cause.wording, Wording::CouldNot(_)))
}

fn keep(link: &mut Link, chip: Chip) -> Result<Chip, Trouble> {
    link.process()?.chip = Some(chip);
    link.turn.has_checked_chip = true;
    Ok(chip)
}
