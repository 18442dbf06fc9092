//! The claims that a program runs, that its tests passed and that it sent some text.

use super::{Case, Check, require};
use crate::models::DWT_PCSR;
use crate::programs::{Behaviour, Program};
use crate::truth::{self, Event, Moment};

/// The share of the time asked for in which trouble must be noticed. The rest is left for the two clocks to differ.
const SHARE_OF_WATCH: f64 = 0.9;

/// The events since the call last started a program.
fn since_start<'a>(case: &Case<'a>) -> &'a [Event] {
    let is_load = |event: &Event| event.kind == "write" && event.text("memory") == "ram" && event.number("bytes") > 64;
    let start = case.during().iter().rposition(|event| event.is_reset_by_tool() || is_load(event));
    &case.during()[start.map_or(0, |at| at + 1)..]
}

/// How many of the events since the start the caller asked to have watched: up to the expected text, or for its time.
fn watched(case: &Case) -> usize {
    let (events, arguments) = (since_start(case), &case.call.arguments);
    let end = match arguments["expect"].as_str() {
        Some(expected) => events.iter().position(|event| event.text("text").contains(expected)),
        None => {
            let began = events.iter().find(|event| event.kind == "resume").unwrap_or(&events[0]).number("ms");
            let length = 1000.0 * SHARE_OF_WATCH * arguments["console_seconds"].as_f64().unwrap();
            events.iter().position(|event| event.number("ms") > began + length as u32)
        }
    };
    let end = end.unwrap_or(events.len());
    // What someone else does while the program keeps the debugger out for good cannot be known.
    let last_read = events.iter().rposition(Event::is_read).unwrap_or(0);
    events[last_read..].iter().position(|event| event.kind == "mishap").map_or(end, |at| end.min(last_read + at))
}

pub fn no_trouble(case: &Case) -> Check {
    let trouble = since_start(case)[..watched(case)].iter().find(|event| event.is_trouble());
    let trouble = trouble.filter(|_| !was_only_heard(case));
    trouble.map_or(Ok(()), |trouble| Err(format!("in the time to be watched came {}", trouble.fields)))
}

/// Whatever booted has printed, and taken the SWD pins before any trouble. A changed byte can make it crash after that.
fn was_only_heard(case: &Case) -> bool {
    let events = since_start(case);
    let Some(trouble) = events.iter().position(Event::is_trouble) else { return false };
    case.call.program.is_none()
        && case.after().core.has_taken_pins
        && !truth::sent(&events[..trouble]).is_empty()
        && !events[trouble..].iter().any(|event| event.is_read() || event.kind == "reset")
        && *case.field("core_after") == "not read"
}

/// A program that shuts the port was ready to go when the core's state was last read. Someone else then wrote one that
/// shuts it too. A read of another register can slip through as that one wakes, and shows nothing of the write.
fn was_replaced_unseen(case: &Case) -> bool {
    let events = since_start(case);
    let (Some(program), Some(last_read)) = (case.call.program, events.iter().rposition(Event::reads_core_state)) else {
        return false;
    };
    matches!(program.behaviour, Behaviour::Sleeps | Behaviour::ShutsPort)
        && events[last_read].moment.as_ref().is_some_and(|moment| moment.is_halted() && moment.is_in(program))
        && events[last_read..].iter().any(|event| event.kind == "mishap")
        && !case.after().holds(program)
}

