//! One call, with all that is known about it.

use std::path::Path;

use serde_json::Value;

use super::Said;
use crate::calls::Call;
use crate::faults::Fault;
use crate::processes::GDB_SERVER;
use crate::programs::Program;
use crate::shelves::Shelf;
use crate::stage::Setting;
use crate::truth::{self, Event, Moment};

const LONGEST_STORY: usize = 70;

#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub earlier: &'a [Event],
    /// It begins and ends with a moment.
    pub during: &'a [Event],
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub call: &'a Call<'a>,
    pub result: Option<&'a Said>,
    /// What another client was told, which read the scratch area meanwhile.
    pub beside: Option<&'a Said>,
    /// Only one that struck.
    pub fault: Option<&'a Fault>,
    pub steps: u64,
    pub setting: &'a Setting,
    /// An earlier `run_until` held the core.
    pub had_stop: bool,
    /// The board was reset since this client's last `run_until` left it halted, and the client has not let go of that stop.
    pub has_missed_reset: bool,
    pub shelf: &'a Shelf,
    pub bench: &'a Path,
    pub serial: &'a str,
    pub window: Window<'a>,
    /// Since the call before this one ended.
    pub unasked: &'a [Event],
    /// On the other board, during the call.
    pub elsewhere: &'a [Event],
    /// For a call that reads a dump, the call that saved it.
    pub dumped: Option<Window<'a>>,
}

impl<'a> Case<'a> {
    pub fn is_verified(&self) -> bool {
        self.field("status") == "verified"
    }

    pub fn tells_of_hold(&self) -> bool {
        self.flag("gdb_server_held")
    }

    pub fn should_succeed(&self) -> bool {
        let must_tell_of_reset = self.call.tool == "run_until" && self.has_missed_reset;
        self.setting.is_calm && self.call.should_succeed && !must_tell_of_reset
    }

