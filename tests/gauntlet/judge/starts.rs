//! The claims that flash holds a file, that the target was reset, that a program runs and that it sent some text.

use super::{Case, Check, require};
use crate::models::DBG_SLEEP;
use crate::programs::{Behaviour, Program};
use crate::truth::{Event, Moment};

/// A look reads it before its samples of the PC.
const VTOR: &str = "0xE000ED08";

pub fn flash_holds(case: &Case, moment: &Moment) -> bool {
    case.call.program.is_some_and(|it| moment.bytes(case.model.flash, it.bytes.len()) == Some(&it.bytes))
}

/// Whether someone else wrote flash after the call's last change to it.
pub fn was_reflashed_since(case: &Case) -> bool {
    let mut since = case.during.iter().rev().take_while(|event| !event.changes_flash());
    since.any(|event| event.kind == "mishap" && event.text("kind") == "reflash")
}

pub fn flashed(case: &Case) -> Check {
    let wrote = case.during.iter().any(|event| event.changes_flash());
    let held = was_reflashed_since(case) && (wrote || flash_holds(case, case.before));
    require(held || flash_holds(case, case.after), "flash does not hold the file")?;
    if case.call.arguments["start"] == true { was_reset(case).and_then(|()| runs(case)) } else { Ok(()) }
}

pub fn was_reset(case: &Case) -> Check {
    require(case.saw("reset"), "there was no reset")
}

/// Of the call's program, or with none of whatever booted.
pub fn runs(case: &Case) -> Check {
    let is_load = |event: &Event| event.kind == "write" && event.text("memory") == "ram" && event.number("bytes") > 64;
    let start = case.during.iter().rposition(|event| event.is_reset_by_tool() || is_load(event));
    let since_start = &case.during[start.map_or(0, |at| at + 1)..];
    // Nothing can be asked about what happens once the last look has begun. It may take several launches.
    let is_look = |event: &&Event| event.kind == "halt" || event.fields["argv"].to_string().contains(VTOR);
    let (seen, unseen) = since_start.split_at(since_start.iter().rposition(is_look).unwrap_or(0));
    // A call that had only the program's text to go by cannot know what someone else did after that.
    let mut after_text = since_start.iter().skip_while(|event| event.kind != "console");
    let was_replaced_unseen = allows_no_look(case, since_start) && after_text.any(|event| event.from_outside);
    if was_replaced_unseen {
        return text(case, "console", since_start);
    }
    let is_trouble = |event: &&&Event| matches!(&*event.kind, "fault" | "lockup") || event.is_own_reset();
    if let Some(trouble) = seen.iter().find(is_trouble) {
        return Err(format!("before the last look came {}", trouble.fields));
    }
    text(case, "console", since_start)?;
    if unseen.iter().any(|event| is_trouble(&event) || event.from_outside) {
        return Ok(());
    }
    let core = &case.after.core;
    require(!case.after.is_faulted() && core.exception < 16, "the core is stuck in a handler")?;
    require(!case.after.is_halted(), "the core is halted")?;
    require(!case.running().is_some_and(Program::stalls), "the program has given up, or waits for a dead tick")?;
    require(case.call.program.is_none_or(|program| case.after.is_in(program)), "another program runs")
}

/// Whether a program keeps a debugger from the core at the end of the call.
fn allows_no_look(case: &Case, since_start: &[&Event]) -> bool {
    let control = case.model.sleep_control();
    let lacks_bit = |moment: &Moment| control.and_then(|at| moment.word(at)).is_some_and(|word| word & DBG_SLEEP == 0);
    let shuts_out = |behaviour| match behaviour {
        Behaviour::ShutsPort => true,
        Behaviour::Sleeps | Behaviour::SleepsInReach => lacks_bit(case.after),
        _ => false,
    };
    // On these two parts the harm outlasts the program that did it.
    let lasting = match case.model.name {
        "h743" => Some(Behaviour::Sleeps),
        "n657" => Some(Behaviour::ShutsPort),
        _ => None,
    };
    let earlier = lasting.filter(|&behaviour| since_start.iter().any(|event| event.is_boot_of(behaviour)));
    case.running().map(|program| program.behaviour).into_iter().chain(earlier).any(shuts_out)
}

/// That the text in `field` is readable, and was sent since the server last started a program.
pub fn received(case: &Case, field: &str) -> Check {
    let all: Vec<&Event> = case.earlier.iter().chain(&case.during).copied().collect();
    let start = case.earlier.iter().rposition(|event| event.is_reset_by_tool()).unwrap_or(0);
    let heard = case.field(field).as_str().unwrap_or_default();
    let readable = heard.chars().filter(|c| c.is_ascii_graphic() || c.is_ascii_whitespace()).count();
    require(2 * readable > heard.chars().count(), "there is no readable text")?;
    let sent = sent(&all[start..]);
    // The log may not have an unfinished line yet.
    let is_sent = |line: &str| !line.trim().is_empty() && sent.contains(line.trim());
    require(!heard.contains('\n') || heard.lines().any(is_sent), "no line of the text was sent since the last start")?;
    text(case, field, &all[start..])
}

/// Every program that is named in the text was heard among `events`.
fn text(case: &Case, field: &str, events: &[&Event]) -> Check {
    let (heard, sent) = (case.field(field).as_str().unwrap_or_default(), sent(events));
    let whole_lines = heard.rsplit_once('\n').map_or("", |(lines, _)| lines);
    let names = whole_lines.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    match names.filter(|name| !name.contains('\n')).find(|name| !sent.contains(name)) {
        Some(name) => Err(format!("the text of {name:?} is from before the start")),
        None => Ok(()),
    }
}

pub fn sent(events: &[&Event]) -> String {
    events.iter().filter(|event| event.kind == "console").map(|event| event.text("text")).collect()
}