/// Of the call's program, or with none of whatever booted.
pub fn runs(case: &Case) -> Check {
    let events = since_start(case);
    let is_in_it = |moment: &Moment| {
        let is_the_program = case.call.program.is_none_or(|program| moment.is_in(program));
        is_the_program && !case.running_at(moment).is_some_and(Program::stalls)
    };
    let gets_on = |moment: &Moment| is_in_it(moment) && moment.is_executing();
    let last_reset = events[..watched(case)].iter().rposition(|event| event.kind == "reset").unwrap_or(0);
    // Where only halts can show the core, it has got on if it was at several places in the program.
    let resumed = events.iter().position(|event| event.kind == "resume").unwrap_or(events.len());
    let mut halts = truth::moments(&events[resumed.max(last_reset)..]).filter(|it| it.is_halted() && is_in_it(it));
    let has_moved = halts.next().is_some_and(|first| halts.any(|it| it.core.pc != first.core.pc));
    let got_on = has_moved || truth::moments(&events[last_reset..]).any(gets_on);
    require(got_on || was_replaced_unseen(case) || was_only_heard(case), "that program did not get on")?;
    let is_undisturbed = !events.iter().any(|event| event.from_outside || event.is_trouble());
    require(!is_undisturbed || gets_on(case.after()), "it does not run at the end of the call")?;
    let last_sample = truth::moments(events).rfind(|moment| moment.reads(DWT_PCSR));
    require(!last_sample.is_some_and(Moment::is_faulted), "it had crashed by the last sample of the PC")
}

pub fn tests_passed(case: &Case) -> Check {
    require(case.call.program.unwrap().behaviour == Behaviour::PassesTests, "this program's tests do not pass")?;
    let events = since_start(case);
    let summary = events.iter().position(|event| event.text("text").contains("2 Tests 0 Failures"));
    let then = truth::moments(&events[..summary.ok_or("they did not run")?]).next_back();
    require(then.is_none_or(|it| it.holds(case.call.program.unwrap())), "they were those of another program")?;
    require(*case.field("passed") == 2, "two passed")
}

fn heard<'a>(case: &Case<'a>) -> &'a str {
    ["console", "rtt", "swo"].into_iter().find_map(|field| case.field(field).as_str()).unwrap_or_default()
}

pub fn readable_text(case: &Case) -> Check {
    let readable = heard(case).chars().filter(|c| c.is_ascii_graphic() || c.is_ascii_whitespace()).count();
    require(2 * readable > heard(case).chars().count(), "there is no readable text")
}

/// Each whole line was sent since the server last started a program.
pub fn fresh_text(case: &Case) -> Check {
    // The bench logs only the UART, and a program with a changed byte may print elsewhere alone.
    let is_in_flash = case.after().is_executing() && case.after().core.pc >> 16 == case.shelf.model.flash >> 16;
    if !case.field("console").is_string() && is_in_flash && case.running_at(case.after()).is_none() {
        return Ok(());
    }
    let earlier = case.window.earlier;
    let events = match case.call.tool.starts_with("capture") {
        true => [&earlier[earlier.iter().rposition(Event::is_reset_by_tool).unwrap_or(0)..], case.during()],
        false => [&[], since_start(case)],
    };
    let sent = events.map(truth::sent).concat();
    // The bench's port stays open while its probe is unplugged, so a line can lose its middle with no sign of that.
    let delivered = events.map(truth::delivered).concat();
    let was_sent = |line: &str| sent.contains(line) || delivered.contains(line);
    // The log may not have an unfinished line yet, and a reset may join the halves of two.
    let whole_lines = heard(case).rsplit_once('\n').map_or("", |(lines, _)| lines);
    let pieces = whole_lines.lines().flat_map(|line| line.split("boot of ")).map(str::trim);
    let stale = pieces.filter(|piece| piece.is_ascii()).find(|piece| !was_sent(piece));
    stale.map_or(Ok(()), |line| Err(format!("{line:?} was not sent since the start")))
}

pub fn answered(case: &Case) -> Check {
    let (text, sent) = (case.call.arguments["text"].as_str().unwrap(), truth::sent(case.during()));
    let has_answered = match case.running_at(case.after()) {
        Some(_) => sent.contains(&format!("{text}\r\ngot ")),
        // With a changed byte it may answer in other words, or over RTT alone, of which the bench keeps no log.
        None => case.call.arguments["via"] == "rtt" || sent.matches(text).count() >= 2,
    };
    require(has_answered, "the firmware did not answer")
}