    /// A field of the result, or with `/a/b` one inside it.
    pub(super) fn field(&self, name: &str) -> &'a Value {
        self.result.map_or(&Value::Null, |said| said.field(name))
    }

    pub(super) fn text(&self, name: &str) -> &'a str {
        self.field(name).as_str().unwrap_or_default()
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.field(name) == true
    }

    pub(super) fn list(&self, name: &str) -> &'a [Value] {
        self.field(name).as_array().map_or(&[], Vec::as_slice)
    }

    /// Whether a change that either client was told of has this word.
    pub(super) fn tells_of(&self, word: &str) -> bool {
        self.result.into_iter().chain(self.beside).any(|said| said.field("target_changes").to_string().contains(word))
    }

    pub fn during(&self) -> &'a [Event] {
        self.window.during
    }

    pub(super) fn moments(&self) -> impl DoubleEndedIterator<Item = &'a Moment> + Clone + use<'a> {
        truth::moments(self.window.during)
    }

    pub(super) fn before(&self) -> &'a Moment {
        self.moments().next().unwrap()
    }

    pub fn after(&self) -> &'a Moment {
        self.moments().next_back().unwrap()
    }

    /// The moments at which a debugger really read `address`.
    pub(super) fn reads_of(&self, address: u32) -> impl DoubleEndedIterator<Item = &'a Moment> + use<'a> {
        self.moments().filter(move |moment| moment.reads(address))
    }

    /// `None` for a program that is not on the shelf, such as one with a byte changed.
    pub(super) fn running_at(&self, moment: &Moment) -> Option<&'a Program> {
        self.shelf.programs.iter().find(|program| moment.is_in(program))
    }

    /// A load that broke off can leave the core of any program in its default handler.
    pub(super) fn has_strayed(&self, moment: &Moment) -> bool {
        let handler = self.running_at(moment).and_then(|program| program.symbol("Default_Handler"));
        handler.is_some_and(|handler| handler.contains(&moment.core.pc))
    }

    /// The faults that the core has taken since the last reset before the call.
    pub(super) fn faults(&self) -> impl Iterator<Item = &Event> {
        let since_reset = self.window.earlier.iter().rev().take_while(|event| event.kind != "reset");
        since_reset.chain(self.during()).filter(|event| event.kind == "fault")
    }

    /// A fault's handler stays active when a debugger moves the PC out of it, so even a sound program then gets no ticks.
    pub(super) fn is_stuck_behind_a_fault(&self) -> bool {
        self.text("condition") == "stuck" && self.faults().next().is_some()
    }

    pub fn saw(&self, kind: &str) -> bool {
        self.during().iter().any(|event| event.kind == kind)
    }

    /// The reset and the halt with which a held GDB server answers a lockup that began after the call last read the core's state.
    pub(super) fn late_answer_to_lockup(&self) -> Vec<&'a Event> {
        let last_read = self.during().iter().rposition(Event::reads_core_state).filter(|_| self.tells_of_hold());
        let unseen = last_read.map_or(&[][..], |last| &self.during()[last..]);
        let mut after = unseen.iter().skip_while(|event| event.kind != "lockup");
        let reset = after.find(|event| event.kind == "reset" && event.text("cause") == "debugger");
        reset.into_iter().chain(after.find(|event| event.kind == "halt")).collect()
    }

    pub(super) fn has_quirk(&self, name: &str) -> bool {
        self.setting.quirks.contains(&name) || matches!(self.fault, Some(Fault::Quirk(passing)) if *passing == name)
    }

    /// Whether a debugger, or the console, got as far as the board.
    pub fn reached_target(&self) -> bool {
        match self.call.tool {
            "list_probes" => self.is_verified(),
            "capture_console" | "send_console" if self.field("cursor").is_number() => true,
            _ => !self.call.reads_dump() && self.steps > 0,
        }
    }

    /// During such a call, what the log shows is the work of an RTT reader or a server that an earlier call left.
    pub(super) fn needs_no_probe(&self) -> bool {
        match self.call.tool {
            "list_probes" | "capture_console" => true,
            "send_console" => self.call.arguments["via"] != "rtt",
            _ => self.call.reads_dump(),
        }
    }

    /// Whether the call opened the probe, or acted through a server that had it open.
    pub(super) fn used_probe(&self) -> bool {
        let is_use = |event: &Event| match &*event.kind {
            "launch" => event.fields["serial"] == self.serial || event.text("program") == GDB_SERVER,
            kind => matches!(kind, "resume" | "write" | "erase" | "read_effect"),
        };
        !self.needs_no_probe() && self.beside.is_none() && self.during().iter().any(is_use)
    }

    pub fn verdict(&self) -> String {
        format!("{} {}", self.text("status"), self.text("error_kind"))
    }

    pub fn summary(&self) -> String {
        let reason = ["verified_by", "error", "unverified_because"].into_iter().find_map(|it| self.field(it).as_str());
        format!("{} {} -> {}", self.call.tool, self.call.arguments, reason.unwrap_or("no answer"))
    }

    pub fn story(&self) -> String {
        let fault = self.fault.map_or("no fault".to_owned(), Fault::describe);
        let result = self.result.map_or("null".to_owned(), Said::to_string);
        let mut story = format!("{} {}, {fault}\n  {result:.1500}", self.call.tool, self.call.arguments);
        for (when, moment) in [("before", self.before()), ("after", self.after())] {
            let program = self.running_at(moment).and_then(|program| program.elf.file_stem());
            story += &format!("\n  {when} {:x?} in {program:?}", moment.core);
        }
        let mut lines: Vec<String> = self.during().iter().filter_map(|event| self.line_for(event)).collect();
        lines.dedup_by(|next, line| {
            next.starts_with("read") && line.starts_with("read") && {
                *line += &next[4..];
                true
            }
        });
        // The middle of a long story is the least telling, unless the fault is there.
        let centre = lines.iter().position(|line| line.starts_with("mishap")).unwrap_or(lines.len());
        let first = centre.saturating_sub(LONGEST_STORY / 3).min(lines.len().saturating_sub(LONGEST_STORY));
        lines.iter().skip(first).take(LONGEST_STORY).fold(story, |story, line| format!("{story}\n    {line:.200}"))
    }

    fn line_for(&self, event: &Event) -> Option<String> {
        if let Some(moment) = &event.moment {
            return moment.read.as_ref().map(|read| format!("read {:x}", read.start));
        }
        let is_debug_register = |at| self.shelf.model.debug_registers().iter().any(|register| register.address == at);
        if event.kind == "exec" || event.text("memory") == "registers" && !is_debug_register(event.number("address")) {
            return None;
        }
        let fields =
            event.fields.as_object()?.iter().filter(|(name, _)| !["serial", "argv", "pid"].contains(&name.as_str()));
        let word = |(name, value): (&String, &Value)| match value.as_u64() {
            Some(number) if name != "ms" => format!("{number:#x}"),
            _ => value.to_string().replace('"', ""),
        };
        Some(fields.map(word).collect::<Vec<_>>().join(" "))
    }
}
